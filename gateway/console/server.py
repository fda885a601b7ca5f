"""The console's HTTP server: an open /healthz, and everything else behind the token."""

import hashlib
import hmac
import logging
import socket
from collections.abc import Callable

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from gateway.bus.database import StoreError
from gateway.console.access import Access
from gateway.console.api import EventsApi, problem
from gateway.console.board import Board
from gateway.console.role import Console

log = structlog.get_logger()


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise OSError(error.errno, f"the console cannot listen on {host}:{port}: {cause}") from None


def application(
    ready: Callable[[], bool], board: Board, console: Console | None, access: Access
) -> web.Application:
    """Without the console role, it has /healthz alone."""

    async def health(request: web.Request) -> web.Response:
        if ready():
            return web.json_response({"status": "ok"})
        return web.json_response({"status": "not ready"}, status=503)

    app = web.Application(middlewares=[_errors_as_json])
    app.router.add_get("/healthz", health)
    if console:
        app.middlewares.append(_require(access.token))
        app.add_routes(EventsApi(console.store).routes())
    return app


async def serve(app: web.Application, listener: socket.socket) -> web.AppRunner:
    # aiohttp logs a malformed request with the line at fault, which can be the token's.
    silent = logging.Logger("scoregate.console")
    silent.disabled = True
    runner = web.AppRunner(app, access_log=None, logger=silent, shutdown_timeout=0.5)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    return runner


def _require(token: str) -> Middleware:
    if not token:
        raise ValueError("the console's token must not be empty")
    expected = _digest(token)

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        valid = hmac.compare_digest(_digest(given.strip()), expected) and scheme.lower() == "bearer"
        if valid or request.path == "/healthz":
            response = await handler(request)
        else:
            response = problem(401, "send the console's token as 'Authorization: Bearer <token>'")
            response.headers["WWW-Authenticate"] = "Bearer"
        response.headers["Cache-Control"] = "no-store"
        return response

    return check


def _digest(token: str) -> bytes:
    """Digests have one length, so comparing them does not give away the token's."""
    return hashlib.sha256(token.encode(errors="surrogatepass")).digest()


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPClientError as error:
        response = problem(error.status, error.reason.lower())
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response
    except StoreError as error:
        log.error("console request failed", cause=str(error))
        return problem(503, "the event store cannot be read")
    except Exception as error:
        log.error("console request failed", cause=type(error).__name__)
        return problem(500, "internal error")
