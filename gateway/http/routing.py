"""Where a request goes, and whether it is read."""

from dataclasses import dataclass
from ipaddress import ip_address

from gateway.engine.events import RequestHead
from gateway.engine.identity import HEADERS
from gateway.http.request import Refused, Request, canonical_path
from gateway.policy.mistakes import suggest
from gateway.policy.policy import Policy
from gateway.policy.upstreams import Address, Upstream, canonical_host
from gateway.wire.formats.generic import Generic
from gateway.wire.formats.routes import Treatment, format_for, treatment_of, websocket_format_for

_SIGNED_FOR_US = (
    "a SigV4 signature covers the host, so a signed request cannot be sent by base URL. "
    "Use the forward proxy (HTTPS_PROXY), or a bearer token (AWS_BEARER_TOKEN_BEDROCK)."
)


@dataclass(frozen=True, slots=True)
class Route:
    """How a driver is to forward a request."""

    head: RequestHead | None
    """What the engine needs to inspect the request. If None, both ways are relayed unread."""
    drop_headers: tuple[str, ...]
    address: Address | None = None
    """The new destination of a request by base URL. Its path includes the query."""
    foreign_host: str | None = None
    """The request's host, if that is not an upstream."""


def route(
    request: Request, by_base_url: bool, policy: Policy, sni: str | None = None
) -> Route | Refused:
    """Find a request's upstream. `sni` is that of the tunnel in which the request came."""
    offers_h2c = request.headers.get("upgrade", "").lower() == "h2c"  # The offer is ignored.
    drop = ("proxy-connection", *(("upgrade", "connection", "http2-settings") * offers_h2c))
    signed = _is_signed(request)
    address = None
    if by_base_url:
        if signed:
            return Refused(400, "signed_by_base_url", _SIGNED_FOR_US)
        rebased = _rebase(request.target, policy)
        if isinstance(rebased, Refused):
            return rebased
        named, address = [rebased[0]], rebased[1]
    elif not (named := _upstreams_named(request, policy, sni)):
        return Route(None, drop, foreign_host=request.host)

    method, path = request.method, canonical_path(address.path if address else request.target)
    upgrades = "upgrade" in request.headers and not offers_h2c
    is_websocket = (
        upgrades and method == "GET" and request.headers["upgrade"].lower() == "websocket"
    )
    if upgrades:
        found = websocket_format_for(path) if is_websocket else None
        treatment = Treatment.INSPECTED if found else Treatment.REFUSED
    else:
        pseudonymizes = any(r.action == "pseudonymize" and r.guards for r in policy.rules)
        found, treatment = format_for(method, path, pseudonymizes), treatment_of(method, path)
    api, reads_reply = found or (None, True)
    has_format = api not in (None, Generic)
    reads_request = method != "GET" and any(rule.on_request for rule in policy.rules)
    if (
        treatment is Treatment.PASSED
        or not (reads_reply or reads_request)
        or all(
            upstream.passes("WS" if is_websocket else method, path)
            or not (has_format or upstream.may_serve_a_model(path))
            for upstream in named
        )
    ):
        return Route(None, drop, address)
    length = request.headers.get("content-length", "")
    head = RequestHead(
        upstream=named[0].name,
        signed=signed,
        api=api,
        reads_reply=reads_reply,
        method=method,
        upgrades=upgrades,
        path=path,
        encoding=request.headers.get("content-encoding", ""),
        content_type=request.headers.get("content-type", ""),
        length=int(length) if length.isdecimal() else None,
        id_headers={name: request.headers[name] for name in HEADERS if name in request.headers},
    )
    return Route(head, drop, address)


def is_ip_address(host: str) -> bool:
    """Whether the host is an IP address alone. An IPv6 zone, after `%`, can be any text."""
    try:
        ip_address(host)
    except ValueError:
        return False
    return "%" not in host


def is_own_address(host: str, port: int, own: tuple[str, int]) -> bool:
    """Whether a host and port lead back to `own`, the address that the client connected to."""
    return port == own[1] and canonical_host(host) in ("127.0.0.1", "0.0.0.0", own[0])


def upstream_called(policy: Policy, name: str | None, port: int, path: str = "") -> Upstream | None:
    """The upstream that an SNI or a Host header asks for, whatever address it was sent to."""
    if name is None:
        return None
    return policy.upstreams.at(name, port, path) or policy.upstreams.at(name, 443, path)


def _upstreams_named(request: Request, policy: Policy, sni: str | None) -> list[Upstream]:
    """The upstreams in a request's address, Host header and SNI. A server may go by any of them."""
    found = [policy.upstreams.at(request.host, request.port, request.target)]
    for host, port in request.authorities:
        if (host, port or request.port) != (request.host, request.port):
            found.append(upstream_called(policy, host, port or request.port, request.target))
    if sni != request.host:
        found.append(upstream_called(policy, sni, request.port, request.target))
    return [upstream for upstream in found if upstream]


def _is_signed(request: Request) -> bool:
    in_header = request.headers.get("authorization", "").upper().startswith("AWS4-")
    return in_header or "x-amz-signature=" in request.target.partition("?")[2].lower()


def _rebase(target: str, policy: Policy) -> tuple[Upstream, Address] | Refused:
    """Turn `/<upstream>/rest` into the upstream and the address of `rest` on it."""
    path, mark, query = target.partition("?")
    name, slash, rest = path.lstrip("/").partition("/")
    upstream = policy.upstreams.named(name)
    if upstream is None:
        names = [upstream.name for upstream in policy.upstreams if upstream.address]
        problem = "The path has to start with an upstream's name, as in /openai/v1."
        return Refused(404, "unknown_upstream", f"{problem} {suggest(name, names)}")
    base = upstream.address
    if base is None:
        problem = f"'{name}' has no fixed address. Give it a url in the policy, or use HTTPS_PROXY."
        return Refused(404, "unknown_upstream", problem)
    target = (f"{base.path}{slash}{rest}" or "/") + mark + query
    return upstream, Address(base.scheme, base.host, base.port, target)
