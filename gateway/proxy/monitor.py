"""Bounding what clients cost by being slow: to ask for anything, or to take what they asked for."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mitmproxy import connection

from gateway.core.limits import Limits
from gateway.engine.budget import Budget

_INTERVAL = 0.5


@dataclass(slots=True, eq=False)
class ClientState:
    handler: Any
    transport: asyncio.WriteTransport
    arrived: float = field(default_factory=time.monotonic)
    asked: bool = False
    h2: Any = None
    """mitmproxy buffers whatever an HTTP/2 client does not take."""
    left: float | None = None
    """When its handler ended, or it last read since. A closed transport keeps what is unsent."""
    behind: int = 0

    def unsent(self) -> int:
        buffers = self.h2.stream_buffers.values() if self.h2 else ()
        queued = sum(len(part.data) for parts in buffers for part in parts)
        return self.transport.get_write_buffer_size() + queued


class ConnectionMonitor:
    def __init__(
        self, limits: Callable[[], Limits], budget: Budget, cut: Callable[[str], None]
    ) -> None:
        """`cut` is told the code of each connection that is turned away or closed."""
        self._limits, self._budget, self._cut = limits, budget, cut
        self._guests: dict[connection.Client, ClientState] = {}
        self._timer: asyncio.TimerHandle | None = None

    def admit(self, client: connection.Client, handler: Any) -> None:
        writer = handler.transports[client].writer
        if len(self._guests) >= self._limits().connections:
            client.error = "too many connections"
            self._cut("too_many_connections")
        elif isinstance(writer, asyncio.StreamWriter):
            self._guests[client] = ClientState(handler, writer.transport)
            self._timer = self._timer or self._later()

    def heard_from(self, client: connection.Client, h2: Any) -> None:
        if guest := self._guests.get(client):
            guest.asked, guest.h2 = True, h2

    def on_disconnect(self, client: connection.Client) -> None:
        if guest := self._guests.get(client):
            guest.handler, guest.h2, guest.left = None, None, time.monotonic()
            if not guest.unsent():
                del self._guests[client]

    def _later(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(_INTERVAL, self._look)

    def _look(self) -> None:
        limits, now = self._limits(), time.monotonic()
        behind: list[tuple[int, ClientState]] = []
        total = 0
        for client, guest in list(self._guests.items()):
            total += (unsent := guest.unsent())
            if unsent and guest.behind:
                behind.append((unsent, guest))
            reading, guest.behind = unsent < guest.behind, unsent
            if guest.left is not None:
                guest.left = now if reading else guest.left
                if not unsent:
                    del self._guests[client]
                elif now - guest.left > limits.request_seconds:
                    self._close(guest, "slow_reader")
            elif not guest.asked and now - guest.arrived > limits.request_seconds:
                guest.asked = True
                if len(guest.handler.transports) < 2:  # Or it is a tunnel of another mode.
                    self._close(guest, "no_request")
        for unsent, guest in sorted(behind, key=lambda pair: -pair[0]):
            if total <= limits.memory_bytes // 2:
                break
            total -= unsent
            self._close(guest, "slow_reader")
        self._budget.unsent = total
        self._timer = self._later() if self._guests else None

    def _close(self, guest: ClientState, code: str) -> None:
        guest.transport.abort()
        self._cut(code)
