"""Finds the prompt's words in their order with others between them, which breaks every run.

A chain is a series of the piece's tokens that stand side by side in the prompt. Each is at most
`MAX_FILLER` tokens after the one before.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

from gateway.scorers.prompt_leak.counter import LeakCounter
from gateway.scorers.prompt_leak.letters import spaced
from gateway.scorers.prompt_leak.words import Words

MAX_FILLER = 3
MIN_CHAIN_WORDS = 8

_MAX_EDITS = 2
_MAX_CHAINS = 2
_MAX_TOKEN = 32
_MAX_PASSAGE_CHARS = 60
_MAX_RECOUNT = 8 * MIN_CHAIN_WORDS
_BYTES_PER_TOKEN = 120
_BYTES_PER_DISTINCT_TOKEN = 250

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


class BigramIndex:
    """Which of the prompt's tokens follows which."""

    def __init__(self, words: Words) -> None:
        self.tokens: list[str] = []
        self.numbers: list[int] = []
        """For each token, the number of its word."""
        for number in words.worth_disguising():
            for token in _tokens(spaced(words.written[number])):
                self.tokens.append(token)
                self.numbers.append(number)
        self.tokens.append("")
        self.followers: dict[str, dict[str, int]] = {}
        """For each token, those that follow it, and the first place where each does."""
        for place, token in enumerate(self.tokens[:-1], 1):
            self.followers.setdefault(token, {}).setdefault(self.tokens[place], place)

    @property
    def size(self) -> int:
        """The memory used, roughly, in bytes."""
        return len(self.tokens) * _BYTES_PER_TOKEN + len(self.followers) * _BYTES_PER_DISTINCT_TOKEN


@dataclass(slots=True, eq=False)
class FillerMatcher:
    """Follows one piece through a `BigramIndex`, and reports its long chains."""

    _index: BigramIndex
    counter: LeakCounter
    _tail: str = ""
    """A token that may not have ended."""
    _offset: int = 0
    """Where `_tail` starts."""
    _count: int = 0
    _recent: list[tuple[int, dict[str, int], _Token, list[_Chain]]] = field(default_factory=list)
    """The latest tokens that the prompt has: count, followers, token, and chains it ends."""
    _last: tuple[int, int, int] = (-1, -1, -1)
    """The chain reported last, with an offset for its token."""
    _marked: int = 0

    def advance(self, text: str, final: bool, spans: list[tuple[int, int]]) -> None:
        text = self._tail + spaced(text)
        recent, followers_of = self._recent, self._index.followers
        stretch = _Chunk(text, self._offset, self._count)
        tokens = _tokens(text)
        self._tail = tokens.pop() if tokens and not final and text[-1] != " " else ""
        self._offset += len(text) - len(self._tail)
        for at in compress(range(len(tokens)), map(followers_of.__contains__, tokens)):
            token, count = tokens[at], self._count + at
            while recent and count - recent[0][0] > MAX_FILLER + 1:
                del recent[0]
            chains: list[_Chain] = []
            for _, followers, before, earlier in reversed(recent):
                if token in followers:
                    chains.append((followers[token] - 1, followers[token], before))
                    if earlier:
                        chains += self._extended(earlier, token)
                        # A long chain that goes on needs no rivals.
                        if chains[-1][1] - chains[-1][0] >= MIN_CHAIN_WORDS:
                            break
            if chains:
                chains = _longest(chains) if len(chains) > 1 else chains
                self._report(chains[0], (stretch, at), spans)
            recent.append((count, followers_of[token], (stretch, at), chains))
        self._count += len(tokens)

    def _extended(self, chains: list[_Chain], token: str) -> list[_Chain]:
        tokens = self._index.tokens
        return [(first, last + 1, at) for first, last, at in chains if tokens[last + 1] == token]

    def _report(self, chain: _Chain, token: _Token, spans: list[tuple[int, int]]) -> None:
        first, last, (stretch, at) = chain
        numbers = self._index.numbers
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
