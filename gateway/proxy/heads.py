"""Conversions between mitmproxy's messages and the gateway's plain types."""

import re
from collections.abc import Iterable
from copy import copy
from functools import lru_cache

from mitmproxy import http
from mitmproxy.net.http import url

from gateway.engine.events import Head, ResponseHead
from gateway.http.links import LINK_HEADERS, LinkRewriter, has_links_in_body
from gateway.http.request import Refused, Request
from gateway.http.routing import Route
from gateway.policy.upstreams import Upstreams
from gateway.wire.document import Object, dump

# These headers describe the upstream's bytes, which the client may not be getting.
_DIGESTS = ("content-md5", "content-digest", "repr-digest", "digest", "etag")

# Clients name the same few hosts again and again, and each parse goes through the IDNA codec.
_parse_known_authority = lru_cache(maxsize=256)(url.parse_authority)
_AUTHORITY_CHARS = 300

_CAUSES = (
    (r"upstream proxy .*: 407", "the upstream proxy did not accept the gateway's credentials"),
    (r"upstream proxy", "the upstream proxy refused the connection"),
    (r"certificate", "the upstream's TLS certificate could not be verified"),
    (r"tls|ssl", "the TLS handshake with the upstream failed"),
    (r"not known|name resolution|nodename", "the upstream's host name could not be resolved"),
    (r"destination unknown", "the upstream's address is the gateway's own"),
)


def plain_request(request: http.Request) -> Request:
    hosts = (_text(value) for name, value in request.headers.fields if name.lower() == b"host")
    named = (request.authority, *hosts) if request.data.authority else hosts
    authorities = tuple(_authority(name) for name in named if name)
    headers = plain_headers(request)
    return Request(request.method, request.host, request.port, request.path, headers, authorities)


def plain_headers(message: http.Message) -> dict[str, str]:
    """By lower-case name. Each look-up in mitmproxy's `Headers` costs about as much as this."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in message.headers.fields:
        name, value = _text(raw_name.lower()), _text(raw_value)
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def _authority(name: str) -> tuple[str, int | None]:
    parse = _parse_known_authority if len(name) <= _AUTHORITY_CHARS else url.parse_authority
    return parse(name, False)


def _with_own_headers(response: http.Response) -> http.Response:
    """A copy whose head can be changed. `Response.copy` would check every field's type again."""
    response = copy(response)
    response.data = copy(response.data)
    response.headers = copy(response.headers)
    return response


def apply_route(request: http.Request, route: Route) -> None:
    drop_headers(request, route.drop_headers)
    if address := route.address:
        request.scheme, request.path = address.scheme, address.path
        request.data.host, request.data.port = address.host, address.port
        host = f"[{address.host}]" if ":" in address.host else address.host
        request.host_header = url.hostport(address.scheme, host, address.port)


def drop_headers(message: http.Message, names: Iterable[str]) -> None:
    gone, headers = {name.encode() for name in names}, message.headers
    headers.fields = tuple(field for field in headers.fields if field[0].lower() not in gone)


def upstream_head(response: http.Response, leads_away: bool = False) -> ResponseHead:
    headers = plain_headers(response)
    return ResponseHead(
        status=response.status_code,
        content_type=headers.get("content-type", ""),
        encoding=headers.get("content-encoding", ""),
        delimited="content-length" in headers or _is_chunked(headers) or response.is_http2,
        leads_away=leads_away,
    )


def client_head(head: Head, request: http.Request, upstream: http.Response | None) -> http.Response:
    if head.own or upstream is None:
        response = http.Response.make(head.status)
    else:
        # A new object, since mitmproxy goes on reading the upstream's body by the old one.
        response = _with_own_headers(upstream)
        if response.status_code != head.status:
            response.headers.pop("location", None)
            response.status_code = head.status
            response.reason = http.status_codes.RESPONSES[head.status]
    gone = set(head.headers)
    if _is_chunked(plain_headers(response)):  # A length beside chunks is not the body's.
        gone.add("content-length")
    if "content-encoding" in head.headers:
        gone.update(_DIGESTS)
    drop_headers(response, gone)
    added = [(k.encode(), v.encode()) for k, v in head.headers.items() if v is not None]
    response.headers.fields += tuple(added)
    delimit(response, request)
    return response


def delimit(response: http.Response, request: http.Request) -> None:
    """Mark the body's end in the way that the client's version of HTTP needs."""
    if "content-length" in plain_headers(response) or request.is_http2 or request.is_http10:
        drop_headers(response, ["transfer-encoding"])
    elif response.status_code not in (101, 204, 304):
        # Without chunks, a client cannot tell a cut stream from a finished one.
        response.headers["transfer-encoding"] = "chunked"
        if response.is_http10:
            response.http_version = "HTTP/1.1"


def link_rewriter(flow: http.HTTPFlow, upstreams: Upstreams) -> LinkRewriter | None:
    """Prepare a request by base URL, before it is routed, to have its reply's links rewritten."""
    request = flow.request
    if not (host := request.host_header):
        return None
    if has_links_in_body(request.path.partition("?")[0]):
        request.headers["accept-encoding"] = "identity"
    secure = flow.client_conn.tls or plain_headers(request).get("x-forwarded-proto") == "https"
    return LinkRewriter(f"{'https' if secure else 'http'}://{host}", upstreams)


def rewrite_links(
    links: LinkRewriter, flow: http.HTTPFlow, response: http.Response
) -> tuple[http.Response, bool]:
    """The head with its links rewritten, and whether the body has to go through `links` too."""
    headers = plain_headers(response)
    for name in LINK_HEADERS:
        if name in headers:
            response.headers[name] = links.url(headers[name])
    if not (
        has_links_in_body(flow.request.path.partition("?")[0])
        and response.status_code == 200
        and headers.get("content-type", "").startswith("application/json")
        and headers.get("content-encoding", "identity") == "identity"
    ):
        return response, False
    # mitmproxy goes on reading the upstream's body by the old object.
    response = _with_own_headers(response)
    drop_headers(response, ("content-length", *_DIGESTS))
    delimit(response, flow.request)
    return response, True


def refusal(refused: Refused, request: Request | None = None) -> http.Response:
    response = json_response(refused.status, refused.body(request))
    response.headers.update(refused.headers)
    return response


def json_response(status: int, body: Object) -> http.Response:
    return http.Response.make(status, dump(body), {"content-type": "application/json"})


def connect_failure(message: str) -> str:
    """Why connecting failed, in fixed words: mitmproxy's can quote what the upstream sent."""
    for pattern, cause in _CAUSES:
        if re.search(pattern, message, re.IGNORECASE):
            return cause
    return "the upstream is unreachable"


def _is_chunked(headers: dict[str, str]) -> bool:
    return "chunked" in headers.get("transfer-encoding", "").lower()
