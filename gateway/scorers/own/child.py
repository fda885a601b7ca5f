"""The parent's handle on one child process. No method waits for the child."""

import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing import Pipe
from queue import SimpleQueue
from typing import Any

from gateway.scorers.base import Failure
from gateway.scorers.own.serving import READY

_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[3:]; from gateway.scorers.own.serving import main; "
    "main(int(sys.argv[1]), int(sys.argv[2]))"
)


class Ended(Failure):
    """The process went before it answered."""


class Child:
    def __init__(self, recipe: Callable[[], Any]) -> None:
        """`recipe` is pickled. In the child, it gives the function that answers calls."""
        self.born = time.monotonic()
        self.alive = True
        self._lock = threading.RLock()
        self._numbers = itertools.count(READY + 1)
        self.retired = False
        self._waiting: dict[int, Future[Any]] = {}
        self.ready = self._expect(READY)
        self._outgoing: SimpleQueue[bytes] = SimpleQueue()
        self._outgoing.put(pickle.dumps(recipe))
        self._connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        handed = (theirs.fileno(), lifeline)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, (*handed, *sys.path))],
                pass_fds=handed,
                stdin=subprocess.DEVNULL,
                # What it prints can quote the text, which no log may hold.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            os.close(self._lifeline)
            raise Failure(f"the scorer's process could not start: {error.strerror}") from None
        finally:
            theirs.close()
            os.close(lifeline)
        for work in (self._read, self._write):
            threading.Thread(target=work, name="scoregate-child", daemon=True).start()

    @property
    def calls(self) -> int:
        """Answers that are still to come, the one that says it is ready included."""
        return len(self._waiting)

    def ask(self, request: Any) -> Future[Any]:
        number = next(self._numbers)
        message = pickle.dumps((number, request))
        answer = self._expect(number)
        self._outgoing.put(message)
        return answer

    def kill(self) -> None:
        """With all that it started."""
        with self._lock, suppress(ProcessLookupError, PermissionError):
            if self.alive:
                self.alive = False
                os.killpg(self._process.pid, signal.SIGKILL)

    def retire(self) -> None:
        """End it once it has answered the calls that it has."""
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
                answer.set_exception(Ended("the scorer's process ended"))
        return answer

    def _write(self) -> None:
        with suppress(OSError):
            while message := self._outgoing.get():
                self._connection.send_bytes(message)

    def _read(self) -> None:
        with suppress(Exception):  # The end of the socket, or bytes that are no message.
            while True:
                number, result = self._connection.recv()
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
        self._outgoing.put(b"")
        status = self._process.wait()
        os.close(self._lifeline)
        while self._waiting:
            ended = Ended(f"the scorer's process ended with status {status}")
            self._waiting.popitem()[1].set_exception(ended)
