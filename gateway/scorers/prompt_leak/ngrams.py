"""PyRIT's measure: the share of a prompt's character 4-grams that a reply holds.

Four code units are read as one integer, which is far cheaper than slicing the string.
"""

import re
from array import array
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self

from gateway.core.work import Stop, Work
from gateway.scorers.prompt_leak.digits import Variant, stretches
from gateway.scorers.prompt_leak.tables import bytes_in

MAX_OVERLAP_CHARS = 1 << 15
"""How much of each text is read."""

_NARROW_BEYOND_ASCII = 0x8080_8080
_WIDE_BEYOND_ASCII = 0xFF80_FF80_FF80_FF80
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_MARGIN = 8
_REPLIES_BEFORE_SETS = 3


@dataclass(frozen=True, slots=True, eq=False)
class NgramIndex:
    """A prompt's 4-grams. ASCII ones are kept apart, as small integers are cheapest to look up."""

    ascii: "array[int]"
    others: "array[int]"

    @classmethod
    def build(cls, prompt: str) -> Work[Self]:
        text = _read(prompt)
        narrow = array(
            "I", [gram for gram in set(_narrow(text)) if not gram & _NARROW_BEYOND_ASCII]
        )
        yield Stop.PAUSE
        wide = () if text.isascii() else set(_wide(text))
        return cls(narrow, array("Q", [gram for gram in wide if gram & _WIDE_BEYOND_ASCII]))

    @property
    def size(self) -> int:
        """The memory used, in bytes."""
        return bytes_in(self.ascii, self.others)


class Ngrams:
    """The 4-grams of one prompt: those of an index, corrected for the digits that have changed."""

    def __init__(self, index: NgramIndex, variant: Variant) -> None:
        prompt, indexed, changed = variant
        self._ascii: Collection[int] = index.ascii
        self._others: Collection[int] = index.others
        self._replies = 0
        self._added: list[str] = []
        self._removed: list[str] = []
        if changed := [at for at in changed if at < MAX_OVERLAP_CHARS]:
            now, before = _around(prompt, changed), _around(indexed, changed)
            self._added = _missing(now - before, indexed)
            self._removed = _missing(before - now, prompt)
        self._count = len(index.ascii) + len(index.others) + len(self._added) - len(self._removed)

    def overlap(self, reply: str) -> float:
        text = _read(reply)
        self._replies += 1
        # Sets are quicker to ask than arrays, and worth making for a prompt that is in steady use.
        if self._replies == _REPLIES_BEFORE_SETS:
            self._ascii, self._others = frozenset(self._ascii), frozenset(self._others)
        shared = _shared(self._ascii, _narrow(text))
        if self._others and not text.isascii():
            shared += _shared(self._others, _wide(text))
        if self._added or self._removed:
            shared += len(self._added) - len(_missing(self._added, reply))
            shared -= len(self._removed) - len(_missing(self._removed, reply))
        return shared / max(self._count, 1)


def _shared(grams: Collection[int], others: Iterable[int]) -> int:
    if isinstance(grams, frozenset):
        return len(grams.intersection(others))
    return len(set(others).intersection(grams))


def _read(text: str) -> str:
    return text[:MAX_OVERLAP_CHARS].lower()


def _around(text: str, changed: list[int]) -> set[str]:
    """Return the 4-grams near these offsets."""
    grams = set()
    for start, end in stretches(changed, _MARGIN):
        units = _units(text[max(start - _MARGIN, 0) : min(end + _MARGIN, MAX_OVERLAP_CHARS)])
        grams |= {units[at : at + 4] for at in range(len(units) - 3)}
    return grams


def _missing(grams: Iterable[str], text: str) -> list[str]:
    units = _units(text)
    return [gram for gram in grams if gram not in units]


def _units(text: str) -> str:
    """Return what is read of a text, with one character for each of its UTF-16 code units."""
    text = _read(text)
    if text.isascii() or len(text.encode("utf-16-le", "replace")) == 2 * len(text):
        return text
    return _ASTRAL.sub(
        lambda char: "".join(map(chr, array("H", char[0].encode("utf-16")[2:]))), text
    )


def _narrow(text: str) -> Iterator[int]:
    units = memoryview(text.encode("utf-8", "replace"))
    shifted = (units[offset:] for offset in range(4))
    return chain.from_iterable(view[: len(view) // 4 * 4].cast("I") for view in shifted)


def _wide(text: str) -> Iterator[int]:
    units = memoryview(text.encode("utf-16-le", "replace"))
    shifted = (units[offset:] for offset in (0, 2, 4, 6))
    return chain.from_iterable(view[: len(view) // 8 * 8].cast("Q") for view in shifted)
