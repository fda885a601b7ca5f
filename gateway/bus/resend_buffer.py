"""Copies of what this process sent to Redis, kept until it is consumed, in case Redis forgets it.

Redis counts this process's calls, in the same script that stores their messages. However it goes
back in time (no persistence, an old snapshot, an unsynced log, a lagging replica), the count goes
back with the messages, and so says which calls to make again.
"""

from collections import Counter, deque
from typing import NamedTuple

from gateway.bus.transport import BusMessage

MAX_BYTES = 32 << 20
"""Past this the oldest copies go, which Redis has had the most time to persist."""

type EntryId = tuple[int, ...]


class _SentBatch(NamedTuple):
    """The messages that one call added to one stream, and the id of the last."""

    call: int
    last: EntryId
    messages: list[BusMessage]
    size: int


class ResendBuffer:
    """Copies of sent messages, by stream, up to `MAX_BYTES` in all."""

    def __init__(self) -> None:
        self.calls = 0
        """The count that Redis has reached, unless it has forgotten some."""
        self.lost: list[BusMessage] = []
        """The messages that Redis has forgotten, for the bus to send again."""
        self._streams: dict[str, deque[_SentBatch]] = {}
        self._sizes: Counter[str] = Counter()

    def streams(self) -> list[str]:
        return list(self._streams)

    def keep(self, call: int, stream: str, last: EntryId, messages: list[BusMessage]) -> None:
        size = sum(len(message.body) for message in messages)
        self._streams.setdefault(stream, deque()).append(_SentBatch(call, last, messages, size))
        self._sizes[stream] += size
        while self._sizes.total() > MAX_BYTES:
            self._pop(self._sizes.most_common(1)[0][0])

    def consumed(self, calls: int, stream: str, oldest: EntryId | None) -> None:
        """`oldest` was the stream's first entry, if any, when Redis had counted `calls`."""
        while (copies := self._streams.get(stream)) and copies[0].call <= calls:
            if oldest and oldest <= copies[0].last:
                return
            self._pop(stream)

    def rewind(self, calls: int) -> None:
        """Move to `lost` whatever was sent after the last call that Redis remembers."""
        self.calls = calls
        streams, self._streams, self._sizes = self._streams, {}, Counter()
        for stream, copies in streams.items():
            for copy in copies:
                if copy.call > calls:
                    self.lost += copy.messages
                else:
                    self.keep(copy.call, stream, copy.last, copy.messages)

    def _pop(self, stream: str) -> None:
        self._sizes[stream] -= self._streams[stream].popleft().size
        if not self._streams[stream]:
            del self._streams[stream], self._sizes[stream]
