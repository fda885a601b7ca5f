"""Child processes for the user's code: unlike a thread, one can be stopped whatever it is doing."""

import asyncio
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from gateway.scorers.base import Failure
from gateway.scorers.own.child import Child, Ended
from gateway.scorers.own.function import late

PROCESSES = 8
"""The most that take one call each. More than one start only when calls have to wait."""
START_SECONDS = 30.0
"""For a process to load the code. It does not count against a call's timeout."""

_PATIENCE = 0.05
_STARTING_AT_ONCE = 2
_GRACE = 0.5
"""Seconds in which an event loop that is not stuck answers."""


class Pool:
    """One call to a process, from any thread."""

    def __init__(self, recipe: Callable[[], Any], timeout: float) -> None:
        self._recipe, self._timeout = recipe, timeout
        self.deadline = START_SECONDS + 2 * timeout + 1
        """A call ends within this: a turn behind one that hangs, a new process, then its own."""
        self._children: list[Child] = []
        self._changed = threading.Condition()
        self._queued = 0
        weakref.finalize(self, _retire, self._children)

    def call(self, request: Any) -> Any:
        """Raises `Failure` or `Abstain`."""
        with self._changed:
            self._queued += 1
            try:
                child = self._free_child()
            finally:
                self._queued -= 1
            answer = child.ask(request)
        try:
            return answer.result(self._timeout)
        except TimeoutError:
            child.kill()
            raise late(self._timeout) from None
        finally:
            with self._changed:
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            _retire(self._children)

    def _free_child(self) -> Child:
        began = time.monotonic()
        while (waited := time.monotonic() - began) < START_SECONDS + self._timeout:
            self._children[:] = [child for child in self._children if child.alive]
            if free := next((child for child in self._children if not child.calls), None):
                return free
            starting = [child for child in self._children if not child.ready.done()]
            wanted = len(starting) < min(self._queued, _STARTING_AT_ONCE)
            warm = len(starting) < len(self._children)
            room = len(self._children) < PROCESSES
            if not self._children or (wanted and warm and room and waited >= _PATIENCE):
                starting.append(Child(self._recipe))
                self._children.append(starting[-1])
            self._changed.wait(_PATIENCE / 2)
            for child in starting:
                if not child.ready.done() and time.monotonic() - child.born > START_SECONDS:
                    child.kill()
                    raise _slow_start()
                if child.ready.done() and not child.retired:
                    child.ready.result()  # Raises if the code did not load.
        raise Failure("the scorer had no process free in time")


class AsyncPool:
    """Calls share one process and its event loop. While that is stuck, each gets its own."""

    def __init__(self, recipe: Callable[[], Any], timeout: float) -> None:
        self._recipe, self._timeout = recipe, timeout
        self._alone = Pool(recipe, timeout)
        self._shared: list[Child] = []
        self._calls: dict[object, bool] = {}
        """Those in the shared process, and whether each has had company there."""
        weakref.finalize(self, _retire, self._shared)

    async def start(self) -> Child:
        if not (self._shared and self._shared[0].alive):
            self._shared[:] = [Child(self._recipe)]
        child = self._shared[0]
        if not await _within(child.ready, START_SECONDS):
            child.kill()
            raise _slow_start()
        child.ready.result()
        return child

    async def call(self, request: Any) -> Any:
        child = await self.start()
        if await _within(child.ask(None), _GRACE):
            token = object()
            self._calls = dict.fromkeys([*self._calls, token], bool(self._calls))
            answer = child.ask(request)
            # The child times the call out itself, unless its loop is stuck.
            limit = self._timeout + _GRACE
            watchdog = asyncio.get_running_loop().call_later(limit, _end_stuck, child, answer)
            try:
                return await asyncio.wrap_future(answer)
            except Ended:
                # In company, the fault may have been another call's.
                if not self._calls[token]:
                    if asyncio.get_running_loop().time() >= watchdog.when():
                        raise late(self._timeout) from None
                    raise
            finally:
                del self._calls[token]
                if answer.done():
                    watchdog.cancel()
        elif not self._calls:
            child.kill()
        return await _in_thread(lambda: self._alone.call(request))

    def close(self) -> None:
        _retire(self._shared)
        self._alone.close()


def _end_stuck(child: Child, answer: Future[Any]) -> None:
    if not answer.done():
        child.kill()


def _retire(children: list[Child]) -> None:
    while children:
        children.pop().retire()


def _slow_start() -> Failure:
    return Failure(f"the scorer's process did not load it in {START_SECONDS:g} s")


async def _within(answer: Future[Any], seconds: float) -> bool:
    waiter = asyncio.wrap_future(answer)
    waiter.add_done_callback(lambda done: done.cancelled() or done.exception())
    await asyncio.wait([waiter], timeout=seconds)
    return answer.done()


async def _in_thread(work: Callable[[], Any]) -> Any:
    """Not the loop's executor, whose few threads also look up the proxy's host names."""
    answer: Future[Any] = Future()
    answer.set_running_or_notify_cancel()

    def call() -> None:
        try:
            answer.set_result(work())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=call, name="scoregate-own", daemon=True).start()
    return await asyncio.wrap_future(answer)
