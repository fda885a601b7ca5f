"""Deletes the oldest events, a few at a time so that new ones never wait long."""

import asyncio
import time
from collections.abc import Collection

from gateway.bus.retrying import Outage, pause
from gateway.console.bodies import timestamp
from gateway.console.live_state import LiveState
from gateway.console.store import EventStore
from gateway.console.store.rollups import DAY
from gateway.policy.schema import Retention

INTERVAL = 60.0
GRACE = DAY
"""Seconds for which a report, or a policy, waits for an event."""


async def retain(store: EventStore, live_state: LiveState, stopping: asyncio.Event) -> None:
    outage = Outage("deleting old events")
    while not stopping.is_set():
        async with outage.attempt(stopping):
            policy = live_state.policy
            running = {policy.hash, *(status.policy for status in live_state.processes())}
            await sweep(store, policy.retention, running, stopping)
        await pause(INTERVAL, stopping)


async def sweep(
    store: EventStore, retention: Retention, policies: Collection[str], stopping: asyncio.Event
) -> None:
    """Apply `retention` once. `policies` are in force, so they stay even with no event."""
    before = timestamp(time.time() - retention.days * DAY) if retention.days else ""
    deleted = False
    while not stopping.is_set() and await store.delete_oldest(before, retention.size):
        deleted = True
    await store.tidy(time.time() - GRACE, policies, compact=deleted)
