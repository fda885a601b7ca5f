"""Alerts: each entry of the policy has a monitor, and each destination a sender."""

import asyncio
import time
from collections.abc import Callable, Sequence

from gateway.bus.retrying import Outage, pause
from gateway.console.alerts.firings import RuleHistory, RuleMonitor
from gateway.console.alerts.levels import QueueMonitor, RateMonitor
from gateway.console.alerts.lockouts import LockoutMonitor
from gateway.console.alerts.messages import Alert, Destination, destinations
from gateway.console.alerts.sending import Sender
from gateway.console.live_state import LiveState
from gateway.console.store import EventChange
from gateway.policy.alerts import AlertEntry
from gateway.policy.policy import Policy

TICK = 0.25
_LOCKOUT_INTERVAL = 1.0
_LAST_EVENTS = 0.6
"""Seconds after the stop for which the store may still announce events."""
_LAST_SENDS = 0.3

type Monitor = RuleMonitor | RateMonitor | QueueMonitor


def delivery_error(live_state: LiveState) -> str | None:
    """The newest failure among the destinations that the policy in force still has."""
    for failed, reason in reversed(live_state.alerts.errors.items()):
        for place, entry in enumerate(live_state.policy.alerts):
            for destination in destinations(entry):
                if destination == failed:
                    return f"alerts[{place}].{destination.kind} {reason}"
    return None


class Alerts:
    """Shows stored events to the monitors, and passes the alerts that are due to the senders."""

    def __init__(
        self,
        live_state: LiveState,
        clock: Callable[[], float] = time.monotonic,
        *,
        of_events: bool = True,
        of_bus: bool = True,
        listen: bool = True,
    ) -> None:
        """Rule and rate alerts are `of_events`, and queue and lockout alerts `of_bus`.

        Without `listen`, the changes that the console announces are not watched.
        """
        self._live_state, self._clock = live_state, clock
        self._of_events, self._of_bus = of_events, of_bus
        self._policy: Policy | None = None
        self._history = RuleHistory()
        self._monitors: dict[AlertEntry, Monitor] = {}
        self._ready: list[tuple[AlertEntry, Alert]] = []
        self._senders: dict[Destination, Sender] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        if listen and of_events:
            live_state.on_changed.append(self._on_stored)

    async def run(self, stopping: asyncio.Event) -> None:
        outage = Outage("raising alerts")
        watching = asyncio.create_task(self._watch_lockouts(stopping))
        try:
            while not stopping.is_set():
                async with outage.attempt(stopping):
                    self._send(self.due())
                await pause(TICK, stopping)
            await watching
            await self._flush()
        finally:
            for task in (watching, *self._tasks):
                task.cancel()
            await asyncio.gather(watching, *self._tasks, return_exceptions=True)

    def due(self, flush: bool = False, events: bool = True) -> list[tuple[AlertEntry, Alert]]:
        """What is to be sent now. `flush` adds the repeats that are still being counted.

        Without `events`, rule and rate alerts are left for later.
        """
        self._follow_policy()
        now = self._clock()
        ready, self._ready = self._ready, []
        for entry, monitor in self._monitors.items():
            if self._of_bus if isinstance(monitor, QueueMonitor) else self._of_events and events:
                ready += ((entry, alert) for alert in monitor.due(now, flush))
        return ready

    async def _watch_lockouts(self, stopping: asyncio.Event) -> None:
        monitor, outage = LockoutMonitor(self._live_state), Outage("looking for new lockouts")
        while self._of_bus and not stopping.is_set():
            if self._live_state.policy.lockouts:
                async with outage.attempt(stopping):
                    alerts = await asyncio.to_thread(monitor.poll)
                    self._ready += alerts
            await pause(_LOCKOUT_INTERVAL, stopping)

    def _on_stored(self, changes: Sequence[EventChange]) -> None:
        self._follow_policy()
        now = self._clock()
        for monitor in self._monitors.values():
            monitor.observe(changes, now)

    def _follow_policy(self) -> None:
        if (policy := self._live_state.policy) is self._policy:
            return
        self._policy = policy
        self._history.add(policy)
        old = self._monitors
        self._monitors = {entry: old.get(entry) or self._monitor(entry) for entry in policy.alerts}
        for entry in old.keys() - self._monitors.keys():
            if self._of_bus or not isinstance(old[entry], QueueMonitor):
                self._ready += ((entry, alert) for alert in old[entry].due(self._clock(), True))

    def _monitor(self, entry: AlertEntry) -> Monitor:
        if entry.rules:
            return RuleMonitor(entry, self._history, self._live_state)
        return RateMonitor(entry) if entry.rate else QueueMonitor(entry, self._live_state)

    def _send(self, alerts: Sequence[tuple[AlertEntry, Alert]]) -> None:
        for entry, alert in alerts:
            for destination in destinations(entry):
                self._sender(destination, entry).put(alert)
        wanted = {destination for entry in self._monitors for destination in destinations(entry)}
        for destination in self._senders.keys() - wanted:
            self._senders.pop(destination).finish()
        errors = self._live_state.alerts.errors
        for removed in errors.keys() - wanted:
            del errors[removed]

    def _sender(self, destination: Destination, entry: AlertEntry) -> Sender:
        if destination not in self._senders:
            entries = self._live_state.policy.alerts
            place = entries.index(entry) if entry in entries else len(entries)
            self._senders[destination] = sender = Sender(
                destination, self._live_state.alerts, place
            )
            self._tasks.add(task := asyncio.create_task(sender.run()))
            task.add_done_callback(self._tasks.discard)
        return self._senders[destination]

    async def _flush(self) -> None:
        # Senders finish twice, so that the alerts known now get all of the time that is left.
        self._finish_senders()
        if any(entry.rules for entry in self._monitors):
            await asyncio.sleep(_LAST_EVENTS)
            self._finish_senders()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_LAST_SENDS)

    def _finish_senders(self) -> None:
        self._send(self.due(flush=True))
        while self._senders:
            self._senders.popitem()[1].finish()
