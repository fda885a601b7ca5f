"""Limits on a backend's calls, kept on the bus so that they hold across workers and restarts.

Each worker tells the bus all its tickets in one call, which also renews them. So calls that start
or end together cost one trip, and a killed worker's slots come free when its leases run out.
"""

import asyncio
import itertools
import uuid
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from gateway.bus.bus import Bus
from gateway.bus.judge_key import JudgeKey
from gateway.bus.retrying import RETRY_PAUSE, Outage, pause
from gateway.bus.transport import Priority
from gateway.scorers.quota import JUDGE_HEADER, Quota, urgent

POLL = 0.04
"""Seconds between looks for a slot that another worker has freed."""
_TWO_DAYS = 2 * 24 * 3600


class SharedSemaphore:
    """A semaphore across processes, at which urgent jobs go first."""

    def __init__(self, bus: Bus, backend: str) -> None:
        self._bus, self._backend = bus, backend
        self._owner = uuid.uuid4().hex
        self._numbers = itertools.count()
        self._limit = 1
        self._tickets: dict[str, tuple[Priority, asyncio.Event]] = {}
        self._changed = asyncio.Event()
        self.syncing: asyncio.Task[None] | None = None
        """The task that syncs tickets. It ends once the bus knows that no ticket is left."""

    @asynccontextmanager
    async def take(self, limit: int) -> AsyncIterator[None]:
        """Hold one of `limit` slots. While the bus is away, this waits."""
        # Tickets that reach the bus together are served in the order of their names.
        ticket, granted = f"{self._owner}{next(self._numbers):012x}", asyncio.Event()
        self._limit = limit
        self._tickets[ticket] = (Priority.URGENT if urgent.get() else Priority.BACKGROUND, granted)
        self._changed.set()
        if not self.syncing or self.syncing.done():
            self.syncing = asyncio.create_task(self._sync())
        try:
            await granted.wait()
            yield
        finally:
            del self._tickets[ticket]
            self._changed.set()

    async def _sync(self) -> None:
        outage, never = Outage(f"taking turns at {self._backend}"), asyncio.Event()
        while self._tickets or self._changed.is_set():
            self._changed.clear()
            async with outage.attempt(never):
                await self._lease()
                if self._tickets:
                    waiting = not all(granted.is_set() for _, granted in self._tickets.values())
                    await pause(
                        POLL if waiting else self._bus.limits.lease_seconds / 3, self._changed
                    )

    async def _lease(self) -> None:
        priorities = {
            ticket: Priority.HELD if granted.is_set() else priority
            for ticket, (priority, granted) in self._tickets.items()
        }
        for ticket in await self._bus.transport.lease_slots(
            self._backend, self._owner, priorities, self._limit
        ):
            if ticket in self._tickets:
                self._tickets[ticket][1].set()


class SharedQuota(Quota):
    """A `Quota` whose semaphores and daily budgets are kept on the bus."""

    def __init__(self, bus: Bus, key: JudgeKey) -> None:
        super().__init__()
        self._bus, self._key = bus, key
        self._shared: dict[str, SharedSemaphore] = {}
        self._counting = Outage("counting calls against a budget")

    async def headers(self, body: bytes) -> dict[str, str]:
        return {JUDGE_HEADER: self._key.sign(body)}

    async def close(self) -> None:
        """Give the slots of cancelled calls a moment to go back, ahead of their leases."""
        if syncing := [each.syncing for each in self._shared.values() if each.syncing]:
            await asyncio.wait(syncing, timeout=RETRY_PAUSE)
            for task in syncing:
                task.cancel()

    def _slot(self, backend: str, limit: int) -> AbstractAsyncContextManager[None]:
        if backend not in self._shared:
            self._shared[backend] = SharedSemaphore(self._bus, backend)
        return self._shared[backend].take(limit)

    async def _spend(self, backend: str, day: str) -> int:
        """Count one call. While the bus is away this waits, since the job is not at fault."""
        while True:
            async with self._counting.attempt(asyncio.Event()):
                return await self._bus.transport.count(f"calls:{backend}:{day}", _TWO_DAYS)
