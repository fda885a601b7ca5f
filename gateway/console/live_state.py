"""What the console knows of the present, as opposed to what it has stored."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import structlog
from cachetools import FIFOCache

from gateway.bus.retrying import Outage, describe
from gateway.bus.transport import Backlog
from gateway.console.connecting import SetupLines
from gateway.console.store import EventChange
from gateway.core.state import SharedState
from gateway.core.status import HEARTBEAT, Status
from gateway.policy.lockouts import Lockouts
from gateway.policy.mode import Enforcement
from gateway.policy.policy import Policy

_MAX_PROCESSES = 1000

log = structlog.get_logger()


@dataclass(slots=True)
class AlertCounts:
    """The alerts sent and given up, by the kind of destination."""

    sent: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    errors: dict[Hashable, str] = field(default_factory=dict)
    """For each destination whose latest delivery failed, the reason. The newest is last."""
    sending: bool = True
    """False while this console leaves the alerts to another."""


@dataclass(slots=True)
class ExportCounts:
    """The OpenTelemetry records exported, by signal, and those dropped, by signal and reason."""

    exported: Counter[str] = field(default_factory=Counter)
    dropped: Counter[tuple[str, str]] = field(default_factory=Counter)


class LiveState:
    """The policy, the processes and the queues as they are now. Use it on the console's loop."""

    def __init__(self, policy: Policy, state: SharedState | None = None) -> None:
        self.shared_state = state or SharedState()
        self.policy = policy
        """This process's policy. A reload replaces it."""
        self.hash_key = b""
        """The key of the digests in events. It is set before the console starts."""
        self.setup_lines: Callable[[Policy], SetupLines] = lambda policy: SetupLines()
        """Makes the lines that send an app through this process's proxy, if it has one."""
        self.backlog: dict[str, Backlog] = {}
        """Each stream's backlog, refreshed each second."""
        self.bus_error: str | None = None
        """Why `backlog` is stale."""
        self.split_from: list[str] = []
        """The other consoles on this bus that do not share this one's store."""
        self.alerts = AlertCounts()
        self.otlp = ExportCounts()
        self.on_gap: list[Callable[[int], None]] = []
        """Called with a number of changes that will never be announced."""
        self.on_stored: list[Callable[[Sequence[EventChange]], None]] = []
        """Called with the changes that this console made, for what has to happen only once."""
        self.on_changed: list[Callable[[Sequence[EventChange]], None]] = []
        """Called with every change in the store, whichever console made it."""
        self.follows_log = False
        """Whether the store is shared, so that `on_changed` is fed from its change log."""
        self.on_status: list[Callable[[Status | None, Status], None]] = []
        """Called with a process's previous status, if one is known, and its new one."""
        self._statuses = FIFOCache[str, tuple[Status, float]](_MAX_PROCESSES)
        self._store_outages: list[Outage] = []

    @property
    def store_error(self) -> str | None:
        """Why the store cannot be used, so that events wait on the bus."""
        errors = (outage.error for outage in self._store_outages if outage.error)
        return next(map(describe, errors), None)

    def store_outage(self, task: str) -> Outage:
        """An `Outage` for one task's use of the store, which shows in `store_error`."""
        self._store_outages.append(outage := Outage(task))
        return outage

    @property
    def lockouts(self) -> Lockouts:
        """The lockouts of the policy in force. Any thread may use them."""
        return Lockouts(self.policy.lockouts, self.shared_state)

    def processes(self) -> list[Status]:
        """The latest status of each running process."""
        since = time.monotonic() - 3 * HEARTBEAT
        return [s for s, seen in self._statuses.values() if seen > since and not s.stopped]

    def enforcement(self) -> Enforcement:
        """What the proxies enforce, or this process's policy until one of them has said.

        A rule on which proxies differ is in both lists.
        """
        proxies = [s for s in self.processes() if "proxy" in s.roles and s.enforced is not None]
        if not proxies:
            return Enforcement.of(self.policy)
        return Enforcement(
            tuple(dict.fromkeys(name for status in proxies for name in status.enforced or ())),
            tuple(dict.fromkeys(name for status in proxies for name in status.shadow)),
        )

    def update_status(self, status: Status) -> None:
        before, _ = self._statuses.get(status.process, (None, 0))
        if before and before.time >= status.time:
            return
        self._statuses.pop(status.process, None)
        self._statuses[status.process] = (status, time.monotonic())
        for listener in self.on_status:
            _call_safely(listener, before, status)

    def announce(self, changes: Sequence[EventChange]) -> None:
        """Tell of the changes that this console has just stored."""
        for listener in self.on_stored:
            _call_safely(listener, changes)
        if not self.follows_log:
            self.announce_changed(changes)

    def announce_changed(self, changes: Sequence[EventChange]) -> None:
        for listener in self.on_changed:
            _call_safely(listener, changes)

    def announce_gap(self, missed: int) -> None:
        for listener in self.on_gap:
            _call_safely(listener, missed)


def _call_safely[*A](listener: Callable[[*A], None], *arguments: *A) -> None:
    try:
        listener(*arguments)
    except Exception as error:  # Storing events has to go on.
        log.error("a console listener failed", cause=type(error).__name__)
