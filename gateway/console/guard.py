"""The checks on every request: its Host, its Origin, and its token or cookie."""

import ipaddress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.console.access import SESSION_SECONDS, Access, Role, Sessions
from gateway.console.answers import json_object, problem
from gateway.console.filters import BadRequest

_SESSION = "/api/session"
_READS = ("GET", "HEAD")


class Guard:
    def __init__(self, access: Access) -> None:
        if not access.token:
            raise ValueError("the console's token must not be empty")
        self._access = access
        self._names = {_split(host)[0] for host in access.hosts} - {""}
        self._sessions = Sessions()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(_SESSION, self._sign_in),
            web.get(_SESSION, self._session),
            web.delete(_SESSION, self._sign_out),
        ]

    def role(self, request: web.Request) -> Role | None:
        return self._bearer(request) or self._sessions.role_of(_cookie(request))

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path != "/healthz" and (refusal := self._refusal(request)) is not None:
            return refusal
        return await handler(request)

    def _refusal(self, request: web.Request) -> web.Response | None:
        bearer, origin = self._bearer(request), request.headers.get("Origin")
        # The Host check stops DNS rebinding, and a page that tries that has no token to send.
        if not bearer and not self._knows(_split(_host(request))[0]):
            return problem(
                403,
                "the console does not know the name in this request's Host: add it to "
                "--console-hosts, or send a valid token as 'Authorization: Bearer <token>'",
            )
        if origin is not None and not self._is_own(origin, _host(request)):
            return problem(
                403,
                "this request's Origin is not the console's. Behind a reverse proxy, pass Host on "
                "or add the public name to --console-hosts",
            )
        reads, session = request.method in _READS, request.path == _SESSION
        if reads and (request.path == "/" or request.path.startswith("/static/")):
            return None
        if session and request.method == "POST":
            return None
        role = self.role(request)
        if role and not (reads or bearer or origin):
            return problem(403, "a write that uses the session cookie needs an Origin header")
        if session and request.method == "DELETE":
            return None
        if role is None:
            return _unauthorised("send the console's token as 'Authorization: Bearer <token>'")
        if role == "read" and not reads:
            return problem(403, "this token is read-only")
        return None

    def _bearer(self, request: web.Request) -> Role | None:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        return self._access.role_of(token.strip()) if scheme.lower() == "bearer" else None

    def _knows(self, name: str) -> bool:
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name == "localhost" or name in self._names
        return True

    def _is_own(self, origin: str, host: str) -> bool:
        scheme, _, authority = origin.lower().partition("://")
        if scheme not in ("http", "https"):
            return False
        (name, port), (own_name, own_port) = _split(authority), _split(host)
        if name == own_name:
            usual = 443 if scheme == "https" else 80
            return (port or usual) == (own_port or usual) or authority in self._listed_with_port()
        # A reverse proxy has put its own target in Host.
        return authority in self._access.hosts

    def _listed_with_port(self) -> list[str]:
        return [host for host in self._access.hosts if _split(host)[1]]

    async def _sign_in(self, request: web.Request) -> web.Response:
        token = (await json_object(request)).get("token")
        if not isinstance(token, str):
            raise BadRequest('the body must be {"token": "..."}')
        if (role := self._access.role_of(token.strip())) is None:
            return _unauthorised("this is not the console's token")
        response = web.json_response({"role": role})
        _set_cookie(request, response, self._sessions.begin(role), SESSION_SECONDS)
        return response

    async def _session(self, request: web.Request) -> web.Response:
        return web.json_response({"role": self.role(request)})

    async def _sign_out(self, request: web.Request) -> web.Response:
        self._sessions.end(_cookie(request))
        response = web.Response(status=204)
        _set_cookie(request, response, "", 0)
        return response


def _host(request: web.Request) -> str:
    return request.headers.get("Host", "")


def _split(authority: str) -> tuple[str, int | None]:
    try:
        parts = urlsplit(f"//{authority}")
        return (parts.hostname or "").rstrip("."), parts.port
    except ValueError:
        return "", None


def _cookie_name(request: web.Request) -> str:
    """By the port that the browser sees, since two containers can both listen on the same one."""
    port = _split(_host(request))[1]
    return f"scoregate_{port}" if port else "scoregate"


def _cookie(request: web.Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


def _set_cookie(request: web.Request, response: web.Response, value: str, seconds: int) -> None:
    hints = (request.scheme, *(request.headers.get(h, "") for h in ("Origin", "X-Forwarded-Proto")))
    response.set_cookie(
        _cookie_name(request),
        value,
        max_age=seconds,
        httponly=True,
        samesite="Strict",
        secure=any(hint.lower().startswith("https") for hint in hints),
    )


def _unauthorised(message: str) -> web.Response:
    response = problem(401, message)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
