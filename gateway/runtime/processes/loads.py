"""How many connections each proxy process has, in memory that they all share."""

import mmap
import os
import tempfile
from array import array

ABSENT = 2**31 - 1
"""The load of a process that takes no connections."""


class Loads:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.counts = memoryview(mmap.mmap(descriptor, 0)).cast("i")

    @classmethod
    def create(cls, processes: int) -> "Loads":
        if hasattr(os, "memfd_create"):  # A container may have no folder to write in.
            descriptor = os.memfd_create("scoregate-loads")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        os.write(descriptor, array("i", [ABSENT] * processes))
        return cls(descriptor)


class Share:
    """One process's place among them."""

    def __init__(self, loads: Loads, place: int) -> None:
        self._counts, self._place = loads.counts, place

    def report(self, connections: int) -> None:
        self._counts[self._place] = connections

    def is_next(self) -> bool:
        """Whether it has about as few as any. The slack lets a burst be taken in batches."""
        fewest = min(self._counts)
        return self._counts[self._place] <= fewest + fewest // 8
