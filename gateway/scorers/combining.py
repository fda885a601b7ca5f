"""Scorers made of other scorers.

A part's result is a range: one number when it has a verdict, and wider when it has none. Every
operator is monotonic, so the result is settled exactly when both ends of the ranges agree on it.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Annotated, Any, ClassVar

from pydantic import Field

from gateway.core.score import Score
from gateway.scorers.base import (
    BuildContext,
    ConfiguredScorer,
    OptionError,
    Options,
    Scorer,
    SlowScorer,
)
from gateway.scorers.combined import FastCombination, Results, SlowCombination

YES = 0.5


class Several(Options):
    of: Annotated[list[str], Field(min_length=1)]
    """The names of the scorers to combine."""


class InOrder(Options):
    of: Annotated[list[str], Field(min_length=2)]
    """The names of the scorers to try, in order."""


class One(Options):
    of: str
    """The name of a scorer."""


class ThresholdOptions(One):
    threshold: Annotated[float, Field(ge=0, le=1)] = YES
    """The lowest value that gives 1."""


class Combinator(Scorer):
    """The logic alone. `create` puts it in a scorer as slow as its slowest part."""

    options: ClassVar[type[Options]] = Several
    kind = "whole text, or slow if a part is"
    in_order = False

    def __init__(self, options: Any, context: BuildContext) -> None:
        one = isinstance(options.of, str)
        for place, name in enumerate([options.of] if one else options.of):
            key = ("of",) if one else ("of", place)
            if any(part.name == name for part in self.parts):
                raise OptionError(f"'{name}' is listed twice. Keep one.", *key)
            try:
                self.parts += (context.part(name),)
            except OptionError as error:
                error.key = key
                raise
        self.categories = frozenset()

    @classmethod
    def create(cls, options: Any, context: BuildContext) -> Scorer:
        logic = cls(options, context)
        slow = any(isinstance(part.scorer, SlowScorer) for part in logic.parts)
        return (SlowCombination if slow else FastCombination)(logic, context)

    def combine(self, values: Sequence[float | None]) -> float:
        """None stands for a part that does not apply. At least one does."""
        raise NotImplementedError

    def decide(self, results: Results) -> list[Score] | None:
        """None while a part that is missing from `results` could change the outcome."""
        ranges = [_range(results.get(part.name)) for part in self.parts]
        if not any(ranges):
            return []
        low, high = (self.combine([r[end] if r else None for r in ranges]) for end in (0, 1))
        if low != high and len(results) < len(self.parts):
            return None
        scores = [score for part in self.parts for score in results.get(part.name, ())]
        errors = "; ".join(f"{s.scorer}: {s.error}" for s in scores if s.error)
        reasons = "; ".join(f"{s.scorer}: {s.rationale}" for s in scores if s.rationale)
        score = Score(
            value=low if low == high else None,
            spans=tuple(dict.fromkeys(span for score in scores for span in score.spans)),
            rationale=reasons or (None if low == high or errors else "a part is undetermined"),
            error=(errors or None) if low != high else None,
            metadata=self.metadata(results) | ({"at_least": low} if 0 < low < high else {}),
        )
        return [score]

    def metadata(self, results: Results) -> dict[str, Any]:
        ran = {part.name: own for part in self.parts if (own := results.get(part.name))}
        tops = {name: _top(scores) for name, scores in ran.items()}
        details = {name: top.metadata for name, top in tops.items() if top.metadata}
        values = {"parts": {name: top.value for name, top in tops.items()}}
        return {**values, "part_metadata": details} if details else values


class All(Combinator):
    """1 if every part says yes."""

    def combine(self, values: Sequence[float | None]) -> float:
        return float(_votes(values) == len(values))


class Any_(Combinator):
    """1 if any part says yes."""

    def combine(self, values: Sequence[float | None]) -> float:
        return float(_votes(values) > 0)


class Majority(Combinator):
    """1 if more than half of the parts say yes."""

    def combine(self, values: Sequence[float | None]) -> float:
        return float(2 * _votes(values) > len(values))


class Max(Combinator):
    """The highest of the parts' values."""

    def combine(self, values: Sequence[float | None]) -> float:
        return max(value or 0.0 for value in values)


class Min(Combinator):
    """The lowest of the parts' values."""

    def combine(self, values: Sequence[float | None]) -> float:
        return min(value or 0.0 for value in values)


class Mean(Combinator):
    """The mean value of the parts that apply."""

    def combine(self, values: Sequence[float | None]) -> float:
        return fmean(value for value in values if value is not None)


class Not(Combinator):
    """1 if the part says no."""

    options = One

    def combine(self, values: Sequence[float | None]) -> float:
        return float(not _votes(values))


class Threshold(Combinator):
    """1 if the part's value reaches a threshold."""

    options = ThresholdOptions

    def __init__(self, options: ThresholdOptions, context: BuildContext) -> None:
        super().__init__(options, context)
        self._threshold = options.threshold

    def combine(self, values: Sequence[float | None]) -> float:
        return float((values[0] or 0.0) >= self._threshold)

    def metadata(self, results: Results) -> dict[str, Any]:
        scores = results.get(self.parts[0].name)
        top = _top(scores) if scores else Score(value=None)
        return top.metadata | {"original_value": top.value}


class Fallback(Combinator):
    """The first part's scores, or the next one's where it is undetermined."""

    options = InOrder
    in_order = True

    def __init__(self, options: InOrder, context: BuildContext) -> None:
        super().__init__(options, context)
        self.categories = frozenset().union(*(part.scorer.categories for part in self.parts))
        self.open_categories = any(part.scorer.open_categories for part in self.parts)

    def decide(self, results: Results) -> list[Score] | None:
        unsure: list[Score] = []
        for part in self.parts:
            if (scores := results.get(part.name)) is None:
                return None
            if not (scores or unsure):
                return []
            if (ends := _range(scores)) and (ends[0] >= YES or ends[0] == ends[1]):
                return [_credited(score, part) for score in scores]
            unsure += [_credited(score, part) for score in scores]
        return unsure


def _range(scores: Sequence[Score] | None) -> tuple[float, float] | None:
    """Where a part's highest value lies. One that has not run could be anywhere."""
    if scores is None:
        return 0.0, 1.0
    if not scores:
        return None
    low = _top(scores).value or 0.0
    return low, 1.0 if any(score.value is None for score in scores) else low


def _top(scores: Sequence[Score]) -> Score:
    return max(scores, key=lambda score: -1 if score.value is None else score.value)


def _votes(values: Sequence[float | None]) -> int:
    return sum((value or 0.0) >= YES for value in values)


def _credited(score: Score, part: ConfiguredScorer) -> Score:
    return replace(score, metadata=score.metadata | {"part": part.name})
