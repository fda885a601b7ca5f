from contextlib import closing

import aiohttp
import pytest

from gateway.console.server import application, listen, serve
from gateway.console.store import EventStore
from tests.bus.helpers import event

AUTH = {"Authorization": "Bearer sesame"}


@pytest.fixture
async def get(tmp_path):
    with closing(EventStore(tmp_path)) as store, listen("127.0.0.1", 0) as listener:
        await store.add([event(id, time=f"2030-01-0{id}T00:00:00.000000Z") for id in "231"])
        server = await serve(application(lambda: True, store, "sesame"), listener)
        async with aiohttp.ClientSession(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:

            async def fetch(path, headers=AUTH):
                async with client.get(path, headers=headers) as response:
                    return response.status, await response.json()

            yield fetch
        await server.cleanup()


async def test_health_is_open(get):
    assert await get("/healthz", {}) == (200, {"status": "ok"})


@pytest.mark.parametrize("header", ["", "sesame", "Bearer", "Bearer sésame", "Basic sesame"])
async def test_everything_else_needs_the_token(get, header):
    for path in ("/api/events", "/api/events/1", "/elsewhere"):
        assert (await get(path, {"Authorization": header}))[0] == 401


async def test_events_come_newest_first(get):
    for query, ids in (("", "321"), ("?limit=2", "32"), ("?limit=1000", "321")):
        _, body = await get("/api/events" + query)
        assert [found["id"] for found in body["events"]] == list(ids)


async def test_a_bad_limit_is_explained(get):
    for limit in ("0", "-1", "1001", "ten", "", "1.5", "²", "9" * 5000):
        status, body = await get(f"/api/events?limit={limit}")
        assert (status, body["error"]) == (400, "limit must be a whole number from 1 to 1000")


async def test_one_event_by_id(get):
    status, body = await get("/api/events/2")
    assert (status, body["id"], body["pending"]) == (200, "2", [])
    assert await get("/api/events/4") == (404, {"error": "there is no event with this id"})
    assert await get("/elsewhere") == (404, {"error": "not found"})


def test_an_empty_token_is_refused(tmp_path):
    with closing(EventStore(tmp_path)) as store, pytest.raises(ValueError, match="empty"):
        application(lambda: True, store, "")
