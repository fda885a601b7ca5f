"""The routes that list and lift lockouts."""

import asyncio
from typing import Any

import structlog
from aiohttp import web

from gateway.console.bodies import timestamp
from gateway.console.filters import parameters
from gateway.console.json_http import problem
from gateway.console.live_state import LiveState
from gateway.core.ids import stored_forms
from gateway.policy.lockouts import Lockout

log = structlog.get_logger()


def shown(lockout: Lockout) -> dict[str, Any]:
    """A lockout as the API, alerts and the log give it."""
    return {
        "id": lockout.id,
        "per": lockout.per,
        "subject": lockout.subject,
        "app": lockout.app,
        "rules": list(lockout.rules),
        "strikes": lockout.strikes,
        "since": timestamp(lockout.since),
        "until": timestamp(lockout.until),
        "shadow": not lockout.enforced,
        "event_id": lockout.event_id,
    }


def lockout_routes(live_state: LiveState) -> list[web.RouteDef]:
    async def listing(request: web.Request) -> web.Response:
        given = parameters(request.query.items(), ("user", "conversation"))
        active = await asyncio.to_thread(live_state.lockouts.active)
        for per, plain in given.items():
            forms = stored_forms(live_state.hash_key, plain)
            active = [one for one in active if one.per == per and one.subject in forms]
        return web.json_response({"lockouts": [shown(lockout) for lockout in active]})

    async def lift(request: web.Request) -> web.Response:
        if not (lockout := live_state.lockouts.lift(request.match_info["id"])):
            return problem(404, "no lockout with this id is in force")
        log.info("lockout lifted", **shown(lockout))
        return web.Response(status=204)

    return [web.get("/api/lockouts", listing), web.delete("/api/lockouts/{id}", lift)]
