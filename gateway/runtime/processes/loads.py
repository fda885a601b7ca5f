"""How many connections each proxy process has, in memory that they all share."""

import mmap
import os
import tempfile
from array import array

ABSENT = 2**31 - 1
"""The load of a process that takes no connections."""


def create_load_table(processes: int) -> int:
    """The descriptor of a file with a count for each process, which they all inherit and map."""
    if hasattr(os, "memfd_create"):  # A container may have no folder to write in.
        descriptor = os.memfd_create("scoregate-loads")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.write(descriptor, array("i", [ABSENT] * processes))
    return descriptor


class ProcessLoad:
    """One process's row in the load table."""

    def __init__(self, table: int, index: int) -> None:
        self._counts, self._index = memoryview(mmap.mmap(table, 0)).cast("i"), index

    def report(self, connections: int) -> None:
        self._counts[self._index] = connections

    def is_next(self) -> bool:
        """Whether this process is about the least loaded. The slack lets it accept in batches."""
        fewest = min(self._counts)
        return self._counts[self._index] <= fewest + fewest // 8
