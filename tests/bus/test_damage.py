"""Damaged SQLite files: what is set aside, what is carried over, and what is left alone."""

import asyncio
import json
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from gateway.bus import damage, database
from gateway.bus.database import Database, StoreError, statements
from gateway.bus.embedded import EmbeddedTransport
from gateway.bus.transport import BusMessage
from gateway.console.store import Filter
from gateway.console.store.packing import pack
from gateway.console.store.sqlite import SqliteStore
from gateway.core.event import Event
from gateway.core.limits import Limits
from tests.support.damage import KINDS, garbage, mid_file

SCHEMA = [statements("CREATE TABLE t (a)")]
FILL = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
    INSERT INTO t SELECT hex(zeroblob(200)) FROM n"""


@pytest.fixture
async def path(tmp_path):
    with closing(Database(tmp_path / "f.sqlite3", SCHEMA)) as filled:
        await filled.query(FILL)
    return tmp_path / "f.sqlite3"


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("harm", KINDS)
async def test_one_damage_makes_one_untouched_copy_and_every_connection_follows(
    path, harm, running
):
    def connect():
        return asyncio.gather(*(asyncio.to_thread(Database, path, SCHEMA) for _ in range(4)))

    users = await connect() if running else None
    harmed = harm(path)
    users = users or await connect()
    assert await asyncio.gather(*(user.query("SELECT * FROM t") for user in users)) == [[]] * 4
    for user in users:
        await user.query("INSERT INTO t VALUES (1)")
        user.close()
    (copy,) = damage.copies(path.parent)
    assert (path.parent / copy).read_bytes() == harmed
    assert path.stat().st_mode & 0o777 == 0o600
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT count(*) FROM t").fetchall() == [(4,)]


@pytest.mark.parametrize("harm", KINDS)
async def test_the_log_that_a_crash_left_goes_with_its_file(path, harm):
    crashed = path.parent / "crashed" / path.name
    crashed.parent.mkdir()
    with closing(Database(path, SCHEMA)) as live:
        await live.query("INSERT INTO t VALUES ('only in the log')")
        for suffix in ("", "-wal"):
            shutil.copy(f"{path}{suffix}", f"{crashed}{suffix}")
    harm(crashed)
    Database(crashed, SCHEMA).close()
    (copy,) = damage.copies(crashed.parent)
    assert b"only in the log" in (crashed.parent / f"{copy}-wal").read_bytes()


async def test_a_write_that_meets_damage_in_a_large_file_lands_in_the_new_one(path, monkeypatch):
    monkeypatch.setattr(damage, "MAX_CHECKED_BYTES", 0)
    mid_file(path)
    with closing(Database(path, SCHEMA)) as user:
        assert not damage.copies(path.parent)
        await user.write(lambda db: db.execute("INSERT INTO t SELECT count(a) FROM t").close())
        assert await user.query("SELECT * FROM t") == [(0,)]


async def test_a_write_that_ends_after_the_move_is_made_again(path):
    def insert(db):
        db.execute("INSERT INTO t VALUES (1)")
        if not damage.copies(path.parent):
            damage.set_aside(path, "another process found damage")

    with closing(Database(path, SCHEMA)) as user:
        await user.write(insert)
        assert await user.query("SELECT * FROM t") == [(1,)]


async def test_a_lock_a_full_disk_and_a_newer_format_are_not_damage(path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT", 0.01)
    with closing(Database(path, SCHEMA)) as user, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked"):
            await user.query(FILL)
        with pytest.raises(StoreError, match="locked"):
            Database(path, SCHEMA)
        other.rollback()
        await user.query("PRAGMA max_page_count = 1")
        with pytest.raises(StoreError, match="full"):
            await user.query(FILL)
        other.execute("PRAGMA user_version = 9")
    with pytest.raises(StoreError, match="upgrade Scoregate"):
        Database(path, SCHEMA)
    assert not damage.copies(path.parent)


def test_at_the_limit_of_copies_nothing_is_moved_or_deleted(path, monkeypatch):
    monkeypatch.setattr(damage, "MAX_COPIES", 2)
    for _ in range(2):
        garbage(path)
        Database(path, SCHEMA).close()
    harmed = garbage(path)
    with pytest.raises(StoreError, match=r"move the damaged-\* files"):
        Database(path, SCHEMA)
    assert len(damage.copies(path.parent)) == 2 and path.read_bytes() == harmed


async def test_readable_messages_move_on_and_a_late_ack_deletes_no_new_one(tmp_path):
    path, bodies = tmp_path / "bus.sqlite3", [b"%900d" % number for number in range(200)]
    bus = EmbeddedTransport(path, Limits())
    await bus.send([BusMessage("events", body) for body in bodies])
    await bus.close()
    mid_file(path)
    bus = EmbeddedTransport(path, Limits())
    carried = await bus.receive("events", 500)
    assert 190 < len(carried) < 200 and (await bus.backlog())["events"].messages == len(carried)
    assert [d.body for d in carried] == sorted({d.body for d in carried} & set(bodies))
    await bus.tidy()
    garbage(path)
    await bus.send([BusMessage("events", b"new")] * 200)
    await bus.ack(carried)
    assert [d.body for d in await bus.receive("events", 500)] == [b"new"] * 200
    await bus.close()


@pytest.mark.parametrize("lost", [slice(0, 6), slice(20, 26), slice(-6, None)])
async def test_zeros_inside_an_event_are_damage_and_cost_only_that_event(tmp_path, lost):
    """A cut in the middle of a page leaves such a row, and SQLite finds the page well formed."""
    path, time = tmp_path / "events.sqlite3", "2026-01-01T00:00:00.000001+00:00"
    with closing(SqliteStore(tmp_path)) as store:
        await store.add([Event(id=n, time=time, upstream="a", excerpt="needle") for n in "abc"])
        body = pack((await store.get("b")).body)
    zeroed = bytearray(body)
    zeroed[lost] = bytes(6)
    path.write_bytes(path.read_bytes().replace(body, zeroed, 1))
    with closing(SqliteStore(tmp_path)) as store:
        rows, _ = await store.page(Filter(), None, 10)
    assert [json.loads(row.body)["excerpt"] for row in rows] == ["needle"] * 2
    assert len(damage.copies(tmp_path)) == 1


@pytest.mark.parametrize("count", [26, 600])
async def test_a_cut_through_the_newest_events_costs_only_those(tmp_path, count):
    path, time = tmp_path / "events.sqlite3", "2026-01-01T00:00:00.000001+00:00"
    words = random.Random(1).randbytes(1000).hex()  # It fills about a kilobyte, compressed.
    events = [Event(id=f"{n:04}", time=time, upstream="a", excerpt=words) for n in range(count)]
    with closing(SqliteStore(tmp_path)) as store:
        await store.add(events)
        newest = pack((await store.get(events[-1].id)).body)
    stored = path.read_bytes()
    path.write_bytes(stored[: stored.rindex(newest) // 4096 * 4096])
    with closing(SqliteStore(tmp_path)) as store:
        rows, _ = await store.page(Filter(), None, count)
    assert count - 4 <= len(rows) < count
