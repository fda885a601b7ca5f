import asyncio
import sqlite3
from contextlib import closing

from structlog.testing import capture_logs

from gateway.bus import database
from gateway.bus.bus import FILE_NAME, Bus
from gateway.bus.messages import decode
from gateway.bus.outbox import Outbox
from gateway.bus.transport import EVENTS
from gateway.core.reply import Piece, Reply
from tests.bus.helpers import event, eventually, job, take


async def flush(outbox, bus):
    outbox.stop()
    await outbox.run(bus)
    return [decode(d.body) for d in await bus.transport.receive(EVENTS, 100)]


async def test_a_full_buffer_drops_counts_and_logs(open_bus):
    outbox, bus = Outbox(), open_bus(outbox_exchanges=2)
    await flush(outbox, bus)
    for id in "abc":
        outbox.put(event(id), [job(id=id)])
    with capture_logs() as logs:
        assert [item.id for item in await flush(outbox, bus)] == ["a", "b"]
    assert [(line["reason"], line["count"]) for line in logs] == [("the buffer is full", 2)]


def test_the_buffer_is_bounded_by_size_too():
    outbox = Outbox(max_weight=100)
    outbox.put(event("a"), [job(reply=Reply((Piece("0", "x" * 100),)))])
    outbox.put(event("b"), [])
    assert outbox.dropped.total() == 1


async def test_a_dropped_job_becomes_a_null_score(open_bus, monkeypatch):
    monkeypatch.setattr("gateway.bus.outbox.MAX_MESSAGE_BYTES", 2000)
    outbox = Outbox()
    outbox.put(event(), [job(reply=Reply((Piece("0", "x" * 3000),)))])
    _, report = await flush(outbox, open_bus())
    assert (report.job_id, report.scores[0].value) == ("j1", None)
    assert "too large" in report.scores[0].error


async def test_a_batch_waits_for_a_locked_file(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT", 0.01)
    bus, outbox = Bus(tmp_path, None), Outbox()
    flushing = asyncio.create_task(outbox.run(bus))
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as other, capture_logs() as logs:
        other.execute("BEGIN IMMEDIATE")
        await asyncio.to_thread(outbox.put, event(), [])
        await eventually(lambda: logs)
    assert decode((await take(bus, EVENTS))[0].body) == event()
    outbox.stop()
    await flushing
    await bus.close()
