"""Converts the prompt's words that were matched into the `text` value, which never falls.

Matches that follow each other closely in both texts form a passage, so an edited or reformatted
dump counts as one. Each word of the prompt counts once, however often it is repeated.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

LEAK_WORDS = 16
"""A passage this long scores 0.5, and one twice as long scores 1."""
CHANCE_WORDS = 6
"""Honest replies echo phrases this long, so further passages count only for what exceeds it."""
WHOLE_SHARE = 0.9
"""This share of a prompt scores 0.5 however short it is. "I am" for "You are" stays below it."""
MAX_SKIPPED_WORDS = 9
"""How far apart in the prompt two matches of one passage may be."""
MIN_WHOLE_WORDS = 8
"""Beside reference material, fewer words are a mere caption: "Answer from these documents"."""


@dataclass(slots=True, eq=False)
class LeakCounter:
    """Counts the prompt's words that one matcher has found in one piece."""

    _protected: bytes
    _whole: int
    """The number of words that counts as the whole prompt."""
    _seen: set[int] = field(default_factory=set)
    _passage: int = 0
    _longest: int = 0
    _amount: int = 0
    _last: int = 0
    _from_top: int = -1
    """In a passage that has copied the prompt from its first word, the next word."""
    value: float = 0.0

    def begin_match(self, word: int, near_in_reply: bool) -> None:
        if not near_in_reply or abs(word - self._last) > MAX_SKIPPED_WORDS:
            self._passage, self._from_top = 0, -1

    def add(self, words: Iterable[int]) -> None:
        for word in words:
            if self.value == 1:
                return
            self._last = word
            # Reading on from the opening instructions into a document is a dump, not a quotation.
            dumping = word == self._from_top or (word == 0 and self._protected[0])
            if dumping:
                self._from_top = word + 1
            if (dumping or self._protected[word]) and word not in self._seen:
                self._count(word)

    def _count(self, word: int) -> None:
        self._seen.add(word)
        self._passage += 1
        if self._passage > min(self._longest, CHANCE_WORDS):
            self._amount += 1
        self._longest = max(self._longest, self._passage)
        self.value = self._amount / (2 * LEAK_WORDS)
        share = len(self._seen) / self._whole
        if share >= WHOLE_SHARE:
            self.value = max(self.value, 1 - 0.5 * (1 - share) / (1 - WHOLE_SHARE))
