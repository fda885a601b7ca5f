"""Reading what the app sends, and applying the request rules to it.

Only what follows the last assistant turn can fire a rule. Hits before it are masked, and a mask
depends only on the turns up to its own, so the provider sees the same history every time.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gateway.core.conversation import Conversation
from gateway.core.limits import Limits, Unreadable
from gateway.engine.budget import OverBudget, Reservation
from gateway.engine.decision import Decision
from gateway.engine.events import Stop, Work
from gateway.engine.memory import key_of, memory_of
from gateway.engine.origins import Origins
from gateway.engine.scanning import Examiner
from gateway.policy.policy import Policy, Rule
from gateway.wire.compression import Inflater
from gateway.wire.content import FrameContent, Text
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
from gateway.wire.formats.base import Format
from gateway.wire.request import Request

SMALL_BYTES = 1 << 20
"""Up to this, a request's memory is not worth working out."""
_TEXT_COST = 300
_KNOWN_TEXT_COST = 20


@dataclass(slots=True)
class Body:
    """A request that could be read."""

    plain: bytes
    request: Request
    rest: Object
    """What the format did not take: tool definitions, metadata, fields that it does not know."""

    def text_size(self) -> int:
        """In bytes, of what is kept until the reply is over."""
        texts = {id(item.text): item.text for said in self.request.said for item in said.texts}
        texts |= {id(turn.text): turn.text for turn in self.request.conversation.turns}
        return sum(map(sys.getsizeof, texts.values()))


def read(
    api: type[Format], path: str, raw: bytes, encoding: str, limits: Limits, claim: Reservation
) -> Work[Body]:
    """Raises `Unreadable`."""
    parts, size = [], 0
    for part in Inflater(encoding, limits).inflate(raw):
        parts.append(part)
        size += len(part)
        if not claim.resize(max(size, len(raw))):
            raise OverBudget
        if len(parts) % 16 == 0:
            yield Stop.PAUSE
    plain = b"".join(parts)
    parts.clear()
    # For a moment there are the bytes, their text, its strings, and the decoders' spare room.
    parsing = size * (1 + 3 * widest_character(plain)) if size > SMALL_BYTES else size
    if not claim.resize(max(size, min(parsing, limits.memory_bytes * 3 // 4))):
        raise OverBudget
    document = parse(plain, limits) if plain else {}
    if type(document) is not dict:
        raise Unreadable("its JSON is not an object")
    return Body(plain, api.read_request(document, path), document)


class RequestCheck:
    def __init__(
        self,
        rules: Sequence[Rule],
        body: Body,
        policy: Policy,
        decision: Decision,
        signed: bool,
        hash_key: bytes,
    ) -> None:
        self._body, self._signed = body, signed
        self._memory = memory_of(policy)
        self._origins = Origins(Conversation())
        self.examiner = Examiner(
            rules,
            body.request.conversation,
            policy.limits,
            decision,
            origins=self._origins,
            hash_key=hash_key,
        )
        self.changes: list[tuple[Path, Any]] = []

    def scan(self, opaque: frozenset[str]) -> Work[None]:
        """Run the scorers that guard it. Raises `Unreadable` past a limit."""
        examiner, memory = self.examiner, self._memory
        guards = [rule for rule in examiner.rules if rule.guards]
        ruleset = repr([rule.name for rule in guards])
        for item, old, extra in self._texts(opaque):
            if old and not guards:
                continue
            source = item.source
            # An agent sends its whole history with every turn. What was clean stays clean.
            how = f"{ruleset}{source.channel}{source.json}{source.tool!r}"
            key = key_of(item.text, how) if guards else b""
            effort = len(item.text) // 64
            if not (old and memory.is_clean(key)):
                item = self._marked(item, old, extra)
                track, _ = yield from examiner.write(item)
                if (text := track.edited(item.text, 0)) is not None:
                    self.changes.append((item.path, item.restore(text)))
                if guards and track.is_clean():
                    memory.remember_clean(key)
                effort += _TEXT_COST
            if examiner.spend(effort + _KNOWN_TEXT_COST):
                yield Stop.PAUSE

    def _texts(self, opaque: frozenset[str]) -> Iterator[tuple[Text, bool, bool]]:
        """Each with whether it is old, and whether it is no part of what was just said."""
        said = self._body.request.said
        last_answer = max(
            (n for n, part in enumerate(said) if part.role == "assistant"), default=-1
        )
        reading = FrameContent()
        reading.sweep(self._body.rest, (), opaque)
        # Settings are sent again with every turn, as the system prompt is.
        for item in reading.items:
            assert type(item) is Text
            yield item, last_answer >= 0, True
        for place, (role, texts) in enumerate(said):
            old = place <= last_answer
            for item in texts:
                self._origins.add(role, item.text)
                # The provider wrote and signed this itself, and would reject it if it were masked.
                if not (old and item.source.signed):
                    yield item, old, old or role == "system"

    def _marked(self, item: Text, old: bool, extra: bool) -> Text:
        source = item.source
        signed = source.signed or self._signed
        key = f"request.{source.key}"
        return item._replace(
            source=replace(
                source,
                key=key,
                kind="history" if old else "extra" if extra else "content",
                signed=signed,
            )
        )


def repairs(request: Request, policy: Policy) -> list[tuple[Path, Any]]:
    """Removing what an earlier block or redaction left of a turn, so that it can be sent back."""
    ours = [path for path, beside in request.remnants if policy.has_marked(beside)]
    return [(path, REMOVE) for path in reversed(ours)]


def rewrite(body: Body, changes: list[tuple[Path, Any]]) -> bytes:
    document = parse_again(body.plain)
    for path, value in changes:
        put(document, path, value)
    return dump(document)
