"""One module or package per API. Each `Format` that one defines is found, with its `routes`."""

import importlib
import pkgutil
import re
from functools import cache, lru_cache
from typing import NamedTuple

from gateway.wire.formats.base import Format
from gateway.wire.formats.generic import Generic


class Match(NamedTuple):
    """The format that serves a request's path, and whether its reply holds text."""

    api: type[Format]
    reads_reply: bool


# Routes that carry no text.
_TEXTLESS = re.compile(
    # Gemini puts results in the status of a batch or an operation.
    r"(?!GET .*(?:/operations/|/v1(?:beta|alpha)\d*/batches))(?:"
    r"(?:HEAD|OPTIONS|DELETE) .*"
    r"|GET (?:.*/(?:models|foundation-models|inference-profiles)(?:/.*)?|)"
    r"|GET .*/(?:health|healthz|version|tags|ps|(?:files|vector_stores)(?:/[^/:]*)?)"
    r"|POST .*/api/(?:show|pull|copy))"
)


@cache
def _routes() -> list[tuple[str, re.Pattern[str], Match]]:
    routes = []
    for found in pkgutil.iter_modules(__path__, f"{__name__}."):
        for api in vars(importlib.import_module(found.name)).values():
            if isinstance(api, type) and issubclass(api, Format) and api.__module__ == found.name:
                for route in vars(api).get("routes", ()):
                    end = re.compile(f"(?:{route.end})$", re.IGNORECASE)
                    routes.append((route.method, end, Match(api, route.reads_reply)))
    return routes


def format_for(method: str, path: str) -> Match | None:
    """The route that matches most of the path's end. Gateways and clouds add prefixes."""
    return _remembered(method, path) if len(method) + len(path) < 256 else _match(method, path)


def websocket_format_for(path: str) -> Match | None:
    """The format whose messages a WebSocket carries. The generic reader takes none."""
    routes = (match for method, end, match in _routes() if method == "WS" and end.search(path))
    return next(routes, None)


def _match(method: str, path: str) -> Match | None:
    matches = [
        (found.start(), match)
        for route_method, end, match in _routes()
        if route_method == method and (found := end.search(path))
    ]
    if matches:
        return min(matches, key=lambda pair: pair[0])[1]
    return None if is_textless(method, path) else Match(Generic, True)


_remembered = lru_cache(maxsize=512)(_match)


def is_textless(method: str, path: str) -> bool:
    return _TEXTLESS.fullmatch(f"{method} {path}") is not None
