"""Bounding what clients cost by being slow: to ask for anything, or to take what they asked for."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from mitmproxy import connection

from gateway.core.limits import Limits
from gateway.engine.budget import Budget

_INTERVAL = 0.5


@dataclass(slots=True, eq=False)
class ClientState:
    """What the monitor knows of one client connection."""

    transport: asyncio.WriteTransport
    has_upstream: Callable[[], bool] | None
    """None once the client has sent a request or gone, when it no longer matters."""
    queued: Callable[[], int] | None = None
    """Counts the bytes that mitmproxy buffers for an HTTP/2 client that does not take them."""
    arrived: float = field(default_factory=time.monotonic)
    left: float | None = None
    """The time at which this client's handler ended, or of its last read after that."""
    behind: int = 0
    """The unsent bytes at the last check."""

    def unsent(self) -> int:
        return self.transport.get_write_buffer_size() + (self.queued() if self.queued else 0)


class ConnectionMonitor:
    """Limits the number of clients, and closes those that send no request or stop reading."""

    def __init__(
        self, limits: Callable[[], Limits], budget: Budget, cut: Callable[[str], None]
    ) -> None:
        """`cut` is told the code of each connection that is turned away or closed."""
        self._limits, self._budget, self._cut = limits, budget, cut
        self._clients: dict[connection.Client, ClientState] = {}
        self._timer: asyncio.TimerHandle | None = None

    def admit(
        self, client: connection.Client, writer: object, has_upstream: Callable[[], bool]
    ) -> None:
        if len(self._clients) >= self._limits().connections:
            client.error = "too many connections"
            self._cut("too_many_connections")
        elif isinstance(writer, asyncio.StreamWriter):
            self._clients[client] = ClientState(writer.transport, has_upstream)
            self._timer = self._timer or self._schedule_check()

    def on_request(self, client: connection.Client, queued: Callable[[], int]) -> None:
        if state := self._clients.get(client):
            state.has_upstream, state.queued = None, queued

    def on_disconnect(self, client: connection.Client) -> None:
        """A closed transport keeps its unsent bytes, so the client is watched until they go."""
        if state := self._clients.get(client):
            state.has_upstream, state.queued, state.left = None, None, time.monotonic()
            if not state.unsent():
                del self._clients[client]

    def _schedule_check(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(_INTERVAL, self._check)

    def _check(self) -> None:
        limits, now = self._limits(), time.monotonic()
        behind: list[tuple[int, ClientState]] = []
        total = 0
        for client, state in list(self._clients.items()):
            total += (unsent := state.unsent())
            if unsent and state.behind:
                behind.append((unsent, state))
            reading, state.behind = unsent < state.behind, unsent
            if state.left is not None:
                state.left = now if reading else state.left
                if not unsent:
                    del self._clients[client]
                elif now - state.left > limits.request_seconds:
                    self._close(state, "slow_reader")
            elif state.has_upstream and now - state.arrived > limits.request_seconds:
                if not state.has_upstream():  # A tunnel of another mode, such as SOCKS, has one.
                    self._close(state, "no_request")
                state.has_upstream = None
        for unsent, state in sorted(behind, key=lambda pair: -pair[0]):
            if total <= limits.memory_bytes // 2:
                break
            total -= unsent
            self._close(state, "slow_reader")
        self._budget.unsent = total
        self._timer = self._schedule_check() if self._clients else None

    def _close(self, state: ClientState, code: str) -> None:
        state.transport.abort()
        self._cut(code)
