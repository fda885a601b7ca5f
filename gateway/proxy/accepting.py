"""Taking connections from listening sockets that other processes may share."""

import asyncio
import select
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import structlog

from gateway.runtime.processes.loads import ABSENT, ProcessLoad

type Handle = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

_BATCH = 128
_DEFER_SECONDS = 0.002
_RETRY_SECONDS = 0.5

log = structlog.get_logger()


class Acceptor:
    """Accepts connections, and spreads them evenly over the processes that share the sockets.

    A process with more than its share lets the others go first. It does so only for a moment, so
    that no client waits for a process that is dead or stuck.
    """

    def __init__(
        self, sockets: Sequence[socket.socket], handle: Handle, share: ProcessLoad | None
    ) -> None:
        self._sockets, self._handle, self._share = sockets, handle, share
        self._loop = asyncio.get_running_loop()
        self._closed = False
        self.connections: set[asyncio.Task[None]] = set()
        """A connection's task lasts until its last byte has been handed to the system."""
        self._report()
        for listener in sockets:
            listener.setblocking(False)
            self._watch(listener)

    def close(self) -> None:
        """Stop listening. Clients in the backlog are accepted first, or they would be reset."""
        if self._closed:
            return
        self._closed = True
        self._report()
        for listener in self._sockets:
            self._loop.remove_reader(listener)
            with suppress(OSError):
                all(self._accept(listener) for _ in range(socket.SOMAXCONN))
            listener.close()

    def _watch(self, listener: socket.socket) -> None:
        self._loop.add_reader(listener, self._take, listener)

    def _take(self, listener: socket.socket, overdue: int = 0) -> None:
        """Accept waiting clients: the first `overdue` even if another process has fewer."""
        if self._closed:
            return
        try:
            for taken in range(_BATCH):
                if taken >= overdue and self._share and not self._share.is_next():
                    if taken == 0 or _has_waiting(listener):
                        self._pause(listener, _DEFER_SECONDS, 2 * overdue or 1)
                        return
                    break
                if not self._accept(listener):
                    break
        except OSError as error:  # Descriptors or memory ran out. The socket stays readable.
            log.error("cannot accept a connection", cause=error.strerror)
            self._pause(listener, _RETRY_SECONDS, 1)
            return
        if overdue:
            self._watch(listener)

    def _pause(self, listener: socket.socket, seconds: float, overdue: int) -> None:
        self._loop.remove_reader(listener)
        self._loop.call_later(seconds, self._take, listener, overdue)

    def _accept(self, listener: socket.socket) -> bool:
        try:
            client, _ = listener.accept()
        except BlockingIOError:
            return False
        except ConnectionError:
            return True
        task = asyncio.create_task(self._serve(client))
        self.connections.add(task)
        task.add_done_callback(self._forget)
        self._report()
        return True

    async def _serve(self, client: socket.socket) -> None:
        with suppress(OSError):
            reader, writer = await asyncio.open_connection(sock=client)
            try:
                # asyncio sets this only on sockets that name their protocol.
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if writer.get_extra_info("peername"):  # None if the client has already gone.
                    await self._handle(reader, writer)
            finally:
                writer.close()
            await writer.wait_closed()

    def _forget(self, task: asyncio.Task[None]) -> None:
        self.connections.discard(task)
        self._report()

    def _report(self) -> None:
        if self._share:
            self._share.report(ABSENT if self._closed else len(self.connections))


def _has_waiting(listener: socket.socket) -> bool:
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    return bool(poll.poll(0))
