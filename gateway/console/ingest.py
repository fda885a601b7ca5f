"""Moves events and reports from the bus into the store, and acks them once they are there."""

import asyncio
import time

from gateway.bus.bus import Bus
from gateway.bus.database import StoreError
from gateway.bus.messages import InvalidMessage, decode
from gateway.bus.retrying import RETRY_PAUSE, Outage, pause
from gateway.bus.transport import EVENTS, BusDelivery
from gateway.console.live_state import LiveState
from gateway.console.store import EventStore
from gateway.console.store.shared import Coordinator
from gateway.core.event import Event, Job, Report
from gateway.core.status import PolicyRecord, Status

BATCH = 200
_QUICK = 2.0
"""Seconds. After a failure, the batch doubles again only while it is stored this quickly."""


async def ingest(
    bus: Bus,
    store: EventStore,
    live_state: LiveState,
    stopping: asyncio.Event,
    shared: Coordinator | None = None,
) -> None:
    """Store batches until `stopping`, and then one more: normally this process's last flush."""
    taking, storing = (
        Outage("taking events from the bus"),
        live_state.store_outage("storing events"),
    )
    last, size = False, BATCH
    while not last:
        last = stopping.is_set()
        async with taking.attempt(stopping):
            deliveries = await bus.transport.receive(EVENTS, BATCH if last else size, wait=not last)
            began = time.monotonic()
            try:
                if deliveries:
                    await _store(bus, store, shared, live_state, deliveries)
            except StoreError as error:
                storing.begin(error)
                # Over a slow link, a whole batch could miss the store's deadline at every try.
                size = max(1, size // 4)
                await bus.transport.release(deliveries)
                await pause(RETRY_PAUSE, stopping)
            else:
                storing.end()
                if deliveries and time.monotonic() - began < _QUICK:
                    size = min(BATCH, size * 2)


async def _store(
    bus: Bus,
    store: EventStore,
    shared: Coordinator | None,
    live_state: LiveState,
    deliveries: list[BusDelivery],
) -> None:
    try:
        items = [_read(delivery) for delivery in deliveries]
        statuses = [item for item in items if isinstance(item, Status)]
        for status in statuses:
            live_state.update_status(status)
        if shared and statuses:
            await shared.put_statuses(statuses)
        changes = await store.add([item for item in items if not isinstance(item, Status)])
    except StoreError:
        raise
    except Exception as error:
        # The fault is in a message and not the file. Find it, so that it holds up no others.
        if len(deliveries) > 1:
            for delivery in deliveries:
                await _store(bus, store, shared, live_state, [delivery])
        elif isinstance(error, InvalidMessage):
            await bus.set_aside(deliveries[0], str(error))
        else:
            await bus.set_aside(deliveries[0], f"it cannot be stored ({type(error).__name__})")
    else:
        live_state.announce(changes)
        await bus.transport.ack(deliveries)


def _read(delivery: BusDelivery) -> Event | Report | Status | PolicyRecord:
    item = decode(delivery.body)
    if isinstance(item, Job):
        raise InvalidMessage("it is a job")
    return item
