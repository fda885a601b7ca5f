"""The console role: the store, and all that feeds on it."""

import asyncio
import os
import secrets
import socket
import time
from collections.abc import Collection, Coroutine
from pathlib import Path

from gateway.bus.bus import Bus
from gateway.bus.messages import Item
from gateway.bus.outbox import FLUSH_INTERVAL
from gateway.bus.retrying import Outage, pause
from gateway.bus.transport import REPLIES, BusError
from gateway.console.access import Sessions
from gateway.console.alerts import Alerts
from gateway.console.alerts.shared import SharedAlerts
from gateway.console.bodies import timestamp
from gateway.console.ingest import ingest
from gateway.console.live_state import LiveState
from gateway.console.peers import SplitCheck, StoreFollower
from gateway.console.store import EventStore
from gateway.console.store.opening import open_store
from gateway.console.store.rollups import DAY
from gateway.console.telemetry import Telemetry
from gateway.core.event import Event
from gateway.policy.schema import Retention

_BACKLOG_INTERVAL = 1.0
_SWEEP_INTERVAL = 60.0
GRACE = DAY
"""Seconds for which a report, or a policy, waits for an event."""


class Console:
    """Owns the event store, and the background tasks that fill it, prune it and raise alerts."""

    def __init__(self, data_dir: Path, bus: Bus, live_state: LiveState) -> None:
        self.live_state, self._bus = live_state, bus
        self.store: EventStore = open_store(data_dir, live_state.policy.store_url)
        self._telemetry = Telemetry(live_state)
        self.sessions = Sessions()
        self._name = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"
        self._shared = shared = self.store.coordinator
        self._follower = StoreFollower(shared, live_state, self.sessions) if shared else None
        self._split_check = SplitCheck(live_state, self._name)
        self._alerts: list[Alerts | SharedAlerts] = []
        if shared is None:
            self._alerts.append(Alerts(live_state))
        else:
            live_state.alerts.sending = False
            one_bus = bool(live_state.policy.redis_url)
            self._alerts.append(SharedAlerts(live_state, shared, self._name, of_bus=one_bus))
            if not one_bus:  # No other console sees this one's queues and lockouts.
                self._alerts.append(Alerts(live_state, of_events=False))
        self._taking: asyncio.Task[bool] | None = None

    @property
    def ready(self) -> bool:
        """False until a shared store has been tried, since sign-ins are read from it."""
        return self._follower is None or self._follower.tried.is_set()

    def work(self, stopping: asyncio.Event) -> list[Coroutine[None, None, None]]:
        """The background tasks. Each runs until `stopping`, and then has a second to finish."""
        return [
            ingest(self._bus, self.store, self.live_state, stopping, self._shared),
            self._retain(stopping),
            *(alerts.run(stopping) for alerts in self._alerts),
            *([self._follower.run(stopping)] if self._follower else []),
            self._watch_consoles(stopping),
            self._watch_backlog(stopping),
        ]

    async def take(self, items: list[Item]) -> list[Item]:
        """Store this process's own events, and return the rest.

        The bus's file is no safer than the store beside it, and costs as much again to go through.
        """
        if self._taking and not self._taking.done():
            return items
        events = [item for item in items if isinstance(item, Event)]
        self._taking = taking = asyncio.create_task(self._store(events))
        # After this, events also go to the bus, so that a stalled store keeps none off the disk.
        await asyncio.wait([taking], timeout=FLUSH_INTERVAL)
        stored = taking.done() and taking.result()
        return [item for item in items if not (stored and isinstance(item, Event))]

    async def _store(self, events: list[Event]) -> bool:
        try:
            self.live_state.announce(await self.store.add(events))
        except Exception:  # `ingest` retries them from the bus, and says why.
            return False
        return True

    def close(self) -> None:
        self.store.close()
        self._telemetry.close()

    async def _watch_consoles(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            # A store that is not shared is this console's alone, and so goes by its name.
            if store_id := self._follower.store_id if self._follower else self._name:
                self._split_check.poll(store_id)
            await pause(_BACKLOG_INTERVAL, stopping)
        self._split_check.withdraw()

    async def _watch_backlog(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            try:
                found = await self._bus.transport.backlog()
            except BusError as error:
                self.live_state.bus_error = str(error)
            else:
                shared = {k: v for k, v in found.items() if not k.startswith(REPLIES)}
                self.live_state.backlog = shared
                self.live_state.bus_error = None
            await pause(_BACKLOG_INTERVAL, stopping)

    async def _retain(self, stopping: asyncio.Event) -> None:
        """Delete the oldest events, a few at a time so that new ones never wait long."""
        outage = Outage("deleting old events")
        while not stopping.is_set():
            async with outage.attempt(stopping):
                policy = self.live_state.policy
                running = {policy.hash, *(status.policy for status in self.live_state.processes())}
                await sweep(self.store, policy.retention, running, stopping)
            await pause(_SWEEP_INTERVAL, stopping)


async def sweep(
    store: EventStore, retention: Retention, policies: Collection[str], stopping: asyncio.Event
) -> None:
    """Apply `retention` once. `policies` are in force, so they stay even with no event."""
    before = timestamp(time.time() - retention.days * DAY) if retention.days else ""
    deleted = False
    while not stopping.is_set() and await store.delete_oldest(before, retention.size):
        deleted = True
    await store.tidy(time.time() - GRACE, policies, compact=deleted)
