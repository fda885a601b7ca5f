"""How many connections each proxy process has, in memory that they all share."""

import mmap
import os
import tempfile
from array import array

ABSENT = 2**31 - 1
"""The load of a process that takes no connections."""


class LoadTable:
    """A count of connections for each process, mapped from a file that they all inherit."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.counts = memoryview(mmap.mmap(descriptor, 0)).cast("i")

    @classmethod
    def create(cls, processes: int) -> "LoadTable":
        if hasattr(os, "memfd_create"):  # A container may have no folder to write in.
            descriptor = os.memfd_create("scoregate-loads")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        os.write(descriptor, array("i", [ABSENT] * processes))
        return cls(descriptor)


class ProcessLoad:
    """One process's row in the `LoadTable`."""

    def __init__(self, loads: LoadTable, index: int) -> None:
        self._counts, self._index = loads.counts, index

    def report(self, connections: int) -> None:
        self._counts[self._index] = connections

    def is_next(self) -> bool:
        """Whether this process is about the least loaded. The slack lets it accept in batches."""
        fewest = min(self._counts)
        return self._counts[self._index] <= fewest + fewest // 8
