"""The route table: whether a request is inspected, passed or refused, and by which format.

Routes are told by the end of their path, since gateways and clouds add prefixes. A format's own
routes come first, then the lists here. The generic reader takes whatever is left, so a route that
nobody has heard of is inspected.
"""

import importlib
import pkgutil
import re
from enum import Enum
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from gateway.wire.formats.base import Format
from gateway.wire.formats.generic import Generic


class Treatment(Enum):
    """What the gateway does with a route. The values are the words of docs/routes.md."""

    INSPECTED = "Inspected"
    GENERIC = "Inspected by the generic reader"
    REQUEST_ONLY = "Request inspected"
    STORED = "Request inspected, and the reply under `pseudonymize`"
    PASSED = "Passed"
    REFUSED = "Refused"


class Match(NamedTuple):
    """The format that serves a request's path, and whether its reply is read."""

    api: type[Format]
    reads_reply: bool


def _any_of(*routes: str) -> re.Pattern[str]:
    """Each route is a regex for the method, a space, and a regex for the end of the path."""
    pairs = (route.split(" ") for route in routes)
    either = "|".join(f"(?:{methods}) .*(?:{end})" for methods, end in pairs)
    return re.compile(either, re.DOTALL)


_END_CHARS = 4096
"""How much of a path a format's route can span. Searching all of a long one is quadratic."""
_ID = "/[^/:]+"
_OR_BELOW = "(?:[/:].*)?"
_ANY = "[A-Z]+"

# These end in a name that the app or a model chose, or lie below a model's path.
_FREE_NAMES = re.compile(r"/environments/[^/]+/files/.|/operations/")

# Model output that no reader understands, or that goes around the gateway.
_REFUSED = _any_of(
    f"POST /realtime/calls(?:{_ID}/accept)?|/live/sessions(?:{_ID}/(?:accept|fork))?",
    f"GET /live/sessions{_ID}/content",
    "POST /invoke-with-bidirectional-stream",
    f"POST /videos(?:/edits|/extensions|{_ID}/remix)?|:predictLongRunning|/async-invoke",
    f"GET /videos{_ID}/content",
    r"POST /google\.(?:ai|cloud)\.[\w.]+/\w+",  # gRPC.
)

# The reply holds no model text, but its id is how a later request names what was stored.
_STORED = _any_of(
    f"POST /files|/uploads(?:{_ID}/(?:parts|complete|cancel))?|/cachedContents",
    "POST :uploadToFileSearchStore|:importFile|:batchGenerateContent",
    f"POST /vector_stores(?:{_ID}/file_batches)?",
    # Gemini's batches hold their results.
    f"GET|POST (?:/v[12]|/messages|/openai)/batches(?:{_ID}(?:[/:]cancel)?)?",
)

_REQUEST_ONLY = _any_of(
    "POST /audio/(?:speech|voices|voice_consents)|/detokenize|/api/create",
    f"POST /datasets|/skills(?:{_ID}/versions)?|:asyncBatchEmbedContent",
)

_PASSED = _any_of(
    "HEAD|OPTIONS|DELETE ",
    # Catalogues, health checks, and the lists and details of files.
    f"GET /(?:models|foundation-models|inference-profiles){_OR_BELOW}",
    "GET /(?:health|healthz|version|api/tags|api/ps|api/hello|api/web/domain_info)",
    f"GET /(?:files|vector_stores)(?:{_ID})?",
    f"GET /skills{_ID}(?:/versions{_ID})?/content",  # The archive that the app uploaded.
    f"POST /api/(?:show|pull|push|copy|blobs/[^/]+)|/(?:calls|sessions){_ID}/(?:hangup|reject)",
    # Credentials, which a rule on secrets would spoil in either direction.
    "POST /client_secrets|/realtime/(?:transcription_)?sessions|/chatkit/sessions|/auth_tokens",
    "POST /issueToken|/check-api-key|/models/session|/api/(?:me|signout)",
    f"POST /chatkit/sessions{_ID}/cancel",
    f"{_ANY} /(?:v1|api)/(?:oauth|auth|keys?|credits){_OR_BELOW}",
    rf"{_ANY} /v1\w*/(?:vaults|credentials|connectors|tunnels|webhook\w*){_OR_BELOW}",
    f"{_ANY} /v1/environments{_ID}/work{_OR_BELOW}",
    # Administration.
    f"{_ANY} /v1/(?:organizations?|user_profiles|projects{_ID}/(?:groups|roles|users)){_OR_BELOW}",
)


@cache
def format_routes() -> list[tuple[str, re.Pattern[str], Match]]:
    """The method, the path's end and the format of each route that a format names."""
    routes = []
    for found in pkgutil.iter_modules([str(Path(__file__).parent)], f"{__package__}."):
        for api in vars(importlib.import_module(found.name)).values():
            if isinstance(api, type) and issubclass(api, Format) and api.__module__ == found.name:
                for route in vars(api).get("routes", ()):
                    end = re.compile(f"(?:{route.end})$", re.IGNORECASE)
                    routes.append((route.method, end, Match(api, route.reads_reply)))
    return routes


def treatment_of(method: str, path: str) -> Treatment:
    return _look_up(method, path)[0]


def format_for(method: str, path: str, pseudonymizes: bool = False) -> Match | None:
    """The reader of a route, or None if it is passed or refused."""
    treatment, match = _look_up(method, path)
    return Match(Generic, True) if pseudonymizes and treatment is Treatment.STORED else match


def websocket_format_for(path: str) -> Match | None:
    """The format whose messages a WebSocket carries. The generic reader takes none."""
    return _own_format("WS", path)


def _own_format(method: str, path: str) -> Match | None:
    """Of the formats' routes, the one that matches most of the path's end."""
    matches = [
        (found.start(), match)
        for route_method, end, match in format_routes()
        if route_method == method and (found := end.search(path[-_END_CHARS:]))
    ]
    return min(matches, key=lambda pair: pair[0])[1] if matches else None


def _look_up(method: str, path: str) -> tuple[Treatment, Match | None]:
    return _remembered(method, path) if len(method) + len(path) < 256 else _find(method, path)


def _find(method: str, path: str) -> tuple[Treatment, Match | None]:
    route = f"{method} {path}"
    if method in ("GET", "PUT") and _FREE_NAMES.search(path):
        return Treatment.GENERIC, Match(Generic, True)
    own = _own_format(method, path)
    if own and own.reads_reply:
        return Treatment.INSPECTED, own
    if _STORED.fullmatch(route):
        return Treatment.STORED, own or Match(Generic, False)
    if own or _REQUEST_ONLY.fullmatch(route):
        return Treatment.REQUEST_ONLY, own or Match(Generic, False)
    if _REFUSED.fullmatch(route):
        return Treatment.REFUSED, None
    if route == "GET " or _PASSED.fullmatch(route):
        return Treatment.PASSED, None
    return Treatment.GENERIC, Match(Generic, True)


_remembered = lru_cache(maxsize=512)(_find)
