"""Pauses in the work on a new prompt, so that a long one does not stall other exchanges."""

from collections.abc import Iterable, Iterator
from itertools import batched

from gateway.core.work import Stop, Work


def collect[T](items: Iterable[T], at_once: int) -> Work[list[T]]:
    """Return the items as a list, and pause after every `at_once` of them."""
    collected: list[T] = []
    for batch in batched(items, at_once):
        collected += batch
        if len(batch) == at_once:
            yield Stop.PAUSE
    return collected


def ranges(length: int, at_once: int) -> Iterator[range]:
    """Cut `range(length)` into parts of `at_once` numbers."""
    return (range(start, min(start + at_once, length)) for start in range(0, length, at_once))
