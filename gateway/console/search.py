"""The search box's route: finds the events, digests, users and conversations that a text names."""

import re
import unicodedata

from aiohttp import web

from gateway.console.filters import BadRequest, parameters
from gateway.console.store import EventStore
from gateway.core.ids import stored_forms

MAX_CHARS = 800
MAX_MATCHES = 20
_MAX_PREFIXES = 40
_ID_CHARS = 32
_WRAPPING = " \t\r\n\"'`\u2018\u2019\u201c\u201d<>()[],.;"


def search_routes(store: EventStore, hash_key: bytes) -> list[web.RouteDef]:
    async def search(request: web.Request) -> web.Response:
        text = parameters(request.query.items(), ("q",)).get("q", "").strip()
        if not 1 <= len(text) <= MAX_CHARS:
            raise BadRequest(f"q must have 1 to {MAX_CHARS} characters")
        forms = stored_forms(hash_key, text) | stored_forms(hash_key, text.strip(_WRAPPING))
        prefixes = _prefixes(text)
        ids = {"user": forms, "conversation": forms, "trace_id": set(prefixes)}
        matches = await store.named(ids, MAX_MATCHES + 1)
        matches += await store.starting_with(prefixes, MAX_MATCHES + 1)
        shown = [match._asdict() for match in matches[:MAX_MATCHES]]
        return web.json_response({"matches": shown, "more": len(matches) > MAX_MATCHES})

    return [web.get("/api/search", search)]


def _prefixes(text: str) -> list[str]:
    """Each run of hex digits in the text that could be an id, or the start of one."""
    text = unicodedata.normalize("NFKC", text).lower()
    bare = re.sub(r"[\W_]", "", text)
    if re.fullmatch(f"[0-9a-f]{{4,{_ID_CHARS}}}", bare):
        return [bare]
    # A notice's own letters can touch the id, as in "ref{id}", and a line break can split it.
    runs = re.findall("[0-9a-f]{8,}", text) + re.findall(f"[0-9a-f]{{{_ID_CHARS},}}", bare)
    windows = (
        run[start : start + _ID_CHARS]
        for run in runs
        for start in range(max(1, len(run) - _ID_CHARS + 1))
    )
    return list(dict.fromkeys(windows))[:_MAX_PREFIXES]
