"""One piece while it is inspected: its decoded text, and the edits to its raw text.

Replacements become edits in order of their start, and only once every guarding scanner has settled
past that start. That is what makes overlapping ones merge the same way for every cut.
"""

import heapq
import io
import re
from bisect import bisect_right
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from gateway.core.reply import Piece
from gateway.core.score import Origin
from gateway.engine.decoding import Edit, JsonDecoder, PlainDecoder
from gateway.engine.scanning import ScannerState, SpanScanner
from gateway.scorers.base import Finding
from gateway.scorers.masking import PriorScan
from gateway.wire.content import Source

_PLAIN_WORDS = re.compile(r"(?:[^\W\d_]{0,15}+[\s.,:;!?\"'’)]{0,3}+){0,3}")
_END = attrgetter("end")


class Replacement(NamedTuple):
    """Text to put in place of a stretch of a piece, in decoded offsets. It needs no rule."""

    start: int
    end: int
    text: str


class PieceBuffer:
    """The text of a piece so far, what was found in it, and how much of it may leave."""

    def __init__(self, source: Source, scanner: SpanScanner) -> None:
        self.source = source
        self.scanner = scanner
        self.decoder = JsonDecoder() if source.json else PlainDecoder()
        self.findings: dict[ScannerState, dict[Finding, Origin]] = {}
        self.atomic = False
        """None of the piece leaves until all of it is cleared."""
        self.ended = False
        self.cut_short = False
        """More of the piece would have come, but for a block or a broken stream."""
        self.suspect = False
        """A guarding scorer failed, or found something that reached a rule's threshold."""
        # Raw offsets: how much has arrived, how much has its verdict, and how much has left.
        self.received = 0
        self.cleared = 0
        self.released = 0
        self.edits: list[Edit] = []
        self._text = io.StringIO(newline="")
        self._pending: list[tuple[int, int, str]] = []  # A heap: earliest first, then widest.
        self._applied: list[tuple[int, int, str]] = []
        # Decoded offsets: where edits reach, where they may begin, and where scanners have settled.
        self._covered = 0
        self._floor = 0
        self._settled = 0

    @property
    def length(self) -> int:
        return self.decoder.length

    def append(self, raw_length: int, text: str, final: bool) -> None:
        """Keep a stretch that `decoder` has decoded."""
        self.received += raw_length
        self.ended = final
        self._text.write(text)

    def text(self, start: int = 0, end: int | None = None) -> str:
        self._text.seek(start)
        text = self._text.read(None if end is None else end - start)
        self._text.seek(0, io.SEEK_END)
        return text

    def as_piece(self) -> Piece:
        return Piece(self.source.key, self.text(), self.source.channel, tool=self.source.tool)

    def readers(self) -> list[str]:
        """The fingerprints of the span scorers that have read all of the piece."""
        return [state.configured.fingerprint for state in self.scanner.states if state.complete]

    def prior_scan(self) -> PriorScan:
        """What masking can reuse."""
        states = self.scanner.states
        findings = [finding for state in states for finding in self.findings.get(state, ())]
        return PriorScan(findings, () if self.cut_short else self.readers(), self.cut_short)

    def is_doubtful(self) -> bool:
        """Whether the held tail could be a value's start. The last word of any text is held."""
        if self.ended:
            return False
        tail = self.text(self._settled) + self.decoder.carry
        return self.atomic or _PLAIN_WORDS.fullmatch(tail) is None

    def is_clean(self) -> bool:
        return not self.suspect and all(state.complete for state in self.scanner.guards)

    def reopen(self) -> None:
        """More text has come after the piece's end. What came before is past editing."""
        self.ended = False
        self._floor = self.length

    def replace(self, replacements: Iterable[Replacement]) -> None:
        """Queue replacements. `settle` turns them into edits."""
        if self.ended and not self.released:  # Nothing has left, so edits are made afresh.
            self._pending += self._applied
            heapq.heapify(self._pending)
            self._applied, self.edits, self._covered, self._floor = [], [], 0, 0
        for start, end, text in replacements:
            heapq.heappush(self._pending, (start, -end, text))

    def settle(self) -> None:
        """Move `cleared` up to where the guarding scanners have got."""
        decoder = self.decoder
        settled = decoder.length
        if not self.ended:
            settled = decoder.boundary(self.scanner.settled(settled))
        while self._pending and self._pending[0][0] < settled:
            self._applied.append(heapq.heappop(self._pending))
            start, negative_end, text = self._applied[-1]
            self._edit(start, -negative_end, text)
        self._settled = settled
        self.cleared = max(self.cleared, decoder.raw_offset(settled))

    def _edit(self, start: int, end: int, text: str) -> None:
        continues = start < self._covered
        start = max(start, self._covered, self._floor)
        if start >= end:
            return
        raw = self.decoder.raw_offset
        self._covered = end
        for edit in self.decoder.edits(start, end, text, continues):
            self.edits.append(Edit(raw(edit.start), raw(edit.end), edit.replacement))
            self._covered = max(self._covered, edit.end)

    def edited(self, raw: str, offset: int) -> str | None:
        """A stretch that starts at raw `offset`, with its edits. None if no edit touches it."""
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
        """How many characters of these findings left without being edited."""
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


def content(pieces: Iterable[PieceBuffer]) -> list[PieceBuffer]:
    """The pieces that hold what was said, without copies and metadata."""
    return [piece for piece in pieces if piece.received and piece.source.kind == "content"]


def metadata(pieces: list[PieceBuffer]) -> list[PieceBuffer]:
    """The pieces beside the content that are no copy of it, such as a citation's title."""
    extras = [piece for piece in pieces if piece.received and piece.source.kind == "extra"]
    if not extras:
        return []
    copies = {piece.text() for piece in content(pieces)}
    distinct = {piece.text(): piece for piece in extras}
    return [piece for text, piece in distinct.items() if text not in copies]
