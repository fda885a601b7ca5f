import json
import sqlite3
from contextlib import closing
from itertools import permutations

import pytest

from gateway.bus.database import Database, StoreError
from gateway.bus.messages import encode
from gateway.bus.transport import DEAD, EVENTS, BusMessage
from gateway.console.ingest import ingest
from gateway.console.live_state import LiveState
from gateway.console.store import EventChange
from gateway.console.store.join import join
from gateway.console.store.sqlite import SqliteStore, recorded
from gateway.console.store.sqlite.schema import FILE_NAME, MIGRATIONS
from gateway.core.conversation import Turn
from gateway.core.event import KeptPiece
from gateway.core.score import Score
from gateway.core.verdict import Trigger
from tests.bus.helpers import event, eventually, report, running, take
from tests.console.serving import recent, serving
from tests.support.engine import policy


async def test_reports_join_once_in_any_order_and_however_often(tmp_path):
    fired = (Trigger("late", "log", 0.5),)
    items = [
        event(pending=("misinfo",) * 3, scores=(Score(value=0, scorer="pii"),)),
        report("j1", fired=fired),
        report("j2", fired=fired),
    ]
    for number, order in enumerate(permutations(items)):
        with closing(SqliteStore(tmp_path / str(number))) as store:
            await store.add([order[0], *order])
            assert await store.add(order) == []
            (stored,) = recorded(tmp_path / str(number))
        assert [score.scorer for score in stored.scores] == ["pii", "misinfo", "misinfo"]
        assert (stored.pending, stored.rules) == (("misinfo",), ("late",))


@pytest.mark.parametrize(
    ("before", "late", "after"),
    [
        (("pass", "pass", False), None, ("pass", "pass", False)),
        (("pass", "pass", False), "log", ("log", "log", True)),
        (("pass", "pass", False), "block", ("block", "log", False)),
        (("redact", "redact", True), "log", ("redact", "redact", True)),
        (("redact", "redact", True), "block", ("block", "redact", False)),
        (("block", "pass", False), "log", ("block", "log", False)),
    ],
)
def test_a_late_verdict_never_claims_to_have_changed_traffic(before, late, after):
    early = event(action=before[0], applied=before[1], enforced=before[2])
    joined = join(early, report(fired=(Trigger("late", late, 0.5),) if late else ()))
    assert (joined.action, joined.applied, joined.enforced) == after


async def test_bad_messages_are_set_aside_and_their_batch_is_stored(tmp_path, open_bus):
    bus = open_bus()
    bad = [BusMessage(EVENTS, b"junk"), encode(event("timeless", time="soon"))]
    await bus.send([encode(event("a")), *bad, encode(event("b"))])
    with closing(SqliteStore(tmp_path)) as store:
        async with running(lambda stopping: ingest(bus, store, LiveState(policy()), stopping)):
            await eventually(lambda: store.get("b"))
        assert [stored.id for stored in recorded(tmp_path)] == ["b", "a"]
    assert [d.body.split(b"\n")[1] for d in await take(bus, DEAD, 2)] == [m.body for m in bad]
    assert await open_bus(queue_messages=1).transport.send([encode(event())]) == []


async def test_each_real_change_is_returned(served):
    first, late = event(pending=("misinfo",)), report()
    changes = await served.store.add([first, first, late, late])
    assert changes == [EventChange(first), EventChange(join(first, late), first, late)]


async def test_recorded_gives_text_while_the_store_is_open(on_sqlite, tmp_path):
    text = {"pieces": (KeptPiece(key="0", text="Hi"),), "turns": (Turn("user", "Hello"),)}
    events = [recent(str(n), n * 60 + 30, app="ab"[n % 2], **text) for n in range(250)]
    await on_sqlite.add(*events)
    assert list(recorded(tmp_path)) == events
    assert list(recorded(tmp_path, app="b", limit=2)) == [events[1], events[3]]
    assert list(recorded(tmp_path, since=events[3].time, until=events[1].time)) == events[2:4]
    with pytest.raises(StoreError, match="no recorded events"):
        next(recorded(tmp_path / "elsewhere"))


async def test_a_version_1_file_keeps_its_events_and_waiting_reports(tmp_path):
    Database(tmp_path / FILE_NAME, MIGRATIONS[:1]).close()
    old = {"id": "old", "time": recent("").time, "app": "a", "action": "block", "rules": ["r"]}
    old["scores"] = [{"value": 1, "scorer": "s", "spans": [{"start": 0, "end": 1}]}]
    waiting = {"job_id": "j", "event_id": "e1", "scorer": "s", "scores": [{"value": 1}]}
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db, db:
        db.execute(
            "INSERT INTO events VALUES (7, 'old', ?, 'a', '', NULL, NULL, 200, 1, '', 'block', "
            "'pass', 0, ?)",
            (old["time"], json.dumps(old)),
        )
        db.execute("INSERT INTO reports VALUES ('e1', 'j', 0, ?)", (json.dumps(waiting),))
    with pytest.raises(StoreError, match="format version 1"):
        next(recorded(tmp_path))
    async with serving(tmp_path) as served:
        assert await served.ids("app=a&rule=r&scorer=s") == ["old"]
        assert (await served.get("/api/events/old"))["checks"] == []
        assert (await served.get("/api/overview"))["totals"]["would_block"] == 1
        await served.add(event())
        assert len((await served.get("/api/events/e1"))["scores"]) == 1
        with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
            shrinks = db.execute("PRAGMA auto_vacuum").fetchone()
        assert shrinks == (2,)
