"""What a late report changes in its event."""

from dataclasses import replace

from gateway.bus.dead import RETRIED
from gateway.core.event import Event, Report, without_words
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
    return replace(
        event, action=action, applied=applied, enforced=applied == action, rules=tuple(rules)
    )
