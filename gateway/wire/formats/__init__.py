"""One module per API format, and the routes that each is spoken on."""

import re

from gateway.wire.formats.base import Format
from gateway.wire.formats.openai_chat import OpenAIChat

# Matched against the end of the path, because gateways and clouds add prefixes. The first wins.
_ROUTES: tuple[tuple[str, str, type[Format]], ...] = (("POST", r"/chat/completions", OpenAIChat),)

# Routes that carry no model text.
_TEXTLESS = re.compile(
    r"(?:HEAD|OPTIONS|DELETE) .*"
    r"|GET (?:.*/models(?:/.*)?|.*/(?:health|healthz|version|tags|ps)|)"
    r"|POST .*/(?:embeddings|moderations|files|uploads(?:/.*)?|tokenize)"
)

_COMPILED = [(method, re.compile(f"(?:{end})$", re.I), found) for method, end, found in _ROUTES]


def format_for(method: str, path: str) -> type[Format] | None:
    for route_method, end, found in _COMPILED:
        if method == route_method and end.search(path):
            return found
    return None


def is_textless(method: str, path: str) -> bool:
    return _TEXTLESS.fullmatch(f"{method} {path}") is not None
