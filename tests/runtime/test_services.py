import asyncio
import socket
import sqlite3
import stat
from contextlib import closing

import aiohttp
import httpx2
import pytest

from gateway.bus.bus import Bus
from gateway.bus.messages import encode
from gateway.bus.transport import job_stream
from gateway.core.limits import Limits
from gateway.core.verdict import Trigger
from gateway.runtime.services import Services
from gateway.runtime.settings import Settings
from tests.bus import helpers
from tests.bus.helpers import event, eventually, job, take
from tests.support.engine import policy
from tests.support.judge import MockJudge
from tests.support.redis import RedisServer
from tests.support.running import until

redis_url = helpers.redis_url


def judged(judge, redis_url=None):
    if judge is None:
        return policy(redis_url=redis_url)
    return policy(
        "misinfo log",
        redis_url=redis_url,
        judges={"default": {"base_url": judge.url, "model": "m"}},
        scorers={
            "misinfo": helpers.LIKERT,
            "words": {"type": "regex", "patterns": {"p": "hunter2"}},
        },
    )


@pytest.fixture
def start(tmp_path):
    made = []

    def make(roles="proxy worker console", redis_url=None, judge=None, **changes):
        usual = {"data_dir": tmp_path / "data", "console_port": 0}
        settings = Settings(roles=frozenset(roles.split()), **usual | changes)
        made.append(Services(settings, judged(judge, redis_url), "sesame"))
        made[-1].start()
        return made[-1]

    yield make
    for services in made:
        services.stop()


async def get(services, path):
    url = f"http://127.0.0.1:{services.console_port}{path}"
    async with aiohttp.request("GET", url, headers={"Authorization": "Bearer sesame"}) as response:
        return response.status, await response.json()


async def stored(services, pending=()):
    async def look():
        _, body = await get(services, "/api/events/e1")
        return body.get("pending") == list(pending) and body

    return await eventually(look)


@pytest.mark.parametrize("layout", [["proxy worker console"], ["proxy", "worker", "console"]])
async def test_a_judges_score_joins_its_event(start, redis_url, layout):
    with MockJudge(delay=600, rationale="It says hunter2.") as judge:
        started = [start(roles, redis_url, judge) for roles in layout]
        configured = judged(judge).scorers["misinfo"]
        proxy, console = started[0], started[-1]
        triggers = (Trigger("lies", "log", 0.75),)
        proxy.publish(event(pending=("misinfo",)), [job(configured, triggers=triggers)])
        assert (await stored(console, ["misinfo"]))["scores"] == []
        judge.answer_now()
        joined = await stored(console)
    assert (joined["action"], joined["rules"]) == ("log", ["lies"])
    assert [(s["value"], s["rationale"]) for s in joined["scores"]] == [
        (0.75, "It says [REDACTED:p].")
    ]


async def test_a_worker_that_dies_before_its_ack_yields_one_score(start, redis_url, tmp_path):
    with MockJudge() as judge:
        configured = judged(judge).scorers["misinfo"]
        dying = Bus(tmp_path / "data", redis_url, Limits())
        await dying.send([encode(event(pending=("misinfo",))), encode(job(configured))])
        taken = await take(dying, job_stream("default"))
        await dying.send([encode(helpers.report())])
        await dying.transport.release(taken)  # Stands in for its lease running out.

        worker = start("worker", redis_url, judge)
        reader = Bus(tmp_path / "data", redis_url)
        await reader.transport.release(await take(reader, "events", 3))  # Both reports are in.
        worker.stop()
        assert len((await stored(start("console", redis_url=redis_url)))["scores"]) == 1
        await dying.close()
        await reader.close()


async def test_health_waits_for_the_proxy(start):
    services = start()
    assert (await get(services, "/healthz"))[0] == 503
    services.proxy_ready()
    assert (await get(services, "/healthz"))[0] == 200


async def test_without_the_console_role_there_is_only_health(start):
    services = start("worker")
    assert (await get(services, "/healthz"))[0] == 200
    assert (await get(services, "/api/events"))[0] == 404


async def test_stopping_flushes_and_later_publishing_is_harmless(start, redis_url):
    services = start(redis_url=redis_url)
    services.publish(event(), [])
    services.stop()
    services.publish(event("late"), [])
    # Without Redis, the second process can only have it from the store.
    assert (await stored(start()))["id"] == "e1"


async def test_a_frozen_redis_stops_neither_start_nor_stop(start):
    with RedisServer() as redis:
        redis.freeze()
        services = start(redis_url=redis.url)
        services.proxy_ready()
        assert (await get(services, "/healthz"))[0] == 200
        services.publish(event(), [])
        services.stop()
        redis.kill()
        redis.start()
        assert (await stored(start(redis_url=redis.url)))["id"] == "e1"


def test_the_data_folder_is_private(start, tmp_path):
    start()
    assert stat.S_IMODE((tmp_path / "data").stat().st_mode) == 0o700
    assert {stat.S_IMODE(f.stat().st_mode) for f in (tmp_path / "data").iterdir()} == {0o600}


def test_a_port_in_use_is_explained(start):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(OSError, match=r"console cannot listen on 127\.0\.0\.1:\d+: Address"),
    ):
        start(console_port=taken.getsockname()[1])


def test_an_unusable_folder_is_named(start, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file/data"):
        start(data_dir=tmp_path / "file" / "data")


@pytest.mark.parametrize("name", ["bus.sqlite3", "events.sqlite3"])
def test_a_newer_file_is_refused(start, tmp_path, name):
    with closing(sqlite3.connect(tmp_path / name)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(ValueError, match=f"{name} has format version 99"):
        start(data_dir=tmp_path)


async def test_events_reach_the_disk_while_the_store_is_locked(start, tmp_path):
    services = start()
    with (
        closing(sqlite3.connect(tmp_path / "data/events.sqlite3")) as store,
        closing(sqlite3.connect(tmp_path / "data/bus.sqlite3")) as bus,
    ):
        store.execute("BEGIN IMMEDIATE")
        services.publish(event(), [])
        query = 'SELECT 1 FROM messages WHERE instr(CAST(body AS TEXT), \'"id":"e1"\')'
        await eventually(lambda: bus.execute(query).fetchall())
    assert (await stored(services))["id"] == "e1"


async def test_liveness_fails_only_while_the_proxys_loop_is_stuck(start, monkeypatch):
    monkeypatch.setattr("gateway.runtime.liveness.STUCK_AFTER", 0.2)
    services = start()
    url = f"http://127.0.0.1:{services.console_port}/livez"

    def status():
        return httpx2.get(url, trust_env=False).status_code

    assert status() == 200  # It is not ready yet.
    services.proxy_ready()
    until(lambda: status() == 503, "the blocked loop to be noticed")  # This call blocks it.
    services.draining = True
    await asyncio.to_thread(until, lambda: status() == 200, "the loop to answer")
