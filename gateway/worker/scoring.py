"""From a job to its report. Whatever the scorer does, there is a report, and it is masked."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import to_jsonable_python

from gateway.core.event import Job, Report
from gateway.core.score import Score
from gateway.core.text import well_formed
from gateway.scorers.base import Abstain, Named, Setting, SlowScorer
from gateway.scorers.registry import build

DEADLINE = 600.0
"""Seconds for one job, retries included. A backstop: scorers time their own calls out."""
MAX_TEXT = 2000
"""Characters kept of a rationale, an error or a string in metadata."""


class Unbuildable(Exception):
    """This worker cannot make the job's scorer. The message is safe to store."""


class Scoring:
    def __init__(
        self,
        slow: Sequence[Named],
        setting: Setting,
        mask: Callable[[str], str],
        deadline: float = DEADLINE,
    ) -> None:
        self._known = {(named.name, named.fingerprint): named for named in slow}
        self._setting = setting
        self._mask = mask
        self._deadline = deadline
        self.queues = sorted({n.scorer.queue for n in slow if isinstance(n.scorer, SlowScorer)})

    async def report(self, job: Job) -> Report:
        try:
            named = await self._find(job)
        except Unbuildable as error:
            return failed(job, str(error))
        deadline = asyncio.timeout(self._deadline)
        try:
            async with deadline:
                scores = await _score(named, job)
            return _report(job, [named.sign(self._masked(score)) for score in scores])
        except Exception as error:
            if deadline.expired():
                return failed(job, f"the scorer gave no answer in {self._deadline:g} s")
            return _report(job, [named.failure(error)])

    async def close(self) -> None:
        scorers = [named.scorer for named in self._known.values()]
        closing = [scorer.close() for scorer in scorers if isinstance(scorer, SlowScorer)]
        await asyncio.gather(*closing, return_exceptions=True)

    async def _find(self, job: Job) -> Named:
        """A job can outlive its policy, or come from a proxy that has another."""
        key = (job.scorer, job.fingerprint)
        if known := self._known.get(key):
            return known
        try:
            named = await asyncio.to_thread(build, job.scorer, job.spec, self._setting)
        except Exception as error:
            raise Unbuildable(
                f"this worker cannot build the scorer ({type(error).__name__})"
            ) from None
        if named.fingerprint != job.fingerprint or not isinstance(named.scorer, SlowScorer):
            raise Unbuildable("this worker has another version of the scorer")
        return self._known.setdefault(key, named)

    def _masked(self, score: Score) -> Score:
        metadata = to_jsonable_python(score.metadata, fallback=str)
        return replace(
            score,
            rationale=self._clean(score.rationale),
            error=self._clean(score.error),
            metadata=self._clean(metadata),
        )

    def _clean(self, value: Any) -> Any:
        if isinstance(value, str):
            # Mask first: a value that the cut halves would no longer be recognised.
            return self._mask(well_formed(value))[:MAX_TEXT]
        if isinstance(value, dict):
            return {self._clean(key): self._clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._clean(item) for item in value]
        return value


def failed(job: Job, error: str) -> Report:
    score = Score(value=None, error=error, scorer=job.scorer, fingerprint=job.fingerprint)
    return _report(job, [score])


async def _score(named: Named, job: Job) -> Sequence[Score]:
    assert isinstance(named.scorer, SlowScorer)
    try:
        return await named.scorer.score(job.reply)
    except Abstain as reason:
        return [Score(value=None, rationale=str(reason))]


def _report(job: Job, scores: Iterable[Score]) -> Report:
    kept = tuple(replace(score, direction=job.direction) for score in scores)
    fired = tuple(t for t in job.triggers if any(t.fires(s.category, s.value) for s in kept))
    return Report(job_id=job.id, event_id=job.event_id, scorer=job.scorer, scores=kept, fired=fired)
