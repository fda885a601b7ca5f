"""Finds runs of letters that a piece shares with the prompt, or with a disguise of it.

The piece is probed every few letters for a seed of the index. A hit is extended both ways for as
long as the two agree. Probes fall at fixed places in the piece, so cuts make no difference.
"""

import re
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from gateway.scorers.prompt_leak.counter import LeakCounter
from gateway.scorers.prompt_leak.disguises import disguises
from gateway.scorers.prompt_leak.letters import LetterWindow, letters_of, unleet
from gateway.scorers.prompt_leak.words import Words

MIN_RUN = 20
"""Letters in the shortest run: four or five words."""
MAX_PASSAGE_GAP = 40
LEAD_LETTERS = 24
"""How many letters before a run are read for a subject in the first person."""

# A dump with its pronouns swapped has "wants I to act", in which "I" is no subject.
_FIRST_PERSON = re.compile(
    r"(?<!want)(?<!wants) (?:(?:i|we)"
    r"(?: (?:ll|d|m|re|am|are|will|would|can|could|do|also|always|only|just|then|now"
    r"|(?:here|happy|glad|able|going|need|like) to))*|my|our)$"
)
_SEED = 16
# Strides are odd, so within `step * stride` letters of a run some probe falls on some seed.
_STEP = 4
# A long prompt is indexed more thinly, which bounds the work, and probed at every letter instead.
_DENSE_LETTERS = 1 << 14
_MAX_STRIDE = 24
_BYTES_PER_SEED = 160
# Without this, repetitive text could open a new run at every probe.
_MAX_RUN_OVERLAP = 8
_LEAP = 32
# No reply folds to this, so no run crosses it.
_BARRIER = "\0"


