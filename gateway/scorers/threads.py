"""Threads for calls that may never return."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakKeyDictionary

from gateway.scorers.base import ConfiguredScorer

THREADS = 16
"""For each scorer, so that one that hangs uses up only its own."""

type _Turns = WeakKeyDictionary[ConfiguredScorer, asyncio.Semaphore]
_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, _Turns] = WeakKeyDictionary()


async def in_thread[T](owner: ConfiguredScorer, work: Callable[[], T]) -> T:
    """Cancelling abandons the thread. An executor's would keep the process from exiting."""
    loop = asyncio.get_running_loop()
    turns = _turns.setdefault(loop, WeakKeyDictionary())
    turn = turns.setdefault(owner, asyncio.Semaphore(THREADS))
    result: asyncio.Future[T] = loop.create_future()

    def settle(setter: Callable[[], None]) -> None:
        turn.release()
        if not result.done():
            setter()

    def call() -> None:
        try:
            value = work()
            setter = lambda: result.set_result(value)  # noqa: E731
        except Exception as error:
            failure = error
            setter = lambda: result.set_exception(failure)  # noqa: E731
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(settle, setter)

    await turn.acquire()
    threading.Thread(target=call, name=f"scoregate-{owner.name}", daemon=True).start()
    return await result
