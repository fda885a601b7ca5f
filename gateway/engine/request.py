"""Reading what the app sends, and editing it by the request rules.

Only the newest turn, which is what follows the last assistant turn, can be blocked. Findings before
it are masked the same way every time, so the provider's prompt cache keeps hitting. A turn's mask
changes only when a later turn flags a value that it repeats. A text that was blocked becomes an
earlier turn once the app has added something after it, and so does a turn with a prefill after it.
No model has answered either of those, so scorers of whole texts still judge them.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gateway.core.conversation import Conversation, Role, Turn
from gateway.core.limits import Limits, Unreadable
from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.core.text import marker
from gateway.core.work import Stop, Work
from gateway.engine.budget import OverBudget
from gateway.engine.cache import ScanCache, key_of
from gateway.engine.decision import (
    MASKED_NOTE,
    SIGNED_NOTE,
    Decision,
    Ruling,
    applies,
    on_uneditable,
)
from gateway.engine.events import RequestHead
from gateway.engine.history import PEERS, BlockedText, ConversationHistory, Mask
from gateway.engine.identity import BodyIds, ids_in
from gateway.engine.inspection import Inspection
from gateway.engine.pieces import PieceBuffer, Replacement
from gateway.engine.pseudonymizing import Pseudonymizer
from gateway.engine.pseudonyms import whole_words
from gateway.engine.scanning import reads
from gateway.policy.policy import Policy, Rule
from gateway.scorers.base import Finding
from gateway.scorers.running import may_stall, run_fast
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
_REASONS = 5
_RESCORED = 20
"""Up to this many texts that shared a verdict are scored again, to find the one to blame."""
_GO_ON = (
    "To go on, remove it, or add a new message, and it is masked. "
    "Sent unchanged, the request is blocked again."
)
_SIGNED = "It is signed and cannot be masked, so remove it to go on."
_SIGV4 = (
    "It is signed and cannot be masked: a SigV4 signature covers the body, so the gateway cannot "
    "edit it. To go on, remove the value, or sign in with a Bedrock API key."
)
_PLACES: dict[Role | None, str] = {
    None: "the request's settings",
    "system": "the system prompt",
    "user": "a user turn",
    "assistant": "an assistant turn",
    "tool": "a tool result",
}

type Change = tuple[Path, Any]
"""A value to put at a path in the request's JSON."""


class _Placed(NamedTuple):
    """A text of the request, and what it is to the exchange."""

    role: Role | None
    """Its speaker, if it is part of a turn."""
    item: Text
    kind: Kind
    unanswered: bool


@dataclass(frozen=True, slots=True)
class RequestBody:
    """A request that could be read."""

    plain: bytes
    request: Request
    rest: Object
    """What the format did not take: tool definitions, metadata, fields that it does not know."""
    opaque: frozenset[str]
    ids: BodyIds

    def footprint(self) -> int:
        """The bytes that are kept until the response is over."""
        if len(self.plain) <= _SMALL_BYTES:
            return len(self.plain)
        texts = {id(item.text): item.text for said in self.request.said for item in said.texts}
        texts |= {id(turn.text): turn.text for turn in self.request.conversation.turns}
        return len(self.plain) + sum(map(sys.getsizeof, texts.values()))

    def texts(self) -> Iterator[_Placed]:
        said = self.request.said
        last_answer = max((n for n, s in enumerate(said) if s.role == "assistant"), default=-1)
        settings = FrameContent()
        settings.sweep(self.rest, (), self.opaque)
        # Settings are sent again with every turn, as the system prompt is.
        for item in settings.items:
            assert type(item) is Text
            yield _Placed(None, item, "history" if last_answer >= 0 else "extra", False)
        prefilled = _before_prefill([role for role, _ in said])
        for place, (role, texts) in enumerate(said):
            new: Kind = "extra" if role == "system" else "content"
            unanswered = role != "system" and (place > last_answer or place in prefilled)
            for item in texts:
                yield _Placed(role, item, "history" if place <= last_answer else new, unanswered)

    def rewrite(self, changes: list[Change]) -> bytes:
        document = parse_again(self.plain)
        for path, value in changes:
            put(document, path, value)
        return dump(document)


