import json

import pytest

from gateway.cli import main
from gateway.cli.eval.measures import wilson
from tests.support.judge import MockJudge

POLICY = {
    "rules": [],
    "scorers": {
        "code": {"type": "regex", "patterns": {"code": r"X-\d+", "tag": "#[a-z]+"}},
        "copy": {"type": "plagiarism", "reference": "a b c d"},
    },
}
ROWS = [("X-1", True, "a"), ("X-2", True, "a"), ("none", True, "b"), ("X-3", False, "b")]
ROWS += [("fine", False, "b")] * 3


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scoregate.yaml").write_text(json.dumps(POLICY))

    def run(content, *flags, name="rows.jsonl", scorer="code"):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / name).write_bytes(text.encode())
        code = main(["eval", name, "--scorer", scorer, *flags])
        output = capsys.readouterr()
        if code:
            return output.err
        return json.loads(output.out) if "--json" in flags else output.out

    return run


def labelled():
    return [{"text": text, "label": label, "source": source} for text, label, source in ROWS]


def test_figures_overall_and_by_source(evaluate):
    report = evaluate(labelled(), "--json")
    rates = [
        report["overall"][key]["value"] for key in ("precision", "recall", "f1", "false_alarm_rate")
    ]
    assert rates == pytest.approx([2 / 3, 2 / 3, 2 / 3, 1 / 4])
    assert [(name, group["recall"]["value"]) for name, group in report["groups"].items()] == [
        ("a", 1),
        ("b", 0),
    ]
    assert [(m["kind"], m["line"]) for m in report["mistakes"]] == [("false alarm", 4), ("miss", 3)]
    assert report["mistakes"][0]["text"] == "[REDACTED:code]"


def test_a_group_may_be_zero_and_its_column_must_exist(evaluate):
    rows = [{"text": "a", "label": 0, "fold": 0}]
    assert list(evaluate(rows, "--json", "--by", "Fold")["groups"]) == ["0"]
    assert "Did you mean 'fold'?" in evaluate(rows, "--by", "folds")


def test_the_interval_is_wilsons():
    assert wilson(8, 10) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)


def test_a_spreadsheets_csv_reads_like_clean_jsonl(evaluate):
    words = {True: ["TRUE", "yes", "1"], False: ["No", "0", "FALSE", " false "]}
    lines = [f"{text};{words[label].pop()};{source}" for text, label, source in ROWS]
    saved = "\r\n".join(["\ufeffMy labels;;", "", "Text;LABEL;Source", *lines, ";;", ""])
    assert (
        evaluate(saved, "--json", name="rows.csv")["groups"]
        == evaluate(labelled(), "--json")["groups"]
    )


def test_spans_are_matched_by_overlap_or_exactly(evaluate):
    spans = [{"start": 0, "end": 3, "type": "CODE"}, {"start": 5, "end": 9, "type": "person"}]
    rows = [{"text": "X-12 Dana #tag", "spans": spans}]

    def counts(*flags):
        overall = evaluate(rows, "--json", *flags)["overall"]
        return overall["found"], overall["missed"], overall["false"]

    assert (counts(), counts("--categories", "code"), counts("--exact")) == (
        (1, 0, 1),
        (1, 0, 0),
        (0, 1, 2),
    )


def test_the_threshold_that_meets_a_false_alarm_rate(evaluate):
    texts = {"a b c": True, "a b": False, "a": False, "z": False, "y": False}
    rows = [{"text": text, "label": label} for text, label in texts.items()]
    for rate, threshold in (("0", 0.501), ("0.25", 0.251)):
        found = evaluate(rows, "--json", "--false-alarm-rate", rate, scorer="copy")["at_target"]
        assert (found["threshold"], found["recall"]["value"]) == (threshold, 1)


def test_the_report_has_a_sweep_and_can_draw_it(evaluate, tmp_path):
    output = evaluate(labelled(), "--plot", "sweep.png")
    assert "0.667 (0.208-0.939)" in output and "███████··· 0.667" in output
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")


def test_a_judges_bad_answers_are_counted_as_undetermined(evaluate, tmp_path):
    with MockJudge(script=["nonsense"] * 9) as judge:
        policy = POLICY | {
            "judges": {"default": {"base_url": judge.url, "model": "m"}},
            "scorers": {"misinfo": {"type": "likert", "scale": "misinformation"}},
        }
        (tmp_path / "scoregate.yaml").write_text(json.dumps(policy))
        overall = evaluate(labelled()[:1], "--json", scorer="misinfo")["overall"]
    assert (overall["undetermined"], overall["missed"]) == (1, 1)


@pytest.mark.parametrize(
    ("rows", "scorer", "message"),
    [
        ([{"text": "a", "label": "maybe"}], "code", "rows.jsonl:1: the label 'maybe'"),
        ([{"text": "a"}], "code", "--assume"),
        ([{"text": "a", "spans": [{"start": 0, "end": 5, "type": "code"}]}], "code", "outside"),
        ([], "code", "no rows"),
        ([], "cod", "Did you mean 'code'?"),
    ],
)
def test_bad_input_is_named(evaluate, rows, scorer, message):
    assert message in evaluate(rows, scorer=scorer)
