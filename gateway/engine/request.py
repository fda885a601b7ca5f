"""Reading what the app sends, and editing it by the request rules.

Only what follows the last assistant turn can fire a rule. Findings before it are masked the same
way every time, so the provider's prompt cache keeps hitting. A turn's mask changes only when a
later turn flags a value that it repeats.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from gateway.core.conversation import Role
from gateway.core.limits import Limits, Unreadable
from gateway.core.work import Stop, Work
from gateway.engine.budget import OverBudget
from gateway.engine.cache import ScanCache, key_of
from gateway.engine.events import RequestHead
from gateway.engine.inspection import Inspection
from gateway.engine.pieces import PieceBuffer
from gateway.policy.policy import Policy
from gateway.wire.compression import Inflater
from gateway.wire.content import FrameContent, Kind, Text
from gateway.wire.document import (
    REMOVE,
    Object,
    Path,
    dump,
    parse,
    parse_again,
    put,
    widest_character,
)
from gateway.wire.request import Request

_SMALL_BYTES = 1 << 20
"""Up to this size, a request's memory is not worth working out."""
_TEXT_COST = 300
_KNOWN_TEXT_COST = 20

type Change = tuple[Path, Any]
"""A value to put at a path in the request's JSON."""


@dataclass(frozen=True, slots=True)
class RequestBody:
    """A request that could be read."""

    plain: bytes
    request: Request
    rest: Object
    """What the format did not take: tool definitions, metadata, fields that it does not know."""
    opaque: frozenset[str]

    def footprint(self) -> int:
        """The bytes that are kept until the response is over."""
        if len(self.plain) <= _SMALL_BYTES:
            return len(self.plain)
        texts = {id(item.text): item.text for said in self.request.said for item in said.texts}
        texts |= {id(turn.text): turn.text for turn in self.request.conversation.turns}
        return len(self.plain) + sum(map(sys.getsizeof, texts.values()))

    def texts(self) -> Iterator[tuple[Role | None, Text, Kind]]:
        """Each text, with its speaker if it is part of a turn, and what it is to the exchange."""
        said = self.request.said
        last_answer = max((n for n, s in enumerate(said) if s.role == "assistant"), default=-1)
        settings = FrameContent()
        settings.sweep(self.rest, (), self.opaque)
        # Settings are sent again with every turn, as the system prompt is.
        for item in settings.items:
            assert type(item) is Text
            yield None, item, "history" if last_answer >= 0 else "extra"
        for place, (role, texts) in enumerate(said):
            new: Kind = "extra" if role == "system" else "content"
            for item in texts:
                yield role, item, "history" if place <= last_answer else new

    def rewrite(self, changes: list[Change]) -> bytes:
        document = parse_again(self.plain)
        for path, value in changes:
            put(document, path, value)
        return dump(document)


def read_body(
    head: RequestHead, raw: bytes, limits: Limits, reserve: Callable[[int], bool]
) -> Work[RequestBody]:
    """Raises `Unreadable`, or `OverBudget` when `reserve` has no room for the bytes it is told."""
    assert head.api
    parts, size = [], 0
    for part in Inflater(head.encoding, limits).inflate(raw):
        parts.append(part)
        size += len(part)
        if not reserve(max(size, len(raw))):
            raise OverBudget
        if len(parts) % 16 == 0:
            yield Stop.PAUSE
    plain = b"".join(parts)
    parts.clear()
    # For a moment there are the bytes, their text, its strings, and the decoders' spare room.
    parsing = size * (1 + 3 * widest_character(plain)) if size > _SMALL_BYTES else size
    if not reserve(max(size, min(parsing, limits.memory_bytes * 3 // 4))):
        raise OverBudget
    document = parse(plain, limits) if plain else {}
    if type(document) is not dict:
        raise Unreadable("its JSON is not an object")
    request = head.api.read_request(document, head.path)
    return RequestBody(plain, request, document, head.api.request_opaque)


def scan_body(
    body: RequestBody, inspection: Inspection, cache: ScanCache, signed: bool
) -> Work[list[tuple[Text, PieceBuffer]]]:
    """Run the span scorers that guard the request, and return its pieces. Raises `PastLimit`."""
    guards = [rule.name for rule in inspection.rules if rule.guards]
    ruleset = repr(guards)
    needs_all = any(rule.guards and rule.redacts_by_turn for rule in inspection.rules)
    written: list[tuple[Text, PieceBuffer]] = []
    known_clean: list[Text] = []

    def write(item: Text, kind: Kind) -> Work[PieceBuffer]:
        source = item.source
        source = replace(
            source, key=f"request.{source.key}", kind=kind, signed=source.signed or signed
        )
        piece, _ = yield from inspection.write(item._replace(source=source))
        written.append((item, piece))
        inspection.time_slice.effort += _TEXT_COST
        return piece

    for role, item, kind in body.texts():
        source, old = item.source, kind == "history"
        if role:
            inspection.origins.add(role, item.text)
        # The provider wrote signed history itself, and would reject it if it were masked.
        if old and (source.signed or not guards):
            continue
        # An agent sends its whole history with every turn. What was clean stays clean.
        how = f"{ruleset}{source.channel}{source.json}{source.tool!r}"
        key = key_of(item.text, how) if guards else b""
        if old and not needs_all and cache.clean.get(key):
            known_clean.append(item)
        elif (yield from write(item, kind)).is_clean() and guards:
            cache.clean[key] = True
        if inspection.time_slice.spend(_KNOWN_TEXT_COST + len(item.text) // 64):
            yield Stop.PAUSE
    # A text that is clean by itself can still repeat a value from another.
    for item in known_clean if (indexes := list(inspection.values.indexes.values())) else ():
        escaped = item.source.json and "\\u" in item.text
        if escaped or any(index.may_occur_in(item.text) for index in indexes):
            yield from write(item, "history")
        if inspection.time_slice.spend(_KNOWN_TEXT_COST + len(item.text) // 16):
            yield Stop.PAUSE
    yield from inspection.follow_all(guards_only=True)
    return written


def edits(written: list[tuple[Text, PieceBuffer]]) -> list[Change]:
    edited = ((item, piece.edited(item.text, 0)) for item, piece in written)
    return [(item.path, item.restore(text)) for item, text in edited if text is not None]


def repairs(request: Request, policy: Policy) -> list[Change]:
    """Remove what an earlier block or redaction left of a turn, so that it can be sent back."""
    ours = [path for path, beside in request.remnants if policy.has_marked(beside)]
    return [(path, REMOVE) for path in reversed(ours)]
