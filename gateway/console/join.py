"""What a late report changes in its event."""

from dataclasses import replace

from gateway.core.event import Event, Report
from gateway.core.verdict import strongest


def join(event: Event, report: Report) -> Event:
    pending = list(event.pending)
    if report.scorer in pending:
        pending.remove(report.scorer)
    event = replace(event, scores=event.scores + report.scores, pending=tuple(pending))
    if not report.fired:
        return event
    action = strongest([event.action, *(trigger.action for trigger in report.fired)])
    # The reply has already left, so recording the verdict is all that can be carried out.
    applied = strongest([event.applied, "log" if any(t.enforced for t in report.fired) else "pass"])
    rules = dict.fromkeys([*event.rules, *(trigger.rule for trigger in report.fired)])
    return replace(
        event, action=action, applied=applied, enforced=applied == action, rules=tuple(rules)
    )
