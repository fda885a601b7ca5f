"""What a late report changes in its event."""

import math
from dataclasses import replace

from gateway.bus.dead import RETRIED
from gateway.core.event import Event, Report, without_words
from gateway.core.score import Score, Span
from gateway.core.verdict import strongest


def reopened(event: Event, report: Report) -> Event | None:
    """The event as `join` needs it: without the null score that a retried job's report replaces.

    None if there is no such score, as when a second delivery of the job had succeeded.
    """
    if not report.job_id.endswith(RETRIED):
        return event
    for index, score in enumerate(event.scores):
        if score.error and score.scorer == report.scorer:
            scores = event.scores[:index] + event.scores[index + 1 :]
            return replace(event, scores=scores, pending=(*event.pending, report.scorer))
    return None


def join(event: Event, report: Report) -> Event:
    pending = list(event.pending)
    if report.scorer in pending:
        pending.remove(report.scorer)
    scores = tuple(map(without_words, report.scores)) if event.record == "none" else report.scores
    scores = tuple(replace(score, rules=_rules_fired(report, score)) for score in scores)
    leak = event.leak or any(score.spans and score.rules for score in scores)
    scores = tuple(_marked(score, event) if score.rules else score for score in scores)
    late = {check.rule: check.value for check in report.checks if check.value is not None}
    checks = tuple(
        replace(check, value=max(late[check.rule], check.value or 0))
        if check.rule in late
        else check
        for check in event.checks
    )
    event = replace(event, scores=event.scores + scores, pending=tuple(pending), checks=checks)
    if not report.fired:
        return event
    action = strongest([event.action, *(trigger.action for trigger in report.fired)])
    # The reply has already left, so recording the verdict is all that can be carried out.
    applied = strongest([event.applied, "log" if any(t.enforced for t in report.fired) else "pass"])
    rules = dict.fromkeys([*event.rules, *(trigger.rule for trigger in report.fired)])
    enforced = applied == action
    return replace(
        event, action=action, applied=applied, enforced=enforced, rules=tuple(rules), leak=leak
    )


def _rules_fired(report: Report, score: Score) -> tuple[str, ...]:
    return tuple(each.rule for each in report.fired if each.fires(score.category, score.least))


def _marked(score: Score, event: Event) -> Score:
    """A late score that fired a rule, with each span saying whether its reader got it."""
    earlier = [(own.direction, span) for own in event.scores for span in own.spans]
    stopped = [s for side, s in earlier if side == score.direction and s.escaped is False]
    # A scorer that reads unmasked text can flag the very value that another rule redacted.
    redacted = {(span.piece, span.start, span.end) for span in stopped}
    last_stopped = {s.piece: s.start for s in sorted(stopped, key=lambda span: span.start)}
    cut_in_flight = event.stream and any(piece.cut_short for piece in event.pieces)

    def escaped(span: Span) -> bool:
        if (span.piece, span.start, span.end) in redacted:
            return False
        if event.applied != "block":
            return True
        if score.direction == "request":
            return event.status is not None  # The provider answered, so the reply was blocked.
        # An event does not say how much of a stream had left, so all before the block counts.
        return cut_in_flight and span.start < last_stopped.get(span.piece, math.inf)

    spans = tuple(replace(span, escaped=escaped(span)) for span in score.spans)
    if event.escaped and not any(span.escaped for span in (*spans, *(s for _, s in earlier))):
        return score  # An older release marked no spans, and one False would hide what got out.
    return replace(score, spans=spans)
