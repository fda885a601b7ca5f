"""What is exported of an event, in the terms of OpenTelemetry's GenAI semantic conventions.

Every attribute is listed here by name. None holds a prompt, a reply, a rationale, a scorer's
metadata or an error's message.
"""

import hashlib
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from gateway.console.store import EventChange
from gateway.core.event import Event
from gateway.core.score import Score
from gateway.policy.policy import Policy

MAX_CHARS = 256
"""The length at which an attribute's string is cut."""

type Value = str | bool | int | float | tuple[str, ...]

_EPOCH = datetime.fromtimestamp(0, UTC)
_OPERATIONS = {
    "embeddings": "embeddings",
    "gemini": "generate_content",
    "gemini_interactions": "generate_content",
    "openai_completions": "text_completion",
    "openai_images": "generate_content",
    "generic": "_OTHER",
    None: "_OTHER",
}
"""The operation of each format that is not a chat."""
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "chatgpt": "openai",
    "code-assist": "gcp.gen_ai",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
"""The built-in upstreams that the conventions know by another name."""


class SpanIds(NamedTuple):
    """The ids of an exchange's span, of its trace, and of the caller's span if there is one."""

    trace: int
    span: int
    parent: int | None


class ExchangeSpan(NamedTuple):
    """The span of one exchange. Times are nanoseconds since the epoch."""

    ids: SpanIds
    name: str
    start: int
    end: int
    attributes: dict[str, Value]


class Evaluation(NamedTuple):
    """The `gen_ai.evaluation.result` event of one score that fired a rule."""

    ids: SpanIds
    time: int
    attributes: dict[str, Value]


def span_of(event: Event) -> ExchangeSpan:
    operation = _OPERATIONS.get(event.format, "chat")
    attributes = _shared_attributes(event) | _present(
        {
            "gen_ai.operation.name": operation,
            "gen_ai.request.stream": event.stream,
            "http.response.status_code": event.status,
            "error.type": _error_type(event),
            "scoregate.upstream": event.upstream,
            "scoregate.format": event.format,
            "scoregate.enforced": event.enforced,
            "scoregate.rules": event.rules or None,
            "scoregate.scanned": event.scanned,
            "scoregate.leak": event.leak,
            "scoregate.escaped": event.escaped,
            "scoregate.lockout": event.lockout,
            "scoregate.added_ms": event.timings.get("added_ms"),
        }
    )
    name = f"{operation} {event.model}"[:MAX_CHARS] if event.model else operation
    return ExchangeSpan(_ids(event), name, *_interval(event), attributes)


def evaluations_of(change: EventChange, policy: Policy) -> Iterator[Evaluation]:
    """An evaluation for each score that this change added, and that fired a rule."""
    event, before, _ = change
    late_rules = {rule for rule, late in change.new_rules(policy) if late}
    for score in event.scores[len(before.scores) if before else 0 :]:
        if score.rules:
            late = before is not None or not late_rules.isdisjoint(score.rules)
            when = time.time_ns() if late else _interval(event)[1]
            yield Evaluation(_ids(event), when, _evaluation_attributes(event, score, late))


def _evaluation_attributes(event: Event, score: Score, late: bool) -> dict[str, Value]:
    fates = [span.escaped for span in score.spans if span.escaped is not None]
    return _shared_attributes(event) | _present(
        {
            "gen_ai.evaluation.name": score.scorer,
            "gen_ai.evaluation.score.value": float(score.least or 0),
            "gen_ai.evaluation.score.label": score.category or "flagged",
            "scoregate.rules": score.rules,
            "scoregate.direction": score.direction,
            "scoregate.late": late,
            "scoregate.escaped": any(fates) if fates else None,
        }
    )


def _shared_attributes(event: Event) -> dict[str, Value]:
    """What both signals carry, so that a SIEM that takes only logs can tell whose a finding is."""
    return _present(
        {
            "gen_ai.provider.name": _PROVIDERS.get(event.upstream, event.upstream) or None,
            "gen_ai.request.model": event.model,
            "gen_ai.conversation.id": None if event.conversation_inferred else event.conversation,
            "user.id": event.user,
            "scoregate.event.id": event.id,
            "scoregate.app": event.app,
            "scoregate.policy": event.policy,
            "scoregate.action": event.action,
            "scoregate.applied": event.applied,
        }
    )


def _present(attributes: Mapping[str, Value | None]) -> dict[str, Value]:
    return {
        name: value[:MAX_CHARS] if isinstance(value, str) else value
        for name, value in attributes.items()
        if value is not None
    }


def _ids(event: Event) -> SpanIds:
    """Ids come from the event's own, so any console can tie a late score to the span."""
    digest = hashlib.sha256(event.id.encode()).hexdigest()
    parent = int(event.parent_span_id, 16) if event.parent_span_id else None
    return SpanIds(int(event.trace_id or digest[:32], 16), int(digest[32:48], 16), parent)


def _interval(event: Event) -> tuple[int, int]:
    start = (datetime.fromisoformat(event.time) - _EPOCH) // timedelta(microseconds=1) * 1000
    return start, start + round(event.timings.get("total_ms", 0) * 1_000_000)


def _error_type(event: Event) -> str | None:
    if event.status is not None and event.status >= 400:
        return str(event.status)
    return "transport" if event.error else None
