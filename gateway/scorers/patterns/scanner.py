"""Runs a set of patterns over one piece as it arrives.

Every pattern is decided before `_floor`, and only the text from there on is searched again. Most
feeds take a call or two to RE2, which finds no match and says where the undecided tail starts.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gateway.scorers.base import Finding, Scanner
from gateway.scorers.patterns import base64_text
from gateway.scorers.patterns.allow import AllowList
from gateway.scorers.patterns.compiled import SHORT_BYTES, Match, PatternSet
from gateway.scorers.patterns.pattern import CONTEXT_BYTES, Candidate, Part, Pattern

LONG_TAIL = 512
"""Past this many bytes, a tail is searched again only once it has grown by an eighth."""

_TRIM_AT = 1024
_FEW_BEHIND = 16


class _PendingFinding(NamedTuple):
    """A finding that waits until every other that could contain it is known."""

    finding: Finding
    allowed: bool
    built_in: bool


@dataclass(slots=True, eq=False)
class Cover:
    """The findings that later ones may lie inside. It takes them in `widest_first` order."""

    findings: list[Finding] = field(default_factory=list)

    def repeats(self, finding: Finding) -> bool:
        """A vendor's key after `api_key =` is one secret, not also a generic one."""
        others = self.findings = [other for other in self.findings if other.end > finding.start]
        if any(other.end >= finding.end and other.value >= finding.value for other in others):
            return True
        others.append(finding)
        return False


