"""This process's counts, and the statuses that carry them to the console."""

import asyncio
import os
import secrets
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from gateway.bus.bus import Bus
from gateway.bus.outbox import Outbox
from gateway.bus.retrying import pause
from gateway.core.status import HEARTBEAT, Status
from gateway.engine.budget import Budget

_INTERVAL = 0.5


@dataclass(slots=True)
class ProcessStats:
    """Counts that the proxy and reloads write, and that the heartbeat reads on its own thread."""

    policy: str
    policy_error: str | None = None
    reloads: int = 0
    failed_reloads: int = 0
    open_exchanges: int = 0
    budget: Budget = field(default_factory=Budget)
    unread_hosts: dict[str, int] = field(default_factory=dict)
    refused: dict[str, int] = field(default_factory=dict)


class Heartbeat:
    """Sends a status whenever it changes, and at least every `HEARTBEAT` seconds."""

    def __init__(
        self,
        stats: ProcessStats,
        roles: frozenset[str],
        outbox: Outbox,
        local: Callable[[Status], object],
    ) -> None:
        """`local` gets each status directly, since a full disk would keep it from the bus."""
        self._stats, self._roles, self._outbox, self._local = stats, roles, outbox, local
        self._process = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"

    async def run(self, bus: Bus, stopping: asyncio.Event) -> None:
        last, due = None, 0.0
        while not stopping.is_set():
            status = self._status(bus)
            if status != last or time.monotonic() > due:
                last, due = status, time.monotonic() + HEARTBEAT
                self._send(status, bus)
            await pause(_INTERVAL, stopping)

    def send_final(self, bus: Bus) -> None:
        self._send(replace(self._status(bus), stopped=True), bus)

    def _send(self, status: Status, bus: Bus) -> None:
        self._local(status := replace(status, time=time.time()))
        if bus.reachable:  # Old statuses would only crowd the spool.
            self._outbox.put_state(status)

    def _status(self, bus: Bus) -> Status:
        stats = self._stats
        return Status(
            process=self._process,
            time=0,
            roles=tuple(sorted(self._roles)),
            policy=stats.policy,
            policy_error=stats.policy_error,
            reloads=stats.reloads,
            failed_reloads=stats.failed_reloads,
            dropped=dict(self._outbox.dropped),
            unread_hosts=dict(stats.unread_hosts),
            refused=dict(stats.refused),
            open_exchanges=stats.open_exchanges,
            buffered_bytes=stats.budget.used,
            spooling=not bus.reachable,
        )
