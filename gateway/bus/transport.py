"""What both backends offer: named, bounded streams whose messages are lent out until acked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

EVENTS = "events"
"""All that is for the console: events, reports, statuses and policies."""
DEAD = "dead"
"""Messages that were set aside. Nothing consumes it."""
REPLIES = "replies:"
"""Followed by a proxy's id: reports on the jobs that it is waiting for."""
WAITING = "jobs:waiting:"
LEFTOVER_SECONDS = 3600
"""How long media, and replies to a proxy that has gone, are kept."""


def job_stream(queue: str, waiting: bool = False) -> str:
    return f"{WAITING}{queue}" if waiting else f"jobs:background:{queue}"


class BusError(Exception):
    """The backend is away for now. The message is safe to log."""


@dataclass(frozen=True, slots=True)
class Limits:
    stream_messages: int = 200_000
    stream_bytes: int = 256 << 20
    message_bytes: int = 16 << 20
    media_bytes: int = 512 << 20
    """All the media that travels by reference."""
    lease: float = 15.0
    """Seconds without an ack or a renewal, after which a consumer is taken for dead."""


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

    async def backlog(self) -> dict[str, Backlog]:
        """For each stream that holds any message, leased or not."""

    async def put_media(self, data: bytes) -> str | None:
        """Keep it for `LEFTOVER_SECONDS`, and return its reference. None if there is no room."""

    async def get_media(self, reference: str) -> bytes | None: ...

    async def drop_media(self, references: Sequence[str]) -> None: ...

    async def count(self, name: str, seconds: float) -> int:
        """Add one to a counter that lasts this long from its first use, and return it."""

    async def agree(self, name: str, proposal: bytes) -> bytes:
        """The value that was first proposed under this name, by any process."""

    async def close(self) -> None: ...