@dataclass(slots=True, eq=False)
class PatternScanner:
    """The `Scanner` of a `PatternSet`."""

    _patterns: PatternSet
    _allow: AllowList
    _depth: int = 0  # the layers of base64 around the text
    _buffer: bytearray = field(default_factory=bytearray)
    _ascii: bool = True
    _floor: int = 0  # where `settled` is in the buffer
    _search_at: int = 0  # the buffer length that is worth another search
    _resume: dict[int, int] = field(default_factory=dict)  # by pattern: how far it is decided
    _waiting: list[_PendingFinding] = field(default_factory=list)
    _cover: Cover = field(default_factory=Cover)
    settled: int = 0

    def copy(self) -> "PatternScanner":
        """A scanner that has read the same text, and goes on independently."""
        return replace(
            self,
            _buffer=self._buffer.copy(),
            _resume=self._resume.copy(),
            _waiting=self._waiting.copy(),
            _cover=Cover(self._cover.findings.copy()),
        )

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        buffer = self._buffer
        buffer += text.encode()
        if not text.isascii():
            self._ascii = False
        size = len(buffer)
        if final:
            floor = self._search(final)
        elif size < self._search_at:
            return ()
        else:
            floor, reach = self._patterns.first_partial(buffer, self._floor, size)
            if reach < size:
                floor = self._search(final)
        self.settled += floor - self._floor if self._ascii else self._length(self._floor, floor)
        self._floor = floor
        tail = size - floor
        if floor > _TRIM_AT:
            self._trim()
        self._search_at = len(buffer) + tail // 8 if tail > LONG_TAIL else 0
        return self._release() if self._waiting else ()

    def _search(self, final: bool) -> int:
        """Decide every pattern up to the first one that is still open, and return the new floor."""
        buffer, members = self._buffer, self._patterns.members
        floor = len(buffer)
        for position, index in self._queue(final):
            if position >= floor:  # It can find nothing before the floor, so it can wait.
                break
            matches, resume = members[index].search(buffer, position, final)
            self._resume[index] = resume
            if resume < floor:
                floor = resume
            if matches:
                self._waiting += self._decide(members[index].pattern, matches)
        return floor

    def _queue(self, final: bool) -> list[tuple[int, int]]:
        """Where to search from, and the index, for each pattern that may match. Earliest first."""
        floor, resume, size = self._floor, self._resume, len(self._buffer)
        count = len(self._patterns.members)
        # In a run of numbers, most patterns are ahead of the floor, and a prefilter saves nothing.
        if not final and size - floor <= SHORT_BYTES and len(resume) == count:
            queue = sorted(zip(resume.values(), resume, strict=True))
            behind = bisect_right(queue, (floor, count))
            if behind <= _FEW_BEHIND:
                return [(floor, index) for _, index in queue[:behind]] + queue[behind:]
        indexes = self._patterns.worth_searching(self._buffer, floor, final)
        queue = sorted((max(floor, resume.get(index, 0)), index) for index in indexes)
        if not final:
            self._resume = dict.fromkeys(range(count), size) | {i: at for at, i in queue}
        return queue

    def _decide(self, pattern: Pattern, matches: list[Match]) -> Iterator[_PendingFinding]:
        buffer, check = self._buffer, pattern.check
        position, offset = self._floor, self.settled
        for start, end, context_end in matches:
            offset += self._length(position, start)
            position = start
            text = buffer[start:end].decode()
            verdict: float | Sequence[Part] = 1.0
            if check:
                before = buffer[max(start - CONTEXT_BYTES, 0) : start].decode(errors="ignore")
                verdict = check(Candidate(text, before, buffer[end:context_end].decode()))
            if pattern is base64_text.PATTERN:
                yield from self._in_base64(text, offset) if verdict else ()
                continue
            parts = [Part(0, len(text), verdict)] if isinstance(verdict, float | int) else verdict
            for first, last, value in parts:
                if value:
                    found = pattern.plain(text[first:last]) if pattern.plain else text[first:last]
                    name = pattern.category_of(found) if pattern.category_of else pattern.category
                    finding = Finding(offset + first, offset + last, name, value)
                    yield _PendingFinding(finding, found in self._allow, check is not None)

    def _in_base64(self, run: str, offset: int) -> Iterator[_PendingFinding]:
        """What the decoded text holds, each with the whole run as its span."""
        if self._depth < base64_text.MAX_DEPTH:
            inner = PatternScanner(self._patterns, self._allow, self._depth + 1)
            run = run.rstrip()
            for found in inner.feed(base64_text.decode(run), True):
                finding = found._replace(start=offset, end=offset + len(run))
                yield _PendingFinding(finding, run in self._allow, built_in=True)

    def _release(self) -> list[Finding]:
        """Findings leave in order, once every other that could contain them is known."""
        ready = [item for item in self._waiting if item.finding.start < self.settled]
        self._waiting = [item for item in self._waiting if item.finding.start >= self.settled]
        ready.sort(key=lambda item: widest_first(item.finding))
        repeats = self._cover.repeats
        fresh = [item for item in ready if not (item.built_in and repeats(item.finding))]
        return [item.finding for item in fresh if not item.allowed]

    def _length(self, start: int, end: int) -> int:
        return end - start if self._ascii else len(self._buffer[start:end].decode())

    def _trim(self) -> None:
        cut = self._floor - CONTEXT_BYTES
        del self._buffer[:cut]
        self._resume = {index: at - cut for index, at in self._resume.items() if at > self._floor}
        self._floor = CONTEXT_BYTES


def widest_first(finding: Finding) -> tuple[int, int, float, str]:
    start, end, category, value = finding
    return start, -end, -value, category


@dataclass(slots=True, eq=False)
class MergedScanner:
    """Several scanners of one piece, seen as one."""

    _scanners: Sequence[Scanner]
    _waiting: list[Finding] = field(default_factory=list)
    settled: int = 0

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        for scanner in self._scanners:
            self._waiting += scanner.feed(text, final)
        settled = min(scanner.settled for scanner in self._scanners)
        if settled == self.settled:
            return ()
        self.settled = settled
        # Findings wait for the slowest scanner, so that their order is the same for every cut.
        ready = sorted(finding for finding in self._waiting if finding.start < settled)
        self._waiting = [finding for finding in self._waiting if finding.start >= settled]
        return ready
