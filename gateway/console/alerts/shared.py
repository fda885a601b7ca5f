"""Alerts for consoles that share a store. One holds a lease and sends them, and the others wait.

The holder saves a checkpoint: its place in the change log, what its monitors have counted, and the
alerts that it has yet to deliver. An alert about events is in a checkpoint before it is first sent.
So the next holder neither loses one nor raises it anew, and repeats only a delivery that was under
way, with the same id.
"""

import asyncio
import hashlib
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import structlog
from pydantic import TypeAdapter, ValidationError

from gateway.bus.database import StoreError
from gateway.bus.retrying import Outage, pause
from gateway.console.alerts import TICK, Alerts
from gateway.console.alerts.messages import Alert, Destination, destinations
from gateway.console.live_state import LiveState
from gateway.console.store.shared import AlertCheckpoint, AlertLease, Coordinator
from gateway.policy.alerts import AlertEntry

LEASE = 5.0
"""Seconds for which a console has to see the lease unrenewed before it takes it."""
KEEP_CHANGES = 600.0
"""Seconds for which a change stays in the log, for consoles that have been cut off."""
_RENEW_INTERVAL = 1.0
_TRIM_INTERVAL = 10.0
_LAST_SENDS = 0.3
_MONITORS = TypeAdapter(dict[str, str])
_UNSENT = TypeAdapter(list[tuple[str, Alert]])

log = structlog.get_logger()


class SharedAlerts:
    """Waits for the lease on alerts, and sends them for as long as it holds it."""

    def __init__(self, live_state: LiveState, shared: Coordinator, name: str, of_bus: bool) -> None:
        """`of_bus` adds the alerts on queues and lockouts, for consoles that share a bus too."""
        self._live_state, self._shared, self._name, self._of_bus = live_state, shared, name, of_bus
        self._seen: tuple[AlertLease, float] | None = None

    async def run(self, stopping: asyncio.Event) -> None:
        outage = Outage("watching the lease on alerts")
        while not stopping.is_set():
            checkpoint = None
            async with outage.attempt(stopping):
                checkpoint = await self._try_to_take()
            if checkpoint is None:
                await pause(2 * TICK, stopping)
                continue
            log.info("this console now sends the alerts")
            self._live_state.alerts.sending = True
            holder = _LeaseHolder(self._live_state, self._shared, self._name, self._of_bus)
            await holder.carry_on(checkpoint, stopping)
            self._live_state.alerts.sending = False
            self._live_state.alerts.errors.clear()  # Deliveries are now another console's.

    async def _try_to_take(self) -> AlertCheckpoint | None:
        # A failed read starts the wait again, so the holder keeps its lease through an outage.
        # No two machines' clocks are compared.
        seen, self._seen = self._seen, None
        lease, now = await self._shared.alert_lease(), time.monotonic()
        since = seen[1] if seen and seen[0] == lease else now
        if lease.holder in ("", self._name) or now - since > LEASE:
            return await self._shared.take_alert_lease(self._name, lease)
        self._seen = lease, since
        return None


