"""The routes under /api. Events are stored as JSON, and are served without being parsed."""

import re

from aiohttp import web

from gateway.console.store import EventStore

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000


def problem(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)


class EventsApi:
    def __init__(self, store: EventStore) -> None:
        self._store = store

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/api/events", self._newest), web.get("/api/events/{id}", self._one)]

    async def _newest(self, request: web.Request) -> web.Response:
        if set(request.query) - {"limit"}:
            return problem(400, "the only parameter is limit")
        limit = request.query.get("limit", str(DEFAULT_LIMIT))
        if not (re.fullmatch("[0-9]{1,9}", limit) and 1 <= int(limit) <= MAX_LIMIT):
            return problem(400, f"limit must be a whole number from 1 to {MAX_LIMIT}")
        events = await self._store.newest(int(limit))
        return web.json_response(text='{"events":[' + ",".join(events) + "]}")

    async def _one(self, request: web.Request) -> web.Response:
        event = await self._store.get(request.match_info["id"])
        if event is None:
            return problem(404, "there is no event with this id")
        return web.json_response(text=event)
