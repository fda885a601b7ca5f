"""The benchmark runs, and its checks can fail. Nothing here depends on speed."""

import json
import subprocess
import sys

import pytest

from benchmarks.chat import Chat, Wrong
from benchmarks.texts import ADDRESS, PROSE
from tests.support.running import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_a_quick_comparison_writes_its_table_figures_and_plot(tmp_path):
    answers = tmp_path / "answers.jsonl"
    answers.write_text(json.dumps({"text": PROSE * 2}))
    flags = ["--quick", "--no-litellm", "--only=compare", "--answers", answers, "--out", tmp_path]

    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *flags], cwd=ROOT, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert "| CPU per stream event, against mitmdump |" in done.stdout
    results = json.loads((tmp_path / "results.json").read_text())
    assert {row["measure"]: row["met"] for row in results["rows"]}["Events stored"]
    assert "| A stored event, with its indexes |" in done.stdout
    assert set(results["contenders"]["CPU per buffered request, ms"]) == {"mitmdump", "Scoregate"}
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("stream", [False, True])
def test_only_a_whole_and_redacted_reply_passes_the_check(stream):
    def answered(text):
        chat = Chat(f"Write to {ADDRESS} today.", stream=stream)
        chat.status = 200
        chat.arrivals = [(0.0, frame) for frame in Chat(text, stream=stream).reply]
        return chat

    answered("Write to [REDACTED:email] today.").check_redacted()
    for text in (f"Write to {ADDRESS} today.", "Write to [REDACTED:email] to", "Something else."):
        with pytest.raises(Wrong):
            answered(text).check_redacted()
