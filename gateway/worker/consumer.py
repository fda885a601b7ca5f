"""One job queue's consumer. Each queue has its own slots, so a hung judge blocks no other.

A job is acked only after its report is on the bus. A crash between the two repeats the job, and
the store keeps the first report. A background job that fails is then set aside, to be retried.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

import structlog

from gateway.bus.bus import Bus
from gateway.bus.dead import RETRIED
from gateway.bus.media import MediaLost, attach
from gateway.bus.messages import InvalidMessage, decode, encode
from gateway.bus.retrying import Outage, pause
from gateway.bus.transport import REPLIES, BusDelivery, BusError, job_stream
from gateway.core.event import Job, Report
from gateway.scorers.quota import OVER_BUDGET, urgent
from gateway.worker.scoring import JobRunner

MAX_ATTEMPTS = 3
CLOCK_SLACK = 2.0
"""Seconds by which a worker's clock may be ahead of a proxy's."""

log = structlog.get_logger()


@dataclass(eq=False)
class Consumer:
    """Runs up to `concurrency` jobs from one stream at a time, and renews their leases."""

    bus: Bus
    runner: JobRunner
    queue: str
    stopping: asyncio.Event
    concurrency: int
    waiting: bool = False
    on_scored: Callable[[Job, Report], None] = lambda job, report: None

    def __post_init__(self) -> None:
        self._stream = job_stream(self.queue, self.waiting)
        self._running: dict[asyncio.Task[None], BusDelivery] = {}
        self._slot_freed = asyncio.Event()
        self._reporting = Outage(f"reporting on {self._stream}")

    async def run(self) -> None:
        """Consume jobs until `stopping`. Unfinished jobs then go back to the queue."""
        renewing = asyncio.create_task(self._renew())
        outage = Outage(f"reading {self._stream}")
        try:
            while not self.stopping.is_set():
                async with outage.attempt(self.stopping):
                    await self._take()
        finally:
            unfinished = dict(self._running)
            for task in (renewing, *unfinished):
                task.cancel()
            await asyncio.gather(renewing, *unfinished, return_exceptions=True)
        with suppress(BusError):  # Then their leases run out instead.
            await self.bus.transport.release(list(unfinished.values()))

    async def _take(self) -> None:
        free = self.concurrency - len(self._running)
        if free <= 0:
            self._slot_freed.clear()
            await pause(0.5, self._slot_freed)
            return
        for delivery in await self.bus.transport.receive(self._stream, free):
            # After an outage, a job that is still running here can come round again.
            if all(delivery.id != running.id for running in self._running.values()):
                task = asyncio.create_task(self._handle(delivery))
                self._running[task] = delivery
                task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        self._slot_freed.set()
        if not task.cancelled() and (error := task.exception()):
            log.warning("job left for a retry", stream=self._stream, cause=type(error).__name__)

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self.bus.limits.lease_seconds / 3)
            if self._running:
                with suppress(BusError):  # `run` logs the outage.
                    await self.bus.transport.renew(list(self._running.values()))

    async def _handle(self, delivery: BusDelivery) -> None:
        try:
            job = decode(delivery.body)
            if not isinstance(job, Job):
                raise InvalidMessage("it is not a job")
        except InvalidMessage as error:
            await self.bus.set_aside(delivery, str(error))
            return
        cause = None
        if delivery.attempt > MAX_ATTEMPTS:
            cause = f"the job was given up after {MAX_ATTEMPTS} workers failed to finish it"
            await self._publish(job, job.failed(cause))
        # Otherwise a backlog of jobs that nobody waits for would make every new one late too.
        elif job.expires is None or time.time() < job.expires + CLOCK_SLACK:
            self.on_scored(job, report := await self._score(job))
            await self._publish(job, report)
            cause = _failure(report) if _worth_keeping(job, report) else None
        if cause:
            await self.bus.set_aside(delivery, cause, job)
        else:
            await self._keep_trying(lambda: self.bus.transport.ack([delivery]))
        await self.bus.transport.drop_media(list(job.media.values()))

    async def _score(self, job: Job) -> Report:
        urgent.set(job.reply_to is not None)
        try:
            return await self.runner.report(await attach(self.bus, job))
        except MediaLost as error:
            return job.failed(str(error))

    async def _publish(self, job: Job, report: Report) -> None:
        if job.id.endswith(RETRIED) and _failure(report):
            return  # A retried job has one report to give, and its event has a null score already.
        for score in report.scores:
            if score.error:
                log.warning("no score", id=report.event_id, scorer=score.scorer, error=score.error)
        message = encode(report)
        if job.reply_to and job.reply_to.startswith(REPLIES):
            message = message._replace(stream=job.reply_to)

        async def send() -> None:
            if await self.bus.send([message]):
                raise BusError("the stream of events is full")

        await self._keep_trying(send)

    async def _keep_trying(self, step: Callable[[], Awaitable[None]]) -> None:
        """Retry until `step` works. The score is paid for, and its held slot stops new work."""
        while True:
            async with self._reporting.attempt(self.stopping):
                return await step()
            if self.stopping.is_set():
                await asyncio.Future()  # `run` is about to cancel this and release the job.


def _failure(report: Report) -> str | None:
    """The report's error, if it holds nothing but errors."""
    errors = [score.error for score in report.scores]
    return errors[0] if errors and all(errors) else None


def _worth_keeping(job: Job, report: Report) -> bool:
    """`on_error` has settled a waiting job, and a spent budget is the operator's own choice."""
    over_budget = OVER_BUDGET in (_failure(report) or "")
    return job.id.endswith(RETRIED) or not (job.reply_to or over_budget)
