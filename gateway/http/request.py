"""A request's head as plain data, and the answer that refuses one."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from gateway.wire.document import Object
from gateway.wire.formats import format_for
from gateway.wire.formats.base import Format

_HEADERS = {
    401: {"www-authenticate": 'Scoregate realm="Scoregate"'},
    405: {"allow": "POST"},
    407: {"proxy-authenticate": 'Basic realm="Scoregate"'},
}


@dataclass(frozen=True, slots=True)
class Request:
    """The head of a request, as the client sent it."""

    method: str
    """In upper case."""
    host: str
    port: int
    target: str = field(repr=False)
    """The path and the query, which can hold an API key."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Names are in lower case. The values of a repeated header are joined by commas."""
    authorities: tuple[tuple[str, int | None], ...] = ()
    """The host and port in `:authority` and in each Host header. They need not match `host`."""


@dataclass(frozen=True, slots=True)
class Refused:
    """The error with which the gateway answers a request that it does not forward."""

    status: int
    code: str
    message: str

    @property
    def headers(self) -> Mapping[str, str]:
        return _HEADERS.get(self.status, {})

    def body(self, request: Request | None = None) -> Object:
        """The error in the shape that the request's SDK reads, or else in OpenAI's."""
        found = request and format_for(request.method, canonical_path(request.target))
        api = found.api if found else None
        return (api or Format).error_body(self.status, self.code, f"Scoregate: {self.message}")


def canonical_path(target: str) -> str:
    """The path as a server would resolve it, so that no spelling of a route goes unread."""
    path = unquote(target.partition("?")[0].partition("#")[0])
    return posixpath.normpath("/" + path.lstrip("/")).rstrip("/")
