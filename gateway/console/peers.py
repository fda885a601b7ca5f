"""Keeps a console in step with the others on its store, and warns of any that is not on it."""

import asyncio
import time

import structlog

from gateway.bus.retrying import pause
from gateway.console.access import Sessions
from gateway.console.live_state import LiveState
from gateway.console.store.shared import Coordinator
from gateway.core.status import HEARTBEAT

CHANGE_INTERVAL = 0.1
SYNC_INTERVAL = 0.5
REMINDER = 300.0
"""Seconds between log lines while consoles have separate stores."""

log = structlog.get_logger()


class StoreFollower:
    """Reads what every console has written to the shared store, this one included."""

    def __init__(self, shared: Coordinator, live_state: LiveState, sessions: Sessions) -> None:
        self._shared, self._live_state, self._sessions = shared, live_state, sessions
        self.store_id: str | None = None
        """Known once the store has answered."""
        self.tried = asyncio.Event()
        """Set once the first attempt to read the store has ended, however it ended."""
        self._position: int | None = None
        self._revision: int | None = None
        self._next_sync = 0.0
        live_state.follows_log = True

    async def run(self, stopping: asyncio.Event) -> None:
        outage = self._live_state.store_outage("following the shared store")
        while not stopping.is_set():
            more = False
            async with outage.attempt(stopping):
                more = await self._follow_changes()
                if time.monotonic() > self._next_sync:
                    await self._sync()
                    self._next_sync = time.monotonic() + SYNC_INTERVAL
            self.tried.set()
            if not more:
                await pause(CHANGE_INTERVAL, stopping)
        if self._sessions.unshared():  # A sign-out just before a stop has to hold on the others.
            async with outage.attempt(stopping):
                await self._sync()

    async def _follow_changes(self) -> bool:
        page = await self._shared.changes(self._position)
        self._position = page.position
        if page.missed:
            log.warning("changes missed by this console's feed and metrics", count=page.missed)
            self._live_state.announce_gap(page.missed)
        if page.changes:
            self._live_state.announce_changed(page.changes)
        return page.more

    async def _sync(self) -> None:
        found = await self._shared.sign_ins(self._sessions.unshared(), self._revision)
        self._sessions.adopt(found.secret, found.ended)
        self.store_id, self._revision = found.store_id, found.revision
        for status in await self._shared.statuses(3 * HEARTBEAT):
            self._live_state.update_status(status)


class SplitCheck:
    """Announces a console's store in the shared state, and looks for consoles with another.

    Consoles on one bus each take a share of its events, so without one store none has them all.
    """

    def __init__(self, live_state: LiveState, name: str) -> None:
        self._live_state, self._name = live_state, name
        self._started = time.time()
        self._next_announcement = self._next_reminder = 0.0

    def poll(self, store_id: str) -> None:
        state, now = self._live_state.shared_state, time.monotonic()
        # An announcement from before the start can be that of the console which this one replaces.
        others = sorted(
            entry.key
            for entry in state.entries("consoles")
            if entry.value not in ("", store_id) and entry.written > self._started
        )
        changed, self._live_state.split_from = others != self._live_state.split_from, others
        if changed or now > self._next_announcement:
            self._next_announcement = now + HEARTBEAT
            state.put("consoles", self._name, store_id, 3 * HEARTBEAT)
        if others and (changed or now > self._next_reminder):
            self._next_reminder = now + REMINDER
            log.error(
                "consoles on this bus do not share a store",
                effect="each gets only some of the events, and alerts on those alone",
                fix="give every console the same store_url, or run one console",
                others=others,
            )
        elif changed:
            log.info("no console on this bus has another store any more")

    def withdraw(self) -> None:
        self._live_state.shared_state.put("consoles", self._name, "", 3 * HEARTBEAT)
