"""What a policy would have done with one recorded exchange, where that can be known."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile

from gateway.core.conversation import Conversation
from gateway.core.event import Event, KeptPiece
from gateway.core.reply import Piece, Reply
from gateway.core.score import Direction, Score
from gateway.core.verdict import Action, strongest
from gateway.engine.decision import SIGNED_NOTE
from gateway.policy.policy import Policy, Rule
from gateway.runtime.driver import scan_reply
from gateway.scorers.masking import Masker
from gateway.scorers.registry import earlier_fingerprints
from gateway.scorers.running import takes

_TEXT_ALONE = ("refusal", "plagiarism")
_SIGNED_REQUEST_NOTE = SIGNED_NOTE.replace("redacted", "pseudonymized")
_earlier_fingerprints = lru_cache(maxsize=256)(earlier_fingerprints)


class NotReplayable(Exception):
    """A rule's verdict cannot be worked out from the record. The message says why."""


@dataclass(slots=True)
class Outcome:
    """What the candidate policy makes of one recorded event."""

    event: Event
    enforcing: bool
    """The candidate policy enforces, so it is compared with the action applied, not decided."""
    masker: Masker
    fired: dict[str, Action] = field(default_factory=dict)
    unknown: list[tuple[Action, str]] = field(default_factory=list)
    rescored: bool = False

    @property
    def before(self) -> Action:
        """The recorded action. Editing a request's history fires no rule, and is not replayed."""
        event = self.event
        if not event.rules:
            return "pass"
        action = strongest(("log", event.applied)) if self.enforcing else event.action
        return "log" if action == event.applied and _edited_history_only(event) else action

    @property
    def after(self) -> Action:
        action = strongest(self.fired.values())
        notes = self.event.notes
        signed_request = _SIGNED_REQUEST_NOTE in notes or (
            SIGNED_NOTE in notes and self.event.status is None
        )
        if action == "pseudonymize" and signed_request:
            return "block"
        return (
            "block" if action == "redact" and (signed_request or SIGNED_NOTE in notes) else action
        )

    @property
    def not_replayable(self) -> str | None:
        """Why the outcome is unknown, if a rule with no verdict could have made it stronger."""
        event, after = self.event, self.after
        if event.lockout and event.applied == "block" and not event.rules:
            return "it was locked out"
        if event.lockout and event.rules and not self.enforcing:
            return "a shadow lockout's block was recorded in place of its rules' action"
        return next((why for own, why in self.unknown if strongest((own, after)) != after), None)

    def action_of(self, rule: Rule) -> Action:
        return "log" if self.enforcing and not rule.enforced else rule.action


def _edited_history_only(event: Event) -> bool:
    """Whether `applied` comes from values in earlier turns, and not from a rule that fired."""
    if event.applied == "pseudonymize":
        request = (score for score in event.scores if score.direction == "request")
        return not any(span.escaped is False for score in request for span in score.spans)
    return event.applied == "redact" and not event.leak


async def decide(policy: Policy, event: Event, run_slow: bool) -> Outcome:
    outcome = Outcome(event, policy.enforced, Masker(policy.maskers))
    if not event.scanned:
        outcome.unknown.append(("block", "it was not scanned"))
    elif event.pieces_left_out or not (event.pieces or event.checks):
        outcome.unknown.append(("block", "its text was not kept"))
    else:
        rules = [rule for rule in policy.rules_for(event.app) if rule.takes_model(event.model)]
        await _side(policy, outcome, "request", [r for r in rules if r.on_request], run_slow)
        await _side(policy, outcome, "response", [r for r in rules if r.on_reply], run_slow)
        stopped = event.status is None or any(piece.cut_short for piece in event.pieces)
        if event.applied == "block" and stopped:
            why = "it would get past where it was blocked, and the rest was never seen"
            outcome.unknown += [(outcome.action_of(r), why) for r in rules if r.on_reply]
    return outcome


async def _side(
    policy: Policy, outcome: Outcome, direction: Direction, rules: list[Rule], run_slow: bool
) -> None:
    event = outcome.event
    pieces = _pieces(event, direction)
    again = []
    for rule in rules:
        try:
            if pieces is None:
                raise NotReplayable("its request was not kept")
            covered = [piece for piece in pieces if _covers(rule, piece)]
            if (scores := _stored_scores(rule, event, direction, pieces, covered)) is None:
                _check_text(rule, event, covered, run_slow)
                again.append(rule)
            elif _fires(rule, scores, covered):
                outcome.fired[rule.name] = outcome.action_of(rule)
        except NotReplayable as why:
            outcome.unknown.append((outcome.action_of(rule), str(why)))
    if again and pieces:
        await _score_again(policy, outcome, again, pieces)


