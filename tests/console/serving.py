"""A real console on a socket, and events for it."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, closing

import aiohttp

from gateway.console.access import Access
from gateway.console.bodies import timestamp
from gateway.console.live_state import LiveState
from gateway.console.role import Console
from gateway.console.server import application, listen, serve
from gateway.core.score import Score, Span
from tests.bus.helpers import event, eventually
from tests.support.engine import policy

RULE = {"name": "secrets", "scorer": "secrets", "action": "block"}
HASH_KEY = b"key for tests"
ADMIN = {"Authorization": "Bearer sesame"}
READER = {"Authorization": "Bearer peek"}


def recent(id, ago=0, **fields):
    return event(id, time=timestamp(time.time() - ago), **fields)


def finding(digest, scorer="secrets"):
    return Score(value=1, scorer=scorer, category="key", spans=(Span(0, 3, digest=digest),))


class Served:
    def __init__(self, client, live_state, console, url):
        self.client, self.live_state, self.url = client, live_state, url
        self.store = console and console.store
        self._follower = console and console._follower

    async def add(self, *items):
        self.live_state.announce(await self.store.add(items))
        if follower := self._follower:  # The feed and the metrics learn from the shared log.
            end = (await follower._shared.changes(None)).position
            await eventually(lambda: follower._position >= end)

    async def call(self, path, headers=ADMIN, method="GET", **options):
        response = await self.client.request(method, path, headers=headers, **options)
        await response.read()
        return response

    async def get(self, path, headers=ADMIN):
        response = await self.call(path, headers)
        assert response.status == 200, await response.text()
        return await response.json()

    async def ids(self, query=""):
        return [found["id"] for found in (await self.get(f"/api/events?{query}"))["events"]]

    async def label(self, id, label, headers=ADMIN, **target):
        body = {"label": label, **target}
        return await self.call(f"/api/events/{id}/labels", headers, "POST", json=body)

    async def lines(self, path, headers=ADMIN):
        text = await (await self.call(path, headers)).text()
        return [json.loads(line) for line in text.splitlines()]


@asynccontextmanager
async def serving(folder, role=True, store_url=None):
    live_state = LiveState(policy(RULE, store_url=store_url))
    access = Access("sesame", "peek", ("gate.example",))
    live_state.hash_key = HASH_KEY
    with closing(Console(folder, None, live_state)) as console, listen("127.0.0.1", 0) as listener:
        console = console if role else None
        server = await serve(application(lambda: True, live_state, console, access), listener)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        stopping, following = asyncio.Event(), []
        if follower := console and console._follower:  # It feeds the live feed and the metrics.
            following.append(asyncio.create_task(follower.run(stopping)))
            await follower.tried.wait()
        try:
            async with aiohttp.ClientSession(url, cookie_jar=aiohttp.DummyCookieJar()) as client:
                yield Served(client, live_state, console, url)
        finally:
            stopping.set()
            await asyncio.gather(*following)
            await server.cleanup()
