"""Long computations as generators that pause, so that one exchange cannot stall the others."""

from collections.abc import Generator
from enum import Enum

_SLICE_EFFORT = 8 * 1024
"""A neighbour's event takes several turns of the event loop, and waits for a slice in each."""


class Stop(Enum):
    """Why a computation has handed control back."""

    PAUSE = "there is more work, once other exchanges have run"
    INPUT = "it needs more input"
    DONE = "it is over"


type Work[T] = Generator[Stop, None, T]


class TimeSlice:
    """Counts the work done since the last pause. One unit is the cost of scanning a character."""

    def __init__(self) -> None:
        self.effort = 0

    def spend(self, effort: int) -> bool:
        """Count this much. Returns True when the caller should pause."""
        self.effort += effort
        if self.effort < _SLICE_EFFORT:
            return False
        self.restart()
        return True

    def restart(self) -> None:
        self.effort = 0


def run_to_end[T](work: Work[T]) -> T:
    """Run a computation that needs no input, without pausing."""
    try:
        while True:
            next(work)
    except StopIteration as finished:
        result: T = finished.value
        return result
