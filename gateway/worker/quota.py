"""A backend's turns and budget, kept on the bus, so that they hold across workers and restarts."""

import asyncio
from contextlib import AbstractAsyncContextManager

from gateway.bus.bus import Bus
from gateway.bus.judge_key import JudgeKey
from gateway.bus.retrying import RETRY_PAUSE, Outage
from gateway.scorers.quota import JUDGE_HEADER, Quota
from gateway.worker.semaphore import SharedTurns

_TWO_DAYS = 2 * 24 * 3600


class SharedQuota(Quota):
    def __init__(self, bus: Bus, key: JudgeKey) -> None:
        super().__init__()
        self._bus, self._key = bus, key
        self._shared: dict[str, SharedTurns] = {}
        self._counting = Outage("counting calls against a budget")

    async def headers(self, body: bytes) -> dict[str, str]:
        return {JUDGE_HEADER: self._key.sign(body)}

    async def close(self) -> None:
        """Give the turns of cancelled calls a moment to go back, ahead of their leases."""
        if syncing := [turns.syncing for turns in self._shared.values() if turns.syncing]:
            await asyncio.wait(syncing, timeout=RETRY_PAUSE)
            for task in syncing:
                task.cancel()

    def _slot(self, backend: str, limit: int) -> AbstractAsyncContextManager[None]:
        if backend not in self._shared:
            self._shared[backend] = SharedTurns(self._bus, backend)
        return self._shared[backend].take(limit)

    async def _spend(self, backend: str, day: str) -> int:
        """While the bus is away, it waits: the job has done nothing wrong."""
        while True:
            async with self._counting.attempt(asyncio.Event()):
                return await self._bus.transport.count(f"calls:{backend}:{day}", _TWO_DAYS)
