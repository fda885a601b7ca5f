"""Patterns compiled once per process. Nothing here changes afterwards, so threads can share it."""

from collections.abc import Iterator
from functools import cached_property, lru_cache

from gateway.scorers.patterns import derive
from gateway.scorers.patterns.native import (
    ANYWHERE,
    AT_START,
    Bytes,
    PatternError,
    Prefilter,
    matcher,
)
from gateway.scorers.patterns.pattern import Pattern
from gateway.scorers.patterns.sweep import Sweep
from gateway.scorers.patterns.syntax import nullable, parse

type Match = tuple[int, int, int]
"""Byte offsets: the value's start and end, and the end of its right context."""

SWEEP_AFTER_MATCHES = 128
SWEEP_OVER_BYTES = 2048
"""Each search may read all the text that is left, so many of them in a long text are swept."""
_GUESSES = 32
_GUESS_WITHIN_BYTES = 1024


class CompiledPattern:
    """One pattern, with the derived regexes that search text which has not ended."""

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        as_written = matcher(pattern.regex)
        self._tree = parse(pattern.regex)
        loose = derive.loosened(self._tree)
        begun = derive.begun(loose)
        if begun is None or nullable(self._tree):
            raise PatternError("it can match the empty string: require at least one character")
        self.begun_source = begun
        self.loose_source = derive.plain(loose)
        self.partial_source = derive.partial(self._tree)
        self.rough_source = derive.partial(derive.rough(self._tree))
        self._partial = matcher(self.partial_source)
        self._exact = as_written if pattern.check else matcher(derive.plain(self._tree))

    def search(self, text: Bytes, position: int, final: bool) -> tuple[list[Match], int]:
        """The matches that no further text can change, and where to search from next time."""
        size = len(text)
        matches: list[Match] = []
        while True:
            # Built-in patterns are written not to read far past their matches.
            crowded = len(matches) >= SWEEP_AFTER_MATCHES and not self.pattern.check
            if crowded and size - position > SWEEP_OVER_BYTES:
                return matches, self._sweep_rest(text, position, final, matches)
            if not final:
                position, reach = self._partial(ANYWHERE, text, position, size)[0]
                if reach == size:
                    return matches, position
            spans = self._exact(ANYWHERE if final else AT_START, text, position, size)
            start, position = spans[1] if len(spans) > 1 else spans[0]
            if start < 0:
                return matches, size
            matches.append((start, position, spans[0][1]))

    @cached_property
    def _sweep(self) -> Sweep:
        return Sweep(self._tree)

    def _sweep_rest(self, text: Bytes, position: int, final: bool, matches: list[Match]) -> int:
        """Adds to `matches`, and returns where to search from next time."""
        rest = text[position:].decode()
        left = chr(text[position - 1]) if position else ""
        done = 0
        for first, last in self._sweep.spans(rest, left, final):
            start = position + len(rest[done:first].encode())
            if last == len(rest) and not final:
                return start
            position, done = start + len(rest[first:last].encode()), last
            matches.append((start, position, position))
        return len(text)


class PatternSet:
    """Several patterns, with prefilters that rule most of them out in one pass."""

    def __init__(self, patterns: tuple[Pattern, ...]) -> None:
        self.members = [compile_pattern(pattern) for pattern in patterns]
        self._partial = matcher(derive.either([*(m.partial_source for m in self.members), r"\z"]))
        self._rough = matcher(derive.either([*(m.rough_source for m in self.members), r"\z"]))
        self._begun = Prefilter([member.begun_source for member in self.members])
        self._whole = Prefilter([member.loose_source for member in self.members])

    def first_partial(self, text: Bytes, position: int, size: int) -> tuple[int, int]:
        """The first span that any pattern matches, or still might.

        RE2 finds where a match starts by reading backwards, and for these patterns nearly every
        new word then costs it a new state. So a rough pattern proposes, and the exact one confirms.
        """
        guesses = _GUESSES if size - position <= _GUESS_WITHIN_BYTES else 0
        while guesses:
            position = self._rough(ANYWHERE, text, position, size)[0][0]
            if position == size:
                return size, size
            if (span := self._partial(AT_START, text, position, size)[0])[0] >= 0:
                return span
            position, guesses = position + 1, guesses - 1
        return self._partial(ANYWHERE, text, position, size)[0]

    def worth_searching(
        self, text: Bytes, position: int, final: bool
    ) -> Iterator[tuple[int, CompiledPattern]]:
        prefilter = self._whole if final else self._begun
        # One byte of context is all that an assertion reads.
        for index in prefilter.matching(text[max(position - 1, 0) :]):
            yield index, self.members[index]


@lru_cache(maxsize=1024)
def compile_pattern(pattern: Pattern) -> CompiledPattern:
    return CompiledPattern(pattern)


@lru_cache(maxsize=64)
def compile_set(patterns: tuple[Pattern, ...]) -> PatternSet:
    return PatternSet(patterns)
