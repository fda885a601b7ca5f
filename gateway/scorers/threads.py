"""Threads for calls that may never return."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakKeyDictionary

from gateway import subprocesses
from gateway.scorers.base import ConfiguredScorer

THREADS = 16
"""The threads that each scorer may use, so that one that hangs uses up only its own."""

type _Semaphores = WeakKeyDictionary[ConfiguredScorer, asyncio.Semaphore]
_semaphores: WeakKeyDictionary[asyncio.AbstractEventLoop, _Semaphores] = WeakKeyDictionary()


async def in_thread[T](owner: ConfiguredScorer, work: Callable[[], T]) -> T:
    """Run `work` in a daemon thread, which cancelling abandons. An executor would delay exit."""
    loop = asyncio.get_running_loop()
    by_scorer = _semaphores.setdefault(loop, WeakKeyDictionary())
    semaphore = by_scorer.setdefault(owner, asyncio.Semaphore(THREADS))

    def call() -> T:
        try:
            return work()
        finally:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(semaphore.release)

    await semaphore.acquire()
    return await subprocesses.in_thread(call, owner.name)
