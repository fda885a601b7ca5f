"""Explaining why a request was blocked, and remembering its texts so that the app can go on."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gateway.core.conversation import Conversation, Role
from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.engine.decision import (
    Decision,
    Ruling,
    applies,
)
from gateway.engine.history import PEERS, BlockedText, ConversationHistory, Mask
from gateway.engine.inspection import Inspection
from gateway.engine.pieces import PieceBuffer
from gateway.engine.scanning import reads
from gateway.policy.policy import Rule
from gateway.scorers.running import may_stall, run_fast
from gateway.wire.content import Text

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
_SIGV4_NOTE = "the request is signed with SigV4, so it cannot be edited"
_PLACES: dict[Role | None, str] = {
    None: "the request's settings",
    "system": "the system prompt",
    "user": "a user turn",
    "assistant": "an assistant turn",
    "tool": "a tool result",
}


class WrittenText(NamedTuple):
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


class RequestBlock:
    """The block of one request."""

    def __init__(
        self,
        inspection: Inspection,
        texts: Sequence[WrittenText],
        history: ConversationHistory,
        signed: bool,
    ) -> None:
        self._inspection, self._texts = inspection, texts
        self._history, self._signed = history, signed

    def explain(self) -> str:
        """Note the texts that got the request blocked. Returns why, and how to go on."""
        reasons: dict[str, None] = {}
        can_go_on = not self._signed
        spanless = dict(self._verdicts_without_spans())
        label = self._inspection.deferred.masker.label
        for role, item, piece, followed_by, _, earlier in self._texts:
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
        if self._signed:
            self._inspection.apply(Ruling(Decision(notes=[_SIGV4_NOTE])))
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
            texts = [] if alone else [w.item.text for w in self._texts if w.piece in read]
            peers = [self._history.digest(text) for text in texts[-PEERS:]]
            yield rule, _SpanlessVerdict(score.category or score.scorer, alone or read, peers)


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
