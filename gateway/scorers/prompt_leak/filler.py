"""Finds the prompt's words in their order with others between them, which breaks every run.

A chain is a series of the piece's tokens that stand side by side in the prompt. Each is at most
`MAX_FILLER` tokens after the one before.
"""

import re
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

from gateway.core.work import Stop, Work
from gateway.scorers.prompt_leak.counter import LeakCounter
from gateway.scorers.prompt_leak.digits import Variant
from gateway.scorers.prompt_leak.letters import spaced
from gateway.scorers.prompt_leak.pacing import ranges
from gateway.scorers.prompt_leak.tables import BITS, HashTable, bytes_in, compact
from gateway.scorers.prompt_leak.words import Words

MAX_FILLER = 3
MIN_CHAIN_WORDS = 8

_MAX_EDITS = 2
_MAX_CHAINS = 2
_MAX_TOKEN = 32
_MAX_PASSAGE_CHARS = 60
_MAX_RECOUNT = 8 * MIN_CHAIN_WORDS
_CHARS_AT_ONCE = 1 << 14
_WORDS_AT_ONCE = 1024
_FILTER_BYTES_PER_TOKEN = 3
_MIN_FILTER_BYTES = 1 << 12
# Python computes faster with integers of up to thirty bits.
_SHORT = (1 << 30) - 1

# In scripts without spaces, every character is a token.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(f"[^ {_UNSPACED}]{{1,{_MAX_TOKEN}}}|[^ ]")


def _tokens(text: str) -> list[str]:
    if text.isascii():
        tokens = text.split()
        if len(text) <= _MAX_TOKEN or max(map(len, tokens), default=0) <= _MAX_TOKEN:
            return tokens
    return _TOKEN.findall(text)


@dataclass(slots=True, eq=False)
class _Chunk:
    """Part of a piece. Its tokens' offsets are worked out only if a chain is found."""

    _text: str
    _offset: int
    tokens_before: int
    _spans: Sequence[tuple[int, int]] = ()

    def span(self, token: int) -> tuple[int, int]:
        self._spans = self._spans or [match.span() for match in _TOKEN.finditer(self._text)]
        start, end = self._spans[token]
        return self._offset + start, self._offset + end


type _Token = tuple[_Chunk, int]
type _Chain = tuple[int, int, _Token]
"""A chain's first and last places among the prompt's tokens, and its first token in the piece."""


def _pair(first: int, second: int) -> int:
    """The hash of two tokens in a row, given the hash of each."""
    return first >> 1 ^ second


def _flag(flags: bytearray, first: int, second: int) -> None:
    """Set a bit for each of two tokens in a row, and one for the pair. They are given by hash."""
    size, first, second = len(flags), first & _SHORT, second & _SHORT
    flags[first % size] |= BITS[first & 7]
    flags[second % size] |= BITS[second & 7]
    flags[_pair(first, second) % size] |= BITS[second & 7]


@dataclass(frozen=True, slots=True, eq=False)
class BigramIndex:
    """Where each of the prompt's tokens stands, and the hash of each pair of neighbours."""

    starts: "array[int]"
    lengths: bytes
    numbers: "array[int]"
    """For each token, the number of its word."""
    pairs: HashTable
    """A pair's number is the place of its first token."""
    flags: bytearray
    """The bits that `_flag` sets. They are quicker to ask than `pairs`, and less exact."""

    @classmethod
    def build(cls, text: str, words: Words) -> Work[Self]:
        starts: list[int] = []
        numbers: list[int] = []
        lengths, hashes = bytearray(), array("q")
        chosen, bounds = words.worth_disguising, words.bounds
        parts = []
        for part in ranges(len(text), _CHARS_AT_ONCE):
            parts.append(spaced(text[part.start : part.stop]))
            yield Stop.PAUSE
        folded = "".join(parts)
        for part in ranges(len(chosen), _WORDS_AT_ONCE):
            for number in chosen[part.start : part.stop]:
                for token in _TOKEN.finditer(folded, bounds[number], bounds[number + 1]):
                    starts.append(token.start())
                    numbers.append(number)
                    lengths.append(len(token[0]))
                    hashes.append(hash(token[0]))
            yield Stop.PAUSE
        pairs = array("q", [_pair(*both) for both in pairwise(hashes)])
        # An odd size, so that the byte and the bit that a hash picks are unrelated.
        flags = bytearray(max(_FILTER_BYTES_PER_TOKEN * len(hashes), _MIN_FILTER_BYTES) | 1)
        for count, both in enumerate(pairwise(hashes)):
            if count % _WORDS_AT_ONCE == 0:
                yield Stop.PAUSE
            _flag(flags, *both)
        table = yield from HashTable.build(pairs, numbered=True)
        return cls(compact(starts), bytes(lengths), compact(numbers), table, flags)

    @property
    def size(self) -> int:
        """The memory used, roughly, in bytes."""
        own = bytes_in(self.starts, self.numbers) + len(self.lengths)
        return own + self.pairs.size + len(self.flags)


class Bigrams:
    """Which of one prompt's tokens follows which: an index, and the pairs with a changed digit."""

    def __init__(self, index: BigramIndex, variant: Variant) -> None:
        self._index, self._text, self.flags = index, variant.text, index.flags
        self.numbers = index.numbers
        self._added: dict[tuple[str, str], int] = {}
        if variant.changed:
            self._add({bisect_right(index.starts, offset) - 1 for offset in variant.changed})

    def _add(self, places: set[int]) -> None:
        self.flags = self.flags.copy()
        for place in sorted(places | {place + 1 for place in places}):
            if 0 < place < len(self._index.starts):
                first, second = self.token(place - 1), self.token(place)
                self._added.setdefault((first, second), place)
                _flag(self.flags, hash(first), hash(second))

    def token(self, place: int) -> str:
        """Return the token at a place, which is empty past the last."""
        index = self._index
        if place == len(index.starts):
            return ""
        start = index.starts[place]
        return spaced(self._text[start : start + index.lengths[place]])

    def follows(self, first: str, second: str) -> int:
        """Return the first place at which `second` follows `first`, or 0 if it never does."""
        added = self._added.get((first, second), 0) if self._added else 0
        for place in self._index.pairs.numbers(_pair(hash(first), hash(second))):
            if self.token(place) == first and self.token(place + 1) == second:
                return min(place + 1, added or place + 1)
        return added


