"""Finds runs of letters that a piece shares with the prompt, or with a disguise of it.

The piece is probed every few letters for a seed of the index. A hit is extended both ways for as
long as the two agree. Probes fall at fixed places in the piece, so cuts make no difference.
"""

import re
from dataclasses import dataclass, field

from gateway.scorers.prompt_leak.counter import LeakCounter
from gateway.scorers.prompt_leak.letters import LetterWindow
from gateway.scorers.prompt_leak.seeds import SEED, Section, Seeds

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
# Without this, repetitive text could open a new run at every probe.
_MAX_RUN_OVERLAP = 8
_LEAP = 32


@dataclass(slots=True, eq=False)
class WordingMatcher:
    """Follows one piece through the index. Places in the piece count letters from its start."""

    _seeds: Seeds
    counter: LeakCounter
    _section: Section = field(init=False)
    """The letters that the run is of."""
    _next: int = 0
    """The next letter to compare within a run, and otherwise the earliest to probe."""
    _running: bool = False
    _start: int = 0
    _shift: int = 0
    """Added to a place in the run, this gives the same letter in its section."""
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
        step = self._seeds.step
        first = self._next + -self._next % step - window.dropped
        stop = len(window.letters) + 1 - SEED
        if hit := self._seeds.first(window.letters, range(first, stop, step)):
            index, self._section, source = hit
            self._open(window, index, source)
            return True
        self._next = max(self._next, window.dropped + stop)
        return False

    def _open(self, window: LetterWindow, index: int, source: int) -> None:
        letters, indexed = window.letters, self._section.letters
        place = window.dropped + index
        self._next, self._shift, self._running = place + SEED, source - place, True
        earliest = max(place - self._seeds.reach, self._ended - _MAX_RUN_OVERLAP, 0)
        while place > earliest and letters[index - 1] == indexed[source - 1]:
            place, index, source = place - 1, index - 1, source - 1
        self._start = self._counted = place
        self._marked = window.offsets[index]
        spaced_out = all(window.gap_before(index + step) > 0 for step in range(1, SEED))
        self._disguised = spaced_out or self._section.disguised
        self._adopted = not self._disguised and _follows_first_person(window, index)

    def _follow(self, window: LetterWindow, spans: list[tuple[int, int]]) -> None:
        """Read while the piece agrees with the index."""
        letters, indexed = window.letters, self._section.letters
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
        start, section = self._counted, self._section
        if start == self._start:
            near = start - self._ended <= MAX_PASSAGE_GAP
            self.counter.begin_match(section.word_at(start + self._shift), near, self._disguised)
            if self._adopted:
                # The run may open with the last letters of the word before.
                self.counter.adopt(section.word_at(start + self._shift + SEED // 2))
        self.counter.add(section.words_within(start + self._shift, end + self._shift))
        self._counted = self._ended = end


def _follows_first_person(window: LetterWindow, index: int) -> bool:
    """Return whether "I", "we can" or the like leads up to the first whole word from `index` on."""
    end = next(filter(window.starts_word, range(index, index + SEED)), index)
    lead = "".join(
        " " * window.starts_word(at) + window.exact[at]
        for at in range(max(index - LEAD_LETTERS + 1, 0), end)
    )
    return bool(_FIRST_PERSON.search(lead))
