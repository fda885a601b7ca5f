"""One piece while it is inspected: its decoded text, and the edits to its raw text.

Replacements become edits in order of their start, and only once every guarding scanner has settled
past that start. That is what makes overlapping ones merge the same way for every cut.
"""

import heapq
import io
from bisect import bisect_left, bisect_right, insort
from collections.abc import Collection, Iterable, Iterator
from enum import Enum
from operator import attrgetter
from typing import NamedTuple

from gateway.core.reply import Piece
from gateway.core.score import Origin
from gateway.core.work import Work
from gateway.engine.decoding import Edit, JsonDecoder, PlainDecoder
from gateway.engine.scanning import Scan, SpanScanner
from gateway.scorers.base import ConfiguredScorer, Finding
from gateway.scorers.masking import PriorScan
from gateway.wire.content import Source
from gateway.wire.long_strings import LONG, join_in_steps

_START, _END = attrgetter("start"), attrgetter("end")
_NEIGHBOURS = 4

type _Queued = tuple[int, int, str, bool]
"""A replacement with its end negated, so that it sorts by start and then by width."""


class Replacement(NamedTuple):
    """Text to put in place of a stretch of a piece, in decoded offsets. It needs no rule."""

    start: int
    end: int
    text: str
    verbatim: bool = False
    """The text is already in the piece's encoding, and replaces just this stretch."""


class PieceState(Enum):
    """Whether more of a piece can come."""

    OPEN = "its text is arriving"
    PAUSED = "the provider has broken it off, and may resume it"
    CLOSED = "it is complete"


class Search(NamedTuple):
    """How far a piece has been searched for the exchange's values."""

    values: int = 0
    """How many values there were."""
    end: int = 0
    final: bool = False
    settled: int | None = None
    """Where a value may be starting. None if nothing is held for that."""