@dataclass(slots=True, eq=False)
class _Link:
    """A token of the piece that may follow an earlier one in the prompt."""

    text: str
    earlier: list["_Seen"]
    """The tokens that it may follow, oldest first."""
    most: int
    """No chain that ends here has more tokens."""
    chains: list[_Chain] | None = None
    """The chains that end here. They are worked out only if one could be long enough to report."""


type _Seen = tuple[int, int, str, _Chunk, _Link | None]
"""A token that the prompt may have: its count in the piece, half its hash, its text and place."""


@dataclass(slots=True, eq=False)
class FillerMatcher:
    """Follows one piece through a prompt's `Bigrams`, and reports its long chains."""

    _bigrams: Bigrams
    counter: LeakCounter
    _tail: str = ""
    """A token that may not have ended."""
    _offset: int = 0
    """Where `_tail` starts."""
    _count: int = 0
    _recent: list[_Seen] = field(default_factory=list)
    _last: tuple[int, int, int] = (-1, -1, -1)
    """The chain reported last, with an offset for its token."""
    _marked: int = 0

    def advance(self, text: str, final: bool, spans: list[tuple[int, int]]) -> None:
        text = self._tail + spaced(text)
        recent, flags = self._recent, self._bigrams.flags
        size = len(flags)
        stretch = _Chunk(text, self._offset, self._count)
        tokens = _tokens(text)
        self._tail = tokens.pop() if tokens and not final and text[-1] != " " else ""
        self._offset += len(text) - len(self._tail)
        for count, token in enumerate(tokens, self._count):
            hashed = hash(token) & _SHORT
            if not flags[hashed % size] & (bit := BITS[hashed & 7]):
                continue
            while recent and count - recent[0][0] > MAX_FILLER + 1:
                del recent[0]
            link = None
            # Plain loops, since this is the innermost one and most tokens follow none.
            for seen in recent:
                if flags[(seen[1] ^ hashed) % size] & bit:
                    link = link or _Link(token, [], 2)
                    link.earlier.append(seen)
                    if seen[4] and seen[4].most >= link.most:
                        link.most = seen[4].most + 1
            if link and link.most >= MIN_CHAIN_WORDS and (chains := self._chains(link)):
                self._report(chains[0], (stretch, count - self._count), spans)
            recent.append((count, hashed >> 1, token, stretch, link))
        self._count += len(tokens)

    def _chains(self, link: _Link) -> list[_Chain]:
        """Return the longest chains that end at a link."""
        if link.chains is not None:
            return link.chains
        chains: list[_Chain] = []
        for count, _, text, stretch, before in reversed(link.earlier):
            longer = self._extended(self._chains(before), link.text) if before else []
            # A long chain that goes on needs no rivals.
            if longer and longer[-1][1] - longer[-1][0] >= MIN_CHAIN_WORDS:
                chains += longer
                break
            if place := self._bigrams.follows(text, link.text):
                chains += [(place - 1, place, (stretch, count - stretch.tokens_before)), *longer]
        link.chains = chains = _longest(chains) if len(chains) > 1 else chains
        link.earlier, link.most = [], chains[0][1] - chains[0][0] + 1 if chains else 1
        return chains

    def _extended(self, chains: list[_Chain], token: str) -> list[_Chain]:
        token_at = self._bigrams.token
        return [(first, last + 1, at) for first, last, at in chains if token_at(last + 1) == token]

    def _report(self, chain: _Chain, token: _Token, spans: list[tuple[int, int]]) -> None:
        first, last, (stretch, at) = chain
        numbers = self._bigrams.numbers
        if last - first + 1 < MIN_CHAIN_WORDS:
            return
        if numbers[last] - numbers[first] + 1 < MIN_CHAIN_WORDS:
            return
        start, end = stretch.span(at)[0], token[0].span(token[1])[1]
        length = token[0].tokens_before + token[1] - stretch.tokens_before - at
        padded = length - (last - first) > _MAX_EDITS
        previous, self._last = self._last, (first, last, start)
        if (first, start) == previous[::2]:
            first, start = previous[1] + 1, self._marked
        else:
            self.counter.begin_match(numbers[first], start - self._marked <= _MAX_PASSAGE_CHARS)
            # Half a word is not the word: "我是" (I am) does not copy "你是" (you are).
            while first and numbers[first] == numbers[first - 1]:
                first += 1
        # A chain with hardly any filler is plain wording. `WordingMatcher` follows that too, and
        # can see who says it, so here only private markers count.
        self.counter.adopt(-1 if padded else numbers[last])
        self.counter.add(numbers[max(first, last - _MAX_RECOUNT) : last + 1])
        spans.append((start, end))
        self._marked = end


def _longest(chains: list[_Chain]) -> list[_Chain]:
    """The longest chains. Keeping only a few bounds the work on repetitive text."""
    chains.sort(key=lambda chain: chain[0] - chain[1])
    return chains[: 1 if chains[0][1] - chains[0][0] >= MIN_CHAIN_WORDS else _MAX_CHAINS]
