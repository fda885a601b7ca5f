"""One backend's turns, shared between workers as leases on the bus.

Each worker tells the bus all its tickets in one call, which also renews them. So calls that start
or end together cost one trip, and a killed worker's turns come free when its leases run out.
"""

import asyncio
import itertools
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gateway.bus.bus import Bus
from gateway.bus.retrying import Outage, pause
from gateway.bus.transport import Rank
from gateway.scorers.quota import urgent

POLL = 0.04
"""Seconds between looks for a turn that another worker has freed."""


class SharedTurns:
    def __init__(self, bus: Bus, backend: str) -> None:
        self._bus, self._backend = bus, backend
        self._owner = uuid.uuid4().hex
        self._numbers = itertools.count()
        self._limit = 1
        self._tickets: dict[str, tuple[Rank, asyncio.Event]] = {}
        self._changed = asyncio.Event()
        self.syncing: asyncio.Task[None] | None = None
        """It ends once the bus knows that no ticket is left."""

    @asynccontextmanager
    async def take(self, limit: int) -> AsyncIterator[None]:
        """While the bus is away, it waits."""
        # Tickets that reach the bus together are served in the order of their names.
        ticket, granted = f"{self._owner}{next(self._numbers):012x}", asyncio.Event()
        self._limit = limit
        self._tickets[ticket] = (Rank.URGENT if urgent.get() else Rank.BACKGROUND, granted)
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
                await self._tell()
                if self._tickets:
                    waiting = not all(granted.is_set() for _, granted in self._tickets.values())
                    await pause(POLL if waiting else self._bus.limits.lease / 3, self._changed)

    async def _tell(self) -> None:
        ranks = {
            ticket: Rank.HELD if granted.is_set() else rank
            for ticket, (rank, granted) in self._tickets.items()
        }
        for ticket in await self._bus.transport.turns(
            self._backend, self._owner, ranks, self._limit
        ):
            if ticket in self._tickets:
                self._tickets[ticket][1].set()
