"""The CPU and memory of a process and its descendants, from Linux."""

import os
import time
from contextlib import suppress
from pathlib import Path

MB = 1_000_000


def _family(pid: int) -> list[int]:
    found = [pid]
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in listing.read_text().split():
                found += _family(int(child))
    return found


def cpu_seconds(pid: int) -> float:
    """User and system time, including that of threads and children that have ended."""
    total = 0.0
    for member in _family(pid):
        with suppress(OSError):
            # The id that clock_getcpuclockid(3) gives. /proc counts in steps of 10 ms.
            total += time.clock_gettime(~member << 3 | 2)
            fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
            total += (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    return total


def resident_mb(pid: int, *, peak: bool = False) -> float:
    key, total = "VmHWM:" if peak else "VmRSS:", 0
    for member in _family(pid):
        with suppress(OSError):
            lines = Path(f"/proc/{member}/status").read_text().splitlines()
            total += sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(key))
    return total / MB
