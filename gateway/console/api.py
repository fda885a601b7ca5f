"""The routes that answer in JSON. Lists are served as they are stored, without being parsed."""

import asyncio
import json
import re
import time
from collections import Counter
from dataclasses import asdict

from aiohttp import web

from gateway.bus.database import StoreError
from gateway.bus.transport import DEAD, EVENTS
from gateway.console.access import Guard
from gateway.console.alerts import delivery_error
from gateway.console.bodies import body_of, timestamp
from gateway.console.exports import visible
from gateway.console.filters import FILTERS, LABELS, BadRequest, Filter, choice, digests, parameters
from gateway.console.json_http import json_object, problem
from gateway.console.labels import Target, relabel, shown, target_of
from gateway.console.overview import WINDOWS, overview, rules
from gateway.console.role import Console
from gateway.console.store import Cursor

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
_EXTENT_TIMEOUT = 2.0
_NO_EVENT = "there is no event with this id"


class Api:
    """The handlers for events, labels, the overview, rules, policies and the status."""

    def __init__(self, console: Console, guard: Guard) -> None:
        self._guard = guard
        self._store, self._live_state = console.store, console.live_state
        self._extent: tuple[str | None, int] = (None, 0)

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
        wanted = Filter.parse(given, self._live_state.hash_key)
        rows, last = await self._store.page(wanted, after, int(limit))
        events, cursor = ",".join(row.body for row in rows), json.dumps(str(last) if last else None)
        return web.json_response(text=f'{{"events":[{events}],"next":{cursor}}}')

    async def _event(self, request: web.Request) -> web.Response:
        parameters(request.query.items(), ())
        if (row := await self._store.get(request.match_info["id"])) is None:
            return problem(404, _NO_EVENT)
        role = self._guard.role(request)
        event = visible(row, role)
        more = {
            "labels": list(map(shown, await self._store.labels(row.id))),
            "seen": await self._store.digest_counts(digests(event)),
            "text_withheld": role != "admin" and event.record == "full",
        }
        return web.json_response(json.loads(body_of(event)) | more)

    async def _label(self, request: web.Request) -> web.Response:
        body = await json_object(request)
        label = choice("label", body.get("label"), LABELS)
        return await self._relabel(request, target_of(body), label)

    async def _unlabel(self, request: web.Request) -> web.Response:
        given = parameters(request.query.items(), Target._fields)
        return await self._relabel(request, target_of(given), "")

    async def _relabel(self, request: web.Request, target: Target, label: str) -> web.Response:
        event_id = request.match_info["id"]
        if not await relabel(self._store, event_id, target, label, self._live_state.policy):
            return problem(404, _NO_EVENT)
        return web.json_response({"labels": list(map(shown, await self._store.labels(event_id)))})

    async def _overview(self, request: web.Request) -> web.Response:
        given = parameters(request.query.items(), ("window", "app", "model"))
        window = choice("window", given.pop("window", "24h"), WINDOWS)
        policy = self._live_state.policy
        return web.json_response(await overview(self._store, window, given, policy))

    async def _rules(self, request: web.Request) -> web.Response:
        given = parameters(request.query.items(), ("window",))
        window = choice("window", given.get("window", "24h"), WINDOWS)
        return web.json_response(await rules(self._store, window, self._live_state.policy))

    async def _status(self, request: web.Request) -> web.Response:
        parameters(request.query.items(), ())
        live_state, alerts = self._live_state, self._live_state.alerts
        store_error = await self._measure_store() or live_state.store_error
        oldest, size = self._extent
        policy, processes = live_state.policy, list(map(asdict, live_state.processes()))
        jobs = [own for stream, own in live_state.backlog.items() if stream not in (EVENTS, DEAD)]
        setup = live_state.setup_lines(policy)
        status = {
            "time": timestamp(time.time()),
            "has_events": oldest is not None,
            "paste": setup.base_url,
            "connect": {
                "forward_proxy": setup.forward_proxy,
                "tokens": setup.tokens,
                "token_required": setup.token_required,
                "apps": sorted(set(policy.apps.values())),
            },
            "in_force": live_state.enforcement()._asdict(),
            "policy": {key: getattr(policy, key) for key in ("hash", "name", "enforced", "record")},
            "policy_errors": [
                {"process": process["process"], "error": process["policy_error"]}
                for process in processes
                if process["policy_error"]
            ],
            "backlog": {stream: own._asdict() for stream, own in live_state.backlog.items()},
            "queue": {
                "depth": sum(backlog.messages for backlog in jobs),
                "age": max((backlog.age for backlog in jobs), default=0.0),
            },
            "bus_error": live_state.bus_error,
            "store_error": store_error,
            "split_from": live_state.split_from,
            **{
                key: sum((Counter(process[key]) for process in processes), Counter[str]())
                for key in ("unread_hosts", "dropped", "refused")
            },
            "processes": processes,
            "store": {"bytes": size, "oldest": oldest, "retention": policy.retention.model_dump()},
            "alerts": {
                "sent": alerts.sent.total(),
                "failed": alerts.failed.total(),
                "last_error": delivery_error(live_state),
            },
        }
        return web.json_response(status)

    async def _measure_store(self) -> str | None:
        """Refresh the store's extent, or say why not: the status has to answer without it."""
        try:
            async with asyncio.timeout(_EXTENT_TIMEOUT):
                self._extent = await self._store.extent()
        except TimeoutError:
            pass  # A busy store is not away. If it is, the tasks that use it will say so.
        except StoreError as error:
            return str(error)
        return None

    async def _policies(self, request: web.Request) -> web.Response:
        parameters(request.query.items(), ())
        keys = ("hash", "name", "enforced", "loaded")
        found = [{key: policy[key] for key in keys} for policy in await self._store.policies()]
        return web.json_response({"policies": found})

    async def _policy(self, request: web.Request) -> web.Response:
        parameters(request.query.items(), ())
        if found := await self._store.policies(request.match_info["hash"]):
            return web.json_response(found[0])
        return problem(404, "there is no policy with this hash")
