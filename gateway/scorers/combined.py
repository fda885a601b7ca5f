"""Running a combinator's parts: inline if all are fast, otherwise as little as settles it."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers import running
from gateway.scorers.base import BuildContext, ConfiguredScorer, Scorer, SlowScorer, TextScorer

type Results = Mapping[str, Sequence[Score]]


class Logic(Protocol):
    parts: tuple[ConfiguredScorer, ...]
    categories: frozenset[str]
    open_categories: bool
    in_order: bool
    """A part runs only if those before it did not settle the result."""

    def decide(self, results: Results) -> list[Score] | None: ...


class _Combination(Scorer):
    def __init__(self, logic: Logic, context: BuildContext) -> None:
        self._logic, self._context = logic, context
        self.parts = logic.parts
        self.categories, self.open_categories = logic.categories, logic.open_categories
        scorers = [part.scorer for part in self.parts]
        self.accepts = frozenset().union(*(scorer.accepts for scorer in scorers))
        # Most types fix these two for the class.
        vars(self).update(
            replies_only=any(scorer.replies_only for scorer in scorers),
            reads_prompt=any(scorer.reads_prompt for scorer in scorers),
        )

    def _settled(self, results: Results) -> list[Score]:
        scores = self._logic.decide(results)
        assert scores is not None
        return scores


class FastCombination(_Combination, TextScorer):
    def __init__(self, logic: Logic, context: BuildContext) -> None:
        super().__init__(logic, context)
        self.deadline = sum(getattr(p.scorer, "deadline", TextScorer.deadline) for p in self.parts)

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
    def __init__(self, logic: Logic, context: BuildContext) -> None:
        super().__init__(logic, context)
        slow = [part.scorer for part in self.parts if isinstance(part.scorer, SlowScorer)]
        # Its own queue when it has several backends, so that a hung one delays no other's jobs.
        self.queue = "+".join(sorted({scorer.queue for scorer in slow}))
        self.concurrency = min(scorer.concurrency for scorer in slow)
        self.raw = any(scorer.raw for scorer in slow)
        self._aliases: dict[str, ConfiguredScorer] = {}

    def early_parts(self, reply: Reply) -> Sequence[tuple[ConfiguredScorer, Reply]]:
        early: list[tuple[ConfiguredScorer, Reply]] = []
        for part in self.parts:
            if not isinstance(part.scorer, SlowScorer):
                early.append((part, reply))
            elif own := running.accepted(part.scorer, reply):
                early += [(self._alias(part, n), r) for n, r in part.scorer.early_parts(own)]
        return early

    def early_verdict(self, reply: Reply) -> Sequence[Score] | None:
        return self._logic.decide(self._at_hand(reply))

    async def score(self, reply: Reply) -> Sequence[Score]:
        results = self._at_hand(reply)
        maskers = self._context.maskers if self.raw else ()
        slow = [part for part in self.parts if isinstance(part.scorer, SlowScorer)]
        fast = [part for part in self.parts if part not in slow]
        for stage in [[part] for part in self.parts] if self._logic.in_order else [fast, slow]:
            if self._logic.decide(results) is not None:
                break
            due = [part for part in stage if part.name not in results]
            calls = (running.run(part, _view(part, reply), maskers) for part in due)
            results.update(zip([p.name for p in due], await asyncio.gather(*calls), strict=True))
        return self._settled(results)

    def _at_hand(self, reply: Reply) -> dict[str, Sequence[Score]]:
        results: dict[str, Sequence[Score]] = {}
        for part in self.parts:
            if part.name in reply.known:
                results[part.name] = reply.known[part.name]
            elif (own := running.accepted(part.scorer, _view(part, reply))) is None:
                results[part.name] = []
            elif isinstance(part.scorer, SlowScorer):
                try:
                    if (scores := part.scorer.early_verdict(own)) is not None:
                        results[part.name] = [part.stamp(score) for score in scores]
                except Exception as error:
                    results[part.name] = [part.failure(error)]
        return results

    def _alias(self, part: ConfiguredScorer, inner: ConfiguredScorer) -> ConfiguredScorer:
        """One scorer may read the text for us and a transcript for a part, so names are scoped."""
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
