"""What the console knows of the present, as opposed to what it has stored."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import structlog
from cachetools import FIFOCache

from gateway.bus.transport import Backlog
from gateway.console.store import EventChange
from gateway.core.status import HEARTBEAT, Status
from gateway.policy.policy import Policy

_MAX_PROCESSES = 1000

log = structlog.get_logger()


@dataclass(slots=True)
class AlertCounts:
    """By the kind of destination."""

    sent: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    last_error: str | None = None


class LiveState:
    """It is used only on the console's event loop."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        """This process's. A reload replaces it."""
        self.paste: list[str] = []
        """Lines that send an app through the proxy. Empty if this process has none."""
        self.backlog: dict[str, Backlog] = {}
        """By stream, refreshed each second."""
        self.bus_error: str | None = None
        """Why `backlog` is stale."""
        self.alerts = AlertCounts()
        self.on_stored: list[Callable[[Sequence[EventChange]], None]] = []
        self.on_status: list[Callable[[Status | None, Status], None]] = []
        """Called with a process's previous status, if one is known, and its new one."""
        self._statuses = FIFOCache[str, tuple[Status, float]](_MAX_PROCESSES)

    def processes(self) -> list[Status]:
        """Those that are running."""
        since = time.monotonic() - 3 * HEARTBEAT
        return [s for s, heard in self._statuses.values() if heard > since and not s.stopped]

    def hear(self, status: Status) -> None:
        before, _ = self._statuses.get(status.process, (None, 0))
        if before and before.time >= status.time:
            return
        self._statuses.pop(status.process, None)
        self._statuses[status.process] = (status, time.monotonic())
        for listener in self.on_status:
            _contained(listener, before, status)

    def announce(self, changes: Sequence[EventChange]) -> None:
        for listener in self.on_stored:
            _contained(listener, changes)


def _contained[*A](listener: Callable[[*A], None], *arguments: *A) -> None:
    try:
        listener(*arguments)
    except Exception as error:  # Storing events has to go on.
        log.error("a console listener failed", cause=type(error).__name__)