class PieceBuffer:
    """The text of a piece so far, what was found in it, and how much of it may leave."""

    def __init__(self, source: Source, scanner: SpanScanner) -> None:
        self.source = source
        self.scanner = scanner
        self.decoder = JsonDecoder() if source.json else PlainDecoder()
        self.findings: dict[ConfiguredScorer, dict[Finding, Origin]] = {}
        self.first_sights: set[Finding] = set()
        """In history, the findings whose values are new to the conversation."""
        self.to_pseudonymize: dict[Finding, ConfiguredScorer] = {}
        """In a request, the findings that get stand-ins once all of it has been scanned."""
        self.unanswered = False
        """The piece is history, but no model has answered it, so scorers of whole texts read it."""
        self.judged_by: Collection[str] = ()
        """The names of those among them that blocked it before, and do not read it again."""
        self.atomic = False
        """None of the piece leaves until all of it is cleared."""
        self.state = PieceState.OPEN
        self.seams: list[int] = []
        """The decoded offsets at which the piece was paused and then resumed."""
        self.held_scans: list[Scan] = []
        """What was found at a pause, in a tail that is held until more is known."""
        self.cut_short = False
        """More of the piece would have come, but for a block or a broken stream."""
        self.suspect = False
        """A live scorer failed, or found something that reached a rule's threshold."""
        self.scanned = 0
        """The decoded offset before which the guarding scorers have given their verdicts."""
        self.searched = Search()
        # Raw offsets: how much has arrived, how much has every verdict, and how much has left.
        self.received = 0
        self.cleared = 0
        self.released = 0
        self.edits: list[Edit] = []
        self._text: io.StringIO | str = io.StringIO(newline="")
        """A string after `consolidate`."""
        self._in_order: dict[ConfiguredScorer, list[Finding]] = {}
        self._pending: list[_Queued] = []  # A heap.
        # Each replacement that has become edits, with the number and the reach of those before it.
        self._applied: list[tuple[_Queued, int, int]] = []
        self._covered = 0

    @property
    def ended(self) -> bool:
        return self.state is not PieceState.OPEN

    @property
    def length(self) -> int:
        return self.decoder.length

    def append(self, raw_length: int, text: str, final: bool) -> None:
        """Keep a stretch that `decoder` has decoded."""
        self.received += raw_length
        self.state = PieceState.CLOSED if final else PieceState.OPEN
        if isinstance(self._text, str):
            text = self._text + text
            self._text = io.StringIO(newline="")
        self._text.write(text)

    def text(self, start: int = 0, end: int | None = None) -> str:
        if isinstance(self._text, str):
            return self._text[start:end]
        self._text.seek(start)
        text = self._text.read(None if end is None else end - start)
        self._text.seek(0, io.SEEK_END)
        return text

    def consolidate(self) -> Work[None]:
        """Keep a long, closed piece as one string, so that reading all of it copies nothing."""
        if not isinstance(self._text, str):
            slices = (self.text(start, start + LONG) for start in range(0, self.length, LONG))
            self._text = yield from join_in_steps(slices)

    def as_piece(self) -> Piece:
        return Piece(self.source.key, self.text(), self.source.channel, tool=self.source.tool)

    def readers(self) -> list[str]:
        """The fingerprints of the span scorers that have read all of the piece."""
        return [state.configured.fingerprint for state in self.scanner.states if state.complete]

    def prior_scan(self) -> PriorScan:
        """What masking can reuse."""
        findings = [finding for own in self.findings.values() for finding in own]
        read_by = () if self.cut_short else self.readers()
        return PriorScan(findings, read_by, self.cut_short, self.seams)

    def record(self, configured: ConfiguredScorer, findings: dict[Finding, Origin]) -> None:
        self.findings.setdefault(configured, {}).update(findings)
        for finding in findings:
            insort(self._in_order.setdefault(configured, []), finding)

    def around(self, configured: ConfiguredScorer, finding: Finding) -> list[Finding]:
        """The scorer's recorded findings that contain this one."""
        known = self._in_order.get(configured, [])
        place = bisect_right(known, finding.start, key=_START)
        return [f for f in known[max(0, place - _NEIGHBOURS) : place] if f.end >= finding.end]

    def take_settled_scans(self) -> list[Scan]:
        """Take the `held_scans` that the scanners have now got past the start of."""
        ready = [scan for scan in self.held_scans if min(scan.findings).start < self.scanned]
        self.held_scans = [scan for scan in self.held_scans if scan not in ready]
        return ready

    def is_clean(self) -> bool:
        """Whether every span scorer has read the piece, and found nothing for a rule to act on."""
        return not self.suspect and all(state.complete for state in self.scanner.states)

    def released_offset(self) -> int:
        """The decoded offset of the first character that has not begun to leave."""
        return bisect_left(range(self.length), self.released, key=self.decoder.raw_offset)

    def replace(self, replacements: Iterable[Replacement]) -> None:
        """Queue replacements for `settle` to turn into edits. What has left is past editing."""
        floor = self.released_offset()
        for start, end, text, verbatim in replacements:
            if (start := max(start, floor)) >= end:
                continue
            heapq.heappush(self._pending, entry := (start, -end, text, verbatim))
            while self._applied and self._applied[-1][0] > entry:  # Later edits are made again.
                later, count, self._covered = self._applied.pop()
                heapq.heappush(self._pending, later)
                del self.edits[count:]

    def settle(self) -> None:
        """Move `cleared` to where the scanners and the search for values have got."""
        decoder = self.decoder
        if self.state is PieceState.OPEN:
            self.scanned = decoder.boundary(self.scanner.settled(decoder.length))
        elif self.state is PieceState.CLOSED:
            self.scanned = decoder.length
        while self._pending and self._pending[0][0] < self.scanned:
            start, negative_end, text, verbatim = entry = heapq.heappop(self._pending)
            self._applied.append((entry, len(self.edits), self._covered))
            self._edit(start, -negative_end, text, verbatim)
        cleared = self.scanned
        if (searched := self.searched.settled) is not None:
            cleared = decoder.boundary(min(cleared, searched))
        self.cleared = decoder.raw_offset(cleared)

    def _edit(self, start: int, end: int, text: str, verbatim: bool) -> None:
        continues = start < self._covered
        if (start := max(start, self._covered)) >= end:
            return
        raw = self.decoder.raw_offset
        self._covered = end
        own = (
            [Edit(start, end, text)]
            if verbatim
            else self.decoder.edits(start, end, text, continues)
        )
        for edit in own:
            self.edits.append(Edit(raw(edit.start), raw(edit.end), edit.replacement))
            self._covered = max(self._covered, edit.end)

    def is_edited(self, start: int, end: int) -> bool:
        """Whether an edit touches this decoded stretch."""
        place = bisect_right(self.edits, self.decoder.raw_offset(start), key=_END)
        return place < len(self.edits) and self.edits[place].start < self.decoder.raw_offset(end)

    def edited(self, raw: str, offset: int) -> str | None:
        """A stretch that starts at raw `offset`, with its edits. None if no edit touches it."""
        return "".join(self._edited_parts(raw, offset)) if self._touches(raw, offset) else None

    def edited_in_steps(self, raw: str, offset: int) -> Work[str | None]:
        """As `edited`, for a stretch that may be huge."""
        if not self._touches(raw, offset):
            return None
        return (yield from join_in_steps(self._edited_parts(raw, offset)))

    def _touches(self, raw: str, offset: int) -> bool:
        place = bisect_right(self.edits, offset, key=_END)
        return bool(raw) and place < len(self.edits) and self.edits[place].start < offset + len(raw)

    def _edited_parts(self, raw: str, offset: int) -> Iterator[str]:
        position = 0
        for place in range(bisect_right(self.edits, offset, key=_END), len(self.edits)):
            edit = self.edits[place]
            if edit.start >= offset + len(raw):
                break
            if edit.start >= offset:
                yield from _slices(raw, position, edit.start - offset)
                yield edit.replacement
            position = edit.end - offset
        yield from _slices(raw, position, len(raw))

    def escaped(self, start: int, end: int) -> int:
        """How many raw characters of this decoded stretch left without being edited."""
        start, end = (
            self.decoder.raw_offset(start),
            min(self.decoder.raw_offset(end), self.released),
        )
        count = max(0, end - start)
        for place in range(bisect_right(self.edits, start, key=_END), len(self.edits)):
            if not count or (edit := self.edits[place]).start >= end:
                break
            count -= min(end, edit.end) - max(start, edit.start)
        return count


def _slices(text: str, start: int, end: int) -> Iterator[str]:
    return (text[at : min(end, at + LONG)] for at in range(start, end, LONG))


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
