"""The buffer between traffic and the bus. Traffic only appends; the rest happens on a loop."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import structlog

from gateway.bus.bus import Bus
from gateway.bus.media import MediaLost, detach
from gateway.bus.messages import Item, encode
from gateway.bus.retrying import Outage, pause
from gateway.bus.transport import MAX_MESSAGE_BYTES, BusError, BusMessage
from gateway.core.event import Event, Job
from gateway.core.limits import Limits
from gateway.core.status import PolicyRecord, Status

FLUSH_INTERVAL = 0.075
MAX_WEIGHT = 64 << 20
"""Roughly the bytes that the buffer may keep alive."""
DROP_LOG_INTERVAL = 5.0

type Shortcut = Callable[[list[Item]], Awaitable[list[Item]]]

log = structlog.get_logger()


class Outbox:
    """Collects events and jobs from any thread, and sends them to the bus in batches."""

    def __init__(self, max_weight: int = MAX_WEIGHT) -> None:
        self._max_exchanges = Limits().outbox_exchanges
        self._max_weight = max_weight
        self._lock = threading.Lock()
        self._items: list[Item] = []
        self._exchanges = self._weight = 0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._filled = asyncio.Event()
        self._stopping = asyncio.Event()
        self._outage = Outage("writing to the bus")
        self.dropped: Counter[str] = Counter()
        """Events and jobs given up since the start, by reason."""
        self._logged: Counter[str] = Counter()
        self._next_log = 0.0

    def put(self, event: Event, jobs: Sequence[Job]) -> None:
        """Queue an exchange's messages, from any thread. This does no I/O, not even logging."""
        weight = _weigh(event, jobs)
        with self._lock:
            if self._exchanges >= self._max_exchanges or self._weight >= self._max_weight:
                self.dropped["the buffer is full"] += 1 + len(jobs)
                return
            self._items += (event, *jobs)
            self._exchanges += 1
            self._weight += weight
            first = self._exchanges == 1
        if first:  # One wake-up a batch, and none while idle.
            self._wake()

    def put_state(self, item: Status | PolicyRecord) -> None:
        """Queue a status or a policy, from any thread. A status replaces any that still waits."""
        with self._lock:
            if isinstance(item, Status):
                self._items = [kept for kept in self._items if not isinstance(kept, Status)]
            self._items.append(item)
        self._wake()

    def _wake(self) -> None:
        if self._loop:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._filled.set)

    async def run(self, bus: Bus, shortcut: Shortcut | None = None) -> None:
        """Flush in batches until `stop`, and then once more.

        `shortcut` is offered each batch first, and returns what it leaves for the bus.
        """
        self._shortcut = shortcut
        self._max_exchanges = bus.limits.outbox_exchanges
        self._loop = asyncio.get_running_loop()
        while not self._stopping.is_set():
            if not self._items and self.dropped == self._logged:
                await self._filled.wait()
            await pause(FLUSH_INTERVAL, self._stopping)
            self._filled.clear()
            await self._flush(bus)
        await self._flush(bus)

    def stop(self) -> None:
        self._stopping.set()
        self._filled.set()

    async def _flush(self, bus: Bus) -> None:
        with self._lock:
            items, self._items = self._items, []
            self._exchanges = self._weight = 0
        if self._shortcut:
            items = await self._shortcut(items)
        lost = await self._deliver(bus, items)
        # Without a report, a dropped job's event would show it as pending for ever.
        await self._deliver(bus, [job.failed(f"the job was dropped: {why}") for job, why in lost])
        self._log_drops()

    async def _deliver(self, bus: Bus, items: Sequence[Item]) -> list[tuple[Job, str]]:
        """Returns the jobs that were dropped, each with the reason."""
        lost: list[tuple[Item, str]] = []
        sending: dict[BusMessage, Item] = {}
        for item in items:
            try:
                sending[await pack(bus, item)] = item
            except (BusError, MediaLost) as error:
                lost.append((item, str(error)))
            except Exception:
                lost.append((item, "the message cannot be encoded"))
        if sending:
            refused, reason = await self._send(bus, list(sending))
            lost += [(sending[message], reason) for message in refused]
        with self._lock:
            self.dropped.update(reason for item, reason in lost if isinstance(item, Event | Job))
        return [(item, reason) for item, reason in lost if isinstance(item, Job)]

    async def _send(self, bus: Bus, messages: list[BusMessage]) -> tuple[list[BusMessage], str]:
        while True:
            async with self._outage.attempt(self._stopping):
                return await bus.send(messages), "the queue is full"
            if self._stopping.is_set():
                return messages, "the bus cannot be written"
            self._log_drops()

    def _log_drops(self) -> None:
        if time.monotonic() < self._next_log and not self._stopping.is_set():
            return
        with self._lock:
            totals = self.dropped.copy()
        for reason, count in (totals - self._logged).items():
            log.error("messages dropped", reason=reason, count=count, total=totals.total())
            self._next_log = time.monotonic() + DROP_LOG_INTERVAL
        self._logged = totals


async def pack(bus: Bus, item: Item) -> BusMessage:
    """Encode an item, with a job's large media kept apart. Raises `BusError` or `MediaLost`."""
    message = encode(await detach(bus, item) if isinstance(item, Job) else item)
    if len(message.body) > MAX_MESSAGE_BYTES:
        raise BusError("the message is too large")
    return message


def _weigh(event: Event, jobs: Sequence[Job]) -> int:
    weight = len(event.excerpt) + sum(200 + 100 * len(score.spans) for score in event.scores)
    weight += sum(200 + len(piece.text or "") for piece in event.pieces)
    weight += sum(len(turn.text) for turn in event.turns)
    weight += sum(100 + len(snippet.text) for snippet in event.snippets)
    for job in jobs:
        weight += sum(len(piece.text) + len(piece.data) for piece in job.reply.pieces)
        weight += sum(len(turn.text) for turn in job.reply.conversation.turns)
    return weight
