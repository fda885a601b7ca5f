"""Who may use the console: tokens, sessions, and the checks on every request."""

import hashlib
import hmac
import ipaddress
import secrets
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.console.filters import BadRequest
from gateway.console.json_http import json_object, problem
from gateway.console.store.shared import MAX_SIGN_OUTS

type AccessRole = Literal["admin", "read"]

SESSION_SECONDS = 12 * 3600
_PROBES = ("/healthz", "/livez")
_SESSION = "/api/session"
_READS = ("GET", "HEAD")


@dataclass(frozen=True, slots=True)
class Access:
    """The tokens and host names that the console accepts."""

    token: str = field(repr=False)
    read_token: str | None = field(default=None, repr=False)
    hosts: tuple[str, ...] = ()
    """Names by which browsers reach the console, besides localhost and IP addresses."""

    def role_of(self, token: str) -> AccessRole | None:
        admin, read = _same(token, self.token), _same(token, self.read_token or "")
        if not token:
            return None
        return "admin" if admin else "read" if read else None


class Sessions:
    """Signed session cookies.

    Browsers send a cookie to every port of a host, so the signing key is made from a random secret,
    and a cookie is no help in guessing a token. Consoles on one store share that secret.
    """

    def __init__(self) -> None:
        self._secret, self._tokens = secrets.token_hex(32), ""
        self._ended: dict[str, int] = {}
        """The digest of each cookie that was ended here or elsewhere, with its expiry."""
        self._shared: Collection[str] = ()
        self._overflow: dict[str, int] = {}
        """The sign-outs that were too many here. They make a shared store change its secret too."""

    def bind(self, access: Access) -> None:
        """Sign with the tokens too. So a new token ends every session, and reading the secret
        from the store is not enough to make a cookie.
        """
        self._tokens = f"{access.token}\n{access.read_token or ''}"

    def unshared(self) -> dict[str, int]:
        """The ended sessions that the shared store does not have yet."""
        return self._overflow | self._ended_here()

    def _ended_here(self) -> dict[str, int]:
        return {key: end for key, end in _unexpired(self._ended).items() if key not in self._shared}

    def adopt(self, secret: str, ended: Mapping[str, int] | None) -> None:
        """Take the shared store's secret, and its ended sessions if they have changed."""
        if ended is not None:
            # After a new secret, no earlier cookie is valid anyway.
            own = self._ended_here() if secret == self._secret else {}
            self._ended, self._shared, self._overflow = {**ended, **own}, ended.keys(), {}
        self._secret = secret

    def begin(self, role: AccessRole) -> str:
        claim = f"{role}.{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(8)}"
        return f"{claim}.{self._signature(claim)}"

    def role_of(self, cookie: str) -> AccessRole | None:
        claim, _, signature = cookie.rpartition(".")
        if not _same(signature, self._signature(claim)) or _digest(cookie) in self._ended:
            return None
        role, expires, _ = claim.split(".")
        if int(expires) <= time.time():
            return None
        return "admin" if role == "admin" else "read"

    def end(self, cookie: str) -> None:
        if self.role_of(cookie):
            self._ended = _unexpired(self._ended) | {_digest(cookie): int(cookie.split(".")[1])}
        # Forgetting one would revive it, so end them all.
        if len(own := self._ended_here()) > MAX_SIGN_OUTS:
            self._secret, self._ended, self._overflow = secrets.token_hex(32), {}, own

    def _signature(self, claim: str) -> str:
        key = _digest(f"{self._secret}\n{self._tokens}").encode()
        return hmac.digest(key, claim.encode(errors="surrogatepass"), "sha256").hex()


class Guard:
    """Checks each request's Host, Origin, and token or cookie, and serves the sign-in routes."""

    def __init__(self, access: Access, sessions: Sessions | None = None) -> None:
        if not access.token:
            raise ValueError("the console's token must not be empty")
        self._access = access
        self._names = {_split(host)[0] for host in access.hosts} - {""}
        self._sessions = sessions or Sessions()
        self._sessions.bind(access)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(_SESSION, self._sign_in),
            web.get(_SESSION, self._session),
            web.delete(_SESSION, self._sign_out),
        ]

    def role(self, request: web.Request) -> AccessRole | None:
        return self._bearer(request) or self._sessions.role_of(_cookie(request))

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in _PROBES and (refusal := self._refusal(request)) is not None:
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
            return problem(401, "send the console's token as 'Authorization: Bearer <token>'")
        if role == "read" and not reads:
            return problem(403, "this token is read-only")
        return None

    def _bearer(self, request: web.Request) -> AccessRole | None:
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
        listed = authority in self._access.hosts
        if name == own_name:
            usual = 443 if scheme == "https" else 80
            return (port or usual) == (own_port or usual) or (listed and bool(port))
        return listed  # A reverse proxy has put its own target in Host.

    async def _sign_in(self, request: web.Request) -> web.Response:
        token = (await json_object(request)).get("token")
        if not isinstance(token, str):
            raise BadRequest('the body must be {"token": "..."}')
        if (role := self._access.role_of(token.strip())) is None:
            return problem(401, "this is not the console's token")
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
    """Named for the port that the browser sees, since containers can listen on the same one."""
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


def _unexpired(ended: Mapping[str, int]) -> dict[str, int]:
    now = time.time()
    return {digest: expires for digest, expires in ended.items() if expires > now}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _same(one: str, other: str) -> bool:
    """Digests have one length, so comparing them does not give away the token's."""
    return hmac.compare_digest(_digest(one), _digest(other))
