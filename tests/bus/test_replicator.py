"""The shared state between processes. Each test runs on the data folder and on a real Redis."""

import asyncio
import json
import sqlite3
import time
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from gateway.bus.database import StoreError
from gateway.bus.replicator import BATCH, Replicator, open_store
from gateway.bus.state_store import FILE_NAME
from gateway.bus.transport import BusError
from gateway.core.state import SIZES, UNSENT, Entry, SharedState
from tests.bus.helpers import eventually, running
from tests.bus.test_redis_access import ACL
from tests.support.redis import RedisCluster, RedisSentinels, RedisServer


class Process:
    """A copy of the state, with its own connection to the store."""

    def __init__(self, folder, url, checks=None):
        self.state, self.store = SharedState(), open_store(folder, url)
        self.replicator = Replicator(self.state, self.store, checks)

    async def sync(self):
        while await self.replicator.sync():
            pass
        return self

    def values(self, table):
        return [entry.value for entry in self.state.entries(table)]


@pytest.fixture
async def connect(tmp_path):
    opened = []

    def connect(url, checks=None):
        opened.append(Process(tmp_path, url, checks))
        return opened[-1]

    yield connect
    for process in opened:
        await process.store.close()


@pytest.fixture
def process(every_url, connect):
    return lambda checks=None: connect(every_url, checks)


async def test_writes_go_both_ways(process):
    one, two = process(), process()
    one.state.put("strikes", "k", "first", 60, field="a")
    two.state.put("strikes", "k", "second \u00e9", 60, field="b")
    for each in (one, two, one):
        await each.sync()
    assert one.values("strikes") == two.values("strikes") == ["first", "second \u00e9"]


async def test_the_later_write_wins_even_if_it_arrives_first(process):
    one, two = process(), process()
    one.state.put("lockouts", "k", "locked", 60)
    two.state.put("lockouts", "k", "lifted", 60)
    for each in (two, one, two):
        await each.sync()
    for each in (one, two, await process().sync()):
        assert each.values("lockouts") == ["lifted"]


async def test_a_new_process_loads_all_that_another_flushed_as_it_stopped(process):
    old, values = process(), [str(n) for n in range(2 * BATCH + 1)]
    for value in values:
        old.state.put("seen", value, value, 60)
    await old.replicator.close()
    assert (await process().sync()).values("seen") == values


async def test_a_flood_is_bounded_in_the_store_and_evicts_no_other_table(process, monkeypatch):
    one = process()
    one.state.put("lockouts", "k", "locked", 60)
    for n in range(30):
        one.state.put("strikes", str(n), str(n), 60)
    monkeypatch.setitem(SIZES, "strikes", 3)
    await one.sync()
    assert len(await one.store.read("strikes", 0, 100)) == 3
    two = await process().sync()
    assert (two.values("strikes"), two.values("lockouts")) == (["27", "28", "29"], ["locked"])


async def test_expired_entries_leave_the_store(process):
    store, now = process().store, time.time()
    entries = [Entry("seen", "old", "", "", 1, now - 5), Entry("seen", "new", "", "", 1, now + 60)]
    await store.write("seen", entries)
    await store.write("seen", [])
    assert [json.loads(body)[1] for _, body in await store.read("seen", 0, 9)] == ["new"]


async def test_damaged_and_unknown_entries_are_skipped(process):
    good = Entry("lockouts", "good", "", "{}", time.time(), time.time() + 60)
    bad = [
        good._replace(key="a", table="of-a-later-release"),
        good._replace(key="b", value=None),
        good._replace(key="c", value="{cut"),
    ]
    await process().store.write("lockouts", [*bad, good])
    with capture_logs() as logs:
        reader = await process({"lockouts": lambda entry: json.loads(entry.value)}).sync()
        await reader.sync()
    assert reader.state.entries("lockouts") == [good]
    assert [line["count"] for line in logs] == [3]


