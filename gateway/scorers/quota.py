"""Concurrency limits and daily budgets for a backend, shared by every scorer that uses it."""

import asyncio
import heapq
import itertools
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from gateway.scorers.base import Failure

JUDGE_HEADER = "x-scoregate-judge"
OVER_BUDGET = "is over its budget of"

urgent: ContextVar[bool] = ContextVar("urgent", default=False)
"""True while running a job that a reply is held for. Such a job goes ahead of others."""


class PrioritySemaphore:
    """A semaphore on which urgent jobs go first."""

    def __init__(self) -> None:
        self._taken = 0
        self._waiting: list[tuple[bool, int, asyncio.Future[None]]] = []
        self._tickets = itertools.count()

    @asynccontextmanager
    async def take(self, limit: int) -> AsyncIterator[None]:
        if self._taken < limit:
            self._taken += 1
        else:
            waiter = asyncio.get_running_loop().create_future()
            heapq.heappush(self._waiting, (not urgent.get(), next(self._tickets), waiter))
            try:
                await waiter
            except asyncio.CancelledError:
                if not waiter.cancelled():
                    self._release()
                raise
        try:
            yield
        finally:
            self._release()

    def _release(self) -> None:
        while self._waiting:
            *_, waiter = heapq.heappop(self._waiting)
            if not waiter.done():
                waiter.set_result(None)
                return
        self._taken -= 1


class Quota:
    """Limits each backend's concurrent and daily calls. A worker's subclass counts on the bus."""

    def __init__(self) -> None:
        self._semaphores: dict[str, PrioritySemaphore] = {}
        self._spent: Counter[tuple[str, str]] = Counter()

    @asynccontextmanager
    async def call(self, backend: str, concurrency: int, daily: int | None) -> AsyncIterator[None]:
        """Wrap each call, retries too. Raises `Failure` once the day's budget is spent."""
        async with self._slot(backend, concurrency):
            day = datetime.now(UTC).date().isoformat()
            if daily is not None and await self._spend(backend, day) > daily:
                raise Failure(f"{backend} {OVER_BUDGET} {daily:,} calls a day")
            yield

    async def headers(self, body: bytes) -> dict[str, str]:
        """Return headers that tell a gateway on the way that this request is a scorer's own."""
        return {}

    def _slot(self, backend: str, limit: int) -> AbstractAsyncContextManager[None]:
        return self._semaphores.setdefault(backend, PrioritySemaphore()).take(limit)

    async def _spend(self, backend: str, day: str) -> int:
        self._spent[backend, day] += 1
        return self._spent[backend, day]


quota: ContextVar[Quota] = ContextVar("quota", default=Quota())  # noqa: B039
