"""Findings, scores and rules in; an action and edits out.

Each `on_` function returns a new `Decision`, which the caller adds to its own, and changes nothing.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.core.event import Check
from gateway.core.score import Origin, Score
from gateway.core.text import marker
from gateway.core.verdict import Action, Trigger, strongest
from gateway.engine.pieces import PieceBuffer, Replacement
from gateway.policy.policy import Rule
from gateway.scorers.base import ConfiguredScorer, Finding
from gateway.scorers.masking import occurrences

SIGNED_NOTE = "signed text cannot be redacted, so it is blocked"
MASKED_NOTE = "a value in an earlier turn was masked"
RESENT_NOTE = "a value in an earlier turn was sent again"
FIRST_SIGHT_NOTE = "a value in an earlier turn was new to this conversation"


@dataclass(slots=True)
class Decision:
    """Which rules have fired, on which scores, and what could not be scored."""

    fired: dict[Rule, Action] = field(default_factory=dict)
    scores: list[Score] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unscanned: str | None = None
    blocked: bool = False
    """An enforced rule has blocked. Nothing more may leave."""
    failed_closed: bool = False
    """The block came for want of a verdict, not on one."""
    without_verdict: set[Rule] = field(default_factory=set)
    """The rules that fired by `on_error`."""
    on_new_text: set[Rule] = field(default_factory=set)
    """The rules that fired on anything but the first sight of a value in an earlier turn."""
    masked_history: bool = False
    """An earlier turn of the request was edited, which need not fire a rule."""
    pseudonymized: bool = False
    """The request was given stand-ins, or the reply values, which need not fire a rule either."""
    leak: bool = False
    highest: dict[Rule, float] = field(default_factory=dict)
    """The highest value that counted for each rule that was given any."""
    queued: set[Rule] = field(default_factory=set)
    flagged: dict[str, str] = field(default_factory=dict)
    """The values that whole-text scorers have flagged, each with its category."""
    unmaskable: bool = False
    """A scorer that redacts has failed, so there is no telling what it would have found."""

    @property
    def action(self) -> Action:
        return self._strongest(self.fired.values())

    @property
    def applied(self) -> Action:
        return self._strongest(action for rule, action in self.fired.items() if rule.enforced)

    @property
    def error_code(self) -> str:
        """The code that the client is given for a block."""
        return "content_unscanned" if self.failed_closed else "content_blocked"

    def verdicts(self) -> list[Trigger]:
        """The rules that fired on a verdict on new text, and not for want of one."""
        fired = (rule for rule in self.fired if rule in self.on_new_text)
        scored = ((rule.trigger, self.highest.get(rule, -1)) for rule in fired)
        return [trigger for trigger, value in scored if value >= trigger.threshold]

    def check(self, rule: Rule, sampled: bool) -> Check:
        value = self.highest.get(rule)
        on_value = rule.action == "block" and value is not None and value >= rule.trigger.threshold
        failed_closed = rule in self.without_verdict and not on_value
        return Check(rule.name, value, sampled, rule in self.queued, failed_closed)

    def add(self, later: "Decision") -> None:
        self.failed_closed |= later.failed_closed and not self.blocked
        for rule, action in later.fired.items():
            self._fire(rule, action, new=rule in later.on_new_text)
        for rule, value in later.highest.items():
            self.highest[rule] = max(value, self.highest.get(rule, 0.0))
        for score in later.scores:
            if score.value is not None or score not in self.scores:
                self.scores.append(score)
        for note in later.notes:
            if note not in self.notes:
                self.notes.append(note)
        self.unscanned = self.unscanned or later.unscanned
        self.masked_history |= later.masked_history
        self.pseudonymized |= later.pseudonymized
        self.leak |= later.leak
        self.queued |= later.queued
        self.without_verdict |= later.without_verdict
        self.flagged |= later.flagged
        self.unmaskable |= later.unmaskable

    def _strongest(self, actions: Iterable[Action]) -> Action:
        edited: Action = "pseudonymize" if self.pseudonymized else "pass"
        return strongest(("redact" if self.masked_history else edited, *actions))

    def _weigh(self, rule: Rule, category: str | None, value: float | None, span: bool) -> bool:
        """Note a value that a rule is given. Returns whether it fires the rule."""
        if (counted := rule.trigger.counted(category, value)) is not None:
            self.highest[rule] = max(counted, self.highest.get(rule, 0.0))
        fires = rule.trigger.fires(category, value)
        self.leak |= fires and span
        return fires

    def _fire(self, rule: Rule, action: Action, note: str | None = None, new: bool = True) -> None:
        if new:
            self.on_new_text.add(rule)
        self.fired[rule] = strongest((action, self.fired.get(rule, "pass")))
        self.blocked |= rule.enforced and action == "block"
        if note and note not in self.notes:
            self.notes.append(note)

    def _fail_closed(self, rules: Iterable[Rule], why: str) -> None:
        for rule in rules:
            if rule.fails_closed:
                self.failed_closed |= rule.enforced and not self.blocked
                self.without_verdict.add(rule)
                self._fire(rule, "block", f"on_error is block, and {why}")


class Ruling(NamedTuple):
    """A decision, the replacements that carry it out, and what it rests on."""

    decision: Decision
    replacements: Mapping[PieceBuffer, Sequence[Replacement]] = {}
    flagged: Sequence[tuple[ConfiguredScorer, PieceBuffer, Finding]] = ()
    """The findings that a rule acted on. Their text is followed through the exchange."""
    to_pseudonymize: Sequence[tuple[ConfiguredScorer, PieceBuffer, Finding]] = ()


def merged(*decisions: Decision) -> Decision:
    total = Decision()
    for decision in decisions:
        total.add(decision)
    return total


def combined(*rulings: Ruling) -> Ruling:
    """Rulings that edit different pieces, as one."""
    return Ruling(
        merged(*(ruling.decision for ruling in rulings)),
        {piece: own for ruling in rulings for piece, own in ruling.replacements.items()},
        [flagged for ruling in rulings for flagged in ruling.flagged],
        [marked for ruling in rulings for marked in ruling.to_pseudonymize],
    )


def applies(rule: Rule, finding: Finding, origin: Origin) -> bool:
    return origin not in rule.ignore_origins and rule.trigger.fires(finding.category, finding.value)


def on_findings(
    rules: Sequence[Rule], piece: PieceBuffer, findings: Mapping[Finding, Origin]
) -> Ruling:
    """Apply one span scorer's rules to what it found in a piece."""
    decision, replacements, source = Decision(), [], piece.source
    flagged: dict[tuple[ConfiguredScorer, PieceBuffer, Finding], None] = {}
    marked = []
    for finding, origin in findings.items():
        for rule in rules:
            # Echoes and spellings of another channel are masked, but fire no rule. So is history,
            # but for a value that the conversation has not seen before.
            silent = source.repeats_request or not rule.covers(source.channel, source.tool)
            first_sight = finding in piece.first_sights
            if (first_sight or not silent) and origin not in rule.ignore_origins:
                decision._weigh(rule, finding.category, finding.value, span=True)
            if not applies(rule, finding, origin):
                continue
            flagged[rule.scorer, piece, finding] = None
            redacts = rule.action == "redact" or (silent and rule.action == "block")
            action: Action = "redact" if redacts else rule.action
            if silent and not (first_sight or rule.guards):
                resent = source.kind == "history" and not any(r.guards for r in rules)
                decision.notes += [RESENT_NOTE] if resent and not decision.notes else []
                continue
            if (redacts or rule.edits) and source.signed:
                decision._fire(rule, "block", signed_note(rule))
                continue
            if source.kind == "history":
                if rule.guards and redacts and not decision.masked_history:
                    decision.masked_history = True
                    decision.notes.append(MASKED_NOTE)
                if first_sight:
                    decision._fire(rule, action, FIRST_SIGHT_NOTE, new=False)
            elif not silent:
                decision._fire(rule, rule.action)
            if redacts and rule.enforced:
                replacements.append(_redaction(finding))
            elif action == "pseudonymize" and rule.enforced:
                marked.append((rule.scorer, piece, finding))
    return Ruling(decision, {piece: replacements} if replacements else {}, list(flagged), marked)


