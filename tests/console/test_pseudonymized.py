"""Pseudonymized exchanges in filters, counts, exports, metrics and alerts."""

import asyncio
import csv
import json
import sqlite3
from contextlib import closing

from pydantic import SecretStr

from gateway.console.alerts.messages import Destination
from gateway.console.role import sweep
from gateway.console.store.packing import unpack
from gateway.console.store.sqlite.schema import FILE_NAME
from gateway.policy.schema import Retention
from tests.console.alerts.test_watches import LEAK, Bench
from tests.console.serving import recent

DONE = {"action": "pseudonymize", "applied": "pseudonymize", "enforced": True}
COUNTS = ("pseudonymized", "restored", "markers_returned")


async def add_traffic(served):
    redacted = {"action": "redact", "applied": "redact", "enforced": True}
    await served.add(
        recent("done", 7201, app="a", pseudonymized=3, restored=2, **DONE),
        recent("also redacted", 7202, app="a", pseudonymized=1, **redacted),
        recent("shadow", 7203, app="a", action="pseudonymize", leak=True),
        recent("marker", 7204, app="a", markers_returned=4, **redacted),
    )


async def test_filters_follow_the_counts_and_not_only_the_strongest_action(served):
    await add_traffic(served)
    assert await served.ids("pseudonymized=true") == ["done", "also redacted"]
    assert await served.ids("pseudonymized=false") == ["shadow", "marker"]
    assert await served.ids("action=pseudonymize") == ["done", "shadow"]
    assert await served.ids("action=pseudonymize&enforced=false") == ["shadow"]
    assert await served.ids("markers_returned=true") == ["marker"]


async def test_the_overview_keeps_shadow_apart_and_retention_takes_the_counts_back(served):
    async def totals():
        found = (await served.get("/api/overview"))["totals"]
        return [found[key] for key in ("pseudonymized", "would_pseudonymize", "markers_returned")]

    await add_traffic(served)
    assert await totals() == [2, 1, 1]
    await sweep(served.store, Retention(days=1 / 24), (), asyncio.Event())
    assert await totals() == [0, 0, 0]


async def test_metrics_add_up_the_values(served):
    await add_traffic(served)
    metrics = await (await served.call("/metrics")).text()
    assert 'scoregate_pseudonymized_values_total{app="a"} 4.0' in metrics
    assert 'scoregate_restored_values_total{app="a"} 2.0' in metrics
    assert 'scoregate_returned_markers_total{app="a"} 4.0' in metrics


async def test_an_event_stored_without_the_counts_is_served_with_zeros(on_sqlite, tmp_path):
    await on_sqlite.add(recent("new", pseudonymized=3, restored=2, **DONE), recent("old", 60))
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db, db:
        paths = ", ".join(f"'$.{name}'" for name in (*COUNTS, "parent_span_id"))
        db.create_function("unpack", 1, unpack)
        db.execute(f"UPDATE events SET body = json_remove(unpack(body), {paths}) WHERE id = 'old'")
    table = await (await on_sqlite.call("/api/export?format=csv")).text("utf-8-sig")
    listed = (await on_sqlite.get("/api/events"))["events"]
    for events in (
        listed,
        await on_sqlite.lines("/api/export"),
        csv.DictReader(table.splitlines()),
    ):
        assert [[int(event[name]) for name in COUNTS] for event in events] == [[3, 2, 0], [0, 0, 0]]


def test_an_alert_counts_the_exchanges_in_which_the_provider_got_stand_ins():
    bench = Bench({"rules": "secrets"})
    bench.store(2, pseudonymized=3, **LEAK)
    bench.store(**LEAK)
    (alert,) = bench.after(3)
    assert (alert.facts["count"], alert.facts["pseudonymized"]) == (3, 2)
    body, _ = Destination("slack", SecretStr("unused")).request(alert)
    assert "the provider got stand-ins: 2" in json.loads(body)["blocks"][0]["text"]["text"]


def test_returned_markers_can_raise_an_alert():
    bench = Bench({"rate": "markers_returned", "above": 0, "min_count": 1})
    bench.store(3)
    assert bench.after(1) == []
    bench.store(markers_returned=2)
    (alert,) = bench.after(1)
    assert (alert.type, alert.facts["count"], alert.facts["total"]) == ("rate.high", 1, 4)