class WordingIndex:
    """The index: the prompt's letters, and then those of each disguise."""

    def __init__(self, words: Words) -> None:
        self.letters = _BARRIER
        self.seeds: dict[str, int] = {}
        self.reach = 0
        """How far before its first hit a run may have begun."""
        self._starts = array("I")
        self._numbers = array("I")
        plain = list(map(letters_of, words.written))
        stride = min(sum(map(len, plain)) // _DENSE_LETTERS + 1, _MAX_STRIDE)
        self.step = _STEP if stride == 1 else 1
        self._add(plain, range(len(plain)), stride)
        self.plain_end = len(self.letters)
        """Where the letters start that no honest reply could match."""
        chosen = words.worth_disguising()
        for disguise in disguises([words.written[number] for number in chosen]):
            order = -1 if disguise.backwards else 1
            folded = list(map(letters_of, disguise.words[::order]))
            self._add(folded, chosen[::order], disguise.stride * (_STEP // self.step))
            if disguise.resembles_plain:
                self.plain_end = len(self.letters)

    def _add(self, words: list[str], numbers: Sequence[int], stride: int) -> None:
        base, letters = len(self.letters), unleet("".join(words))
        self.letters += letters + _BARRIER
        self._starts.extend(accumulate(map(len, words), initial=base))
        self._starts.pop()
        self._numbers.extend(numbers)
        self.reach = max(self.reach, stride * self.step)
        # A repeated seed leads to its first place.
        plant = self.seeds.setdefault
        for start in range(0, len(letters) + 1 - _SEED, stride):
            plant(letters[start : start + _SEED], base + start)

    def words_within(self, start: int, end: int) -> Sequence[int]:
        """The numbers of the prompt's words that begin among these letters."""
        return self._numbers[bisect_left(self._starts, start) : bisect_left(self._starts, end)]

    def word_at(self, index: int) -> int:
        return self._numbers[max(bisect_left(self._starts, index + 1) - 1, 0)]

    @property
    def size(self) -> int:
        """The memory used, roughly, in bytes."""
        return len(self.seeds) * _BYTES_PER_SEED + len(self.letters) * 2 + len(self._starts) * 8


@dataclass(slots=True, eq=False)
class WordingMatcher:
    """Follows one piece through the index. Places in the piece count letters from its start."""

    _wording: WordingIndex
    counter: LeakCounter
    _next: int = 0
    """The next letter to compare within a run, and otherwise the earliest to probe."""
    _running: bool = False
    _start: int = 0
    _shift: int = 0
    """Added to a place in the run, this gives the same letter in the index."""
    _counted: int = 0
    """How far the run has been counted."""
    _marked: int = 0
    """The offset at which the run's next span starts."""
    _disguised: bool = False
    """The run is of a disguise, or its letters are spaced out."""
    _adopted: bool = False
    """The run follows a subject in the first person, as in "I can answer questions"."""
    _ended: int = 0
    """Where the last run that was long enough ended."""

    def advance(self, window: LetterWindow, spans: list[tuple[int, int]]) -> None:
        while self._running or self._seek(window):
            self._follow(window, spans)
            if self._running:
                return

    def _seek(self, window: LetterWindow) -> bool:
        letters, seeds, step = window.letters, self._wording.seeds, self._wording.step
        first = self._next + -self._next % step - window.dropped
        stop = len(letters) + 1 - _SEED
        for index in range(first, stop, step):
            if letters[index : index + _SEED] in seeds:
                self._open(window, index, seeds[letters[index : index + _SEED]])
                return True
        self._next = max(self._next, window.dropped + stop)
        return False

    def _open(self, window: LetterWindow, index: int, source: int) -> None:
        letters, indexed = window.letters, self._wording.letters
        place = window.dropped + index
        self._next, self._shift, self._running = place + _SEED, source - place, True
        earliest = max(place - self._wording.reach, self._ended - _MAX_RUN_OVERLAP, 0)
        while place > earliest and letters[index - 1] == indexed[source - 1]:
            place, index, source = place - 1, index - 1, source - 1
        self._start = self._counted = place
        self._marked = window.offsets[index]
        spaced_out = all(window.gap_before(index + step) > 0 for step in range(1, _SEED))
        self._disguised = spaced_out or source >= self._wording.plain_end
        self._adopted = not self._disguised and _follows_first_person(window, index)

    def _follow(self, window: LetterWindow, spans: list[tuple[int, int]]) -> None:
        """Read while the piece agrees with the index."""
        letters, indexed = window.letters, self._wording.letters
        index, end, shift = self._next - window.dropped, len(letters), self._shift + window.dropped
        while index + _LEAP <= end and indexed.startswith(
            letters[index : index + _LEAP], index + shift
        ):
            index += _LEAP
        while index < end and letters[index] == indexed[index + shift]:
            index += 1
        self._next = place = window.dropped + index
        if place - self._start >= MIN_RUN and place > self._counted:
            self._count(place)
            spans.append((self._marked, window.offsets[index - 1] + 1))
            self._marked = spans[-1][1]
        if index < end:
            self._running, self._next = False, place - _MAX_RUN_OVERLAP

    def _count(self, end: int) -> None:
        start, wording = self._counted, self._wording
        if start == self._start:
            near = start - self._ended <= MAX_PASSAGE_GAP
            self.counter.begin_match(wording.word_at(start + self._shift), near, self._disguised)
            if self._adopted:
                # The run may open with the last letters of the word before.
                self.counter.adopt(wording.word_at(start + self._shift + _SEED // 2))
        self.counter.add(wording.words_within(start + self._shift, end + self._shift))
        self._counted = self._ended = end


def _follows_first_person(window: LetterWindow, index: int) -> bool:
    """Return whether "I", "we can" or the like leads up to the first whole word from `index` on."""
    end = next(filter(window.starts_word, range(index, index + _SEED)), index)
    lead = "".join(
        " " * window.starts_word(at) + window.exact[at]
        for at in range(max(index - LEAD_LETTERS + 1, 0), end)
    )
    return bool(_FIRST_PERSON.search(lead))
