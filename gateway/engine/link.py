"""The queues between an exchange and its driver."""

import math
import mmap
import time
from collections import deque
from collections.abc import Mapping

from gateway.engine.events import Close, Head, ResponseHead, Send, Step, Stop, Work
from gateway.wire.document import Object, dump

_HEAP_BYTES = 256 * 1024
_BLOCK_BYTES = 1 << 20


class Inbox:
    """A body that is arriving."""

    def __init__(self) -> None:
        self.chunks: deque[bytes] = deque()
        self.size = 0
        self.total = 0
        self.ended = False
        self.ended_at = math.inf

    def end(self) -> None:
        self.ended, self.ended_at = True, time.monotonic()

    def add(self, data: bytes) -> None:
        self.chunks.append(data)
        self.size += len(data)
        self.total += len(data)

    def take(self) -> bytes:
        data = self.chunks.popleft()
        self.size -= len(data)
        return data


class Pile(Inbox):
    """A body that is only ever taken whole.

    A large one goes into mapped blocks. The heap would keep its many chunks' memory once they were
    freed, on top of what the budget then lets others use.
    """

    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[mmap.mmap] = []

    def add(self, data: bytes) -> None:
        if self.size < _HEAP_BYTES:
            super().add(data)
            return
        if not self._blocks or self._blocks[-1].tell() + len(data) > len(self._blocks[-1]):
            self._blocks.append(mmap.mmap(-1, max(len(data), _BLOCK_BYTES), mmap.MAP_PRIVATE))
        self._blocks[-1].write(data)
        self.size += len(data)
        self.total += len(data)

    @property
    def footprint(self) -> int:
        """The memory to allow for it. A large one is there twice while it is joined up."""
        return 2 * self.total if self._blocks else self.total

    def take_all(self) -> bytes:
        data = b"".join([*self.chunks, *(memoryview(b)[: b.tell()] for b in self._blocks)])
        self.discard()
        return data

    def discard(self) -> None:
        self.chunks.clear()
        self._blocks, self.size = [], 0


class Link:
    def __init__(self, event_id: str) -> None:
        self.request = Pile()
        self.reply = Inbox()
        self.upstream: ResponseHead | None = None
        self.problem: str | None = None
        """Why nothing more will arrive: the upstream failed, or the client left."""
        self.steps: deque[Step] = deque()
        self.started = False
        self.closed = False
        self.last_sent = 0.0
        self.event_id = event_id
        self.forwarded_at = 0.0
        self._closed_at = 0.0

    def added_seconds(self) -> float:
        """How long the whole request waited here, plus how long the end of the reply did."""
        request = (self.forwarded_at or self._closed_at) - self.request.ended_at
        return max(0, request) + max(0, self._closed_at - self.reply.ended_at)

    def wait_for_reply(self) -> Work[bytes | None]:
        """The next chunk, or None once there will be no more."""
        while not self.reply.chunks:
            if self.reply.ended or self.problem:
                return None
            yield Stop.INPUT
        return self.reply.take()

    def start(self, status: int, headers: Mapping[str, str | None], own: bool = False) -> None:
        if not self.closed:
            self.steps.append(Head(status, {**headers, "x-scoregate-id": self.event_id}, own))
        self.started, self.last_sent = True, time.monotonic()

    def send(self, data: bytes) -> None:
        if data and not self.closed:
            self.steps.append(Send(data))
            self.last_sent = time.monotonic()

    def close(self, cut: bool = False) -> None:
        if not self.closed:
            self.steps.append(Close(cut))
            self._closed_at = time.monotonic()
        self.closed = True

    def answer(self, status: int, body: Object, headers: Mapping[str, str] | None = None) -> None:
        """Reply in the upstream's place."""
        data = dump(body)
        fixed = {"content-type": "application/json", "content-length": str(len(data))}
        self.start(status, {**fixed, **(headers or {})}, own=True)
        self.send(data)
        self.close()
