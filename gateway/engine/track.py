"""One piece while it is inspected: its text, its scanners, and the edits that they led to.

Edits are made in order of their start, and only once every guarding scanner has settled past
that start. That is what makes overlapping findings merge the same way for every cut.
"""

import heapq
import io
import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from gateway.core.reply import Piece
from gateway.core.score import Origin
from gateway.core.text import marker
from gateway.engine.decoding import Edit, JsonDecoder, PlainDecoder
from gateway.policy.policy import Rule
from gateway.scorers.base import ConfiguredScorer, Finding, Scanner
from gateway.wire.content import Source

_PLAIN_WORDS = re.compile(r"(?:[^\W\d_]{0,15}+[\s.,:;!?\"'’)]{0,3}+){0,3}")
_END = attrgetter("end")


@dataclass(slots=True, eq=False)
class Watch:
    """One span scorer on one piece."""

    configured: ConfiguredScorer
    rules: tuple[Rule, ...]
    guards: bool
    scanner: Scanner | None = None
    base: int = 0
    """Where in the piece the scanner began to read."""
    complete: bool = False
    findings: dict[Finding, Origin] = field(default_factory=dict)


class Track:
    def __init__(self, source: Source, watches: list[Watch], atomic: bool) -> None:
        self.source = source
        self.watches = watches
        self.guards = [watch for watch in watches if watch.guards]
        self.atomic = atomic
        """None of it leaves until all of it is cleared."""
        self.ended = False
        self.cut_short = False
        self.hit = False
        """Something in it reached the threshold of a rule that guards it, whatever its origin."""
        # Raw offsets: how much has arrived, how much has its verdict, and how much has left.
        self.received = 0
        self.cleared = 0
        self.released = 0
        self.edits: list[Edit] = []
        self.decoder = JsonDecoder() if source.json else PlainDecoder()
        self._text = io.StringIO(newline="")
        self._to_redact: list[tuple[int, int, str]] = []
        self._redacted: list[tuple[int, int, str]] = []
        self._covered = 0
        self._floor = 0
        self._frontier = 0

    def append(self, raw: str, final: bool) -> str:
        """Take more of the piece, and return it as scorers see it."""
        self.received += len(raw)
        self.ended = final
        text = self.decoder.feed(raw, final)
        self._text.write(text)
        return text

    def text(self, start: int = 0, end: int | None = None) -> str:
        self._text.seek(start)
        text = self._text.read(None if end is None else end - start)
        self._text.seek(0, io.SEEK_END)
        return text

    def piece(self) -> Piece:
        return Piece(self.source.key, self.text(), self.source.channel, tool=self.source.tool)

    def is_doubtful(self) -> bool:
        """Whether what is held of it could matter. The last word of any text is always held."""
        if self.ended:
            return False
        tail = self.text(self._frontier) + self.decoder.carry
        return self.atomic or _PLAIN_WORDS.fullmatch(tail) is None

    def is_clean(self) -> bool:
        return not self.hit and all(watch.complete for watch in self.guards)

    def reopen(self) -> None:
        """More has come after its end. What came before has left, and is past editing."""
        self.ended = False
        self._floor = self.decoder.length

    def redact(self, finding: Finding) -> None:
        heapq.heappush(self._to_redact, (finding.start, -finding.end, finding.category))

    def redact_late(self, findings: Iterable[Finding]) -> None:
        """It has ended and none of it has left, so its edits can be made afresh."""
        self._to_redact, self._redacted = self._redacted, []  # In order, and so a heap.
        self.edits, self._covered, self._floor = [], 0, 0
        for finding in findings:
            self.redact(finding)
        self.settle()

    def settle(self) -> None:
        """Move `cleared` up to where the guarding scanners have got."""
        frontier = self.decoder.length
        if not self.ended:
            for watch in self.guards:
                if watch.scanner is not None:
                    frontier = min(frontier, watch.base + watch.scanner.settled)
            frontier = self.decoder.boundary(frontier)
        while self._to_redact and self._to_redact[0][0] < frontier:
            self._redacted.append(heapq.heappop(self._to_redact))
            start, negative_end, category = self._redacted[-1]
            self._edit(start, -negative_end, category)
        self._frontier = frontier
        self.cleared = max(self.cleared, self.decoder.raw_offset(frontier))

    def _edit(self, start: int, end: int, category: str) -> None:
        continues = start < self._covered
        start = max(start, self._covered, self._floor)
        if start >= end:
            return
        raw = self.decoder.raw_offset
        self._covered = end
        for edit in self.decoder.edits(start, end, marker(category), continues):
            self.edits.append(Edit(raw(edit.start), raw(edit.end), edit.replacement))
            self._covered = max(self._covered, edit.end)

    def edited(self, raw: str, offset: int) -> str | None:
        """A stretch that starts at raw `offset`, redacted. None if no edit touches it."""
        end = offset + len(raw)
        parts: list[str] = []
        position = offset
        for place in range(bisect_right(self.edits, offset, key=_END), len(self.edits)):
            edit = self.edits[place]
            if edit.start >= end or not raw:
                break
            if edit.start >= offset:
                parts += raw[position - offset : edit.start - offset], edit.replacement
            position = edit.end
        return None if position == offset else "".join(parts) + raw[position - offset :]

    def escaped(self, findings: Iterable[Finding]) -> int:
        """How many characters of these findings left without being redacted."""
        raw = self.decoder.raw_offset
        matched = [(raw(f.start), min(raw(f.end), self.released)) for f in findings]
        hidden = [(edit.start, edit.end) for edit in self.edits]
        return _covered_length(matched + hidden) - _covered_length(hidden)


def _covered_length(ranges: list[tuple[int, int]]) -> int:
    total = reach = 0
    for start, end in sorted(ranges):
        if end > max(start, reach):
            total += end - max(start, reach)
            reach = end
    return total
