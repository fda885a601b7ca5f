"""Searching an inspection's pieces for copies of the exchange's flagged values.

A streamed piece is searched as late as possible, when its text is about to leave, because that is
when the most values are known. Once all text has ended, every piece is searched from its start,
which also finds the copies that had left before anything flagged their value.
"""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

from gateway.core.text import normalise
from gateway.engine.pieces import PieceBuffer, Search
from gateway.engine.scanning import reads
from gateway.policy.policy import Rule
from gateway.scorers.base import ConfiguredScorer, Finding
from gateway.scorers.values import LONGEST, FlaggedValues

_PLAINLY_BEGUN = 4
"""A tail that is this many characters of a known value is no ordinary word."""
_LOOK_BACK = 256
"""How much text that has left is searched again for a new value, to stop the rest of a copy."""
_SEARCH_COST = 50
_SLICE_CHARS = 32 * 1024
_CUT_VALUES = 8
"""How many values that were cut short are completed. A reply has one for each open piece."""


class Copies(NamedTuple):
    """What one slice of a search found that the scorer had not, and what the slice cost."""

    piece: PieceBuffer
    configured: ConfiguredScorer
    rules: Sequence[Rule]
    findings: list[Finding]
    effort: int
    searched: Search | None = None
    """With the last slice of a streamed piece's search, how far it has got."""


class ValueFollower:
    """Finds copies for one side of an exchange. Its inspection applies the rules to them."""

    def __init__(self, values: FlaggedValues, rules: Sequence[Rule]) -> None:
        self._values, self._rules = values, rules

    def value_start(self, piece: PieceBuffer) -> int:
        """Where the piece's tail plainly begins a known value. Its length, if it does not."""
        start = length = piece.length
        for configured in self._guards(piece):
            index, near = self._values.indexes[configured], max(0, length - LONGEST)
            *_, (_, settled) = index.search(piece.text, near, length, False, piece.seams)
            if length - settled >= _PLAINLY_BEGUN:
                start = min(start, settled)
        return start

    def before_release(self, piece: PieceBuffer) -> Iterator[Copies]:
        """Search as far as the scanners have got."""
        last, count, end = piece.searched, self._values.count, piece.scanned
        final = piece.ended and end == piece.length
        if (last.values, last.end, last.final) == (count, end, final):
            return
        start = last.settled
        if start is None or last.values != count:
            start = max(0, piece.released_offset() - _LOOK_BACK)
        settled = end
        for configured in (guards := self._guards(piece)):
            own = yield from self._search(piece, configured, min(start, end), end, final)
            settled = min(settled, own)
        if guards:
            yield Copies(piece, guards[0], (), [], 0, Search(count, end, final, settled))

    def everywhere(
        self, configured: ConfiguredScorer, pieces: Iterable[PieceBuffer]
    ) -> Iterator[Copies]:
        """Search closed pieces from their starts for one scorer's values."""
        if (index := self._values.indexes.get(configured)) is None:
            return
        for piece in pieces:
            # A copy that no rule covers is still recorded, since it shows that the value got out.
            wanted = piece.source.kind == "content" or self._rules_on(piece, configured)
            before = ""
            for text in _slices(piece) if wanted else ():
                may_occur, before = index.screen(text or "", before)
                if text is None or may_occur:
                    yield from self._search(piece, configured, 0, piece.length, True)
                    break
                yield Copies(piece, configured, (), [], _SEARCH_COST + len(text) // 2)

    def _search(
        self, piece: PieceBuffer, configured: ConfiguredScorer, start: int, end: int, final: bool
    ) -> Generator[Copies, None, int]:
        rules, index = self._rules_on(piece, configured), self._values.indexes[configured]

        def fired(finding: Finding) -> set[Rule]:
            return {rule for rule in rules if rule.trigger.fires(finding.category, finding.value)}

        search = index.search(piece.text, start, end, final, piece.seams)
        if (memory := piece.scanner.memory) and final and not start:
            search = memory.copies(configured, index, search)
        for findings, settled in search:
            new = [
                copy
                for copy in findings
                if not any(fired(known) >= fired(copy) for known in piece.around(configured, copy))
            ]
            effort, start = _SEARCH_COST * (1 + len(findings)) + settled - start, settled
            yield Copies(piece, configured, rules, new, effort)
        return start

    def _rules_on(self, piece: PieceBuffer, configured: ConfiguredScorer) -> list[Rule]:
        return [r for r in self._rules if r.scorer is configured and reads(r, piece.source)]

    def _guards(self, piece: PieceBuffer) -> list[ConfiguredScorer]:
        """The scorers that guard the piece and have values."""
        guards = dict.fromkeys(state.configured for state in piece.scanner.guards)
        return [configured for configured in guards if configured in self._values.indexes]


def _slices(piece: PieceBuffer) -> Iterator[str | None]:
    """The piece's text, cut at white space so that no token is split. None where it has none."""
    start = 0
    while piece.length - start > _SLICE_CHARS:
        text = piece.text(start, start + _SLICE_CHARS)
        size = max(text.rfind(" "), text.rfind("\n")) + 1
        yield text[:size] or None
        start += size or _SLICE_CHARS
    yield piece.text(start)


def completions(
    pieces: Sequence[PieceBuffer], fired: set[str]
) -> Iterator[tuple[ConfiguredScorer, str, Finding]]:
    """Where a block or a broken stream cut a flagged value short, the tokens that begin with it."""
    cut = [
        (configured, start, finding)
        for piece in pieces
        if piece.cut_short
        for configured, findings in piece.findings.items()
        for finding in findings
        if finding.end == piece.length and normalise(start := piece.text(finding.start)) in fired
    ]
    for configured, start, finding in cut[:_CUT_VALUES]:
        longer = re.compile(rf"{re.escape(start)}[!-~]{{0,256}}[A-Za-z0-9]")
        for value in {found for piece in pieces for found in longer.findall(piece.text())}:
            yield configured, value, finding
