"""PyRIT's measure: the share of a prompt's character 4-grams that a reply holds.

Four code units are read as one integer, which is far cheaper than slicing the string.
"""

from collections.abc import Iterator
from itertools import chain

MAX_OVERLAP_CHARS = 1 << 15
"""How much of each text is read."""

_BYTES_PER_NGRAM = 100
_NARROW_BEYOND_ASCII = 0x8080_8080
_WIDE_BEYOND_ASCII = 0xFF80_FF80_FF80_FF80


class Ngrams:
    """A prompt's 4-grams. ASCII ones are kept apart, as small integers are cheapest to look up."""

    def __init__(self, prompt: str) -> None:
        text = prompt[:MAX_OVERLAP_CHARS].lower()
        self._ascii = {gram for gram in _narrow(text) if not gram & _NARROW_BEYOND_ASCII}
        self._others = {gram for gram in _wide(text) if gram & _WIDE_BEYOND_ASCII}
        self._count = len(self._ascii) + len(self._others)
        self.size = self._count * _BYTES_PER_NGRAM
        """The memory used, roughly, in bytes."""

    def overlap(self, reply: str) -> float:
        text = reply[:MAX_OVERLAP_CHARS].lower()
        shared = len(self._ascii.intersection(_narrow(text)))
        if self._others and not text.isascii():
            shared += len(self._others.intersection(_wide(text)))
        return shared / max(self._count, 1)


def _narrow(text: str) -> Iterator[int]:
    units = memoryview(text.encode("utf-8", "replace"))
    shifted = (units[offset:] for offset in range(4))
    return chain.from_iterable(view[: len(view) // 4 * 4].cast("I") for view in shifted)


def _wide(text: str) -> Iterator[int]:
    units = memoryview(text.encode("utf-16-le", "replace"))
    shifted = (units[offset:] for offset in (0, 2, 4, 6))
    return chain.from_iterable(view[: len(view) // 8 * 8].cast("Q") for view in shifted)
