"""Tables that remember keys by a few bits of their hashes, so that a key costs about two bytes.

They never miss a key, and now and then claim one that they were not given. So the caller checks
each hit against the prompt's text, and its results do not depend on the hashes.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Self

from gateway.core.work import Stop, Work

BITS = [1 << bit for bit in range(8)]

_KEYS_PER_BUCKET = 8
_KEYS_AT_ONCE = 8192
_SHIFT = 40
_MASK = 0xFFFF


def compact(numbers: Sequence[int]) -> "array[int]":
    """Return the numbers in the narrowest array that holds them."""
    most = max(numbers, default=0)
    return array("B" if most <= 0xFF else "H" if most <= 0xFFFF else "I", numbers)


def bytes_in(*arrays: "array[int]") -> int:
    return sum(len(each) * each.itemsize for each in arrays)


def hash_filter(hashes: Iterable[int], size: int) -> bytearray:
    """Return `size` bytes, a power of two, with `BITS[hash >> 61]` set in byte `hash % size`."""
    flags = bytearray(size)
    for hashed in hashes:
        flags[hashed & size - 1] |= BITS[hashed >> 61]
    return flags


class HashTable:
    """Sixteen bits of each key's hash, in buckets. About one absent key in 8,000 seems present."""

    __slots__ = ("_buckets", "_fingerprints", "_numbers", "_starts")

    def __init__(self, fingerprints: str, starts: "array[int]", numbers: "array[int]") -> None:
        # One character for each key, since `str.find` is the quickest search of part of an array.
        self._fingerprints = fingerprints
        self._starts = starts
        self._buckets = len(starts) - 1
        self._numbers = numbers

    @classmethod
    def build(cls, hashes: Sequence[int], *, numbered: bool) -> Work[Self]:
        """A `numbered` table also keeps each key's place among `hashes`, at twice the size."""
        count = len(hashes) // _KEYS_PER_BUCKET + 1
        buckets = [""] * count
        members: list[list[int]] = [[] for _ in range(count if numbered else 0)]
        for start in range(0, len(hashes), _KEYS_AT_ONCE):
            some = hashes[start : start + _KEYS_AT_ONCE]
            for hashed in some:
                buckets[hashed % count] += chr(hashed >> _SHIFT & _MASK)
            for number, hashed in enumerate(some if numbered else (), start):
                members[hashed % count].append(number)
            yield Stop.PAUSE
        numbers = array("H" if len(hashes) <= 0xFFFF else "I", chain.from_iterable(members))
        return cls("".join(buckets), compact([0, *accumulate(map(len, buckets))]), numbers)

    def may_have(self, hashed: int) -> bool:
        bucket, starts = hashed % self._buckets, self._starts
        wanted = chr(hashed >> _SHIFT & _MASK)
        return self._fingerprints.find(wanted, starts[bucket], starts[bucket + 1]) >= 0

    def numbers(self, hashed: int) -> Iterator[int]:
        """Yield, lowest first, the numbers of the keys that may have this hash."""
        bucket, wanted = hashed % self._buckets, chr(hashed >> _SHIFT & _MASK)
        at, end = self._starts[bucket] - 1, self._starts[bucket + 1]
        while (at := self._fingerprints.find(wanted, at + 1, end)) >= 0:
            yield self._numbers[at]

    @property
    def size(self) -> int:
        """The memory used, in bytes."""
        return 2 * len(self._fingerprints) + bytes_in(self._starts, self._numbers)
