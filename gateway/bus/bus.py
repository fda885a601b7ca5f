"""The bus as the roles use it: Redis with the file as its spool, or the file alone."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import structlog

from gateway.bus.dead import dead_letter
from gateway.bus.embedded import EmbeddedTransport
from gateway.bus.messages import may_be_unmasked
from gateway.bus.resend_buffer import ResendBuffer
from gateway.bus.retrying import RETRY_PAUSE, Outage, describe, pause
from gateway.bus.transport import (
    DEAD,
    EVENTS,
    BusDelivery,
    BusError,
    BusMessage,
    ScriptsDisabled,
    Transport,
)
from gateway.core.event import Job
from gateway.core.limits import Limits

FILE_NAME = "bus.sqlite3"
DRAIN_BATCH = 200
TIDY_INTERVAL = 2.0

log = structlog.get_logger()


class Bus:
    """Sends to Redis if there is one, and to the bus file if there is none or Redis is away."""

    def __init__(self, data_dir: Path, redis_url: str | None, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self._redis = None
        if redis_url:
            # Importing redis is a noticeable part of start-up.
            from gateway.bus.redis_streams import RedisTransport

            self._redis = RedisTransport(redis_url, self.limits)
        self._file = EmbeddedTransport(data_dir / FILE_NAME, self.limits)
        self._spooling = Outage("sending to Redis; messages are spooled meanwhile")
        self.transport: Transport = self._redis or self._file
        """Where consumers receive and ack."""

    @property
    def reachable(self) -> bool:
        """False while messages are being spooled."""
        return not self._spooling.ongoing

    @property
    def redis_problems(self) -> dict[str, str]:
        """What is wrong with Redis, as a sentence for each of `REDIS_PROBLEMS` that applies."""
        problems = {}
        if error := self._spooling.error:
            kind = "scripts_disabled" if isinstance(error, ScriptsDisabled) else "unavailable"
            problems[kind] = describe(error)
        if self._redis and self._redis.eviction:
            problems["eviction"] = self._redis.eviction
        return problems

    async def send(self, messages: Sequence[BusMessage]) -> list[BusMessage]:
        """Store durably, and return what there is no room for. `BusError` if the file fails."""
        if self._redis and not self._spooling.ongoing:
            try:
                messages = await self._redis.send(messages)
            except BusError as error:
                self._spooling.begin(error)
        return await self._file.send(messages) if messages else []

    async def set_aside(self, delivery: BusDelivery, reason: str, job: Job | None = None) -> None:
        """Move a message to the dead stream. `job` is what it holds, if it could be read."""
        refused = await self.send([dead_letter(delivery, reason, job)])
        log.error("message set aside", stream=delivery.stream, reason=reason, kept=not refused)
        await self.transport.ack([delivery])

    async def drain(self, stopping: asyncio.Event) -> None:
        """Keep moving spooled messages to Redis, those of earlier runs included."""
        if not self._redis:
            return
        while not stopping.is_set():
            moved = 0
            try:
                if probing := self._spooling.ongoing:
                    await self._redis.ping()
                await self._redis.check_server()
                await self._redis.check_for_loss()
                await self._resend(self._redis.resend_buffer)
                for stream in await self._file.backlog():
                    moved += await self._forward(stream, self._redis)
                if probing:
                    self._spooling.end()
            except Exception as error:
                self._spooling.begin(error)
            if not moved:
                await pause(RETRY_PAUSE, stopping)

    async def tidy(self, stopping: asyncio.Event) -> None:
        outage = Outage("tidying the bus")
        while not stopping.is_set():
            await pause(TIDY_INTERVAL, stopping)
            async with outage.attempt(stopping):
                await self._file.tidy()
                bounds = (self.limits.dead_letters, self.limits.dead_letter_days * 86400)
                if self.reachable and (count := await self.transport.trim(DEAD, *bounds)):
                    log.warning("old dead letters deleted", count=count)

    async def close(self) -> None:
        if self._redis:
            if not self.reachable:  # What Redis will remember cannot be known.
                self._redis.resend_buffer.rewind(0)
            # Some lost jobs were done long ago, and a raw job must not outlive its work.
            lost = self._redis.resend_buffer.lost
            if safe := [m for m in lost if m.stream == EVENTS or not may_be_unmasked(m.body)]:
                with suppress(BusError):
                    await self._file.send(safe)
        await self._file.close()
        if self._redis:
            await self._redis.close()

    async def _resend(self, buffer: ResendBuffer) -> None:
        if count := len(buffer.lost):
            refused = await self.send(buffer.lost[:count])
            buffer.lost[:count] = refused
            if len(refused) < count:
                log.warning("Redis lost messages, now sent again", count=count - len(refused))

    async def _forward(self, stream: str, redis: Transport) -> int:
        spooled = await self._file.receive(stream, DRAIN_BATCH, wait=False)
        try:
            refused = set(await redis.send([BusMessage(stream, d.body) for d in spooled]))
        except BusError:
            await self._file.release(spooled)
            raise
        await self._file.release([d for d in spooled if (stream, d.body) in refused])
        moved = [d for d in spooled if (stream, d.body) not in refused]
        await self._file.ack(moved)
        return len(moved)
