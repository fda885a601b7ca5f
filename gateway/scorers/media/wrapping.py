"""What the scorers that wrap others have in common."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal

from gateway.core.reply import Media
from gateway.core.score import Score
from gateway.scorers.base import BuildContext, ConfiguredScorer, OptionError, SlowScorer
from gateway.scorers.judging.parts import value_of

type Aggregate = Literal["max", "mean", "min"]

_AGGREGATES: dict[Aggregate, Callable[[list[float]], float]] = {
    "max": max,
    "mean": fmean,
    "min": min,
}


class MediaWrapper(SlowScorer):
    """A scorer that converts media, and gives the result to other scorers."""

    def _wrap(self, context: BuildContext, name: str, media: Media, key: str) -> ConfiguredScorer:
        """Add the part that option `key` names, which has to read `media`."""
        try:
            part = context.part(name)
        except OptionError as error:
            raise OptionError(str(error), key) from None
        inner = part.scorer
        if media not in inner.accepts:
            reads = " and ".join(sorted(inner.accepts))
            raise OptionError(
                f"this needs a scorer that reads {media}; {name!r} reads {reads}", key
            )
        self.parts = (*self.parts, part)
        self.categories = frozenset().union(*(each.scorer.categories for each in self.parts))
        self.open_categories |= inner.open_categories
        self.raw |= bool(part.slow and part.slow.raw)
        return part


def merge(samples: Sequence[Sequence[Score]], how: Aggregate = "max") -> list[Score]:
    """One score for each category, then one for each reason that a sample had no value.

    A sample that was scored and lacks a category counts as 0 in it. Spans are dropped: they point
    into a transcript or a frame, which is no piece of the reply.
    """
    tops: list[dict[str | None, Score]] = []
    unknown: dict[tuple[str | None, str | None], Score] = {}
    for scores in samples:
        valued = sorted((s for s in scores if s.value is not None), key=value_of)
        if valued:
            tops.append({score.category: score for score in valued})
        unknown |= {(s.category, s.error): s for s in scores if s.value is None}
    merged = []
    for category in dict.fromkeys(category for top in tops for category in top):
        highest = max((top[category] for top in tops if category in top), key=value_of)
        values = [value_of(top[category]) if category in top else 0.0 for top in tops]
        merged.append(replace(highest, value=_AGGREGATES[how](values)))
    # A scorer that finds nothing says so with a bare 0, which adds nothing beside a finding.
    merged = [score for score in merged if score.category or score.value] or merged
    return [replace(score, spans=()) for score in (*merged, *unknown.values())]


def with_metadata(scores: Sequence[Score], **facts: object) -> list[Score]:
    return [replace(score, metadata=score.metadata | facts) for score in scores]
