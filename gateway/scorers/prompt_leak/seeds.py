"""Says where a seed, which is sixteen letters, first stands in the prompt or in a disguise of it.

Together the disguises are over twenty times as long as the prompt. So the index keeps only the
seeds' hashes, and a disguise is written out again when a reply seems to hold one of its seeds.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Self

from gateway.core.work import Stop, Work
from gateway.scorers.prompt_leak.digits import Variant, stretches
from gateway.scorers.prompt_leak.disguises import DISGUISES, PLAIN, Disguise
from gateway.scorers.prompt_leak.letters import letters_of, unleet
from gateway.scorers.prompt_leak.pacing import ranges
from gateway.scorers.prompt_leak.tables import BITS, HashTable, bytes_in, compact, hash_filter
from gateway.scorers.prompt_leak.words import Words

SEED = 16
# Strides are odd, so within `step * stride` letters of a run some probe falls on some seed.
_STEP = 4
# A long prompt is indexed more thinly, which bounds the work, and probed at every letter instead.
_DENSE_LETTERS = 1 << 14
_MAX_STRIDE = 24
# No reply folds to this, so no run crosses it.
_BARRIER = "\0"

_AT_ONCE = 4096
_FILTER_BYTES_PER_SEED = 2
_MAX_FILTER_BYTES = 1 << 15
_MARGIN_WORDS = 7
# A few more than a seed, since base64's letters at the edge of a stretch depend on its neighbours.
_MARGIN_LETTERS = SEED + 4


@dataclass(frozen=True, slots=True, eq=False)
class SeedIndex:
    """The hashes of the seeds: first the prompt's own, and then those of each disguise."""

    words: Words
    starts: "array[int]"
    """The letter at which each word starts."""
    step: int
    """How many letters apart a reply is probed."""
    strides: tuple[int, ...]
    """How many letters apart the seeds are, in the prompt and in each disguise."""
    table: HashTable
    firsts: tuple[int, ...]
    """The number of the first seed of each. A short prompt has none, as it is quick to search."""
    flags: bytearray
    """A `hash_filter` of the seeds, which is quicker to ask than the table."""

    @classmethod
    def build(cls, text: str, words: Words) -> Work[Self]:
        lengths: list[int] = []
        for numbers in ranges(len(words.kinds), _AT_ONCE):
            lengths += map(len, map(letters_of, words.written(text, numbers)))
            yield Stop.PAUSE
        starts = compact(list(accumulate(lengths, initial=len(_BARRIER)))[:-1])
        stride = min(sum(lengths) // _DENSE_LETTERS + 1, _MAX_STRIDE)
        step = _STEP if stride == 1 else 1
        strides = (stride, *(disguise.stride * (_STEP // step) for disguise in DISGUISES))
        hashes, firsts = array("q"), []
        chosen = words.written(text, words.worth_disguising)
        for disguise, apart in zip((None, *DISGUISES), strides, strict=True):
            letters = _letters(disguise, chosen) if disguise else _plain_letters(text, words)
            firsts.append(len(hashes))
            places = range(0, len(letters) + 1 - SEED, apart)
            for first in range(0, len(places), _AT_ONCE):
                part = places[first : first + _AT_ONCE]
                hashes.extend([hash(letters[at : at + SEED]) for at in part])
                yield Stop.PAUSE
        # Past the limit, a filter would cost too much memory, so it is one byte that passes all.
        size = min(1 << (_FILTER_BYTES_PER_SEED * len(hashes)).bit_length(), _MAX_FILTER_BYTES)
        flags = hash_filter(hashes, size) if len(hashes) < size else bytearray(b"\xff")
        table = yield from HashTable.build(hashes, numbered=stride > 1)
        return cls(words, starts, step, strides, table, (*firsts,) if stride > 1 else (), flags)

    @property
    def size(self) -> int:
        """The memory used, roughly, in bytes."""
        return self.table.size + len(self.flags) + bytes_in(self.starts)


def _plain_letters(text: str, words: Words) -> str:
    return unleet(letters_of(text[words.bounds[0] :]))


def _letters(disguise: Disguise, words: list[str]) -> str:
    return unleet(letters_of(disguise.write(words)))


class Section:
    """The letters of the prompt, or of one disguise of it, between two barriers."""

    def __init__(self, index: SeedIndex, text: str, disguise: Disguise | None, chosen: list[str]):
        self._index, self._disguise, self._chosen = index, disguise, chosen
        letters = _letters(disguise, chosen) if disguise else _plain_letters(text, index.words)
        self.letters = f"{_BARRIER}{letters}{_BARRIER}"
        self.disguised = bool(disguise and not disguise.resembles_plain)
        """No honest reply could match these letters."""

    @cached_property
    def _words(self) -> tuple[Sequence[int], Sequence[int]]:
        """The letter at which each word starts, and each word's number in the prompt."""
        index, disguise = self._index, self._disguise
        if not disguise:
            return index.starts, range(len(index.starts))
        order = -1 if disguise.backwards else 1
        starts = array("I", accumulate(disguise.lengths(self._chosen)[::order], initial=1))
        return starts[:-1], index.words.worth_disguising[::order]

    def words_within(self, start: int, end: int) -> Sequence[int]:
        """The numbers of the prompt's words that begin among these letters."""
        starts, numbers = self._words
        return numbers[bisect_left(starts, start) : bisect_left(starts, end)]

    def word_at(self, index: int) -> int:
        starts, numbers = self._words
        return numbers[bisect_right(starts, index) - 1]


class Seeds:
    """The seeds of one prompt: those of an index, and those that hold a changed digit."""

    def __init__(self, index: SeedIndex, variant: Variant) -> None:
        self._index, self._text = index, variant.text
        self._sections: dict[int, Section] = {}
        self.step = index.step
        self.reach = max(index.strides) * index.step
        """How far before its first hit a run may have begun."""
        self._added: set[int] = set()
        """The hash of every sixteen letters around a change, in the prompt and in each disguise."""
        if variant.changed:
            self._added.update(map(hash, _changed_seeds(index.words, variant)))

    def first(self, letters: str, probes: range) -> tuple[int, Section, int] | None:
        """Return the first of the probes at which a seed starts, and that seed's first place."""
        flags, may_have, added = self._index.flags, self._index.table.may_have, self._added
        last = len(flags) - 1
        for probe in probes:
            hashed = hash(letters[probe : probe + SEED])
            passes = (byte := flags[hashed & last]) and byte & BITS[hashed >> 61]
            if (passes and may_have(hashed)) or (added and hashed in added):  # noqa: SIM102
                if place := self._place(letters[probe : probe + SEED]):
                    return probe, *place
        return None

    def _place(self, seed: str) -> tuple[Section, int] | None:
        index, hashed = self._index, hash(seed)
        if hashed in self._added or not index.firsts:
            return self._search(seed)
        for number in index.table.numbers(hashed):
            which = bisect_right(index.firsts, number) - 1
            at = len(_BARRIER) + (number - index.firsts[which]) * index.strides[which]
            if (section := self._section(which)).letters.startswith(seed, at):
                return section, at
        return None

    def _search(self, seed: str) -> tuple[Section, int] | None:
        for which, stride in enumerate(self._index.strides):
            section, at = self._section(which), 0
            while (at := section.letters.find(seed, at)) >= 0:
                if not (short := (len(_BARRIER) - at) % stride):
                    return section, at
                at += short
        return None

    def _section(self, which: int) -> Section:
        if which not in self._sections:
            disguise, chosen = (DISGUISES[which - 1], self._chosen) if which else (None, [])
            self._sections[which] = Section(self._index, self._text, disguise, chosen)
        return self._sections[which]

    @cached_property
    def _chosen(self) -> list[str]:
        words = self._index.words
        return words.written(self._text, words.worth_disguising)


def _changed_seeds(words: Words, variant: Variant) -> Iterator[str]:
    """Yield every sixteen letters that a changed digit affects, plain and in each disguise."""
    numbers = sorted({words.at(offset) for offset in variant.changed})
    chosen = words.worth_disguising
    places = [bisect_left(chosen, number) for number in numbers if number in chosen]
    for among, changed, disguises in (
        (range(len(words.kinds)), numbers, [PLAIN]),
        (chosen, places, DISGUISES),
    ):
        for start, end in stretches(changed, _MARGIN_WORDS):
            waiting, margin = list(disguises), _MARGIN_WORDS
            # The margin grows until it holds a seed's length in every disguise.
            while waiting:
                near = among[max(start - margin, 0) : end + margin]
                now, before = (
                    words.written(variant.text, near),
                    words.written(variant.indexed, near),
                )
                cut = start > margin, end + margin < len(among)
                found = [(each, _changed_letters(each, now, before, cut)) for each in waiting]
                waiting, margin = [each for each, letters in found if letters is None], margin * 4
                for _, letters in found:
                    if letters:
                        yield from [
                            letters[at : at + SEED] for at in range(len(letters) + 1 - SEED)
                        ]


def _as_integer(letters: str) -> int:
    return int.from_bytes(letters.encode("utf-32-le"), "little")


def _changed_letters(
    disguise: Disguise, now: list[str], before: list[str], cut: tuple[bool, bool]
) -> str | None:
    """Return the letters that differ, with the rest of their seeds. None if that needs more words.

    `cut` says whether the prompt has more words before these, and after them.
    """
    letters = _letters(disguise, now)
    # As integers, the two differ in the bits of the letters that differ, at 32 bits to a letter.
    differ = _as_integer(letters) ^ _as_integer(_letters(disguise, before))
    if not differ:
        return ""
    start, end = ((differ & -differ).bit_length() - 1) // 32, (differ.bit_length() + 31) // 32
    cut_start, cut_end = cut[::-1] if disguise.backwards else cut
    if (cut_start and start < _MARGIN_LETTERS) or (
        cut_end and end + _MARGIN_LETTERS > len(letters)
    ):
        return None
    return letters[max(start + 1 - SEED, 0) : end - 1 + SEED]
