"""Counts of what some traffic did, for the summary of `scoregate exec`."""

from dataclasses import dataclass, field

from gateway.core.event import Event

CONTROL_PATH = "/_scoregate"
"""Where `exec` talks to a running gateway, on the proxy's port."""

_MAX_NAMES = 1000


@dataclass(slots=True)
class TrafficCounts:
    """What happened to the traffic of one process, or of one run of `exec`."""

    open: int = 0
    """Exchanges that have no event yet."""
    escaped: int = 0
    """Exchanges in which some of a flagged value reached its reader."""
    pseudonymized: int = 0
    """Values for which the provider got a stand-in, counted once in each request."""
    restored: int = 0
    """Values that were put back, counted once in each reply."""
    markers_returned: int = 0
    """Redaction markers that the model wrote into tool calls."""
    outcomes: dict[str, int] = field(default_factory=dict)
    upstreams: dict[str, int] = field(default_factory=dict)
    rules: dict[str, int] = field(default_factory=dict)
    problems: dict[str, int] = field(default_factory=dict)
    unread_hosts: dict[str, int] = field(default_factory=dict)

    def add(self, event: Event) -> None:
        self.open -= 1
        self.escaped += event.escaped
        self.pseudonymized += event.pseudonymized
        self.restored += event.restored
        self.markers_returned += event.markers_returned
        count(self.outcomes, _outcome(event))
        count(self.upstreams, event.upstream)
        for rule in event.rules:
            count(self.rules, rule)
        if problem := event.error or event.unscanned_reason:
            count(self.problems, problem)


def count(counts: dict[str, int], name: str) -> None:
    if name in counts or len(counts) < _MAX_NAMES:
        counts[name] = counts.get(name, 0) + 1


def _outcome(event: Event) -> str:
    done = {"block": "blocked", "redact": "redacted", "pseudonymize": "pseudonymized"}
    if event.applied in done:
        return done[event.applied]
    if event.action in done:
        return f"would have been {done[event.action]}"
    if event.status is None:
        return "failed"
    if not event.scanned:
        return "unscanned"
    return "logged" if event.action == "log" else "passed"
