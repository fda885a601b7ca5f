"""The console's HTTP server: its routes, and the headers on every answer."""

import logging
import socket
from collections.abc import Callable
from pathlib import Path

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.bus.database import StoreError
from gateway.console.access import Access, Guard
from gateway.console.api import Api
from gateway.console.exports import Exports
from gateway.console.false_alarms import false_alarm_routes
from gateway.console.filters import BadRequest
from gateway.console.json_http import problem
from gateway.console.live import LiveFeed
from gateway.console.live_state import LiveState
from gateway.console.lockouts import lockout_routes
from gateway.console.metrics import Metrics
from gateway.console.role import Console
from gateway.console.search import search_routes

_STATIC = Path(__file__).with_name("static")
# The system's own table can call a script text/plain, which nosniff then refuses to run.
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "Scoregate",
}
_MAX_BODY = 64 << 10

log = structlog.get_logger()


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise OSError(error.errno, f"the console cannot listen on {host}:{port}: {cause}") from None


def application(
    ready: Callable[[], bool],
    live_state: LiveState,
    console: Console | None,
    access: Access,
    alive: Callable[[], bool] = lambda: True,
) -> web.Application:
    """The console's app. Without the console role, it has only /healthz, /livez and /metrics."""
    guard, metrics = Guard(access, console.sessions if console else None), Metrics(live_state)

    async def health(request: web.Request) -> web.Response:
        if not ready():
            return web.json_response({"status": "not ready"}, status=503)
        # Traffic flows despite any of these, so a load balancer still has to get 200.
        faults = {
            "Redis cannot be used": any(status.spooling for status in live_state.processes()),
            "the event store cannot be used": live_state.store_error,
            "consoles on this bus do not share a store": live_state.split_from,
        }
        if causes := [cause for cause, present in faults.items() if present]:
            return web.json_response({"status": "degraded", "cause": "; ".join(causes)})
        return web.json_response({"status": "ok"})

    async def liveness(request: web.Request) -> web.Response:
        if alive():
            return web.json_response({"status": "ok"})
        return web.json_response({"status": "stuck"}, status=503)

    async def scrape(request: web.Request) -> web.Response:
        return web.Response(body=metrics.render(), headers={"Content-Type": metrics.CONTENT_TYPE})

    app = web.Application(middlewares=[_errors_as_json, guard.check], client_max_size=_MAX_BODY)
    app.on_response_prepare.append(_harden)
    app.add_routes(
        [web.get("/healthz", health), web.get("/livez", liveness), web.get("/metrics", scrape)]
    )
    if console:
        feed = LiveFeed(console.store, guard, live_state.hash_key)
        live_state.on_changed.append(feed.publish)
        live_state.on_gap.append(feed.skip)
        app.on_shutdown.append(feed.close)
        app.router.add_get("/api/live", feed.serve, allow_head=False)
        app.add_routes(guard.routes())
        app.add_routes(Api(console, guard).routes())
        app.add_routes(Exports(console.store, guard, live_state.hash_key).routes())
        app.add_routes(false_alarm_routes(console.store, live_state))
        app.add_routes(lockout_routes(live_state))
        app.add_routes(search_routes(console.store, live_state.hash_key))
        app.add_routes(_page())
    return app


async def serve(app: web.Application, listener: socket.socket) -> web.AppRunner:
    # aiohttp logs a malformed request with the line at fault, which can be the token's.
    silent = logging.Logger("scoregate.console")
    silent.disabled = True
    runner = web.AppRunner(
        app, access_log=None, logger=silent, shutdown_timeout=0.5, handler_cancellation=True
    )
    await runner.setup()
    await web.SockSite(runner, listener).start()
    return runner


def _page() -> list[web.RouteDef]:
    """A route for each file, so that no request's path is ever looked up on the disk."""

    def route(url: str, file: Path) -> web.RouteDef:
        async def send(request: web.Request) -> web.FileResponse:
            return web.FileResponse(file, headers={"Content-Type": _TYPES[file.suffix]})

        return web.get(url, send)

    files = [file for file in _STATIC.rglob("*") if file.suffix in _TYPES]
    routes = [route(f"/static/{file.relative_to(_STATIC).as_posix()}", file) for file in files]
    return [route("/", _STATIC / "index.html"), *routes]


async def _harden(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPClientError as error:
        response = problem(error.status, error.reason.lower())
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response
    except BadRequest as error:
        return problem(400, str(error))
    except StoreError as error:
        log.error("console request failed", cause=str(error))
        return problem(503, "the event store cannot be used")
    except Exception as error:
        log.error("console request failed", cause=type(error).__name__)
        return problem(500, "internal error")
