"""Every view of "got out" rests on the spans' `escaped`, and older events keep their meaning."""

import asyncio
import csv
import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from gateway.console.role import sweep
from gateway.console.store.packing import unpack
from gateway.console.store.sqlite.schema import FILE_NAME
from gateway.core.event import KeptPiece, Report
from gateway.core.score import Score, Span
from gateway.core.verdict import Trigger
from gateway.policy.schema import Retention
from tests.console.serving import recent

REDACTED = {"action": "redact", "applied": "redact", "leak": True, "status": 200}
BLOCKED = {"action": "block", "applied": "block", "status": 200}


def marked(*fates):
    spans = (Span(n * 10, n * 10 + 5, "0", escaped=fate) for n, fate in enumerate(fates))
    return (Score(value=1, scorer="pii", spans=tuple(spans)),)


def late(start=50, value=1, direction="response"):
    score = Score(value=value, scorer="slow", spans=(Span(start, start + 5, "0"),))
    scores, fired = (replace(score, direction=direction),), (Trigger("late", "log", 0.5),)
    return Report(job_id="j", event_id="e", scorer="slow", scores=scores, fired=fired)


async def got_out(served):
    """The ids of the events in which something got out, which every view must agree on."""
    ids = await served.ids("escaped=true")
    listed = (await served.get("/api/events"))["events"]
    single = [await served.get(f"/api/events/{event['id']}") for event in listed]
    for events in (listed, single, await served.lines("/api/export")):
        assert [event["id"] for event in events if event["escaped"]] == ids
    table = await (await served.call("/api/export?format=csv")).text("utf-8-sig")
    rows = csv.DictReader(table.splitlines())
    assert [row["id"] for row in rows if row["escaped"] == "true"] == ids
    totals = (await served.get("/api/overview"))["totals"]
    assert totals["escaped"] == len(ids)
    assert totals["leaks"] == sum(event["leak"] for event in listed)
    return ids


async def test_one_escaped_span_is_enough_whatever_was_done_to_the_others(served):
    await served.add(
        recent("mixed", scores=marked(False, True), **REDACTED),
        recent("stopped", scores=marked(False, None), **REDACTED),
        recent("clean"),
    )
    assert await got_out(served) == ["mixed"]


async def test_bodies_stored_without_the_field_gain_it_and_leave_the_counts_even(
    on_sqlite, tmp_path
):
    await on_sqlite.add(
        recent("stopped", 7200, scores=marked(None), **REDACTED),
        recent("partly", 7300, scores=marked(None), escaped_chars=3, **REDACTED),
        recent("logged", 7400, scores=marked(None), leak=True, action="log", applied="log"),
        recent("new", scores=marked(True), **REDACTED),
    )
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db, db:
        paths = "'$.escaped', '$.scores[0].spans[0].escaped'"
        db.create_function("unpack", 1, unpack)
        db.execute(f"UPDATE events SET body = json_remove(unpack(body), {paths}) WHERE id != 'new'")
        assert "escaped" not in json.loads(db.execute("SELECT body FROM events").fetchone()[0])
    assert await got_out(on_sqlite) == ["new", "partly", "logged"]
    await sweep(on_sqlite.store, Retention(days=1 / 24), (), asyncio.Event())
    assert await got_out(on_sqlite) == ["new"]


CUT = BLOCKED | {
    "stream": True,
    "leak": True,
    "scores": marked(None, False),
    "pieces": (KeptPiece(key="0", cut_short=True),),
}
LATE = {
    "delivered": ({"status": 200}, late(), True),
    "beside a redaction": (REDACTED | {"scores": marked(False)}, late(), True),
    "on a redaction": (REDACTED | {"scores": marked(False)}, late(start=0), False),
    "blocked": (BLOCKED, late(), False),
    "before a block in a stream": (CUT, late(start=0), True),
    "after a block in a stream": (CUT, late(), False),
    "request of a blocked reply": (BLOCKED, late(direction="request"), True),
    "blocked request": (BLOCKED | {"status": None}, late(direction="request"), False),
    "under the threshold": ({"status": 200}, late(value=0.1), None),
}


@pytest.mark.parametrize("overtakes", [False, True])
@pytest.mark.parametrize("case", LATE)
async def test_a_late_span_escaped_if_its_text_was_delivered(served, case, overtakes):
    fields, report, fate = LATE[case]
    items = [recent("e", 7200, app="a", **fields), report]
    for item in items[::-1] if overtakes else items:
        await served.add(item)
    event = await served.get("/api/events/e")
    assert (event["scores"][-1]["spans"][0]["escaped"], event["leak"]) == (fate, fate is not None)
    assert await got_out(served) == (["e"] if fate else [])
    metrics = await (await served.call("/metrics")).text()
    assert f'scoregate_escaped_exchanges_total{{app="a"}} {float(bool(fate))}' in metrics
    assert f'scoregate_leaks_total{{app="a"}} {float(event["leak"])}' in metrics
    await sweep(served.store, Retention(days=1 / 24), (), asyncio.Event())
    assert await got_out(served) == []


async def test_a_late_span_does_not_hide_what_got_out_of_an_older_event(served):
    await served.add(
        recent("e", scores=marked(None), leak=True, escaped_chars=3, **BLOCKED), late()
    )
    assert await got_out(served) == ["e"]
