"""Where a request goes, and whether it is read."""

import posixpath
from dataclasses import dataclass
from urllib.parse import unquote

from mitmproxy import connection, http
from mitmproxy.net.http import url

from gateway.engine.events import RequestHead
from gateway.policy.mistakes import suggest
from gateway.policy.policy import Policy
from gateway.policy.upstreams import Upstream, canonical_host
from gateway.wire.formats import format_for, is_textless
from gateway.wire.formats.base import Format

_SIGNED_FOR_US = (
    "a SigV4 signature covers the host, so a signed request cannot be sent by base URL. "
    "Use the forward proxy (HTTPS_PROXY), or a bearer token (AWS_BEARER_TOKEN_BEDROCK)."
)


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


def format_of(request: http.Request) -> type[Format] | None:
    found = format_for(request.method.upper(), _canonical_path(request.path))
    return found.api if found else None


def upstream_called(policy: Policy, name: str | None, port: int, path: str = "") -> Upstream | None:
    """The upstream that an SNI or a Host header asks for, whatever address it was sent to."""
    if name is None:
        return None
    return policy.upstreams.at(name, port, path) or policy.upstreams.at(name, 443, path)


def route(
    request: http.Request, by_base_url: bool, policy: Policy, sni: str | None = None
) -> RequestHead | Unread | Refused:
    """Point the request at its upstream, and say what to do with it."""
    request.headers.pop("proxy-connection", None)
    if request.headers.get("upgrade", "").lower() == "h2c":  # An offer that can be ignored.
        for name in ("upgrade", "connection", "http2-settings"):
            request.headers.pop(name, None)
    signed = _is_signed(request)
    if by_base_url:
        if signed:
            return Refused(400, "signed_by_base_url", _SIGNED_FOR_US)
        rebased = _rebase(request, policy)
        if isinstance(rebased, Refused):
            return rebased
        named = [rebased]
    elif not (named := _upstreams_named(request, policy, sni)):
        return Unread(request.host)

    path = _canonical_path(request.path)
    method = request.method.upper()
    upgrades = "upgrade" in request.headers
    found_format = None if upgrades else format_for(method, path)
    api, reads_reply = found_format or (None, True)
    passes = all(upstream.passes(path) for upstream in named)
    if passes or (api is None and not upgrades and is_textless(method, path)):
        return Unread()
    if not reads_reply and not any(rule.on_request for rule in policy.rules):
        return Unread()
    length = request.headers.get("content-length", "")
    return RequestHead(
        upstream=named[0].name,
        signed=signed,
        api=api,
        reads_reply=reads_reply,
        method=method,
        path=path,
        encoding=request.headers.get("content-encoding", ""),
        length=int(length) if length.isdecimal() else None,
    )


def _upstreams_named(request: http.Request, policy: Policy, sni: str | None) -> list[Upstream]:
    """By its target, its Host header and its SNI. A server may go by any of them."""
    found = [policy.upstreams.at(request.host, request.port, request.path)]
    for header in (request.authority, *request.headers.get_all("host")):
        host, port = url.parse_authority(header, check=False)
        if header and (host, port or request.port) != (request.host, request.port):
            found.append(upstream_called(policy, host, port or request.port, request.path))
    if sni != request.host:
        found.append(upstream_called(policy, sni, request.port, request.path))
    return [upstream for upstream in found if upstream]


def _is_signed(request: http.Request) -> bool:
    in_header = request.headers.get("authorization", "").upper().startswith("AWS4-")
    return in_header or "x-amz-signature=" in request.path.partition("?")[2].lower()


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
