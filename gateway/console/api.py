"""The routes that answer in JSON. Lists are served as they are stored, without being parsed."""

import json
import re
import sqlite3
from functools import partial

from aiohttp import web

from gateway.console.answers import json_object, problem
from gateway.console.bodies import body_of
from gateway.console.exports import visible
from gateway.console.filters import FILTERS, LABELS, BadRequest, Filter, choice, parameters
from gateway.console.guard import Guard
from gateway.console.kinds import digests
from gateway.console.labels import Target, labels_of, relabel, target_of
from gateway.console.overview import WINDOWS, overview
from gateway.console.paging import Cursor
from gateway.console.role import Console
from gateway.console.rules import policies, policy_by_hash, rules
from gateway.console.status import status

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
_NO_EVENT = "there is no event with this id"


class Api:
    def __init__(self, console: Console, guard: Guard) -> None:
        self._console, self._guard = console, guard
        self._store, self._read = console.store, console.store.reader.read

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/events", self._events),
            web.get("/api/events/{id}", self._event),
            web.post("/api/events/{id}/labels", self._label),
            web.delete("/api/events/{id}/labels", self._unlabel),
            web.get("/api/overview", self._overview),
            web.get("/api/rules", self._rules),
            web.get("/api/status", self._status),
            web.get("/api/policies", self._policies),
            web.get("/api/policies/{hash}", self._policy),
        ]

    async def _events(self, request: web.Request) -> web.Response:
        given = parameters(request.query.items(), (*FILTERS, "limit", "cursor"))
        limit = given.get("limit", str(DEFAULT_LIMIT))
        if not (re.fullmatch("[0-9]{1,9}", limit) and 1 <= int(limit) <= MAX_LIMIT):
            raise BadRequest(f"limit must be a whole number from 1 to {MAX_LIMIT}")
        after = Cursor.parse(given["cursor"]) if "cursor" in given else None
        rows, last = await self._store.page(Filter.parse(given), after, int(limit))
        events, cursor = ",".join(row.body for row in rows), json.dumps(str(last) if last else None)
        return web.json_response(text=f'{{"events":[{events}],"next":{cursor}}}')

    async def _event(self, request: web.Request) -> web.Response:
        parameters(request.query.items(), ())
        if (row := await self._store.get(request.match_info["id"])) is None:
            return problem(404, _NO_EVENT)
        role = self._guard.role(request)
        event = visible(row, role)
        more = {
            "labels": [label.shown() for label in await self._read(partial(labels_of, row.seq))],
            "seen": await self._read(partial(_seen, list(digests(event)))),
            "text_withheld": role != "admin" and event.record == "full",
        }
        return web.json_response(json.loads(body_of(event)) | more)

    async def _label(self, request: web.Request) -> web.Response:
        body = await json_object(request)
        label = choice("label", body.get("label"), LABELS)
        return await self._relabel(request, target_of(body), label)

    async def _unlabel(self, request: web.Request) -> web.Response:
        given = parameters(request.query.items(), Target._fields)
        return await self._relabel(request, target_of(given), None)

    async def _relabel(self, request: web.Request, on: Target, label: str | None) -> web.Response:
        change = partial(
            relabel, request.match_info["id"], on, label, self._console.live_state.policy
        )
        if (labels := await self._store.writer.write(change)) is None:
            return problem(404, _NO_EVENT)
        return web.json_response({"labels": [label.shown() for label in labels]})

    async def _overview(self, request: web.Request) -> web.Response:
        given = parameters(request.query.items(), ("window", "app", "model"))
        window = choice("window", given.pop("window", "24h"), WINDOWS)
        return web.json_response(await self._read(partial(overview, window, given)))

    async def _rules(self, request: web.Request) -> web.Response:
        given = parameters(request.query.items(), ("window",))
        window = choice("window", given.get("window", "24h"), WINDOWS)
        policy = self._console.live_state.policy
        return web.json_response(await self._read(partial(rules, window, policy)))

    async def _status(self, request: web.Request) -> web.Response:
        parameters(request.query.items(), ())
        return web.json_response(await status(self._console))

    async def _policies(self, request: web.Request) -> web.Response:
        parameters(request.query.items(), ())
        keys = ("hash", "name", "enforced", "loaded")
        found = [{key: policy[key] for key in keys} for policy in await self._read(policies)]
        return web.json_response({"policies": found})

    async def _policy(self, request: web.Request) -> web.Response:
        parameters(request.query.items(), ())
        if found := await self._read(partial(policy_by_hash, request.match_info["hash"])):
            return web.json_response(found)
        return problem(404, "there is no policy with this hash")


def _seen(wanted: list[str], db: sqlite3.Connection) -> dict[str, int]:
    query = "SELECT digest, count FROM digests WHERE digest IN (SELECT value FROM json_each(?))"
    return dict(db.execute(query, (json.dumps(wanted),)))
