"""What both backends offer: named, bounded streams whose messages are lent out until acked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

EVENTS = "events"
"""Events and reports."""
DEAD = "dead"
"""Messages that were set aside. Nothing consumes it."""


def job_stream(queue: str, priority: str = "background") -> str:
    return f"jobs:{priority}:{queue}"


class BusError(Exception):
    """The backend is away for now. The message is safe to log."""


@dataclass(frozen=True, slots=True)
class Limits:
    stream_messages: int = 200_000
    stream_bytes: int = 256 << 20
    message_bytes: int = 16 << 20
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

    async def close(self) -> None: ...
