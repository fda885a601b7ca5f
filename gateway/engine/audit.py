"""What an event keeps of an exchange's text: as much as the policy's `record` allows, masked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from gateway.core.conversation import Turn
from gateway.core.event import KeptPiece, Recording, Snippet, without_words
from gateway.core.score import Direction, Score, Span
from gateway.core.text import normalise
from gateway.core.work import Work
from gateway.engine.decision import Decision, applies
from gateway.engine.deferred import newest_turns
from gateway.engine.inspection import Inspection
from gateway.engine.media import File
from gateway.engine.pieces import PieceBuffer, content, metadata
from gateway.engine.scanning import reads
from gateway.engine.snippets import snippets
from gateway.policy.policy import Rule
from gateway.scorers.base import Finding
from gateway.scorers.masking import EXCERPT_CHARS, Masker

KEPT_CHARS = 200_000
KEPT_PIECES = 200
STORED_SPANS = 1000
MARKER_NOTE = (
    "a tool call holds a marker that was put in the request, so the tool did not get the real "
    "value; pseudonymize would have restored it"
)
_MARKER = re.compile(r"\[REDACTED:[^\]]*\]")


@dataclass(slots=True)
class KeptText:
    """Collects the excerpt, pieces and turns of an event from each side of its exchange."""

    record: Recording
    excerpt: str = ""
    pieces: list[KeptPiece] = field(default_factory=list)
    pieces_left_out: int = 0
    turns: tuple[Turn, ...] = ()
    turns_intact: bool = False
    escaped_chars: int = 0
    snippets: list[Snippet] = field(default_factory=list)
    _room: int = KEPT_CHARS

    def take(self, side: Inspection, decision: Decision) -> Work[None]:
        """Keep one side, given the decision on the whole exchange."""
        masker, conversation = side.deferred.masker, side.conversation
        # Without the request there is no telling which words are the system prompt's.
        maskable = not (side.unread or decision.unmaskable)
        if side.direction == "response" and self.record != "none" and maskable:
            self.excerpt = yield from _excerpt(side.pieces, masker)
        self.escaped_chars += _escaped_chars(side.pieces, decision)
        parts: list[PieceBuffer | File] = [*filter(_is_listed, side.pieces), *side.files.distinct()]
        room = KEPT_PIECES - len(self.pieces)
        self.pieces_left_out += len(parts[room:])
        shown = _in_excerpt(side.pieces) if side.direction == "response" else {}
        for part in parts[:room]:
            if self.record == "masked" and isinstance(part, PieceBuffer):
                shown[part] = self._room
            self.pieces.append((yield from self._piece(part, side, maskable)))
        if self.record in ("excerpt", "masked") and maskable and decision.fired:
            self.snippets += yield from snippets(side, _flagged(side, decision), shown)
        if others := [piece for piece in metadata(side.pieces) if not _is_listed(piece)]:
            self.pieces.append(self._other_fields(others, side.direction))
        if self.turns or side.unread:
            return
        if self.record == "full":
            self.turns = newest_turns(conversation)
            self.turns_intact = self.turns == conversation.turns and not conversation.hidden_prompt
        elif self.record == "masked" and maskable and (question := conversation.last_user):
            self.turns = (Turn("user", (yield from masker.masking(question, KEPT_CHARS))),)

    def _piece(self, part: PieceBuffer | File, side: Inspection, maskable: bool) -> Work[KeptPiece]:
        source, masker = part.source, side.deferred.masker
        readers = [t.configured.fingerprint for t in side.tasks if part in t.pieces + t.files]
        text, piece = None, part if isinstance(part, PieceBuffer) else None
        if piece:
            readers += piece.readers()
        if piece and self.record in ("masked", "full") and (room := self._room) > 0:
            self._room -= piece.length
            if self.record == "full":
                text = piece.text(0, room)
            elif maskable and not source.extra:  # Among a request's extras is its system prompt.
                text = yield from masker.masking(piece.text(), room, piece.prior_scan())
        return KeptPiece(
            key=source.key,
            channel=source.channel,
            media=part.media if isinstance(part, File) else "text",
            tool=source.tool and masker.label(source.tool),
            choice=source.choice,
            direction=side.direction,
            length=piece.length if piece else 0,
            extra=source.extra,
            cut_short=bool(piece and piece.cut_short),
            read_by=tuple(dict.fromkeys(readers)),
            text=text,
            intact=bool(piece and text is not None and text == piece.text()),
        )

    def _other_fields(self, pieces: list[PieceBuffer], direction: Direction) -> KeptPiece:
        """One piece for all the fields in which nothing was found, such as tool definitions."""
        length = sum(piece.length + 1 for piece in pieces)
        whole = self.record == "full" and length <= KEPT_CHARS
        return KeptPiece(
            key="other fields",
            direction=direction,
            length=length,
            extra=True,
            read_by=tuple(sorted(set.intersection(*(set(piece.readers()) for piece in pieces)))),
            text="\n".join(piece.text() for piece in pieces) if whole else None,
            intact=whole,
        )


def stored_scores(
    sides: Sequence[Inspection], decision: Decision, record: Recording
) -> list[Score]:
    """The scores as an event keeps them, with the rules fired and each flagged span's fate."""
    pieces = {(side.direction, p.source.key): (side, p) for side in sides for p in side.pieces}
    stored = []
    for score in decision.scores:
        if (rules := _rules_fired(score, sides, pieces, decision)) != score.rules:
            score = replace(score, rules=rules)
        if score.spans:
            spans = [_with_fate(span, score, pieces, decision) for span in score.spans]
            figures = score.metadata
            if len(spans) > STORED_SPANS:
                figures = figures | {"span_count": len(spans)}
                spans.sort(key=lambda span: not span.escaped)
            score = replace(score, spans=tuple(spans[:STORED_SPANS]), metadata=figures)
        stored.append(without_words(score) if record == "none" else score)
    return stored