def on_scores(
    rules: Sequence[Rule],
    scores: Sequence[Score],
    read: Sequence[PieceBuffer] = (),
    others: Sequence[PieceBuffer] = (),
) -> Ruling:
    """Apply one scorer's rules to its scores for the pieces that it `read`.

    A redaction also reaches the copies of those pieces among `others`.
    """
    decision = Decision(scores=list(scores))
    replacements: dict[PieceBuffer, list[Replacement]] = {}
    by_key, flagged, marked = {piece.source.key: piece for piece in read}, [], []
    for score in scores:
        if score.error:
            decision._fail_closed(rules, f"{score.scorer} gave no verdict")
    for rule in rules:
        found: dict[str, list[Finding]] = {}
        for score in scores:
            spans = [span for span in score.spans if span.origin not in rule.ignore_origins]
            value = 0.0 if score.spans and not spans else score.least
            if not decision._weigh(rule, score.category, value, span=bool(spans)):
                continue
            decision._fire(rule, rule.action)
            if rule.edits and not spans:
                decision._fire(rule, "block", f"{score.scorer} gave no span, so it blocks")
            for span in (span for span in spans if span.piece in by_key):
                finding = Finding(span.start, span.end, score.category or score.scorer, value or 0)
                flagged.append((rule.scorer, by_key[span.piece], finding))
                if rule.edits:
                    found.setdefault(span.piece, []).append(finding)
        for piece, findings in _with_copies(found, read, others):
            if piece.source.signed:
                decision._fire(rule, "block", signed_note(rule))
            elif rule.enforced and rule.action == "pseudonymize":
                marked += [(rule.scorer, piece, finding) for finding in findings]
            elif rule.enforced:
                replacements.setdefault(piece, []).extend(map(_redaction, findings))
    return Ruling(decision, replacements, flagged, marked)


