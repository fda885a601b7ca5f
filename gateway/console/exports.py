"""Events and labels as files, streamed a page at a time."""

import csv
import io
import json
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import structlog
from aiohttp import web

from gateway.bus.database import StoreError
from gateway.console.access import AccessRole, Guard
from gateway.console.bodies import body_of, parse
from gateway.console.filters import FILTERS, LABELS, Filter, choice, parameters, switch
from gateway.console.labels import example
from gateway.console.store import EventRow, EventStore, walk
from gateway.core.event import Event

_COLUMNS = (
    *("id", "time", "app", "upstream", "model", "format", "status", "action", "applied"),
    *("enforced", "leak", "refusal", "scanned", "unscanned_reason", "error", "rules", "scores"),
    *("escaped_chars", "added_ms", "policy", "excerpt", "escaped"),
    *("user", "conversation", "conversation_inferred", "trace_id", "lockout"),
    *("pseudonymized", "restored", "markers_returned"),
)
_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}
_INVISIBLE = r"\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff"
_UNSAFE_IN_JSON = re.compile(f"[{_INVISIBLE}]")
_UNSAFE_IN_CSV = re.compile(rf"[\x00-\x1f{_INVISIBLE}]")
# Where ; separates cells, a spreadsheet starts a new one after it, whatever the quotes say.
# What follows is no formula if it closes a bracket that it never opened, or is a bare `++name`.
_CODE = r"\s{0,64}(?:[+-][\w\s+\-=.,]{0,64}\)|(?:\+\+|--)[A-Za-z_]{1,64}(?:;|$))"
_FORMULA = re.compile(
    rf"(?:^|(?<=;)(?!{_CODE}))" r"""(?=[\s"]{0,64}[=+\-@\uff1d\uff0b\uff0d\uff20]|[\s"]{65})"""
)

log = structlog.get_logger()


def visible(row: EventRow, role: AccessRole | None) -> Event:
    """The event, with as much of its text as this role may see."""
    event = parse(row.body, row.text)
    return event if role == "admin" or event.record != "full" else parse(row.body)


def cell(value: object) -> str:
    """A value as a CSV cell that is inert in a spreadsheet and on a terminal."""
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value)
    return _FORMULA.sub("'", _UNSAFE_IN_CSV.sub(lambda found: ascii(found[0])[1:-1], value))


class Exports:
    """The handlers that download events and labels."""

    def __init__(self, store: EventStore, guard: Guard, hash_key: bytes) -> None:
        self._store, self._guard, self._hash_key = store, guard, hash_key

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/export", self._events, allow_head=False),
            web.get("/api/labels/export", self._labels, allow_head=False),
        ]

    async def _events(self, request: web.Request) -> web.StreamResponse:
        given = parameters(request.query.items(), (*FILTERS, "format"))
        form = choice("format", given.get("format", "jsonl"), _TYPES)
        wanted, role = Filter.parse(given, self._hash_key), self._guard.role(request)

        async def chunks() -> AsyncIterator[str]:
            if form == "csv":
                yield "\ufeff" + _csv([_COLUMNS])  # Without the mark, Excel does not read UTF-8.
            async for rows in walk(self._store, wanted, text=form == "jsonl"):
                if form == "csv":
                    yield _csv(_cells(json.loads(row.body)) for row in rows)
                else:
                    yield _jsonl(body_of(visible(r, role)) if r.text else r.body for r in rows)

        return await _download(request, "events", form, chunks(), {})

    async def _labels(self, request: web.Request) -> web.StreamResponse:
        given = parameters(request.query.items(), (*FILTERS, "partial"))
        role = self._guard.role(request)
        usable = [row is not None async for row in self._examples(given, role)]
        rows = self._examples(given, role)
        chunks = (_jsonl([json.dumps(row, ensure_ascii=False)]) async for row in rows if row)
        headers = {
            "X-Scoregate-Rows": str(usable.count(True)),
            "X-Scoregate-Left-Out": str(usable.count(False)),
        }
        return await _download(request, "labels", "jsonl", chunks, headers)

    async def _examples(
        self, given: Mapping[str, str], role: AccessRole | None
    ) -> AsyncIterator[dict[str, Any] | None]:
        wanted = Filter.parse(given, self._hash_key)
        any_text = switch("partial", given.get("partial", "false"))
        # On this route, `rule` and `scorer` choose among labels and not among events.
        own = {name: given[name] for name in ("rule", "scorer") if name in given}
        if wanted.label == "none":
            return
        if wanted.label in LABELS:
            own["label"] = given["label"]
        within = {name: value for name, value in wanted.within.items() if name not in own}
        wanted = replace(wanted, within=within, label=wanted.label or "any")
        async for rows in walk(self._store, wanted, text=True):
            for row in rows:
                for label in await self._store.labels(row.id):
                    if all(getattr(label, name) == value for name, value in own.items()):
                        yield example(visible(row, role), label, any_text)


async def _download(
    request: web.Request, name: str, form: str, chunks: AsyncIterator[str], headers: dict[str, str]
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": _TYPES[form], **headers})
    response.headers["Content-Disposition"] = f'attachment; filename="scoregate-{name}.{form}"'
    with suppress(ConnectionError):
        await response.prepare(request)
        try:
            async for chunk in chunks:
                await response.write(chunk.encode())
        except Exception as error:
            if not isinstance(error, ConnectionError):
                cause = str(error) if isinstance(error, StoreError) else type(error).__name__
                log.error("an export failed", cause=cause)
            if request.transport:  # A clean end would pass for a whole file.
                request.transport.abort()
    return response


def _jsonl(lines: Iterable[str]) -> str:
    text = "".join(f"{line}\n" for line in lines)
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _csv(rows: Iterable[Iterable[str]]) -> str:
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_ALL).writerows(rows)
    return out.getvalue()


def _cells(event: dict[str, Any]) -> list[str]:
    scores = (
        f"{':'.join(filter(None, (s['scorer'], s['category'])))}={json.dumps(s['value'])}"
        for s in event["scores"]
    )
    flat = {
        "rules": " ".join(event["rules"]),
        "scores": " ".join(scores),
        "added_ms": event["timings"].get("added_ms"),
    }
    event = event | flat
    return [cell(event[column]) for column in _COLUMNS]