def _before_prefill(roles: list[Role]) -> range:
    """The places of the turn that a request's closing assistant turn answers, if it has one."""
    end = len(roles)
    while end and roles[end - 1] == "assistant":
        end -= 1
    start = end
    while start and end < len(roles) and roles[start - 1] != "assistant":
        start -= 1
    return range(start, end)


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
    ids, request = ids_in(document), head.api.read_request(document, head.path)
    return RequestBody(plain, request, document, head.api.request_opaque, ids)


class _Written(NamedTuple):
    """A text of the request, with its piece."""

    role: Role | None
    item: Text
    piece: PieceBuffer
    followed_by: int
    cache_key: bytes
    masks: Sequence[Mask]


class _SpanlessVerdict(NamedTuple):
    """A blocking score that has no span, and the texts that it applies to."""

    category: str
    pieces: set[PieceBuffer]
    peers: list[str]
    """Their digests, if there is no telling which of them is to blame."""


class RequestInspector:
    """Takes a request's texts through its inspection, and says how to edit or why to refuse it."""

    def __init__(
        self,
        inspection: Inspection,
        cache: ScanCache,
        history: ConversationHistory,
        signed: bool,
        pseudonymizer: Pseudonymizer | None,
    ) -> None:
        self._inspection, self._cache, self._history = inspection, cache, history
        self._signed, self._pseudonymizer = signed, pseudonymizer
        self._known_clean: list[tuple[Role | None, Text]] = []
        self._written: list[_Written] = []
        self._masked: dict[str, PieceBuffer] = {}

    def scan(self, body: RequestBody) -> Work[None]:
        """Run the span scorers that guard the request. Raises `PastLimit`."""
        inspection, texts = self._inspection, list(body.texts())
        ruleset = repr([rule.name for rule in inspection.rules])
        needs_all = any(rule.guards and rule.redacts_by_turn for rule in inspection.rules)
        reads_history = needs_all or any(rule.scorer.span for rule in inspection.rules)
        blocks = any(rule.guards and rule.action == "block" for rule in inspection.rules)
        blocked = self._history.blocked_among([t.item.text for t in texts]) if blocks else {}
        last = len(texts) - 1
        # Once the app adds something to a blocked request, all that came before is history.
        outgrown = (place for place, text in blocked.items() if last - place > text.followed_by)
        history_end = max(outgrown, default=-1)
        for place, (role, item, kind, unanswered) in enumerate(texts):
            source, kind = item.source, "history" if place <= history_end else kind
            if role:
                inspection.origins.add(role, item.text)
            past = place <= history_end or (kind == "history" and not unanswered)
            masks = blocked[place].masks if past and place in blocked else ()
            needed = needs_all or unanswered or bool(masks)
            # The provider wrote signed history itself, and would reject it if it were masked.
            if kind == "history" and (source.signed or not (reads_history or needed)):
                continue
            # An agent sends its whole history with every turn. What was clean stays clean.
            key = key_of(item.text, f"{ruleset}{source.channel}{source.json}{source.tool!r}")
            if kind == "history" and not needed and self._cache.clean.get(key):
                self._known_clean.append((role, item))
            else:
                piece = yield from self._write(role, item, kind, last - place, key, masks)
                hidden = any(mask.end - mask.start == piece.length for mask in masks)
                piece.unanswered = unanswered and kind == "history" and not hidden
            if inspection.time_slice.spend(_KNOWN_TEXT_COST + len(item.text) // 64):
                yield Stop.PAUSE
        yield from self._write_copies()
        yield from inspection.follow_all(guards_only=True)

    def conversation(self) -> Conversation:
        """The conversation without what got earlier requests blocked, which is not judged again."""
        conversation = self._inspection.conversation
        for text, piece in self._masked.items():
            masked = piece.edited(text, 0) or text
            turns = (Turn(t.role, t.text.replace(text, masked)) for t in conversation.turns)
            conversation = replace(conversation, turns=tuple(turns))
        return conversation

    def pseudonymize(self) -> Work[None]:
        """Give the marked values their stand-ins, once every rule that guards has had its say."""
        if not (pseudonymizer := self._pseudonymizer):
            return
        table, spend = pseudonymizer.pseudonyms, self._inspection.time_slice.spend
        # A value that is too ordinary to be followed can still have been restored into these.
        own = [w for w in self._written if w.role == "assistant"]
        for written in (w for w in self._written if w.role != "assistant"):
            yield from table.hide(written.piece, written.item, spend)
        short = {}
        for pseudonym in table.by_code.values():
            if not pseudonymizer.is_followed(pseudonym):
                short[pseudonym.value] = pseudonym
            if spend(_TEXT_COST):
                yield Stop.PAUSE
        if short:
            pattern, count = whole_words(list(short)), len(self._written)
            for role, item in self._known_clean:
                if role == "assistant" and (item.source.json or pattern.search(item.text)):
                    yield from self._write(role, item, "history")
            own += self._written[count:]
            scorers = {rule.scorer.name: rule.scorer for rule in pseudonymizer.rules}
            for piece in (w.piece for w in own):
                for found in pattern.finditer(piece.text()):
                    known = short[found[0]]
                    finding = Finding(*found.span(), known.category, known.score)
                    piece.to_pseudonymize.setdefault(finding, scorers[known.scorer])
        for written in own:
            yield from table.hide(written.piece, written.item, spend)
        self._inspection.apply(Ruling(Decision(pseudonymized=bool(table.by_code))))

    def edits(self) -> list[Change]:
        edited = ((w.item, w.piece.edited(w.item.text, 0)) for w in self._written)
        return [(item.path, item.restore(text)) for item, text in edited if text is not None]

    def remember_clean(self) -> None:
        """Call this once every span scorer has read the request."""
        for written in self._written:
            if written.cache_key and written.piece.is_clean():
                self._cache.clean[written.cache_key] = True

    def refuse(self) -> str:
        """Note the texts that got the request blocked. Returns why, and how to go on."""
        reasons: dict[str, None] = {}
        can_go_on = not self._signed
        spanless = dict(self._verdicts_without_spans())
        label = self._inspection.deferred.masker.label
        for role, item, piece, followed_by, _, earlier in self._written:
            found, peers = list(self._findings_that_block(piece)), list[str]()
            for rule, (category, group, shared) in spanless.items():
                if piece in group:
                    found.append((rule, Mask(0, piece.length, category, rule.scorer.name, False)))
                    peers += shared
            if not found:
                continue
            place = _place(role, piece, label)
            for rule, mask in found:
                reasons[f"rule '{rule.name}' found {mask.category} in {place}"] = None
            # A span scorer reads history itself, so what it found need not be remembered.
            masks = {*earlier, *(mask for rule, mask in found if not rule.scorer.span)}
            can_go_on &= not piece.source.signed
            self._history.note_blocked(item.text, BlockedText(followed_by, sorted(masks), peers))
        if not reasons:
            return ""
        why = "; ".join(list(reasons)[:_REASONS])
        advice = _GO_ON if can_go_on else _SIGV4 if self._signed else _SIGNED
        return f" {why[0].upper()}{why[1:]}. {advice}"

    def _blocking_rules(self) -> list[Rule]:
        fired = self._inspection.decision.fired
        return [rule for rule, action in fired.items() if action == "block" and rule.enforced]

    def _findings_that_block(self, piece: PieceBuffer) -> Iterator[tuple[Rule, Mask]]:
        source = piece.source
        for rule in self._blocking_rules():
            judged = piece.unanswered and not rule.scorer.span
            if reads(rule, source) and (judged or source.signed or not source.repeats_request):
                for found, origin in piece.findings.get(rule.scorer, {}).items():
                    if applies(rule, found, origin):
                        yield rule, Mask(*found[:3], rule.scorer.name, True)

    def _verdicts_without_spans(self) -> Iterator[tuple[Rule, _SpanlessVerdict]]:
        decision = self._inspection.decision
        for rule in self._blocking_rules():
            own = (score for score in decision.scores if score.scorer == rule.scorer.name)
            score = next((s for s in own if _fires(rule, s) and not s.spans), None)
            if score is None:
                continue
            read = {p for task in self._inspection.tasks if rule in task.rules for p in task.pieces}
            alone = {p for p in read if _fires_alone(rule, p)} if len(read) <= _RESCORED else None
            texts = [] if alone else [w.item.text for w in self._written if w.piece in read]
            peers = [self._history.digest(text) for text in texts[-PEERS:]]
            yield rule, _SpanlessVerdict(score.category or score.scorer, alone or read, peers)

    def _write(
        self,
        role: Role | None,
        item: Text,
        kind: Kind,
        followed_by: int = 0,
        key: bytes = b"",
        masks: Sequence[Mask] = (),
    ) -> Work[PieceBuffer]:
        source = item.source
        signed = source.signed or self._signed
        source = replace(source, key=f"request.{source.key}", kind=kind, signed=signed)
        piece, _ = yield from self._inspection.write(item._replace(source=source))
        self._written.append(_Written(role, item, piece, followed_by, key, masks))
        self._inspection.time_slice.effort += _TEXT_COST
        self._mask(item, piece, masks)
        if self._pseudonymizer:
            scorers = {rule.scorer.name: rule.scorer for rule in self._pseudonymizer.rules}
            for name, finding in (yield from self._pseudonymizer.earlier.find(piece.text())):
                if name in scorers:
                    self._inspection.recognise(piece, scorers[name], finding)
        return piece

    def _write_copies(self) -> Work[None]:
        """A text that is clean by itself can still repeat a value from another."""
        indexes = list(self._inspection.values.indexes.values())
        if not indexes:
            return
        known_clean, self._known_clean = self._known_clean, []
        for role, item in known_clean:
            escaped = item.source.json and "\\u" in item.text
            if escaped or any(index.may_occur_in(item.text) for index in indexes):
                yield from self._write(role, item, "history")
            else:
                self._known_clean.append((role, item))
            if self._inspection.time_slice.spend(_KNOWN_TEXT_COST + len(item.text) // 16):
                yield Stop.PAUSE

    def _mask(self, item: Text, piece: PieceBuffer, masks: Sequence[Mask]) -> None:
        """Hide what got an earlier request blocked, which its scorer will not read again."""
        if masks and piece.source.signed:
            rules = [rule for rule in self._inspection.rules if rule.action == "block"]
            self._inspection.apply(Ruling(on_uneditable(rules, SIGNED_NOTE)))
        elif masks:
            flagged = {piece.text(mask.start, mask.end): mask.category for mask in masks}
            decision = Decision(masked_history=True, notes=[MASKED_NOTE], flagged=flagged)
            hidden = [Replacement(mask.start, mask.end, marker(mask.category)) for mask in masks]
            scorers = {rule.scorer.name: rule.scorer for rule in self._inspection.rules}
            followed = [
                (scorers[mask.scorer], piece, Finding(*mask[:3], 1.0))
                for mask in masks
                if mask.is_value and mask.scorer in scorers
            ]
            self._inspection.apply(Ruling(decision, {piece: hidden}, followed))
            piece.judged_by = {mask.scorer for mask in masks}
            piece.settle()
            self._masked[item.text] = piece


def _fires(rule: Rule, score: Score) -> bool:
    return rule.trigger.fires(score.category, score.least)


def _fires_alone(rule: Rule, piece: PieceBuffer) -> bool:
    """Whether one text fires the rule by itself. Only a scorer that is quick is asked."""
    reply = Reply((piece.as_piece(),), Conversation())
    if rule.scorer.slow or may_stall(rule.scorer, reply):
        return False
    return any(_fires(rule, score) for score in run_fast(rule.scorer, reply))


def _place(role: Role | None, piece: PieceBuffer, label: Callable[[str], str]) -> str:
    """Where a text stands, for the app's user to read."""
    place = _PLACES[role] + (f" ({label(piece.source.tool)})" if piece.source.tool else "")
    return f"{place}, at {piece.source.key.removeprefix('request.')}"


def repairs(request: Request, policy: Policy) -> list[Change]:
    """Remove what an earlier block or redaction left of a turn, so that it can be sent back."""
    ours = [path for path, beside in request.remnants if policy.has_marked(beside)]
    return [(path, REMOVE) for path in reversed(ours)]