async def test_a_file_of_a_later_format_is_refused(tmp_path):
    await open_store(tmp_path, None).close()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(StoreError, match="format version 2"):
        open_store(tmp_path, None)


def test_the_bound_in_memory_counts_every_field_of_a_key(monkeypatch):
    monkeypatch.setitem(SIZES, "strikes", 4)
    state = SharedState()
    for key, field in ("a1", "a2", "b1", "b2", "b2", "c1"):
        state.put("strikes", key, key + field, 60, field)
    assert [entry.value for entry in state.entries("strikes")] == ["b1", "b2", "c1"]


async def test_processes_catch_up_both_ways_after_redis_comes_back_empty(connect):
    with RedisServer() as redis:
        one, two = connect(redis.url), connect(redis.url)
        async with running(one.replicator.run), running(two.replicator.run):
            one.state.put("lockouts", "before", "before", 600)
            await eventually(lambda: two.values("lockouts"))
            redis.kill()
            one.state.put("lockouts", "during", "during", 600)
            two.state.put("seen", "k", "seen", 600)
            redis.start()
            await eventually(lambda: one.values("seen") and len(two.values("lockouts")) == 2)
        assert (await connect(redis.url).sync()).values("lockouts") == ["before", "during"]


async def test_lockouts_are_restored_when_redis_is_emptied_between_two_rounds(connect):
    with RedisServer() as redis:
        one, two = connect(redis.url), connect(redis.url)
        one.state.put("lockouts", "a", "old", 600)
        await one.sync()
        await one.store._connection._server.flushall()
        two.state.put("lockouts", "b", "new", 600)
        for each in (two, one, one, two):
            await each.sync()
        assert sorted(one.values("lockouts")) == sorted(two.values("lockouts")) == ["new", "old"]


@pytest.mark.parametrize("kind", [RedisSentinels, RedisCluster])
@pytest.mark.parametrize("failover", ["crash", "planned"])
async def test_a_replica_that_takes_over_gets_the_writes_that_it_missed(connect, kind, failover):
    def put(process, value):
        for table in SIZES:
            process.state.put(table, value, value, 600)

    def knows(process, *values):
        return all(set(process.values(table)) == set(values) for table in SIZES)

    everything = "copied", "missed", "newer"
    with kind() as redis:
        one = connect(redis.url)
        put(one, "copied")
        await one.sync()
        redis.stop_replication()
        put(one, "missed")
        await one.sync()
        redis.primary.kill() if failover == "crash" else redis.promote_replica()
        await asyncio.to_thread(redis.await_failover)
        # A newer write hides that the tables went back, as it would under load.
        two, late = connect(redis.url), connect(redis.url)
        put(two, "newer")
        await two.sync()
        assert not knows(await late.sync(), *everything)
        async with running(one.replicator.run), running(late.replicator.run):
            await eventually(lambda: knows(late, *everything) and knows(one, *everything))


async def test_a_flood_in_an_outage_does_not_push_out_a_waiting_strike(connect):
    with RedisServer() as redis:
        one = connect(redis.url)
        redis.kill()
        one.state.put("strikes", "k", "kept", 600)
        for flood in (0, UNSENT):
            for n in range(flood):
                one.state.put("seen", str(n), "", 600)
            with pytest.raises(BusError):
                await one.sync()
        redis.start()
        await one.replicator.sync()
        assert (await connect(redis.url).sync()).values("strikes") == ["kept"]


async def test_the_documented_acl_is_enough_and_every_key_expires(connect):
    with RedisServer("other", ["--user", "gate", "on", ">sesame", *ACL]) as redis:
        one, two = (connect(f"redis://gate:sesame@127.0.0.1:{redis.port}") for _ in range(2))
        one.state.put("lockouts", "k", "locked", 600)
        await one.sync()
        assert (await two.sync()).values("lockouts") == ["locked"]
        client = two.store._connection._server
        lives = [await client.ttl(key) async for key in client.scan_iter()]
        assert len(lives) == 5 and all(0 < life <= 601 for life in lives)
