"""Request and response over the bus, for jobs that a reply is being held for."""

import asyncio
import time
import uuid
from contextlib import suppress
from dataclasses import replace

from gateway.bus.bus import Bus
from gateway.bus.media import MediaLost
from gateway.bus.messages import InvalidMessage, decode
from gateway.bus.outbox import pack
from gateway.bus.retrying import Outage
from gateway.bus.transport import EVENTS, REPLIES, BusDelivery, BusError, BusMessage
from gateway.core.event import Job, Report

_BATCH = 100


class RpcClient:
    """Sends jobs to workers, and reads their reports from a stream of this process's own."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._stream = REPLIES + uuid.uuid4().hex
        self._waiting: dict[str, asyncio.Future[Report]] = {}
        self._used = asyncio.Event()

    async def call(self, job: Job, seconds: float) -> Report:
        """The caller enforces `seconds`, by cancelling. A later report joins the event."""
        job = replace(job, reply_to=self._stream, expires=time.time() + seconds)
        answer = self._waiting[job.id] = asyncio.Future[Report]()
        self._used.set()
        try:
            if await self._bus.send([await pack(self._bus, job)]):
                raise BusError("the queue is full")
            return await answer
        except (BusError, MediaLost) as error:
            return job.failed(f"the job was dropped: {error}")
        finally:
            del self._waiting[job.id]

    async def listen(self) -> None:
        """Pass reports to the calls that wait for them, until cancelled."""
        await self._used.wait()
        outage, never = Outage("reading verdicts"), asyncio.Event()
        while True:
            async with outage.attempt(never):
                deliveries = await self._bus.transport.receive(self._stream, _BATCH)
                if late := [BusMessage(EVENTS, d.body) for d in deliveries if not self._resolve(d)]:
                    await self._bus.send(late)
                await self._bus.transport.ack(deliveries)

    def _resolve(self, delivery: BusDelivery) -> bool:
        with suppress(InvalidMessage):  # The console sets it aside.
            if isinstance(report := decode(delivery.body), Report):
                answer = self._waiting.get(report.job_id)
                if answer and not answer.done():
                    answer.set_result(report)
                    return True
        return False
