"""The worker: for each queue of the policy, its scorers warmed up and two consumers."""

import asyncio

import structlog

from gateway.bus.bus import Bus
from gateway.bus.judge_key import JudgeKey
from gateway.bus.retrying import pause
from gateway.core.event import Job, Report
from gateway.core.state import SharedState
from gateway.policy.lockouts import Lockouts
from gateway.policy.policy import Policy
from gateway.scorers.base import ConfiguredScorer
from gateway.scorers.quota import quota
from gateway.worker.consumer import Consumer
from gateway.worker.quota import SharedQuota
from gateway.worker.scoring import JobRunner

WARM_UP_RETRY = 60.0

log = structlog.get_logger()


class Worker:
    """Keeps consumers running for the slow scorers of the policy in force."""

    def __init__(
        self, bus: Bus, key: JudgeKey, state: SharedState, policy: Policy, stopping: asyncio.Event
    ) -> None:
        self._bus, self._state, self._stopping = bus, state, stopping
        self._quota = SharedQuota(bus, key)
        self._runner = JobRunner((), policy.context)
        self._consumers: dict[tuple[str, bool], Consumer] = {}
        self._consuming: list[asyncio.Task[None]] = []
        self._warming: list[asyncio.Task[None]] = []
        self._was_ready = False
        self.adopt(policy)

    @property
    def ready(self) -> bool:
        """Whether the scorers have warmed up. A reload changes nothing: the old ones still work."""
        self._was_ready |= all(task.done() for task in self._warming)
        return self._was_ready

    def adopt(self, policy: Policy) -> None:
        quota.set(self._quota)  # The tasks below inherit it.
        self._lockouts = Lockouts(policy.lockouts, self._state)
        used = dict.fromkeys(rule.scorer for rule in policy.rules)
        slow = {configured: configured.slow for configured in used if configured.slow}
        self._runner.adopt(slow, policy.context)
        for task in self._warming:
            task.cancel()
        parts = dict.fromkeys(part for configured in slow for part in configured.with_parts())
        self._warming = [asyncio.create_task(self._warm_up(configured)) for configured in parts]
        for queue in {scorer.queue for scorer in slow.values()}:
            slots = max(scorer.concurrency for scorer in slow.values() if scorer.queue == queue)
            # Waiting jobs have slots of their own, and go first at the backend.
            for waiting in (True, False):
                if known := self._consumers.get((queue, waiting)):
                    known.concurrency = slots
                    continue
                consumer = Consumer(
                    self._bus, self._runner, queue, self._stopping, slots, waiting, self._strike
                )
                self._consumers[queue, waiting] = consumer
                self._consuming.append(asyncio.create_task(consumer.run()))

    async def run(self) -> None:
        """Wait for `stopping`, and then shut the consumers and scorers down."""
        try:
            await self._stopping.wait()
            await asyncio.gather(*self._consuming)
        finally:
            for task in (*self._warming, *self._consuming):
                task.cancel()
            await self._quota.close()
            await self._runner.close()

    def _strike(self, job: Job, report: Report) -> None:
        """Count a late verdict towards a lockout. The proxy counts those that it waited for."""
        self._lockouts.strike(job.subjects, job.event_id, report.fired)

    async def _warm_up(self, configured: ConfiguredScorer) -> None:
        while configured.slow and not self._stopping.is_set():
            try:
                await configured.slow.start()
                return
            except Exception as error:
                cause = configured.failure(error).error
                log.error("scorer cannot start", scorer=configured.name, cause=cause)
                await pause(WARM_UP_RETRY, self._stopping)
