"""Scorers made of other scorers.

A part's result is a range: one number when it has a verdict, and wider when it has none. Every
operator is monotonic, so the result is settled exactly when both ends of the ranges agree on it.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Annotated, Any, ClassVar

from pydantic import Field

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers import running
from gateway.scorers.base import (
    BuildContext,
    ConfiguredScorer,
    OptionError,
    Options,
    Scorer,
    SlowScorer,
    TextScorer,
)

YES = 0.5

type Results = Mapping[str, Sequence[Score]]


class PartsOptions(Options):
    """The options of a combinator with any number of parts."""

    of: Annotated[list[str], Field(min_length=1)]
    """The names of the scorers to combine."""


class FallbackOptions(Options):
    """The options of `fallback`."""

    of: Annotated[list[str], Field(min_length=2)]
    """The names of the scorers to try, in order."""


class OnePartOptions(Options):
    """The options of a combinator with one part."""

    of: str
    """The name of a scorer."""


class ThresholdOptions(OnePartOptions):
    """The options of `threshold`."""

    threshold: Annotated[float, Field(ge=0, le=1)] = YES
    """The lowest value that gives 1."""


class Combinator(Scorer):
    """Decides a score from its parts' results. `create` wraps it in a scorer that runs them."""

    options: ClassVar[type[Options]] = PartsOptions
    kind = "whole text, or slow if a part is"
    in_order = False
    """A part runs only if those before it did not settle the result."""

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
        slow = any(part.slow for part in logic.parts)
        return (SlowCombination if slow else FastCombination)(logic, context)

    def combine(self, values: Sequence[float | None]) -> float:
        """Combine the parts' values. None stands for a part that does not apply; not all are."""
        raise NotImplementedError

    def decide(self, results: Results) -> list[Score] | None:
        """Return the scores, or None while a part missing from `results` could change them."""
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

    options = OnePartOptions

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

    options = FallbackOptions
    in_order = True

    def __init__(self, options: FallbackOptions, context: BuildContext) -> None:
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
                return [_with_part_name(score, part) for score in scores]
            unsure += [_with_part_name(score, part) for score in scores]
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


def _with_part_name(score: Score, part: ConfiguredScorer) -> Score:
    return replace(score, metadata=score.metadata | {"part": part.name})


class _Combination(Scorer):
    """The scorer that runs a combinator's parts."""

    def __init__(self, logic: Combinator, context: BuildContext) -> None:
        self._logic, self._maskers = logic, context.maskers
        self.parts = logic.parts
        self.categories, self.open_categories = logic.categories, logic.open_categories
        scorers = [part.scorer for part in self.parts]
        self.accepts = frozenset().union(*(scorer.accepts for scorer in scorers))
        # These are class variables on other scorers, so mypy refuses a plain assignment.
        vars(self).update(
            replies_only=any(scorer.replies_only for scorer in scorers),
            requests_only=all(scorer.requests_only for scorer in scorers),
            reads_prompt=any(scorer.reads_prompt for scorer in scorers),
        )

    def _settled(self, results: Results) -> list[Score]:
        scores = self._logic.decide(results)
        assert scores is not None
        return scores


class FastCombination(_Combination, TextScorer):
    """Runs the parts inline, when none is slow."""

    def __init__(self, logic: Combinator, context: BuildContext) -> None:
        super().__init__(logic, context)
        self.deadline = sum((part.whole_text or TextScorer).deadline for part in self.parts)

    def may_stall(self, reply: Reply) -> bool:
        return any(running.may_stall(part, reply) for part in self.parts)

    def score(self, reply: Reply) -> Sequence[Score]:
        results: dict[str, list[Score]] = {}
        for part in self.parts:
            results[part.name] = running.run_fast(part, reply)
            if self._logic.in_order and self._logic.decide(results) is not None:
                break
        return self._settled(results)


class SlowCombination(_Combination, SlowScorer):
    """Runs the fast parts first, and the slow ones only if the result is still open."""

    def __init__(self, logic: Combinator, context: BuildContext) -> None:
        super().__init__(logic, context)
        slow = [part.slow for part in self.parts if part.slow]
        # Several backends get a queue of their own, so that a hung one delays no other's jobs.
        self.queue = "+".join(sorted({scorer.queue for scorer in slow}))
        self.concurrency = min(scorer.concurrency for scorer in slow)
        self.raw = any(scorer.raw for scorer in slow)
        self._aliases: dict[str, ConfiguredScorer] = {}

    def early_parts(self, reply: Reply) -> Sequence[tuple[ConfiguredScorer, Reply]]:
        early: list[tuple[ConfiguredScorer, Reply]] = []
        for part in self.parts:
            if not part.slow:
                early.append((part, reply))
            elif own := running.accepted(part.scorer, reply):
                early += [(self._alias(part, n), r) for n, r in part.slow.early_parts(own)]
        return early

    def early_verdict(self, reply: Reply) -> Sequence[Score] | None:
        return self._logic.decide(self._known_results(reply))

    async def score(self, reply: Reply) -> Sequence[Score]:
        results = self._known_results(reply)
        maskers = self._maskers if self.raw else ()
        slow = [part for part in self.parts if part.slow]
        fast = [part for part in self.parts if part not in slow]
        for stage in [[part] for part in self.parts] if self._logic.in_order else [fast, slow]:
            if self._logic.decide(results) is not None:
                break
            due = [part for part in stage if part.name not in results]
            calls = (running.run(part, _view(part, reply), maskers) for part in due)
            results.update(zip([p.name for p in due], await asyncio.gather(*calls), strict=True))
        return self._settled(results)

    def _known_results(self, reply: Reply) -> dict[str, Sequence[Score]]:
        results: dict[str, Sequence[Score]] = {}
        for part in self.parts:
            if part.name in reply.known:
                results[part.name] = reply.known[part.name]
            elif (own := running.accepted(part.scorer, _view(part, reply))) is None:
                results[part.name] = []
            elif part.slow:
                try:
                    if (scores := part.slow.early_verdict(own)) is not None:
                        results[part.name] = [part.stamp(score) for score in scores]
                except Exception as error:
                    results[part.name] = [part.failure(error)]
        return results

    def _alias(self, part: ConfiguredScorer, inner: ConfiguredScorer) -> ConfiguredScorer:
        """Name `inner` under `part`: the same scorer may also read other text for another part."""
        name = f"{part.name}/{inner.name}"
        return self._aliases.setdefault(name, replace(inner, name=name))


def _view(part: ConfiguredScorer, reply: Reply) -> Reply:
    """The reply with only the scores that were worked out for this part."""
    scope = f"{part.name}/"
    known = {
        name.removeprefix(scope): tuple(
            replace(score, scorer=score.scorer.removeprefix(scope)) for score in scores
        )
        for name, scores in reply.known.items()
        if name.startswith(scope)
    }
    return replace(reply, known=known)
