"""Child processes of this interpreter, for proxy processes and for users' scorers alike.

Messages are pickled, which is safe only because a connection joins a parent and its own child.
"""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any


class MessagePipe:
    """One end of the connection to a parent or child. A thread writes, so `send` never waits."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._outgoing: SimpleQueue[bytes] = SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="scoregate-pipe", daemon=True)
        self._writer.start()

    @property
    def backed_up(self) -> bool:
        """Whether messages wait to be written. A sender that can skip one checks this first."""
        return not self._outgoing.empty()

    def send(self, message: object) -> None:
        if self._writer.is_alive():
            self._outgoing.put(pickle.dumps(message))

    def receive(self) -> Any:
        """Wait for a message. Returns None at the end, or for bytes that are not a message."""
        with suppress(Exception):
            return self._connection.recv()
        return None

    def close(self, timeout: float = 0) -> None:
        """End the output after the messages already sent, and wait this long for them to leave."""
        self._outgoing.put(b"")
        self._writer.join(timeout)

    def _write(self) -> None:
        with suppress(OSError):
            while message := self._outgoing.get():
                self._connection.send_bytes(message)
            with socket.socket(fileno=os.dup(self._connection.fileno())) as end:
                end.shutdown(socket.SHUT_WR)


class ChildProcess:
    """A Python process with a session of its own, so that Ctrl-C reaches only its parent."""

    def __init__(self, arguments: Sequence[str], share: Sequence[int], quiet: bool = False) -> None:
        """The child inherits the descriptors in `share`, and calls `connect_to_parent`."""
        ours, theirs = Pipe()
        output = subprocess.DEVNULL if quiet else None
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, *arguments, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(theirs.fileno(), *share),
                start_new_session=True,
            )
        self.pid, self.pipe = self._process.pid, MessagePipe(ours)

    def kill(self) -> None:
        """Kill the process, with all that it started."""
        with suppress(ProcessLookupError, PermissionError):
            if self._process.returncode is None:  # After that, its id can belong to another.
                os.killpg(self.pid, signal.SIGKILL)

    def stop(self, timeout: float = 0) -> int:
        """Close the pipe, kill the process if it outlasts `timeout`, and return its exit status."""
        self.pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        self.kill()
        return self._process.wait()


def connect_to_parent() -> Connection:
    """The child's end of the connection, which the child's own subprocesses do not inherit."""
    descriptor = int(sys.argv[-1])
    os.set_inheritable(descriptor, False)
    return Connection(descriptor)


async def in_thread[T](work: Callable[[], T], name: str = "wait") -> T:
    """Wait on a new thread. The loop's executor has few, and also looks up the proxy's hosts."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name=f"scoregate-{name}", daemon=True).start()
    return await asyncio.wrap_future(result)
