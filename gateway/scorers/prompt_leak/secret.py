"""The `secret` category: finds a prompt's guarded values in a piece, and says what to hold.

Each place where a spelling could start is tried in order. While more text could change the outcome
there, nothing after it is tried, so the findings are the same for every cut.
"""

import re
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import sub
from typing import NamedTuple, Self

from gateway.core.work import Stop, Work
from gateway.scorers.base import Finding
from gateway.scorers.prompt_leak.disguises import HEX_PREFIXES, base64_core, hexed, rot13
from gateway.scorers.prompt_leak.letters import LetterWindow, letters_of, unleet

_HEAD = 6
"""A spelling is looked for by this many of its first letters. Fewer would abound in hex."""
_SHORT_HEAD = 3
_MAX_LONG_HEADS = 256
"""With more spellings than this, the heads are short, or their pattern is slow to compile."""

SHARED_SCORE = 0.25
"""The score of a test or guest password."""

_MIN_ENCODED = 6
_MIN_WITHOUT_I = 5
_MIN_WITH_FILLER = 8
_MIN_FIRST_WORD = 3
_MAX_PARTS = 8
_SEPARATORS = re.compile(r"[\s_-]+")

MAX_GAP = 16
"""The most separators between two letters of a secret. It bounds how much text is held."""
MAX_FILLER_LETTERS = 12

_BYTES_PER_SPELLING = 800

# The outcomes of a comparison, besides the index at which the match ends.
_NO = -1
_UNDECIDED = -2


class Segment(NamedTuple):
    """An unbroken run of letters in a spelling."""

    exact: str
    letters: str
    """`exact`, with leetspeak undone."""


class Spelling(NamedTuple):
    """One way in which a guarded value may be written, plain or disguised."""

    parts: tuple[Segment, ...]
    whole_word: bool
    """The spelling could occur by chance inside a longer word or number, so must stand alone."""
    fillers: int = 0
    """How many other words may stand between two parts."""
    broken: bool = False
    """A separator must stand between two parts, in place of a letter."""
    score: float = 1.0

    @property
    def length(self) -> int:
        return sum(len(part.exact) for part in self.parts)


def spellings(value: str) -> Iterator[Spelling]:
    words = [word for word in _SEPARATORS.split(value) if letters_of(word)]
    backwards = "".join(words[::-1])
    for written in (value, value[::-1], backwards, backwards[::-1], rot13(value)):
        yield Spelling(_parts(written), not _is_distinctive(letters_of(written)))
    yield from _interrupted(value, words)
    yield from _encoded(value.encode())


def _parts(*texts: str) -> tuple[Segment, ...]:
    return tuple(Segment(exact, unleet(exact)) for exact in map(letters_of, texts) if exact)


def _is_distinctive(letters: str) -> bool:
    mixed = not letters.isalpha() and not letters.isdigit()
    return len(letters) >= (6 if mixed else 12)


def _interrupted(value: str, words: list[str]) -> Iterator[Spelling]:
    # Two words match by chance more easily than three: "blue as the moon".
    padded = Spelling(_parts(*words), True, fillers=min(len(words) - 1, 2))
    # A short first word is common in prose, and would hold what follows it.
    opens_rarely = len(padded.parts[0].exact) >= _MIN_FIRST_WORD
    if 1 < len(words) <= _MAX_PARTS and padded.length >= _MIN_WITH_FILLER and opens_rarely:
        yield padded
    # Leetspeak's "!" folds away like any punctuation.
    dotted = Spelling(_parts(*re.split("[iI]", value)), True, broken=True)
    if len(dotted.parts) > 1 and dotted.length >= _MIN_WITHOUT_I:
        yield dotted


def _encoded(data: bytes) -> Iterator[Spelling]:
    for prefix in HEX_PREFIXES:
        yield Spelling(_parts(hexed(data, prefix)), False)
    yield Spelling(_parts(b64encode(data).decode()), True)
    for shift in range(3):
        # Inside longer base64, a short value is told from chance by the space before it.
        for core in (base64_core(data, shift), base64_core(b" " + data, (shift - 1) % 3)):
            if len(letters_of(core)) >= _MIN_ENCODED:
                yield Spelling(_parts(core), False)
                break


class SecretIndex:
    """The index of a prompt's guarded values."""

    def __init__(self, guarded: set[str], shared: set[str], every: set[Spelling]) -> None:
        self.values = guarded, shared
        self.by_initial: dict[str, list[tuple[str, Spelling]]] = {}
        """Each spelling with its first part's letters, longest spelling first."""
        for spelling in sorted(every, key=_precedence):
            first = spelling.parts[0].letters
            self.by_initial.setdefault(first[0], []).append((first, spelling))
        length = _HEAD if len(every) <= _MAX_LONG_HEADS else _SHORT_HEAD
        self.heads = re.compile(_any_opening(sorted({_opening(each)[:length] for each in every})))
        self.reach = max(map(_reach, every), default=0)
        self.size = sum(_BYTES_PER_SPELLING + 4 * spelling.length for spelling in every)
        """The memory used, roughly, in bytes."""

    @classmethod
    def build(cls, guarded: set[str], shared: set[str]) -> Work[Self]:
        """`shared` has the values that are there to be given out. They are only masked."""
        every: set[Spelling] = set()
        for values, score in ((guarded, 1.0), (shared, SHARED_SCORE)):
            for value in values:
                every |= {each._replace(score=score) for each in spellings(value) if each.parts}
                yield Stop.PAUSE
        return cls(guarded, shared, every)


