"""From a job to its report. Whatever the scorer does, there is a report, and it is masked."""

import asyncio
from collections.abc import Iterable

from gateway.core.event import Job, Report
from gateway.core.work import run_to_end
from gateway.scorers import registry
from gateway.scorers.base import BuildContext, ConfiguredScorer, SlowScorer
from gateway.scorers.masking import Masker
from gateway.scorers.running import close_all, late, run

DEADLINE = 600.0
"""Seconds for one job, retries included. A backstop: scorers time their own calls out."""


class ScorerBuildError(Exception):
    """This worker cannot make the job's scorer. The message is safe to store."""


class JobRunner:
    """Finds or builds the scorer that a job names, and runs it."""

    def __init__(
        self, slow: Iterable[ConfiguredScorer], context: BuildContext, deadline: float = DEADLINE
    ) -> None:
        self._known: dict[tuple[str, str], ConfiguredScorer] = {}
        self._deadline = deadline
        self.adopt(slow, context)

    def adopt(self, slow: Iterable[ConfiguredScorer], context: BuildContext) -> None:
        """Earlier scorers stay, for the jobs that were queued under an earlier policy."""
        self._known |= {
            (configured.name, configured.fingerprint): configured for configured in slow
        }
        self._context = context

    async def report(self, job: Job) -> Report:
        try:
            configured = await self._find(job)
        except ScorerBuildError as error:
            return job.failed(str(error))
        try:
            async with asyncio.timeout(self._deadline):
                scores = await run(configured, job.reply)
        except TimeoutError:
            scores = [late(configured, self._deadline)]
        masker = Masker(self._context.maskers, job.reply.conversation, dict(job.reply.flagged))
        if job.raw and any(score.rationale or score.error or score.metadata for score in scores):
            await asyncio.to_thread(run_to_end, masker.read(job.reply))
        masker.learn(scores, job.reply)
        return job.report(map(masker.score, scores))

    async def close(self) -> None:
        await close_all(self._known.values())

    async def _find(self, job: Job) -> ConfiguredScorer:
        """A job can outlive its policy, or come from a proxy that has another."""
        key = (job.scorer, job.fingerprint)
        if known := self._known.get(key):
            return known
        type_name = job.spec.get("type")
        if not (isinstance(type_name, str) and _is_portable(type_name)):
            raise ScorerBuildError(
                "this worker cannot build the scorer, which is not in its policy"
            )
        try:
            configured = await asyncio.to_thread(
                registry.build, job.scorer, job.spec, self._context
            )
        except Exception as error:
            raise ScorerBuildError(
                f"this worker cannot build the scorer ({type(error).__name__})"
            ) from None
        if configured.fingerprint != job.fingerprint:
            raise ScorerBuildError("this worker has another version of the scorer")
        return self._known.setdefault(key, configured)


def _is_portable(type_name: str) -> bool:
    if type_name not in registry.TYPES:
        return False
    cls = registry.scorer_class(type_name)
    return issubclass(cls, SlowScorer) and cls.portable
