import json
from contextlib import closing
from itertools import permutations

import pytest

from gateway.bus.messages import encode
from gateway.bus.transport import DEAD, EVENTS, Message
from gateway.console.ingest import ingest
from gateway.console.join import join
from gateway.console.store import EventStore
from gateway.core.score import Score
from gateway.core.verdict import Trigger
from tests.bus.helpers import event, eventually, report, running, take


async def test_reports_join_once_in_any_order_and_however_often(tmp_path):
    fired = (Trigger("late", "log", 0.5),)
    items = [
        event(pending=("misinfo",) * 3, scores=(Score(value=0, scorer="pii"),)),
        report("j1", fired=fired),
        report("j2", fired=fired),
    ]
    for number, order in enumerate(permutations(items)):
        with closing(EventStore(tmp_path / str(number))) as store:
            await store.add([order[0], *order])
            await store.add(order)
            (stored,) = map(json.loads, await store.newest(10))
        assert [score["scorer"] for score in stored["scores"]] == ["pii", "misinfo", "misinfo"]
        assert (stored["pending"], stored["rules"]) == (["misinfo"], ["late"])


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
    bad = [Message(EVENTS, b"junk"), encode(event("huge", status=10**30))]
    await bus.send([encode(event("a")), *bad, encode(event("b"))])
    with closing(EventStore(tmp_path)) as store:
        async with running(lambda stopping: ingest(bus, store, stopping)):
            await eventually(lambda: store.get("b"))
        assert [json.loads(body)["id"] for body in await store.newest(10)] == ["b", "a"]
    assert [d.body.split(b"\n")[1] for d in await take(bus, DEAD, 2)] == [m.body for m in bad]
    assert await open_bus(stream_messages=1).transport.send([encode(event())]) == []