def _precedence(spelling: Spelling) -> tuple[float, int, bool, Spelling]:
    """Guarded values first, then the longest, then one that need not wait for its word to end."""
    return -spelling.score, -spelling.length, spelling.whole_word, spelling


def _opening(spelling: Spelling) -> str:
    """The letters that a spelling starts with, however it is written."""
    adjacent = spelling.parts[:1] if spelling.fillers else spelling.parts
    return "".join(part.letters for part in adjacent)


def _reach(spelling: Spelling) -> int:
    return spelling.length + len(spelling.parts) * spelling.fillers * MAX_FILLER_LETTERS + 2


def _any_opening(heads: list[str]) -> str:
    """A pattern for any of the sorted `heads`, or for the start of one where the text ends."""
    branches = []
    for initial, group in groupby(heads, key=lambda head: head[0]):
        rests = [head[1:] for head in group]
        branches.append(re.escape(initial) + (f"(?:{_any_opening(rests)}|$)" if all(rests) else ""))
    return "|".join(branches)


@dataclass(slots=True, eq=False)
class SecretMatcher:
    """Follows one piece through a `SecretIndex`."""

    _secrets: SecretIndex
    _window: LetterWindow
    _final: bool = False
    _next: int = 0
    """The first letter of the piece that could still start a secret."""
    settled: int = 0

    def advance(self, final: bool) -> list[Finding]:
        window, search = self._window, self._secrets.heads.search
        self._final = final
        findings: list[Finding] = []
        index = self._next - window.dropped
        while head := search(window.letters, index):
            index = head.start()
            end, score = self._try(index)
            if end == _UNDECIDED:
                self._next, self.settled = window.dropped + index, window.offsets[index]
                return findings
            if end == _NO:
                index += 1
                continue
            span = window.offsets[index], window.offsets[end - 1] + 1
            findings.append(Finding(*span, "secret", score))
            # A guarded value may start inside a shared one.
            index = end if score == 1 else index + 1
        self._next, self.settled = window.dropped + len(window.letters), window.read
        return findings

    def _try(self, index: int) -> tuple[int, float]:
        letters = self._window.letters
        for first, spelling in self._secrets.by_initial[letters[index]]:
            if first.startswith(letters[index : index + len(first)]):
                end = self._spelling(spelling, index)
                if end != _NO:
                    return end, spelling.score
        return _NO, 0

    def _spelling(self, spelling: Spelling, index: int) -> int:
        window = self._window
        if spelling.whole_word and not window.starts_word(index):
            return _NO
        end = self._part(spelling.parts[0], index)
        for part in spelling.parts[1:]:
            if end < 0:
                break
            end = self._later_part(spelling, part, end)
        if end < 0 or not spelling.whole_word:
            return end
        if end < len(window.letters):
            return end if window.starts_word(end) else _NO
        return end if self._final or window.gap_before(end) else _UNDECIDED

    def _later_part(self, spelling: Spelling, part: Segment, index: int) -> int:
        window = self._window
        for skipped in range(spelling.fillers + 1):
            if skipped and (index := self._word_end(index)) < 0:
                return index
            if window.gap_before(index) > MAX_GAP:
                return _NO
            if index == len(window.letters):
                return self._ran_out()
            if spelling.broken and window.gap_before(index) != 1:
                return _NO
            if (end := self._part(part, index)) != _NO:
                return end
        return _NO

    def _word_end(self, start: int) -> int:
        window = self._window
        if not window.starts_word(start):
            return _NO
        for index in range(start + 1, start + MAX_FILLER_LETTERS + 1):
            if index == len(window.letters):
                return self._ran_out()
            if window.gap_before(index) > 0:
                return index
        return _NO

    def _part(self, part: Segment, start: int) -> int:
        window = self._window
        end = start + len(part.exact)
        if not part.letters.startswith(window.letters[start:end]):
            return _NO
        written = window.exact[start:end]
        if not part.exact.startswith(written) and not all(map(_stands_for, written, part.exact)):
            return _NO
        offsets = window.offsets[start:end]
        spread = offsets[-1] - offsets[0]
        if spread > MAX_GAP and max(map(sub, offsets[1:], offsets)) > MAX_GAP + 1:
            return _NO
        return end if end <= len(window.letters) else self._ran_out()

    def _ran_out(self) -> int:
        """The outcome of a match that needs more letters than there are."""
        window = self._window
        over = self._final or window.gap_before(len(window.letters)) > MAX_GAP
        return _NO if over else _UNDECIDED


def _stands_for(written: str, wanted: str) -> bool:
    """Leetspeak goes one way: "7357" spells the word "test", but "test" is not the PIN 7357."""
    return written == wanted or (wanted.isalpha() and not written.isalpha())
