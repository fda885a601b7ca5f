"""Bodies that have arrived and wait to be read."""

import mmap
from collections import deque

_HEAP_BYTES = 256 * 1024
_BLOCK_BYTES = 1 << 20
_TAKE_BYTES = 64 * 1024


class ChunkQueue:
    """A response's body, which is read as it arrives."""

    def __init__(self) -> None:
        self.size = 0
        """Bytes that wait."""
        self.total = 0
        """Bytes that have ever arrived."""
        self._chunks: deque[bytes] = deque()

    def add(self, data: bytes) -> None:
        self._chunks.append(data)
        self.size += len(data)
        self.total += len(data)

    def take(self) -> bytes:
        """Take the oldest chunks, joined, so that events that came together are read together."""
        if len(self._chunks) == 1:
            self.size = 0
            return self._chunks.pop()
        parts = [self._chunks.popleft()]
        size = len(parts[0])
        while self._chunks and size < _TAKE_BYTES:
            parts.append(self._chunks.popleft())
            size += len(parts[-1])
        self.size -= size
        return b"".join(parts)


class BodyBuffer:
    """A request's body, which is only ever taken whole.

    A large body goes into mapped blocks. The heap would keep the memory of its many chunks once
    they were freed, on top of what the budget then lets others use.
    """

    def __init__(self) -> None:
        self.size = 0
        self._chunks: list[bytes] = []
        self._blocks: list[mmap.mmap] = []

    def add(self, data: bytes) -> None:
        if self.size < _HEAP_BYTES:
            self._chunks.append(data)
        else:
            if not self._blocks or self._blocks[-1].tell() + len(data) > len(self._blocks[-1]):
                self._blocks.append(mmap.mmap(-1, max(len(data), _BLOCK_BYTES), mmap.MAP_PRIVATE))
            self._blocks[-1].write(data)
        self.size += len(data)

    @property
    def footprint(self) -> int:
        """The memory to allow for the body. A large one is there twice while it is joined up."""
        return 2 * self.size if self._blocks else self.size

    def take(self) -> bytes:
        data = b"".join([*self._chunks, *(memoryview(b)[: b.tell()] for b in self._blocks)])
        self.clear()
        return data

    def clear(self) -> None:
        self._chunks, self._blocks, self.size = [], [], 0
