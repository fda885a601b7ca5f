"""Where a request goes, and whether it is read."""

import posixpath
from dataclasses import dataclass
from urllib.parse import unquote

from mitmproxy import connection, http
from mitmproxy.net.http import url

from gateway.inspection.intake import Call
from gateway.policy.mistakes import suggest
from gateway.policy.policy import Policy
from gateway.policy.upstreams import Upstream, canonical_host
from gateway.wire.formats import format_for, is_textless

_HOP_HEADERS = ("proxy-authorization", "proxy-connection", "x-scoregate-token")


@dataclass(frozen=True, slots=True)
class Unread:
    """Relay it both ways."""

    foreign_host: str | None = None


@dataclass(frozen=True, slots=True)
class Refused:
    status: int
    code: str
    message: str


def is_own_address(host: str, port: int, client: connection.Client) -> bool:
    own_host, own_port = client.sockname[:2]
    return port == own_port and canonical_host(host) in ("127.0.0.1", "0.0.0.0", own_host)


def route(request: http.Request, by_base_url: bool, policy: Policy) -> Call | Unread | Refused:
    """Point the request at its upstream, and say what to do with it."""
    for name in _HOP_HEADERS:
        request.headers.pop(name, None)
    if by_base_url:
        upstream = _rebase(request, policy)
        if isinstance(upstream, Refused):
            return upstream
    elif found := policy.upstreams.at(request.host, request.port, request.path):
        upstream = found
    else:
        return Unread(request.host)

    path = _canonical_path(request.path)
    method = request.method.upper()
    upgrades = "upgrade" in request.headers
    found_format = None if upgrades else format_for(method, path)
    api, reads_reply = found_format or (None, True)
    if upstream.passes(path) or (api is None and not upgrades and is_textless(method, path)):
        return Unread()
    if not reads_reply and not any(rule.on_request for rule in policy.rules):
        return Unread()
    length = request.headers.get("content-length", "")
    return Call(
        upstream=upstream.name,
        api=api,
        reads_reply=reads_reply,
        method=method,
        path=path,
        encoding=request.headers.get("content-encoding", ""),
        length=int(length) if length.isdecimal() else None,
    )


def _canonical_path(target: str) -> str:
    """The path as a server would resolve it, so that no spelling of a route goes unread."""
    path = unquote(target.partition("?")[0].partition("#")[0])
    return posixpath.normpath("/" + path.lstrip("/")).rstrip("/")


def _rebase(request: http.Request, policy: Policy) -> Upstream | Refused:
    path, mark, query = request.path.partition("?")
    name, slash, rest = path.lstrip("/").partition("/")
    upstream = policy.upstreams.named(name)
    if upstream is None:
        names = [upstream.name for upstream in policy.upstreams if upstream.address]
        problem = "The path has to start with an upstream's name, as in /openai/v1."
        return Refused(404, "unknown_upstream", f"{problem} {suggest(name, names)}")
    address = upstream.address
    if address is None:
        problem = f"'{name}' has no fixed address. Give it a url in the policy, or use HTTPS_PROXY."
        return Refused(404, "unknown_upstream", problem)
    request.scheme = address.scheme
    request.data.host, request.data.port = address.host, address.port
    request.path = (f"{address.path}{slash}{rest}" or "/") + mark + query
    host = f"[{address.host}]" if ":" in address.host else address.host
    request.host_header = url.hostport(address.scheme, host, address.port)
    return upstream
