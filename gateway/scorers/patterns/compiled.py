"""Patterns compiled once per process. Nothing here changes afterwards, so threads can share it."""

from enum import Enum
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
from gateway.scorers.patterns.openings import END, proposer
from gateway.scorers.patterns.pattern import Pattern
from gateway.scorers.patterns.sweep import Sweep
from gateway.scorers.patterns.syntax import nullable, parse

type Match = tuple[int, int, int]
"""Byte offsets: the value's start and end, and the end of its right context."""

SWEEP_AFTER_MATCHES = 128
SWEEP_OVER_BYTES = 2048
"""Each search may read all the text that is left, so many of them in a long text are swept."""
SHORT_BYTES = 96
"""The most text that `openings.proposer` is given. On more, RE2's prefilters are faster."""


class _Start(Enum):
    """What a pattern starts with, judged by how many characters its first step can take."""

    KEYWORD = 4
    NUMBER = 16
    WORD = 128


class CompiledPattern:
    """One pattern, with the derived regexes that search text which has not ended."""

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        as_written = matcher(pattern.regex)
        self.tree = parse(pattern.regex)
        begun = derive.begun(derive.rough(self.tree))
        if begun is None or nullable(self.tree):
            raise PatternError("it can match the empty string: require at least one character")
        self.begun_source = begun
        width = derive.widest_start(self.tree)
        self.start = next(start for start in _Start if width <= start.value)
        needed = derive.trimmed(self.tree) if self.start is _Start.KEYWORD else self.tree
        self.loose_source = derive.plain(derive.loosened(needed))
        self.partial_source = derive.partial(self.tree)
        self.partial = matcher(self.partial_source)
        self._exact = as_written if pattern.check else matcher(derive.plain(self.tree))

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
                position, reach = self.partial(ANYWHERE, text, position, size)[0]
                if reach == size:
                    return matches, position
            spans = self._exact(ANYWHERE if final else AT_START, text, position, size)
            start, position = spans[1] if len(spans) > 1 else spans[0]
            if start < 0:
                return matches, size
            matches.append((start, position, spans[0][1]))

    @cached_property
    def _sweep(self) -> Sweep:
        return Sweep(self.tree)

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


class _Filters:
    """Prefilters for a group of patterns."""

    def __init__(self, members: dict[int, CompiledPattern]) -> None:
        self.indexes = list(members)
        self.begun = Prefilter([member.begun_source for member in members.values()])
        self.whole = Prefilter([member.loose_source for member in members.values()])


class PatternSet:
    """Several patterns, with prefilters that rule most of them out."""

    def __init__(self, patterns: tuple[Pattern, ...]) -> None:
        self.members = [compile_pattern(pattern) for pattern in patterns]
        self._partial = matcher(derive.either([*(m.partial_source for m in self.members), r"\z"]))
        self._propose = proposer(member.tree for member in self.members).search
        # A pattern that can start in any word counts that word's letters. In one automaton with
        # the keywords, it would need a state for each count and each part of a keyword.
        groups: dict[_Start, dict[int, CompiledPattern]] = {}
        for index, member in enumerate(self.members):
            groups.setdefault(member.start, {})[index] = member
        self._filters = [_Filters(group) for group in groups.values()]

    def first_partial(self, text: Bytes, position: int, size: int) -> tuple[int, int]:
        """The first span that any pattern matches, or still might.

        One search for all the patterns would give the same span. RE2 would read backwards to find
        its start, and build new states for nearly every word. So each search here is either
        anchored or for a single pattern.
        """
        if size - position <= SHORT_BYTES:
            marked = text + END
            while (found := self._propose(marked, position)) and (start := found.start()) < size:
                if (span := self._partial(AT_START, text, start, size)[0])[0] >= 0:
                    return span
                position = start + 1
            return size, size
        if (first := self._partial(AT_START, text, position, size)[0])[0] >= 0:
            return first
        first = size, size
        for index in self.worth_searching(text, position, final=False):
            span = self.members[index].partial(ANYWHERE, text, position, size)[0]
            if span[0] < first[0]:
                first = span
        return first

    def worth_searching(self, text: Bytes, position: int, final: bool) -> list[int]:
        """The indexes, in order, of the patterns that the prefilters cannot rule out."""
        rest = text[max(position - 1, 0) :]  # One byte of context is all that an assertion reads.
        found: list[int] = []
        for group in self._filters:
            if matching := (group.whole if final else group.begun).matching(rest):
                found += map(group.indexes.__getitem__, matching)
        found.sort()
        return found


@lru_cache(maxsize=1024)
def compile_pattern(pattern: Pattern) -> CompiledPattern:
    return CompiledPattern(pattern)


@lru_cache(maxsize=64)
def compile_set(patterns: tuple[Pattern, ...]) -> PatternSet:
    return PatternSet(patterns)
