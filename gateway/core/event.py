"""What leaves the proxy for the bus. All text is already masked, except in a raw job."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from gateway.core.reply import Reply
from gateway.core.score import Direction, Score
from gateway.core.verdict import Action, Trigger


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """The record of one exchange."""

    id: str
    time: str
    """When the request arrived: ISO 8601 in UTC, to the microsecond, so it sorts as text."""
    app: str | None = None
    upstream: str = ""
    model: str | None = None
    format: str | None = None
    stream: bool = False
    status: int | None = None
    """The upstream's HTTP status. None if it never answered."""
    action: Action = "pass"
    """The strongest action among the rules that fired, shadow rules included."""
    enforced: bool = False
    """Whether `action` was carried out."""
    applied: Action = "pass"
    """The strongest action that was carried out."""
    scanned: bool = True
    unscanned_reason: str | None = None
    error: str | None = None
    """What went wrong in transit: a dead upstream, a cut stream, a client that hung up."""
    notes: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    scores: tuple[Score, ...] = ()
    pending: tuple[str, ...] = ()
    """Names of slow scorers still to report: one entry per job, so a name can repeat."""
    policy: str = ""
    excerpt: str = ""
    escaped_chars: int = 0
    """Characters that a `redact` or `block` rule matched and that reached their reader anyway."""
    timings: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """One slow scorer to run on one choice of one reply."""

    id: str
    event_id: str
    queue: str
    scorer: str
    spec: dict[str, Any]
    """The scorer's policy entry, if a worker may rebuild it from that, or else only its type."""
    fingerprint: str
    reply: Reply
    triggers: tuple[Trigger, ...] = ()
    direction: Direction = "response"
    raw: bool = False
    """Its text is not masked."""
    media: dict[str, str] = field(default_factory=dict)
    """For each piece whose data travels apart, by its key, where the bus keeps that."""
    reply_to: str | None = None
    """The stream of the proxy that is holding a reply for this."""
    expires: float | None = None
    """When that proxy stops waiting, in seconds since the epoch."""

    def report(self, scores: Iterable[Score]) -> "Report":
        kept = tuple(replace(score, direction=self.direction) for score in scores)
        fired = tuple(t for t in self.triggers if any(t.fires(s.category, s.value) for s in kept))
        return Report(
            job_id=self.id, event_id=self.event_id, scorer=self.scorer, scores=kept, fired=fired
        )

    def failed(self, error: str) -> "Report":
        score = Score(value=None, error=error, scorer=self.scorer, fingerprint=self.fingerprint)
        return self.report([score])


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """A job's result, on its way to join the event."""

    job_id: str
    event_id: str
    scorer: str
    scores: tuple[Score, ...]
    fired: tuple[Trigger, ...] = ()
