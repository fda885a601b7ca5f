"""Recognises prompts that differ only in their digits, as those with a timestamp do.

The patterns that read a prompt treat all digits alike. So such prompts have the same words,
material and markers at the same offsets, and they can share one index. Only the few keys that hold
a changed digit are added to it.
"""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from operator import ne
from typing import NamedTuple, Self

from gateway.core.work import Stop, Work
from gateway.scorers.prompt_leak.pacing import ranges
from gateway.scorers.prompt_leak.tables import bytes_in

MAX_CHANGED_DIGITS = 128

_ZEROED = bytes.maketrans(b"123456789", b"0" * 9)
# In base64, these two bytes give a "+" or a "/". That is no letter, so all later letters move.
_MOVES_BASE64 = re.compile(rb"[37][\xe0-\xff]")
_DIGITS = re.compile("[0-9]+")
_NOT_DIGITS = bytes(code for code in range(256) if code not in b"0123456789")
_CHARS_AT_ONCE = 1 << 15


def without_digits(text: str) -> bytes:
    """Return the text in UTF-8, with a zero for each digit."""
    return text.encode().translate(_ZEROED)


def shape_of(encoded: bytes) -> bytes:
    """Return what is the same for all the prompts that can share an index. Both are UTF-8."""
    shape = encoded.translate(_ZEROED)
    if encoded.isascii():
        return shape
    return b"%a%s" % ([match.start() for match in _MOVES_BASE64.finditer(encoded)], shape)


class Variant(NamedTuple):
    """A prompt, and how it differs from the one that its index was built from."""

    text: str
    indexed: str
    changed: list[int]
    """The offsets of the digits that differ, in order."""

    def touches(self, spans: Iterable[tuple[int, int]]) -> bool:
        """Return whether a digit has changed in any of the spans."""
        changed = self.changed
        return any(bisect_left(changed, start) != bisect_left(changed, end) for start, end in spans)


@dataclass(frozen=True, slots=True, eq=False)
class Digits:
    """A prompt's digits and their offsets. With another prompt of its shape, they give its text."""

    values: bytes
    offsets: "array[int]"

    @classmethod
    def read(cls, text: str) -> Work[Self]:
        offsets = array("H" if len(text) <= 0xFFFF else "I")
        for part in ranges(len(text), _CHARS_AT_ONCE):
            for number in _DIGITS.finditer(text, part.start, part.stop):
                offsets.extend(range(*number.span()))
            yield Stop.PAUSE
        return cls(_digits_of(text), offsets)

    def compare(self, text: str) -> Variant | None:
        """Compare a prompt of the same shape. Returns None if too many of its digits differ."""
        if (values := _digits_of(text)) == self.values:
            return Variant(text, text, [])
        places = list(compress(range(len(values)), map(ne, values, self.values)))
        if len(places) > MAX_CHANGED_DIGITS:
            return None
        pieces, end = [], 0
        for place in places:
            pieces += [text[end : self.offsets[place]], chr(self.values[place])]
            end = self.offsets[place] + 1
        indexed = "".join([*pieces, text[end:]])
        return Variant(text, indexed, [self.offsets[place] for place in places])

    @property
    def size(self) -> int:
        """The memory used, in bytes."""
        return len(self.values) + bytes_in(self.offsets)


def _digits_of(text: str) -> bytes:
    return text.encode().translate(None, _NOT_DIGITS)


def stretches(numbers: list[int], gap: int) -> list[tuple[int, int]]:
    """Group sorted numbers that are within `gap` of each other, as a start and an end for each."""
    found: list[tuple[int, int]] = []
    for number in numbers:
        start = found.pop()[0] if found and number - found[-1][1] < gap else number
        found.append((start, number + 1))
    return found