def on_unreadable(reason: str, rules: Iterable[Rule]) -> Decision:
    decision = Decision(unscanned=reason)
    decision._fail_closed(rules, "it could not be scanned")
    return decision


def on_unrestorable(why: str, rules: Iterable[Rule]) -> Decision:
    """A stand-in stays in the reply. `rules` are those whose `on_error` then decides."""
    decision = Decision(notes=[why])
    decision._fail_closed(rules, "a tool call holds a stand-in that cannot be restored")
    return decision


def signed_note(rule: Rule) -> str:
    pseudonymizes = rule.action == "pseudonymize"
    return SIGNED_NOTE.replace("redacted", "pseudonymized") if pseudonymizes else SIGNED_NOTE


def on_uneditable(rules: Iterable[Rule], why: str) -> Decision:
    """Block by these rules, since their redactions cannot be carried out."""
    decision = Decision()
    for rule in rules:
        if rule.guards:
            decision._fire(rule, "block", why)
    return decision


def _redaction(finding: Finding) -> Replacement:
    return Replacement(finding.start, finding.end, marker(finding.category))


def _with_copies(
    found: Mapping[str, list[Finding]], read: Sequence[PieceBuffer], others: Sequence[PieceBuffer]
) -> Iterable[tuple[PieceBuffer, list[Finding]]]:
    """A whole-text scorer does not read the copies that an API makes, so they are searched."""
    for piece in read:
        if not (findings := found.get(piece.source.key)):
            continue
        yield piece, findings
        original = piece.text()
        values = {original[f.start : f.end]: f.category for f in findings}
        for copy in (other for other in others if other.source.extra):
            if (text := copy.text()) == original:
                yield copy, findings
            elif copied := [f for pair in values.items() for f in occurrences(text, *pair)]:
                yield copy, copied