def _pieces(event: Event, direction: Direction) -> list[KeptPiece] | None:
    pieces = [piece for piece in event.pieces if piece.direction == direction]
    if pieces or direction == "response":
        return pieces
    if not event.turns_intact:
        return None
    newest = list(takewhile(lambda turn: turn.role != "assistant", reversed(event.turns)))
    return [
        KeptPiece(
            key=f"request.{place}",
            channel="tool_result" if turn.role == "tool" else "text",
            extra=turn.role == "system",
            text=turn.text,
            intact=True,
        )
        for place, turn in enumerate(reversed(newest))
    ]


def _covers(rule: Rule, piece: KeptPiece) -> bool:
    scorer = rule.scorer.scorer
    if piece.extra and not rule.scorer.span:
        return False
    return rule.covers(piece.channel, piece.tool) and takes(scorer, piece.media, piece.channel)


def _stored_scores(
    rule: Rule,
    event: Event,
    direction: Direction,
    pieces: list[KeptPiece],
    covered: list[KeptPiece],
) -> list[Score] | None:
    """The recorded scores, or None unless this very scorer read what the rule covers."""
    if not covered:
        return []
    fingerprint = rule.scorer.fingerprint
    readers = {reader for piece in pieces for reader in piece.read_by}
    # Text that is whole is scored again, which also finds an allowed value's other spellings.
    if fingerprint not in readers and not all(piece.intact for piece in covered):
        fingerprint = min(readers & _earlier_fingerprints(rule.scorer), default=fingerprint)
    scores = [s for s in event.scores if (s.fingerprint, s.direction) == (fingerprint, direction)]
    read = [piece for piece in pieces if fingerprint in piece.read_by]
    if rule.scorer.span:
        fits = all(piece in read for piece in covered)
    else:
        fits = read == covered and not (rule.scorer.slow and event.pending)
    whole = not any(score.error or "span_count" in score.metadata for score in scores)
    return _without_allowed(scores, rule.scorer.scorer.allowed_digests) if fits and whole else None


def _without_allowed(scores: list[Score], digests: frozenset[str]) -> list[Score]:
    """The scores less the spans that have these digests. A score that loses all of them is 0."""
    kept = []
    for score in scores:
        spans = tuple(span for span in score.spans if span.digest not in digests)
        emptied = score.spans and not spans
        kept.append(replace(score, spans=spans, value=0.0 if emptied else score.value))
    return kept


def _fires(rule: Rule, scores: Sequence[Score], covered: list[KeptPiece]) -> bool:
    keys = {piece.key for piece in covered}
    return any(
        rule.trigger.fires(score.category, score.least)
        and (
            not score.spans
            or any(s.piece in keys and s.origin not in rule.ignore_origins for s in score.spans)
        )
        for score in scores
    )


def _check_text(rule: Rule, event: Event, covered: list[KeptPiece], run_slow: bool) -> None:
    if any(piece.text is None for piece in covered):
        raise NotReplayable("its text was not kept")
    if not all(piece.intact for piece in covered):
        raise NotReplayable("its text was masked or cut")
    if not event.turns_intact and _needs_request(rule):
        raise NotReplayable("its request was not kept")
    if rule.scorer.slow and not run_slow:
        raise NotReplayable("it needs a slow scorer")


def _needs_request(rule: Rule) -> bool:
    """Whether scoring needs more of the request than the masked user turn, which is kept."""
    for configured in rule.scorer.with_parts():
        scorer, slow = configured.scorer, configured.slow
        content = not slow.raw if slow else bool(scorer.parts or configured.span)
        if scorer.reads_prompt or not (content or configured.spec["type"] in _TEXT_ALONE):
            return True
    return bool(rule.ignore_origins)


async def _score_again(
    policy: Policy, outcome: Outcome, rules: list[Rule], pieces: list[KeptPiece]
) -> None:
    event, outcome.rescored = outcome.event, True
    for choice, extra in sorted({(piece.choice, piece.extra) for piece in pieces}):
        own = (p for p in pieces if (p.choice, p.extra) == (choice, extra) and p.text)
        said = tuple(Piece(p.key, p.text or "", p.channel, tool=p.tool) for p in own)
        reply = Reply(said, Conversation(event.turns), event.provider_refused and not extra)
        readers = [r for r in rules if not extra or r.scorer.span]
        decision = (await scan_reply(policy, reply, readers)).decision
        outcome.masker.learn(decision.scores, reply)
        failed = {score.scorer for score in decision.scores if score.error}
        for rule in readers:
            if decision.unscanned or rule.scorer.name in failed:
                outcome.unknown.append(
                    (outcome.action_of(rule), f"{rule.scorer.name} failed on it")
                )
            elif rule in decision.fired:
                shadow = outcome.enforcing and not rule.enforced
                outcome.fired[rule.name] = "log" if shadow else decision.fired[rule]
