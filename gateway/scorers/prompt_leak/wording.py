"""The `text` category: how much of the prompt's wording a piece reproduces.

A run starts where the reply's last `SEED` letters stand in the prompt, and lasts while the two
agree. Runs that follow each other closely in both texts form a passage, so an edited or
reformatted dump counts as one. Each word of the prompt counts once, however often it is repeated.
"""

from collections.abc import Iterable

from gateway.scorers.base import Finding
from gateway.scorers.prompt_leak.letters import Window, words_of

SEED = 20
"""Letters in the shortest run: four or five words."""
LEAK_WORDS = 16
"""A passage this long scores 0.5, and one twice as long scores 1."""
CHANCE_WORDS = 6
"""Honest replies echo phrases this long, so further passages count only for what exceeds it."""
WHOLE_SHARE = 0.9
"""This share of a prompt scores 0.5 however short it is. "I am" for "You are" stays below it."""
MAX_PASSAGE_GAP = 40

# A long prompt is indexed at intervals, which bounds the work at the cost of its shortest runs.
_DENSE_LETTERS = 1 << 14
_MAX_STRIDE = 24
_BYTES_PER_SEED = 160
# Without this, repetitive text could open a new run at every letter.
_MAX_RUN_OVERLAP = SEED // 2
# No reply folds to this, so no run crosses it.
_BARRIER = "\0"


class Wording:
    """The index of a prompt's protected stretches."""

    def __init__(self, stretches: Iterable[str]) -> None:
        worded = [words_of(stretch) for stretch in stretches]
        self.words = sum(map(len, worded))
        self.letters = "".join("".join(words) + _BARRIER for words in worded)
        self.word_starts = b"\0".join(map(_word_starts, worded))
        self.stride = min(len(self.letters) // _DENSE_LETTERS + 1, _MAX_STRIDE)
        # Backwards, so that a repeated seed leads to its first place.
        starts = reversed(range(0, len(self.letters) - SEED, self.stride))
        self.seeds = {self.letters[start : start + SEED]: start for start in starts}

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        return len(self.seeds) * _BYTES_PER_SEED + len(self.letters) * 3


def _word_starts(words: list[str]) -> bytes:
    """One byte per letter: 1 where a word begins."""
    return b"".join([b"\1".ljust(len(word), b"\0") for word in words])


class Tally:
    """Turns the prompt's words that were matched into a value, which never falls."""

    __slots__ = ("_amount", "_longest", "_passage", "_seen", "_wording", "value")

    def __init__(self, wording: Wording) -> None:
        self._wording = wording
        self._seen: set[int] = set()
        self._passage = 0
        self._longest = 0
        self._amount = 0
        self.value = 0.0

    def begin_passage(self) -> None:
        self._passage = 0

    def add(self, start: int, end: int) -> None:
        """Count the words that begin among the prompt's letters `start` to `end`."""
        find = self._wording.word_starts.find
        word = find(1, start, end)
        while word >= 0 and self.value < 1:
            if word not in self._seen:
                self._count(word)
            word = find(1, word + 1, end)

    def _count(self, word: int) -> None:
        self._seen.add(word)
        self._passage += 1
        if self._passage > min(self._longest, CHANCE_WORDS):
            self._amount += 1
        self._longest = max(self._longest, self._passage)
        self.value = self._amount / (2 * LEAK_WORDS)
        share = len(self._seen) / self._wording.words
        if share >= WHOLE_SHARE:
            self.value = max(self.value, 1 - 0.5 * (1 - share) / (1 - WHOLE_SHARE))


class WordingMatcher:
    """Follows one piece through the prompt."""

    __slots__ = ("_cursor", "_ended", "_marked", "_tally", "_wording", "reach")

    def __init__(self, wording: Wording) -> None:
        self._wording = wording
        self._tally = Tally(wording)
        self.reach = SEED + wording.stride
        self._cursor: int | None = None
        """Within a run, the index of the prompt's next letter."""
        self._marked = 0
        """Within a run, the offset at which its next finding starts."""
        self._ended = (0, 0)
        """Where the last run ended, in the piece's letters and in the prompt's."""

    def advance(self, window: Window, findings: list[Finding]) -> None:
        index, end = window.fresh, len(window.letters)
        while index < end:
            if self._cursor is None:
                index = self._seek(window, index)
            if self._cursor is not None:
                index = self._follow(window, index, self._cursor, findings)

    def _seek(self, window: Window, index: int) -> int:
        """Read until a run opens, and give the index of its first letter."""
        letters, seeds = window.letters, self._wording.seeds
        earliest = self._ended[0] - window.dropped - _MAX_RUN_OVERLAP
        for start in range(max(index + 1 - SEED, earliest, 0), len(letters) + 1 - SEED):
            if letters[start : start + SEED] in seeds:
                return self._open(window, start, seeds[letters[start : start + SEED]])
        return len(letters)

    def _open(self, window: Window, start: int, source: int) -> int:
        letters, prompt = window.letters, self._wording.letters
        for _ in range(min(self._wording.stride - 1, start, source)):
            if letters[start - 1] != prompt[source - 1]:
                break
            start, source = start - 1, source - 1
        in_piece, in_prompt = self._ended
        if max(window.dropped + start - in_piece, abs(source - in_prompt)) > MAX_PASSAGE_GAP:
            self._tally.begin_passage()
        self._cursor, self._marked = source, window.offsets[start]
        return start

    def _follow(self, window: Window, start: int, source: int, findings: list[Finding]) -> int:
        """Read while the piece agrees with the prompt, and give the index at which it stopped."""
        letters, prompt = window.letters, self._wording.letters
        index, cursor, end = start, source, len(letters)
        while index < end and letters[index] == prompt[cursor]:
            index += 1
            cursor += 1
        if index > start:
            self._tally.add(source, cursor)
            self._mark(window.offsets[index - 1] + 1, findings)
        self._cursor = cursor if index == end else None
        self._ended = (window.dropped + index, cursor)
        return index

    def _mark(self, end: int, findings: list[Finding]) -> None:
        start = self._marked
        if findings and findings[-1].end >= start:
            start = min(start, findings.pop().start)
        findings.append(Finding(start, end, "text", self._tally.value))
        self._marked = end
