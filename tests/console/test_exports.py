import asyncio
import csv
import io
import json

import pytest

from gateway.cli import main
from gateway.console.exports import cell
from tests.console.serving import ADMIN, finding, recent
from tests.support import chat
from tests.support.engine import buffered, policy

SCORERS = {"code": {"type": "regex", "patterns": {"code": r"X-\d+"}}}


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("=1+1", "'=1+1"),
        ("  @SUM(A1)", "'  @SUM(A1)"),
        ("a;-2", "a;'-2"),
        ("\t=1\n\x1b[2J\u202e", r"\t=1\n\x1b[2J\u202e"),
        ("for(i=0;i<3;++i)", "for(i=0;i<3;++i)"),
        ("for (n = 3; n; --n, ++m) f(n); ++k;", "for (n = 3; n; --n, ++m) f(n); ++k;"),
        ("++i)", "'++i)"),
        ("f(a;++SUM(A1))", "f(a;'++SUM(A1))"),
        ("f(a;=A1)", "f(a;'=A1)"),
        ("a;--A1", "a;'--A1"),
        ("café = 1", "café = 1"),
    ],
)
def test_a_cell_is_inert(text, safe):
    assert cell(text) == safe


async def test_exports_cover_every_page_of_their_filters(served):
    text = "=1\x9b\u2028é"
    await served.add(*(recent(str(n), app="ab"[n % 2], excerpt=text) for n in range(450)))
    lines = await served.lines("/api/export?app=a")
    assert [e["id"] for e in lines] == [str(n) for n in range(448, -1, -2)]
    assert lines[0]["excerpt"] == text
    data = await (await served.call("/api/export?format=csv&app=b")).text("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(data)))
    assert len(rows) == 225 and rows[0]["excerpt"] == r"'=1\x9b\u2028é"


async def test_a_label_is_replaced_and_removed(served):
    await served.add(recent("1", rules=("secrets",), scores=(finding("d"),)))
    await served.label("1", "correct", rule="secrets")
    await served.label("1", "false_alarm", rule="secrets")
    await served.label("1", "correct", scorer="secrets")
    labels = (await served.get("/api/events/1"))["labels"]
    assert [(x["rule"], x["label"]) for x in labels] == [
        (None, "correct"),
        ("secrets", "false_alarm"),
    ]
    (rule,) = (await served.get("/api/rules"))["rules"]
    assert rule["labels"] == {"false_alarm": 1, "correct": 0}
    await served.call("/api/events/1/labels?rule=secrets", ADMIN, "DELETE")
    assert (await served.ids("label=false_alarm"), await served.ids("label=correct")) == ([], ["1"])
    for target in ({}, {"rule": "no"}, {"scorer": "no"}, {"rule": "secrets", "scorer": "secrets"}):
        assert (await served.label("1", "correct", **target)).status == 400
    assert (await served.label("1", ["correct"], rule="secrets")).status == 400
    assert (await served.label("2", "correct", rule="secrets")).status == 404


async def label_replies(served, record):
    rules = policy(
        {"name": "code", "scorer": "code", "action": "redact"}, scorers=SCORERS, record=record
    )
    served.live_state.policy = rules
    for text, label in (
        ("X-1", "correct"),
        ("X-2", "correct"),
        ("X-3", "false_alarm"),
        ("no", "correct"),
    ):
        event = buffered(rules, chat.completion({"content": f"It is {text}."})).event
        await served.add(event)
        assert (await served.label(event.id, label, rule="code")).status == 200


async def test_eval_reads_exported_labels(served, tmp_path, monkeypatch, capsys):
    await label_replies(served, "full")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scoregate.yaml").write_text(json.dumps({"rules": [], "scorers": SCORERS}))
    exported = await served.call("/api/labels/export?scorer=code")
    (tmp_path / "labels.jsonl").write_text(await exported.text())
    capsys.readouterr()
    assert (
        await asyncio.to_thread(main, ["eval", "labels.jsonl", "--scorer", "code", "--json"]) == 0
    )
    figures = json.loads(capsys.readouterr().out)["overall"]
    assert [figures[count] for count in ("rows", "found", "missed", "false")] == [4, 2, 0, 1]


@pytest.mark.parametrize(
    ("record", "kept", "partial"), [("masked", 1, 4), ("excerpt", 1, 4), ("none", 0, 0)]
)
async def test_a_label_whose_value_is_gone_is_left_out_and_counted(served, record, kept, partial):
    await label_replies(served, record)
    assert len(await served.lines("/api/labels/export")) == kept
    assert (await served.call("/api/labels/export")).headers["X-Scoregate-Left-Out"] == str(
        4 - kept
    )
    assert len(await served.lines("/api/labels/export?partial=true")) == partial
