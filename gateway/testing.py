"""Helpers for testing a scorer, under any test runner. They run it as the gateway would."""

from collections.abc import Sequence

from gateway.api import PolicyLike, ScorerLike, as_reply, score
from gateway.core.reply import Piece, Reply
from gateway.core.score import Score
from gateway.core.verdict import Trigger

__all__ = ["assert_flags", "assert_passes", "make_reply"]


def make_reply(*pieces: str | Piece, system: str = "", user: str = "") -> Reply:
    """A reply with one piece for each text."""
    made = tuple(Piece(str(n), p) if isinstance(p, str) else p for n, p in enumerate(pieces))
    return as_reply(Reply(made), system, user)


def assert_flags(
    scorer: ScorerLike,
    text: str | Reply,
    *,
    category: str | None = None,
    spans: Sequence[str] | None = None,
    threshold: float = 0.5,
    policy: PolicyLike = None,
) -> None:
    """Assert that a rule would fire. `spans` are the exact texts that it would redact."""
    __tracebackhide__ = True
    reply = as_reply(text, "", "")
    scores, hits = _hits(scorer, reply, category, threshold, policy)
    if not hits:
        raise AssertionError(f"nothing was flagged: {_summary(scores)}")
    texts = {piece.key: piece.text for piece in reply.pieces}
    found = [texts[span.piece][span.start : span.end] for hit in hits for span in hit.spans]
    if spans is not None and sorted(found) != sorted(spans):
        raise AssertionError(f"the spans are {found!r}, not {list(spans)!r}")


def assert_passes(
    scorer: ScorerLike,
    text: str | Reply,
    *,
    category: str | None = None,
    threshold: float = 0.5,
    policy: PolicyLike = None,
) -> None:
    """Assert that no rule would fire, and that the scorer did not fail."""
    __tracebackhide__ = True
    _, hits = _hits(scorer, text, category, threshold, policy)
    if hits:
        raise AssertionError(f"it was flagged: {_summary(hits)}")


def _hits(
    scorer: ScorerLike,
    text: str | Reply,
    category: str | None,
    threshold: float,
    policy: PolicyLike,
) -> tuple[list[Score], list[Score]]:
    __tracebackhide__ = True
    scores = score(text, scorer, policy=policy)
    if errors := [found.error for found in scores if found.error]:
        raise AssertionError("; ".join(errors))
    trigger = Trigger("test", "log", threshold, (category,) if category else None)
    return scores, [found for found in scores if trigger.fires(found.category, found.value)]


def _summary(scores: Sequence[Score]) -> str:
    return ", ".join(f"{s.category or s.scorer} scored {s.value}" for s in scores) or "no scores"
