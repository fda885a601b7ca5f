import json
import subprocess
import sys

import pytest

from gateway.scorers.registry import TYPES
from tests.support.running import scoregate

MODULE = '''
from gateway import Score, Span

def word(reply, word, value=1):
    """Finds one word."""
    at = reply.text.find(word)
    return at >= 0 and Score(value=value, category="Word", spans=(Span(at, at + len(word)),))
'''


@pytest.fixture
def installed(tmp_path):
    (info := tmp_path / "shop-1.2.dist-info").mkdir()
    (info / "METADATA").write_text("Name: shop\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text(
        "[scoregate.scorers]\nword = shop:word\npii = shop:word\nbroken = absent:thing\n"
    )
    (tmp_path / "shop.py").write_text(MODULE)
    (tmp_path / "scoregate.yaml").write_text(
        "scorers: {w: {type: word, word: cat}}\nrules: [{scorer: w, action: redact}]"
    )
    return lambda *words, **rest: scoregate(*words, cwd=tmp_path, PYTHONPATH=str(tmp_path), **rest)


def test_every_type_is_listed_with_its_kind_and_options(installed):
    listed = {entry["type"]: entry for entry in json.loads(installed("scorers", "--json").stdout)}
    assert set(listed) == {*TYPES, "word", "broken"}
    assert all(listed[name]["purpose"] and not listed[name]["package"] for name in TYPES)
    assert (listed["pii"]["kind"], listed["likert"]["kind"]) == ("span", "slow")
    assert "No module named 'absent'" in listed["broken"]["error"]


def test_one_type_is_explained(installed):
    shown = installed("scorers", "word").stdout
    assert "word (whole text, from shop 1.2)\n  Finds one word." in shown
    assert "word (required)" in shown and "value=1" in shown and "Seconds for one call" in shown
    assert "word" in installed("scorers", "wrod").stderr


def test_listing_imports_no_heavy_package():
    program = (
        "import sys; from gateway.cli import main; assert main(['scorers']) == 0; "
        "assert not {'torch', 'transformers', 'onnxruntime', 'numpy', 'av', 'mitmproxy'} "
        "& set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_installed_type_redacts_and_its_version_is_in_the_fingerprint(installed, tmp_path):
    before = json.loads(installed("scan", "--json", "-", stdin="A cat").stdout)
    assert before["text"] == "A [REDACTED:Word]"
    (tmp_path / "shop-1.2.dist-info/METADATA").write_text("Name: shop\nVersion: 1.3\n")
    after = json.loads(installed("scan", "--json", "-", stdin="A cat").stdout)
    assert after["scores"][0]["fingerprint"] != before["scores"][0]["fingerprint"]


@pytest.mark.parametrize("flags", [(), ("--categories", "Word")])
def test_eval_counts_categories_that_were_not_declared(installed, tmp_path, flags):
    rows = [{"text": "A cat", "label": True}, {"text": "A dog", "label": False}]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = installed("eval", "--scorer", "w", "--json", *flags, "rows.jsonl")
    assert '"found": 1, "missed": 0, "false": 0' in done.stdout, done.stderr
