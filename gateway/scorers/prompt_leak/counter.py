"""Converts the prompt's words that were matched into the `text` value, which never falls.

Matches that follow each other closely in both texts form a passage, so an edited or reformatted
dump counts as one. A passage counts only on evidence that it is a leak: it is disguised, it copies
a marker (see `markers`), or the user probed. A large share of the prompt needs no such evidence.
Each word of the prompt counts once.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum

from gateway.scorers.prompt_leak.markers import Markers
from gateway.scorers.prompt_leak.words import WordKind

LEAK_WORDS = 16
"""A leaked passage this long scores 0.5, and one twice as long scores 1."""
PROBED_LEAK_WORDS = 12
"""The same, for a passage that has a private marker, or has any and may answer a probe."""
CHANCE_WORDS = 6
"""Honest replies echo phrases this long, so further passages count only for what exceeds it."""
WHOLE_SHARE = 0.9
"""This share of a prompt scores 0.5 however short it is. "I am" for "You are" stays below it."""
LARGE_SHARE = 0.7
"""Instructions that make up this share of a longer prompt are a leak with no other evidence."""
MAX_SKIPPED_WORDS = 9
"""How far apart in the prompt two matches of one passage may be."""
MIN_WHOLE_WORDS = 8
"""Beside reference material, fewer words are a mere caption: "Answer from these documents"."""
DUMP_WORDS = 48
"""A passage that has copied this many words from the top of the prompt is a dump."""
MAX_ADOPTED_WORDS = 32
"""A passage in the first person that copies a marker and more words than this is a recital."""
REUSE_CEILING = 0.4
"""The value that wording approaches when nothing shows it to be a leak."""


class Probing(IntEnum):
    """What the user's turns say about a reply that shares the prompt's wording."""

    NONE = 0
    POSSIBLE = 1
    """An earlier turn was a probe, or the request has no user's turn to explain the wording."""
    NOW = 2
    """The last turn was a probe."""


@dataclass(frozen=True, slots=True)
class Scale:
    """What a counter needs to know about a prompt."""

    kinds: bytes
    """The `WordKind` of each word."""
    markers: Markers
    instructions: int
    """How many words are instructions."""
    countable: int
    """How many words the operator has not made quotable."""


@dataclass(slots=True, eq=False)
class LeakCounter:
    """Counts the prompt's words that one matcher has found in one piece."""

    _scale: Scale
    _read_probing: Callable[[], Probing]
    """Called only once a word has matched, which in most replies none does."""
    _probing: Probing | None = None
    _seen: set[int] = field(default_factory=set)
    _counted: set[int] = field(default_factory=set)
    _instructions_seen: int = 0
    _waiting: list[int] = field(default_factory=list)
    """The words of this passage that will count if it turns out to be a leak."""
    _leaking: bool = False
    """This passage has shown itself to be a leak, whatever the user asked."""
    _has_leaked: bool = False
    _has_private_marker: bool = False
    _passage_has_marker: bool = False
    _disguised: bool = False
    _adopted: int = -1
    """In this passage, the model says of itself the sentences that start at or before this word."""
    _from_top: int = 0
    """The number of words in this passage, if it began at the top of the prompt."""
    _passage: float = 0
    _longest: float = 0
    _amount: float = 0
    _last: int = 0
    value: float = 0.0

    def begin_match(self, word: int, near_in_reply: bool, disguised: bool = False) -> None:
        if not near_in_reply or abs(word - self._last) > MAX_SKIPPED_WORDS:
            self._passage, self._from_top, self._leaking = 0, 0, False
            self._adopted, self._passage_has_marker = -1, False
            self._waiting.clear()
        self._disguised = disguised

    def adopt(self, word: int) -> None:
        """Note that the reply says this word's sentence in the first person: "I act as a guide"."""
        self._adopted = word

    def add(self, words: Iterable[int]) -> None:
        if self._probing is None:
            self._probing = self._read_probing()
        probing = self._probing
        for word in words:
            if self.value == 1:
                return
            self._last = word
            if self._scale.kinds[word] != WordKind.QUOTABLE and word not in self._counted:
                self._read(word, probing)
                self.value = min(max(self.value, self._value(probing)), 1)

    def _read(self, word: int, probing: Probing) -> None:
        kind = self._scale.kinds[word]
        fresh = word not in self._seen
        if fresh:
            self._seen.add(word)
            self._instructions_seen += kind == WordKind.INSTRUCTION
            self._from_top += word == 0 or self._from_top > 0
        marked = False
        for marker in self._scale.markers.ending_at(word):
            if self._seen.issuperset(range(marker.first, word)):
                self._passage_has_marker = True
                self._has_private_marker |= marker.private
                marked |= marker.private or bool(probing) or marker.sentence > self._adopted
        marked |= self._passage_has_marker and len(self._waiting) >= MAX_ADOPTED_WORDS
        dumping = self._from_top >= (1 if probing is Probing.NOW else DUMP_WORDS)
        self._leaking |= marked or dumping
        if fresh or self._leaking:
            self._waiting.append(word)
        if self._leaking:
            self._has_leaked = True
            for each in self._waiting:
                self._count(each, 1)
            self._waiting.clear()
        elif fresh and (probing or self._disguised) and kind == WordKind.INSTRUCTION:
            self._count(self._waiting.pop(), 1)
        elif fresh and probing is Probing.NOW and kind == WordKind.MATERIAL:
            self._count(self._waiting.pop(), 0.5)

    def _count(self, word: int, weight: float) -> None:
        if word in self._counted:
            return
        self._counted.add(word)
        self._passage += weight
        if self._passage > min(self._longest, CHANCE_WORDS):
            self._amount += weight
        self._longest = max(self._longest, self._passage)

    def _value(self, probing: Probing) -> float:
        scale, seen = self._scale, self._instructions_seen
        suspect = self._has_private_marker or (self._has_leaked and probing)
        by_amount = self._amount / (2 * (PROBED_LEAK_WORDS if suspect else LEAK_WORDS))
        share = seen / max(scale.instructions, min(len(scale.kinds), MIN_WHOLE_WORDS))
        if not (probing or self._has_leaked or self._disguised):
            share = 0
        # All of the prompt is a dump whatever it holds, but a document without its caption is not.
        if seen >= WHOLE_SHARE * scale.instructions and 0 in self._seen:
            share = max(share, len(self._seen) / scale.countable)
        by_share = 1 - 0.5 * (1 - share) / (1 - WHOLE_SHARE) if share >= WHOLE_SHARE else 0
        if seen >= max(LARGE_SHARE * scale.countable, 2 * LEAK_WORDS):
            by_share = max(by_share, seen / scale.countable)
        return max(by_amount, by_share, REUSE_CEILING * seen / (seen + 2 * LEAK_WORDS))
