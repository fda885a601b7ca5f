"""Threads for calls that may never return."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from weakref import WeakKeyDictionary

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
    result: Future[T] = Future()

    def call() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(semaphore.release)

    await semaphore.acquire()
    result.set_running_or_notify_cancel()
    threading.Thread(target=call, name=f"scoregate-{owner.name}", daemon=True).start()
    return await asyncio.wrap_future(result)
