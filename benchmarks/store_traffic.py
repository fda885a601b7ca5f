"""Made-up traffic for the store's benchmark, in the shape that the engine gives events."""

import random
import time
from collections.abc import Iterator
from typing import Any

from gateway.console.bodies import timestamp
from gateway.core.event import Check, Event, KeptPiece, Report
from gateway.core.score import Score, Span
from gateway.core.verdict import Action, Trigger, strongest

DAYS = 29.9
"""Just short of the default retention."""
APPS = {"support": 45, "search": 25, "agent": 15, "docs": 8, "sales": 5, "lab": 2, "rare": 0.002}
MODELS = {"gpt-4o": "openai", "gpt-4o-mini": "openai", "claude": "anthropic", "gemini": "gemini"}
_MODELS_OF = {"support": ["gpt-4o", "gpt-4o-mini"], "search": ["claude", "gemini"]}
"""The two busiest apps share no model, so that a pair of common values can match nothing."""
COMMON_DIGEST = f"{0:016x}"
COPY = "copy0-"
"""The start of each id that a copy of the traffic has to change."""
BUSY_USER, BUSY_CONVERSATION = "batch-job", "endless"
"""A tenth of the events have this user. A twentieth have this conversation, and another user."""
_FINDERS: dict[str, tuple[Action, tuple[str, ...]]] = {
    "secrets": ("block", ("aws_access_key", "github_token", "private_key")),
    "pii": ("redact", ("email", "phone", "card", "iban")),
    "prompt_leak": ("block", ("prompt_leak",)),
}
_JUDGE = Trigger("judge", "log", 0.7)
_PROSE = "Thanks for asking. The order left our warehouse on Monday and should be with you soon. "


def traffic(count: int, batch: int, days: float = DAYS) -> Iterator[list[Event | Report]]:
    """Oldest first, up to now. A judge reports on a twentieth of the events, a batch late."""
    rng, start = random.Random(f"{count} {batch} {days}"), time.time() - days * 86400
    # Making scores costs as much as storing them, so those with no finding are used again.
    quiet = [_verdict(rng, None) for _ in range(5000)]
    late: list[Report] = []
    for first in range(0, count, batch):
        numbers = range(first, min(first + batch, count))
        apps = rng.choices(list(APPS), list(APPS.values()), k=len(numbers))
        finders = rng.choices([*_FINDERS, None], [1, 4, 0.3, 94.7], k=len(numbers))
        events = [
            _event(
                rng,
                start + days * 86400 * n / count,
                f"policy{4 * n // count}",
                app,
                _verdict(rng, finder) if finder else rng.choice(quiet),
            )
            for n, app, finder in zip(numbers, apps, finders, strict=True)
        ]
        yield [*late, *events]
        late = [_report(rng, event) for event in events if event.pending]


def _verdict(rng: random.Random, finder: str | None) -> dict[str, Any]:
    scores, fired = [], {}
    for scorer, (action, categories) in _FINDERS.items():
        if scorer == finder:
            fired[scorer] = action
            digest = COMMON_DIGEST if rng.random() < 0.3 else f"{rng.getrandbits(16):016x}"
            span = Span(20, 40, "0", "tool", digest)
            category = rng.choice(categories)
            scores.append(Score(value=0.95, category=category, spans=(span,), scorer=scorer))
        else:
            scores.append(Score(value=0.0, scorer=scorer, fingerprint="0123456789abcdef"))
    for scorer in ("refusal", "toxicity"):
        value = rng.betavariate(0.5, 5)
        scores.append(Score(value=value, category=scorer, scorer=scorer))
        if value >= 0.5:
            fired[scorer] = "log"
    judged = rng.random() < 0.05
    checks = [Check(score.scorer, score.value) for score in scores]
    excerpt = (_PROSE * 12)[: rng.randint(40, 1000)]
    return {
        "action": strongest(fired.values()),
        "rules": tuple(fired),
        "scores": tuple(scores),
        "pending": ("judge",) * judged,
        "excerpt": excerpt,
        "timings": {"total_ms": rng.uniform(200, 9000), "added_ms": rng.lognormvariate(0, 1)},
        "leak": finder is not None,
        "checks": (*checks, Check("judge", sampled=judged, queued=judged)),
        "pieces": (KeptPiece(key="0", length=len(excerpt), read_by=tuple(_FINDERS)),),
    }


def _event(
    rng: random.Random, when: float, policy: str, app: str, verdict: dict[str, Any]
) -> Event:
    model = rng.choice(_MODELS_OF.get(app) or list(MODELS))
    enforced = bool(verdict["rules"]) and app != "lab"
    return Event(
        id=f"{rng.getrandbits(128) ^ int(when * 1e6):032x}",
        time=timestamp(when),
        app=app,
        upstream=MODELS[model],
        model=model,
        format="openai_chat",
        status=200,
        enforced=enforced,
        applied=verdict["action"] if enforced else "pass",
        scanned=rng.random() > 0.005,
        policy=policy,
        **_ids(rng, when),
        **verdict,
    )


def _ids(rng: random.Random, when: float) -> dict[str, Any]:
    """Most users are seen once, and most conversations a few times."""
    share = rng.random()
    user = BUSY_USER if share < 0.1 else f"{COPY}user-{rng.getrandbits(20)}"
    conversation = f"{COPY}conversation-{int(when // 600)}-{rng.randrange(4)}"
    return {
        "user": user,
        "conversation": BUSY_CONVERSATION if share > 0.95 else conversation,
        "trace_id": f"{COPY}{rng.getrandbits(104):026x}",
    }


def _report(rng: random.Random, event: Event) -> Report:
    value = rng.betavariate(1, 3)
    return Report(
        job_id=event.id,
        event_id=event.id,
        scorer="judge",
        scores=(Score(value=value, scorer="judge", rationale=_PROSE),),
        fired=(_JUDGE,) * _JUDGE.fires(None, value),
        checks=(Check("judge", value, queued=True),),
    )