def markers_in(pieces: Sequence[PieceBuffer]) -> set[str]:
    """The redaction markers that edits put into these pieces."""
    edits = (edit.replacement for piece in pieces for edit in piece.edits)
    return {found[0] for text in edits if (found := _MARKER.search(text))}


def markers_returned(markers: set[str], pieces: Sequence[PieceBuffer]) -> int:
    """How often a reply's tool calls hold one of these markers, where a value was meant."""
    calls = (
        [p.text() for p in content(pieces) if p.source.channel == "tool_call"] if markers else []
    )
    return sum(text.count(marker) for text in calls for marker in markers)


def _rules_fired(
    score: Score,
    sides: Sequence[Inspection],
    pieces: dict[tuple[Direction, str], tuple[Inspection, PieceBuffer]],
    decision: Decision,
) -> tuple[str, ...]:
    """The names of the rules that fired, and for which this score was reason enough."""

    def counts(rule: Rule, span: Span) -> bool:
        found = pieces.get((score.direction, span.piece))
        return span.origin not in rule.ignore_origins and (
            not found or reads(rule, found[1].source)
        )

    return tuple(
        rule.name
        for side in sides
        if side.direction == score.direction
        for rule in side.rules
        if rule in decision.fired
        and rule.scorer.name == score.scorer
        and rule.trigger.fires(score.category, score.least)
        and (not score.spans or any(counts(rule, span) for span in score.spans))
    )


def _with_fate(
    span: Span,
    score: Score,
    pieces: dict[tuple[Direction, str], tuple[Inspection, PieceBuffer]],
    decision: Decision,
) -> Span:
    if (score.direction, span.piece) not in pieces:
        return span
    side, piece = pieces[score.direction, span.piece]
    finding = Finding(span.start, span.end, score.category or score.scorer, score.least or 0)
    rules = [r for r in side.rules if r in decision.fired and r.scorer.name == score.scorer]
    fired = any(reads(rule, piece.source) and applies(rule, finding, span.origin) for rule in rules)
    if not (fired or normalise(piece.text(span.start, span.end)) in side.fired_values):
        return span
    escaped = piece.escaped(span.start, span.end) > 0
    return Span(span.start, span.end, span.piece, span.origin, span.digest, escaped)


def _flagged(side: Inspection, decision: Decision) -> list[tuple[Span, str]]:
    """One side's spans that fired a rule, each with its category."""
    pieces = {(side.direction, piece.source.key): (side, piece) for piece in side.pieces}
    return [
        (span, score.category or score.scorer)
        for score in side.decision.scores
        for span in score.spans[:STORED_SPANS]
        if _with_fate(span, score, pieces, decision).escaped is not None
    ]


def _in_excerpt(pieces: list[PieceBuffer]) -> dict[PieceBuffer, int]:
    """The pieces of the excerpt, in order, each with the characters that there is room for."""
    said = sorted(content(pieces), key=lambda piece: piece.source.channel != "text")
    starts = accumulate((piece.length + 1 for piece in said), initial=0)
    placed = zip(said, starts, strict=False)
    return {piece: EXCERPT_CHARS - start for piece, start in placed if start < EXCERPT_CHARS}


def _excerpt(pieces: list[PieceBuffer], masker: Masker) -> Work[str]:
    shown = _in_excerpt(pieces)
    texts, scans = [piece.text() for piece in shown], [piece.prior_scan() for piece in shown]
    return "\n".join((yield from masker.texts(texts, EXCERPT_CHARS, scans, gap=1)))


def _is_listed(piece: PieceBuffer) -> bool:
    """Whether the event lists this piece by itself."""
    if piece.source.repeats_request or not piece.received:
        return bool(piece.first_sights)
    return not piece.source.extra or bool(piece.findings)


def _escaped_chars(pieces: list[PieceBuffer], decision: Decision) -> int:
    """Characters that a rule other than `log` matched, and that left all the same."""
    fired = {rule for rule in decision.fired if rule.action != "log"}
    total = 0
    for piece in (*content(pieces), *(p for p in pieces if p.first_sights)) if fired else ():
        reach = 0
        for start, end, *_ in sorted(_matched(piece, fired)):
            total += piece.escaped(max(start, reach), end)
            reach = max(reach, end)
    return total


def _matched(piece: PieceBuffer, fired: set[Rule]) -> Iterator[Finding]:
    for configured, findings in piece.findings.items():
        rules = [rule for rule in fired if rule.scorer is configured and reads(rule, piece.source)]
        amounts = configured.span.amounts if configured.span else ()
        for finding, origin in findings.items():
            # The opening of a leak counts too, though it scored low when it passed.
            judged = finding._replace(value=1) if finding.category in amounts else finding
            counts = piece.source.kind == "content" or finding in piece.first_sights
            if counts and any(applies(rule, judged, origin) for rule in rules):
                yield finding
