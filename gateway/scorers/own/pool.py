"""Child processes for the user's code: unlike a thread, one can be stopped whatever it is doing."""

import asyncio
import itertools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from gateway.scorers.base import Failure
from gateway.scorers.own.function import late
from gateway.scorers.own.serving import READY
from gateway.subprocesses import ChildProcess, in_thread

PROCESSES = 8
"""The most processes in a `Pool`. A second one starts only when calls have to wait."""
START_SECONDS = 30.0
"""The time that a process has to load the code. It does not count against a call's timeout."""

_GROW_AFTER = 0.05
_STARTING_AT_ONCE = 2
_GRACE = 0.5
"""Seconds in which an event loop that is not stuck answers."""
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:-1]; from gateway.scorers.own.serving import main; "
    "main(int(sys.argv[1]))"
)


class ProcessEnded(Failure):
    """A scorer's process ended before it answered."""


class ScorerProcess:
    """The parent's handle on one process that runs a scorer. No method waits for that process."""

    def __init__(self, recipe: Callable[[], Any]) -> None:
        """`recipe` is pickled. In the child, it gives the function that answers calls."""
        self.started = time.monotonic()
        self.alive, self.retired = True, False
        self._lock = threading.RLock()
        self._numbers = itertools.count(READY + 1)
        self._waiting: dict[int, Future[Any]] = {}
        self.ready = self._expect(READY)
        lifeline, self._lifeline = os.pipe()
        try:
            # Quiet, because what a scorer prints can quote the text, which no log may hold.
            arguments = ["-c", _PROGRAM, str(lifeline), *map(str, sys.path)]
            self._process = ChildProcess(arguments, [lifeline], quiet=True)
        except OSError as error:
            os.close(self._lifeline)
            raise Failure(f"the scorer's process could not start: {error.strerror}") from None
        finally:
            os.close(lifeline)
        threading.Thread(target=self._read, name="scoregate-child", daemon=True).start()
        self._process.pipe.send(recipe)

    @property
    def calls(self) -> int:
        """Answers that are still to come, the one that says it is ready included."""
        return len(self._waiting)

    def submit(self, request: Any) -> Future[Any]:
        with self._lock:  # So that the answer is not read before it is expected.
            self._process.pipe.send((number := next(self._numbers), request))
            return self._expect(number)

    def kill(self) -> None:
        with self._lock:
            if self.alive:
                self.alive = False
                self._process.kill()

    def retire(self) -> None:
        """End the process once it has answered its current calls."""
        with self._lock:
            self.retired = True
            if not self._waiting.keys() - {READY}:
                self.kill()

    def _expect(self, number: int) -> Future[Any]:
        answer: Future[Any] = Future()
        answer.set_running_or_notify_cancel()  # So that a waiter who gives up cannot cancel it.
        with self._lock:
            if self.alive:
                self._waiting[number] = answer
            else:
                answer.set_exception(ProcessEnded("the scorer's process ended"))
        return answer

    def _read(self) -> None:
        with suppress(Exception):  # The scorer's own code can write anything to the pipe.
            for number, result in iter(self._process.pipe.receive, None):
                with self._lock:
                    if number == READY and result:
                        self.kill()
                    answer = self._waiting.pop(number)
                    if isinstance(result, Exception):
                        answer.set_exception(result)
                    else:
                        answer.set_result(result)
                    if self.retired:
                        self.retire()
        self.kill()
        status = self._process.stop()
        os.close(self._lifeline)
        while self._waiting:
            ended = ProcessEnded(f"the scorer's process ended with status {status}")
            self._waiting.popitem()[1].set_exception(ended)


class Pool:
    """Runs calls from any thread, one at a time in each of its processes."""

    def __init__(self, recipe: Callable[[], Any], timeout: float) -> None:
        self._recipe, self._timeout = recipe, timeout
        self.deadline = START_SECONDS + 2 * timeout + 1
        """A call ends within this: waiting behind a hung call, starting a process, then running."""
        self._children: list[ScorerProcess] = []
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
            answer = child.submit(request)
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

    def _free_child(self) -> ScorerProcess:
        began = time.monotonic()
        while (waited := time.monotonic() - began) < START_SECONDS + self._timeout:
            self._children[:] = [child for child in self._children if child.alive]
            if free := next((child for child in self._children if not child.calls), None):
                return free
            starting = [child for child in self._children if not child.ready.done()]
            wanted = len(starting) < min(self._queued, _STARTING_AT_ONCE)
            warm = len(starting) < len(self._children)
            room = len(self._children) < PROCESSES
            if not self._children or (wanted and warm and room and waited >= _GROW_AFTER):
                starting.append(ScorerProcess(self._recipe))
                self._children.append(starting[-1])
            self._changed.wait(_GROW_AFTER / 2)
            for child in starting:
                if not child.ready.done() and time.monotonic() - child.started > START_SECONDS:
                    child.kill()
                    raise _slow_start()
                if child.ready.done() and not child.retired:
                    child.ready.result()  # Raises if the code did not load.
        raise Failure("the scorer had no process free in time")


class AsyncPool:
    """Runs async calls together in one process. While its loop is stuck, each call gets its own."""

    def __init__(self, recipe: Callable[[], Any], timeout: float) -> None:
        self._recipe, self._timeout = recipe, timeout
        self._fallback = Pool(recipe, timeout)
        self._shared: list[ScorerProcess] = []
        self._calls: dict[object, bool] = {}
        """The calls in the shared process, and whether each has overlapped with another."""
        weakref.finalize(self, _retire, self._shared)

    async def start(self) -> ScorerProcess:
        if not (self._shared and self._shared[0].alive):
            self._shared[:] = [ScorerProcess(self._recipe)]
        child = self._shared[0]
        if not await _within(child.ready, START_SECONDS):
            child.kill()
            raise _slow_start()
        child.ready.result()
        return child

    async def call(self, request: Any) -> Any:
        child = await self.start()
        if await _within(child.submit(None), _GRACE):
            token = object()
            self._calls = dict.fromkeys([*self._calls, token], bool(self._calls))
            answer = child.submit(request)
            # The child times the call out itself, unless its loop is stuck.
            limit = self._timeout + _GRACE
            watchdog = asyncio.get_running_loop().call_later(limit, _end_stuck, child, answer)
            try:
                return await asyncio.wrap_future(answer)
            except ProcessEnded:
                # If calls overlapped, the fault may have been another's.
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
        return await in_thread(lambda: self._fallback.call(request))

    def close(self) -> None:
        _retire(self._shared)
        self._fallback.close()


def _end_stuck(child: ScorerProcess, answer: Future[Any]) -> None:
    if not answer.done():
        child.kill()


def _retire(children: list[ScorerProcess]) -> None:
    while children:
        children.pop().retire()


def _slow_start() -> Failure:
    return Failure(f"the scorer's process did not load it in {START_SECONDS:g} s")


async def _within(answer: Future[Any], seconds: float) -> bool:
    waiter = asyncio.wrap_future(answer)
    waiter.add_done_callback(lambda done: done.cancelled() or done.exception())
    await asyncio.wait([waiter], timeout=seconds)
    return answer.done()
