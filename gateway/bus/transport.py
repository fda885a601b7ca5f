"""What both backends offer: named, bounded streams whose messages are lent out until acked."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

EVENTS = "events"
"""The stream for the console: events, reports, statuses and policies."""
DEAD = "dead"
"""The stream of messages that were set aside. Only `scoregate dead` reads it."""
REPLIES = "replies:"
"""With a proxy's id added, the stream of reports on the jobs that this proxy waits for."""
WAITING = "jobs:waiting:"
LEFTOVER_SECONDS = 3600
"""How long media, and replies to a proxy that has gone, are kept."""
MAX_MESSAGE_BYTES = 16 << 20
MAX_MEDIA_BYTES = 512 << 20
"""The most media that can be on the bus by reference, in all."""


def job_stream(queue: str, waiting: bool = False) -> str:
    return f"{WAITING}{queue}" if waiting else f"jobs:background:{queue}"


class BusError(Exception):
    """The backend is away for now. The message is safe to log."""


class ScriptsDisabled(BusError):
    """Redis answers, but will not run the Lua scripts that the bus needs."""


class Priority(IntEnum):
    """A ticket's priority at a shared semaphore. Among equals, the oldest ticket goes first."""

    HELD = 0
    URGENT = 1
    BACKGROUND = 2


class BusMessage(NamedTuple):
    """Encoded bytes, and the stream that they are for."""

    stream: str
    body: bytes


class BusDelivery(NamedTuple):
    """A message as a consumer receives it, with the id by which it is acked."""

    stream: str
    id: str
    body: bytes
    attempt: int
    """1 the first time, and one more each time that a lease ran out."""


class Backlog(NamedTuple):
    """The messages that wait in one stream."""

    messages: int
    age: float
    """Seconds since the oldest was sent."""


class Transport(Protocol):
    """A backend of the bus. Every coroutine but `close` raises `BusError` when it fails."""

    async def send(self, messages: Sequence[BusMessage]) -> list[BusMessage]:
        """Append messages, and return those that were refused because their stream is full."""

    async def receive(self, stream: str, count: int, *, wait: bool = True) -> list[BusDelivery]:
        """Lease up to `count` messages. `wait` lets an empty stream take up to half a second."""

    async def ack(self, deliveries: Sequence[BusDelivery]) -> None:
        """Delete the messages for good."""

    async def renew(self, deliveries: Sequence[BusDelivery]) -> None:
        """Start the leases again."""

    async def release(self, deliveries: Sequence[BusDelivery]) -> None:
        """Hand messages back unfinished, without counting the attempt."""

    async def peek(self, stream: str, after: str, count: int) -> list[BusDelivery]:
        """Read without leasing, from after an id or "0". `ack` deletes these too."""

    async def trim(self, stream: str, keep: int, seconds: float) -> int:
        """Delete all but the newest `keep`, and any older than `seconds`. Returns how many."""

    async def backlog(self) -> dict[str, Backlog]:
        """The backlog of each stream that holds messages, leased or not."""

    async def put_media(self, data: bytes) -> str | None:
        """Keep `data` for `LEFTOVER_SECONDS`. Returns its reference, or None if full."""

    async def get_media(self, reference: str) -> bytes | None: ...

    async def drop_media(self, references: Sequence[str]) -> None: ...

    async def count(self, name: str, seconds: float) -> int:
        """Add one to a counter that lasts this long from its first use, and return it."""

    async def lease_slots(
        self, name: str, owner: str, tickets: Mapping[str, Priority], limit: int
    ) -> list[str]:
        """Queue tickets at a semaphore, in place of all whose names start with `owner`.

        Returns those of them that are among the first `limit` in the queue, and so hold a slot.
        """

    async def set_default(self, name: str, proposal: bytes) -> bytes:
        """Store `proposal` unless the name has a value already, and return the name's value."""

    async def close(self) -> None: ...