class _LeaseHolder(Alerts):
    """The monitors and senders of one spell with the lease, fed from the change log."""

    def __init__(self, live_state: LiveState, shared: Coordinator, name: str, of_bus: bool) -> None:
        # Times are saved for another machine to go on from, so they are the wall clock's.
        super().__init__(live_state, time.time, of_bus=of_bus, listen=False)
        self._shared, self._name = shared, name
        self._position = 0
        self._unsaved: list[tuple[AlertEntry, Alert]] = []
        self._saved: AlertCheckpoint | None = None
        self._next_renewal = self._next_trim = 0.0

    async def carry_on(self, checkpoint: AlertCheckpoint, stopping: asyncio.Event) -> None:
        """Returns when the lease is lost, or once it has been handed back after `stopping`."""
        self._restore(checkpoint)
        outage, held = Outage("raising alerts"), True
        watching = asyncio.create_task(self._watch_lockouts(stopping))
        try:
            while held and not stopping.is_set():
                async with outage.attempt(stopping):
                    held = await self._step()
                await pause(TICK, stopping)
            if held:
                await watching
                await self._hand_over()
            else:
                log.warning("another console has taken over the alerts")
        finally:
            for sender in self._senders.values():
                sender.abandon()
            for task in (watching, *self._tasks):
                task.cancel()
            await asyncio.gather(watching, *self._tasks, return_exceptions=True)

    async def _step(self) -> bool:
        """Read the log, save, and only then send. False if the lease has been lost."""
        try:
            await self._read_changes()
            self._unsaved += self.due()
            if not await self._save():
                return False
        except StoreError:
            # Queues and lockouts are not in the store, and a queue that backs up is how an outage
            # shows. Their alerts cannot wait for it to end.
            self._send(self.due(events=False))
            raise
        ready, self._unsaved = self._unsaved, []
        self._send(ready)
        if time.monotonic() > self._next_trim and self._saved:
            self._next_trim = time.monotonic() + _TRIM_INTERVAL
            await self._shared.trim_changes(self._saved.position, KEEP_CHANGES)
        return True

    async def _read_changes(self) -> None:
        self._follow_policy()
        wanted = any(entry.rules or entry.rate for entry in self._monitors)
        deadline = time.monotonic() + _RENEW_INTERVAL
        while True:
            page = await self._shared.changes(self._position if wanted else None)
            self._position = page.position
            if page.missed:
                log.error("changes left the log before alerts had seen them", count=page.missed)
            self._on_stored(page.changes)
            if not page.more or time.monotonic() > deadline:
                return

    async def _save(self) -> bool:
        unsent = [
            *((to, alert) for to, sender in self._senders.items() for alert in sender.unsent()),
            *((to, alert) for entry, alert in self._unsaved for to in destinations(entry)),
        ]
        keys = _destination_keys(self._monitors)
        monitors = {_entry_key(entry): monitor.save() for entry, monitor in self._monitors.items()}
        checkpoint = AlertCheckpoint(
            self._position,
            _MONITORS.dump_json(monitors).decode(),
            _UNSENT.dump_json([(keys.get(to, ""), alert) for to, alert in unsent]).decode(),
        )
        same_alerts = self._saved is not None and self._saved.unsent == checkpoint.unsent
        if same_alerts and time.monotonic() < self._next_renewal:
            return True
        if held := await self._shared.save_alerts(self._name, checkpoint):
            self._saved, self._next_renewal = checkpoint, time.monotonic() + _RENEW_INTERVAL
        return held

    def _restore(self, checkpoint: AlertCheckpoint) -> None:
        self._position = checkpoint.position
        self._follow_policy()
        keys = _destination_keys(self._monitors)
        known = {keys[to]: (to, e) for e in self._monitors for to in destinations(e)}
        try:
            for key, alert in _UNSENT.validate_json(checkpoint.unsent):
                if key in known:
                    self._sender(*known[key]).put(alert)
                else:
                    cause = "its destination is not in this console's policy"
                    log.error("alert not delivered", id=alert.id, type=alert.type, cause=cause)
            saved = _MONITORS.validate_json(checkpoint.monitors)
            for entry, monitor in self._monitors.items():
                if state := saved.get(_entry_key(entry)):
                    monitor.restore(state)
        except ValidationError:
            log.error("the last console's alerts cannot be read, so counting starts afresh")

    async def _hand_over(self) -> None:
        """Leave what is still being gathered, or retried, to the next holder."""
        self._unsaved += self.due(events=False)
        deadline = time.monotonic() + _LAST_SENDS
        while any(s.unsent() for s in self._senders.values()) and time.monotonic() < deadline:
            await asyncio.sleep(_LAST_SENDS / 10)
        self._next_renewal = 0
        with suppress(StoreError):  # The last checkpoint stands, and the lease runs out.
            await self._save()
            await self._shared.release_alert_lease(self._name)


def _destination_key(destination: Destination) -> str:
    """A URL can be a credential, so only its digest is stored."""
    return _digest(destination.kind, destination.url.get_secret_value())


def _destination_keys(entries: Iterable[AlertEntry]) -> dict[Destination, str]:
    """Destinations with one URL are numbered, since their headers and secrets cannot be stored."""
    keys, seen = {}, Counter[str]()
    for to in dict.fromkeys(to for entry in entries for to in destinations(entry)):
        key = _destination_key(to)
        keys[to] = f"{key}.{seen[key]}"
        seen[key] += 1
    return keys


def _entry_key(entry: AlertEntry) -> str:
    settings = entry.model_dump_json(exclude_defaults=True)  # Secrets come out as asterisks.
    return _digest(settings, *map(_destination_key, destinations(entry)))


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()
