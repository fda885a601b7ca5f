"""Running a case through the engine with no proxy, bus or store."""

import asyncio
from collections.abc import Sequence

from gateway.console.store.join import join
from gateway.core.event import Job
from gateway.core.score import Score
from gateway.engine.budget import Budget
from gateway.engine.cases import Case
from gateway.engine.events import RequestHead, ScoreRequest
from gateway.engine.exchange import Exchange
from gateway.engine.rehearsal import Outcome, Rehearsal, head_of
from gateway.policy.policy import Policy
from gateway.runtime.driver import Driver
from gateway.scorers.running import run
from gateway.worker.scoring import JobRunner


def head_for(case: Case) -> RequestHead:
    """Raises `ValueError` if no format reads the case's path."""
    return head_of(case, RequestHead("test", None, app=case.app))


async def rehearse(case: Case, policy: Policy, hash_key: bytes) -> Outcome:
    """Judge a case by itself: it shares no history and no lockouts with any other.

    Slow scorers are run here, as a worker would run them, and are awaited whatever their `wait`.
    """
    runner = JobRunner((each for each in policy.scorers.values() if each.slow), policy.context)

    async def score(request: ScoreRequest) -> Sequence[Score]:
        if request.job:
            return (await runner.report(request.job)).scores
        return await run(request.configured, request.reply)

    exchange = Exchange(policy, head_for(case), Budget(), hash_key)
    reply = case.reply_body() if case.has_reply else None
    rehearsal, jobs = Rehearsal(exchange, case.request_body(), reply), list[Job]()
    driver = Driver(rehearsal, score, lambda record: jobs.extend(record.jobs))
    try:
        await driver.finish()
    finally:
        driver.cancel_scoring()
    outcome = rehearsal.outcome
    assert outcome.event
    for report in await asyncio.gather(*map(runner.report, jobs)):
        outcome.event = join(outcome.event, report)
    return outcome
