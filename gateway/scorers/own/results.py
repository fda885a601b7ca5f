"""From whatever the user's code returned to checked scores. No message here quotes a value."""

import inspect
import json
import operator
import re
from collections.abc import Iterator
from decimal import Decimal
from numbers import Real
from typing import Any

from gateway.core.reply import Reply
from gateway.core.score import Score, Span
from gateway.core.text import well_formed
from gateway.scorers.base import Failure

CATEGORY = re.compile(r"\w[\w./-]{0,63}")
CATEGORY_RULE = "up to 64 letters, digits and `_./-`"
MAX_SCORES = 10_000


def checked(result: Any, reply: Reply, declared: frozenset[str]) -> list[Score]:
    """Convert what a scorer returned to scores. Raises `Failure` if it is not valid."""
    if result is None:
        return []
    if inspect.iscoroutine(result):
        result.close()
        raise Failure("the scorer returned a coroutine; define it with `async def`")
    if not isinstance(result, list | tuple):
        result = [result if isinstance(result, Score) else Score(value=result)]
    if not all(isinstance(item, Score) for item in result):
        raise Failure("the scorer returned a list of something other than Scores")
    if len(result) > MAX_SCORES:
        raise Failure(f"the scorer returned more than {MAX_SCORES} scores")
    return [_score(item, reply, declared) for item in result]


def _score(score: Score, reply: Reply, declared: frozenset[str]) -> Score:
    if not isinstance(score.spans, list | tuple):
        raise Failure("the scorer returned spans that are not a list of Spans")
    return Score(
        value=None if score.value is None else _value(score.value),
        category=_category(score.category, declared),
        spans=tuple(placed for span in score.spans for placed in _placed(span, reply)),
        rationale=_words(score.rationale, "a rationale"),
        error=_words(score.error, "an error"),
        metadata=_metadata(score.metadata),
    )


def _plain(value: Any) -> Any:
    """A scalar of numpy's or torch's, as Python's own."""
    return value.item() if getattr(value, "shape", None) == () else value


def _value(value: Any) -> float:
    value = _plain(value)
    if not isinstance(value, Real | Decimal):
        kind = type(value).__name__
        raise Failure(f"the scorer returned {kind}, not a bool, a number from 0 to 1 or a Score")
    if not 0 <= float(value) <= 1:
        raise Failure("the scorer returned a number that is not from 0 to 1")
    return float(value)


def _category(category: Any, declared: frozenset[str]) -> str | None:
    if category is None:
        return min(declared) if len(declared) == 1 else None
    if not isinstance(category, str) or not CATEGORY.fullmatch(category):
        raise Failure(f"the scorer returned a category that is not {CATEGORY_RULE}")
    if declared and category not in declared:
        raise Failure("the scorer returned a category that is not among its `categories`")
    return "".join(category)  # A plain str, even from an enum.


def _words(text: Any, what: str) -> str | None:
    if text is not None and not isinstance(text, str):
        raise Failure(f"the scorer returned {what} that is not a string")
    return None if text is None else well_formed("".join(text))


def _metadata(metadata: Any) -> dict[str, Any]:
    try:
        text = json.dumps(metadata, allow_nan=False, ensure_ascii=False, default=_plain)
        plain = json.loads(well_formed(text))
    except (TypeError, ValueError, RecursionError):
        plain = None
    if not isinstance(plain, dict):
        raise Failure("the scorer returned metadata that is not a JSON object")
    return plain


def _placed(span: Any, reply: Reply) -> Iterator[Span]:
    """A span that names no piece counts in `reply.text`, and is split where pieces meet."""
    try:
        start, end, key = operator.index(span.start), operator.index(span.end), span.piece
    except (AttributeError, TypeError):
        raise Failure("the scorer returned a span that is not a Span of whole numbers") from None
    pieces = [piece for piece in reply.pieces if piece.text and (not key or piece.key == key)]
    if not 0 <= start < end < sum(len(piece.text) + 1 for piece in pieces):
        raise Failure("the scorer returned a span that is empty or outside the text")
    for piece in pieces:
        if max(start, 0) < min(end, len(piece.text)):
            yield Span(max(start, 0), min(end, len(piece.text)), piece.key)
        start, end = start - len(piece.text) - 1, end - len(piece.text) - 1
