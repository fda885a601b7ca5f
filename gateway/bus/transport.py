"""What both backends offer: named, bounded streams whose messages are lent out until acked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol, Self

from gateway.core.limits import Limits as PolicyLimits

EVENTS = "events"
"""All that is for the console: events, reports, statuses and policies."""
DEAD = "dead"
"""Messages that were set aside. Only `scoregate dead` reads it."""
REPLIES = "replies:"
"""Followed by a proxy's id: reports on the jobs that it is waiting for."""
WAITING = "jobs:waiting:"
LEFTOVER_SECONDS = 3600
"""How long media, and replies to a proxy that has gone, are kept."""


def job_stream(queue: str, waiting: bool = False) -> str:
    return f"{WAITING}{queue}" if waiting else f"jobs:background:{queue}"


class BusError(Exception):
    """The backend is away for now. The message is safe to log."""


_DAY = 24 * 3600
_DEFAULT = PolicyLimits()


@dataclass(frozen=True, slots=True)
class Limits:
    outbox_exchanges: int = _DEFAULT.outbox_exchanges
    stream_messages: int = _DEFAULT.queue_messages
    stream_bytes: int = _DEFAULT.queue_bytes
    message_bytes: int = 16 << 20
    media_bytes: int = 512 << 20
    """All the media that travels by reference."""
    lease: float = _DEFAULT.lease_seconds
    """Seconds without an ack or a renewal, after which a consumer is taken for dead."""
    dead_letters: int = _DEFAULT.dead_letters
    dead_seconds: float = _DEFAULT.dead_letter_days * _DAY

    @classmethod
    def of(cls, limits: PolicyLimits) -> Self:
        return cls(
            outbox_exchanges=limits.outbox_exchanges,
            stream_messages=limits.queue_messages,
            stream_bytes=limits.queue_bytes,
            lease=limits.lease_seconds,
            dead_letters=limits.dead_letters,
            dead_seconds=limits.dead_letter_days * _DAY,
        )


class Rank(IntEnum):
    """A ticket's place in the line for a backend's turns. Within a rank, the oldest is first."""

    HELD = 0
    URGENT = 1
    BACKGROUND = 2


class Message(NamedTuple):
    stream: str
    body: bytes


class Delivery(NamedTuple):
    stream: str
    id: str
    body: bytes
    attempt: int
    """1 the first time, and one more each time that a lease ran out."""


class Backlog(NamedTuple):
    messages: int
    age: float
    """Seconds since the oldest was sent."""


class Transport(Protocol):
    """Every coroutine but `close` raises `BusError` when the backend fails."""

    async def send(self, messages: Sequence[Message]) -> list[Message]:
        """Append, and return the messages that were refused because their stream is full."""

    async def receive(self, stream: str, count: int, *, wait: bool = True) -> list[Delivery]:
        """Lease up to `count` messages. `wait` lets an empty stream take up to half a second."""

    async def ack(self, deliveries: Sequence[Delivery]) -> None:
        """Delete for good."""

    async def renew(self, deliveries: Sequence[Delivery]) -> None:
        """Start the leases again."""

    async def release(self, deliveries: Sequence[Delivery]) -> None:
        """Hand back unfinished, without counting the attempt."""

    async def peek(self, stream: str, after: str, count: int) -> list[Delivery]:
        """Read without leasing, from after an id or "0". `ack` deletes these too."""

    async def trim(self, stream: str, keep: int, seconds: float) -> int:
        """Delete all but the newest `keep`, and any older than `seconds`. Returns how many."""

    async def backlog(self) -> dict[str, Backlog]:
        """For each stream that holds any message, leased or not."""

    async def put_media(self, data: bytes) -> str | None:
        """Keep it for `LEFTOVER_SECONDS`, and return its reference. None if there is no room."""

    async def get_media(self, reference: str) -> bytes | None: ...

    async def drop_media(self, references: Sequence[str]) -> None: ...

    async def count(self, name: str, seconds: float) -> int:
        """Add one to a counter that lasts this long from its first use, and return it."""

    async def turns(
        self, name: str, owner: str, tickets: Mapping[str, Rank], limit: int
    ) -> list[str]:
        """Lease these in place of the owner's earlier tickets, whose names all start with its own.

        Returns those of them that are among the first `limit` in the line, and so are now held.
        """

    async def agree(self, name: str, proposal: bytes) -> bytes:
        """The value that was first proposed under this name, by any process."""

    async def close(self) -> None: ...
