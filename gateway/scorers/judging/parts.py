"""Material that takes several calls: cutting it up, and putting the results together."""

import asyncio
from collections.abc import Awaitable, Iterable
from dataclasses import asdict, replace

from gateway.core.score import Score
from gateway.scorers.base import Failure
from gateway.scorers.judging.endpoint import Usage


def windows(text: str, size: int) -> list[str]:
    """Cut text into windows that overlap by a tenth, so a cut sentence is whole in the next."""
    overlap = size // 10
    starts = range(0, max(len(text) - overlap, 1), size - overlap)
    return [part for start in starts if (part := text[start : start + size]).strip()]


async def highest(
    calls: Iterable[Awaitable[list[Score]]], usage: Usage, category: str | None = None
) -> list[Score]:
    """The highest score of each category, highest first. The first carries `usage`.

    If a call fails, a null score for `category` stands in for the zeros, which it puts in doubt.
    What the other calls found is kept, so that one unreadable part cannot hide the rest.
    """
    best: dict[str | None, Score] = {}
    failure = None
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, Failure):
            failure = failure or result
        elif isinstance(result, BaseException):
            raise result
        else:
            for score in result:
                best[score.category] = max(best.get(score.category, score), score, key=value_of)
    scores = sorted(best.values(), key=value_of, reverse=True)
    if failure:
        scores = [score for score in scores if score.value]
        scores.append(Score(value=None, category=category, error=str(failure)))
    if scores:
        scores[0] = replace(scores[0], metadata=scores[0].metadata | {"usage": asdict(usage)})
    return scores


def value_of(score: Score) -> float:
    return score.value or 0.0
