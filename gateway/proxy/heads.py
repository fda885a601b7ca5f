"""Between mitmproxy's messages and the engine's."""

import re

from mitmproxy import http
from mitmproxy.proxy.layers.http import ErrorCode

from gateway.engine.events import Head, ResponseHead
from gateway.proxy.routing import Refused, format_of
from gateway.wire.document import Object, dump
from gateway.wire.formats.openai_chat import OpenAIChat

# They describe the upstream's bytes, which the client may not be getting.
_DIGESTS = (b"content-md5", b"content-digest", b"repr-digest", b"digest", b"etag")

_CHALLENGES = {401: "www-authenticate", 407: "proxy-authenticate"}

_CAUSES = (
    (r"upstream proxy .*: 407", "the upstream proxy did not accept the gateway's credentials"),
    (r"upstream proxy", "the upstream proxy refused the connection"),
    (r"certificate", "the upstream's TLS certificate could not be verified"),
    (r"tls|ssl", "the TLS handshake with the upstream failed"),
    (r"not known|name resolution|nodename", "the upstream's host name could not be resolved"),
    (r"destination unknown", "the upstream's address is the gateway's own"),
)


def upstream_head(response: http.Response, leads_away: bool = False) -> ResponseHead:
    headers = response.headers
    return ResponseHead(
        status=response.status_code,
        content_type=headers.get("content-type", ""),
        encoding=headers.get("content-encoding", ""),
        delimited=response.is_http2 or "content-length" in headers or _is_chunked(headers),
        leads_away=leads_away,
    )


def client_head(head: Head, request: http.Request, upstream: http.Response | None) -> http.Response:
    if head.own or upstream is None:
        response = http.Response.make(head.status)
    else:
        # A new object, since mitmproxy goes on reading the upstream's body by the old one.
        response = _twin(upstream)
        response.data = _twin(upstream.data)
        response.data.headers = _twin(upstream.headers)
        if response.status_code != head.status:
            response.headers.pop("location", None)
            response.status_code, response.reason = (
                head.status,
                http.status_codes.RESPONSES[head.status],
            )
    headers = response.headers
    gone = {name.encode() for name in head.headers}
    if _is_chunked(headers):  # With both, the length is not the body's.
        gone.add(b"content-length")
    if "content-encoding" in head.headers:
        gone.update(_DIGESTS)
    headers.fields = (
        *[field for field in headers.fields if field[0].lower() not in gone],
        *[(k.encode(), v.encode()) for k, v in head.headers.items() if v is not None],
    )
    delimit(response, request)
    return response


def _twin[T](original: T) -> T:
    """A shallow copy, at a fraction of what `copy.copy` or mitmproxy's own would cost."""
    twin = object.__new__(type(original))
    vars(twin).update(vars(original))
    return twin


def delimit(response: http.Response, request: http.Request) -> None:
    """Mark the body's end in the way that the client's version of HTTP needs."""
    headers = response.headers
    if request.is_http2 or request.is_http10 or "content-length" in headers:
        headers.pop("transfer-encoding", None)
    elif response.status_code not in (101, 204, 304):
        # Without it, a client cannot tell a cut stream from a finished one.
        headers["transfer-encoding"] = "chunked"
        if response.is_http10:
            response.http_version = "HTTP/1.1"


def refusal(refused: Refused, request: http.Request | None = None) -> http.Response:
    """An error in the shape that the request's SDK reads."""
    api = (request and format_of(request)) or OpenAIChat
    body = api.error_body(refused.status, refused.code, f"Scoregate: {refused.message}")
    response = json_response(refused.status, body)
    if challenge := _CHALLENGES.get(refused.status):
        scheme = "Basic" if refused.status == 407 else "Scoregate"
        response.headers[challenge] = f'{scheme} realm="Scoregate"'
    return response


def json_response(status: int, body: Object) -> http.Response:
    return http.Response.make(status, dump(body), {"content-type": "application/json"})


def failure_cause(message: str, code: ErrorCode) -> str:
    """Our own words: mitmproxy's can quote what the upstream sent."""
    if code is not ErrorCode.CONNECT_FAILED:
        return "the upstream cut the connection"
    for pattern, cause in _CAUSES:
        if re.search(pattern, message, re.IGNORECASE):
            return cause
    return "the upstream is unreachable"


def _is_chunked(headers: http.Headers) -> bool:
    return "chunked" in headers.get("transfer-encoding", "").lower()
