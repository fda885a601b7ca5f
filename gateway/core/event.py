"""What leaves the proxy for the bus. All is masked, but for raw jobs and `record: full`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from gateway.core.conversation import Turn
from gateway.core.ids import Subject
from gateway.core.reply import Channel, Media, Reply
from gateway.core.score import Direction, Score
from gateway.core.verdict import Action, Trigger

type Recording = Literal["none", "excerpt", "masked", "full"]


@dataclass(frozen=True, slots=True)
class Check:
    """What a rule made of an exchange whose app and model it matched."""

    rule: str
    value: float | None = None
    """The highest that counted for it, given its categories, channels and origins, if any."""
    sampled: bool = True
    queued: bool = False
    """A job was made for the rule."""
    failed_closed: bool = False
    """The rule fired for want of a verdict, by `on_error`, and not on `value`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class KeptPiece:
    """A piece of the reply, or of the request's newest turn where a rule read that."""

    key: str
    channel: Channel = "text"
    media: Media = "text"
    tool: str | None = None
    choice: int = 0
    direction: Direction = "response"
    length: int = 0
    extra: bool = False
    """It is a copy or metadata. Those in which nothing was found are listed as one."""
    cut_short: bool = False
    """More of it would have come, but for a block or a broken stream."""
    read_by: tuple[str, ...] = ()
    """The fingerprints of the scorers that were given all of it."""
    text: str | None = None
    """Under `record: masked` or `full`."""
    intact: bool = False
    """`text` is the original, with nothing masked or cut, so spans' offsets fit it."""


@dataclass(frozen=True, slots=True)
class Snippet:
    """The masked text around the finding that begins at `start` in the piece with this key."""

    direction: Direction
    piece: str
    start: int
    text: str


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
    """Characters that a rule other than `log` matched, and that reached their reader anyway."""
    timings: dict[str, float] = field(default_factory=dict)
    leak: bool = False
    """A rule fired on a span, whether or not that then got out."""
    checks: tuple[Check, ...] = ()
    record: Recording = "excerpt"
    pieces: tuple[KeptPiece, ...] = ()
    pieces_left_out: int = 0
    turns: tuple[Turn, ...] = ()
    """The request: its last user turn under `record: masked`, and its newest turns under `full`."""
    turns_intact: bool = False
    """`turns` is the whole conversation, unmasked."""
    provider_refused: bool = False
    user: str | None = None
    conversation: str | None = None
    conversation_inferred: bool = False
    """No id named the conversation, so it is a guess from its opening words."""
    trace_id: str | None = None
    parent_span_id: str | None = None
    """The caller's span, from the same `traceparent` as `trace_id`."""
    lockout: str | None = None
    """The id of the lockout that the request met, whether or not that was enforced."""
    pseudonymized: int = 0
    """Distinct values for which the provider got a stand-in, those in earlier turns included."""
    restored: int = 0
    """Distinct values that were put back in the reply."""
    markers_returned: int = 0
    """Redaction markers, put in the request by the gateway, that came back in tool calls."""
    snippets: Annotated[tuple[Snippet, ...], Field(exclude_if=lambda snippets: not snippets)] = ()
    """For findings that the other text does not show. An event with none has no such JSON key."""

    @property
    def escaped(self) -> bool:
        """Whether some of a flagged value reached its reader."""
        fates = {span.escaped for score in self.scores for span in score.spans} - {None}
        if fates:
            return True in fates
        # An older release did not mark spans.
        return self.leak and (self.escaped_chars > 0 or self.applied not in ("redact", "block"))

    @property
    def refusal(self) -> bool:
        return any(s.category == "refusal" and (s.value or 0) >= 0.5 for s in self.scores)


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
    subjects: tuple[Subject, ...] = ()
    """The user and the conversation that a late verdict counts against."""

    def report(self, scores: Iterable[Score]) -> "Report":
        kept = tuple(replace(score, direction=self.direction) for score in scores)
        fired = tuple(t for t in self.triggers if any(t.fires(s.category, s.least) for s in kept))
        return Report(
            job_id=self.id,
            event_id=self.event_id,
            scorer=self.scorer,
            scores=kept,
            fired=fired,
            checks=tuple(Check(t.rule, _highest(t, kept), queued=True) for t in self.triggers),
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
    checks: tuple[Check, ...] = ()


def _highest(trigger: Trigger, scores: Iterable[Score]) -> float | None:
    values = [trigger.counted(score.category, score.least) for score in scores]
    return max((value for value in values if value is not None), default=None)


def without_words(score: Score) -> Score:
    """For `record: none`, since a scorer's reasoning retells the reply."""
    return score if score.value is None else replace(score, rationale=None)
