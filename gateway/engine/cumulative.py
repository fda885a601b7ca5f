"""Streams in which each delta repeats all the text so far, as DashScope's do.

Nothing announces such a stream, and an ordinary one can open with `1`, `10`. So while each delta
extends the last, the text is read both ways: joined, and as the newest delta alone. Both readings
hold and edit the frames. Only the likelier one is the content, which is what gets stored.
"""

from dataclasses import dataclass, replace

from gateway.core.work import Work
from gateway.engine.holdback import Slot
from gateway.engine.inspection import Inspection
from gateway.engine.pieces import PieceBuffer
from gateway.wire.content import End, Source, Text

_LIKELY_CHARS = 4
"""Once a delta of this length has been repeated, the stream is likelier to be cumulative."""
_SURE_CHARS, _SURE_REPEATS, _SURE_VARIETY = 32, 3, 5
"""The joined reading is dropped once a delta of this length has been repeated, or after this many
repeats. Either needs this many different characters, since a run of zeros repeats itself too."""


@dataclass(slots=True)
class _Readings:
    """A piece whose deltas may be cumulative."""

    joined: Slot
    """The piece's first stretch."""
    first_frame: list[Slot]
    last_delta: str
    content: PieceBuffer
    """The likelier reading."""
    newest: Source | None = None
    """The reading that takes the newest delta alone. Each revision of the text starts another."""
    revisions: int = 0
    repeats: int = 0
    sure: bool = False


class CumulativeDeltas:
    """Writes a stream's deltas to its inspection, in every way that a client may read them."""

    def __init__(self, inspection: Inspection) -> None:
        self._inspection = inspection
        self._readings: dict[str, _Readings] = {}
        self._ordinary: set[str] = set()

    def is_ordinary(self, item: Text) -> bool:
        """Whether the text can simply be written to its piece."""
        return item.source.key in self._ordinary or item.whole or not item.text

    def write(self, item: Text, slots: list[Slot]) -> Work[None]:
        """Write a text that is not `is_ordinary`, and add its places to its frame's `slots`."""
        inspection, key, text = self._inspection, item.source.key, item.text
        readings = self._readings.get(key)
        if not (readings and readings.sure):
            slots.append(Slot(item, *(yield from inspection.write(item))))
        if readings is None:
            self._readings[key] = _Readings(slots[-1], slots, text, slots[-1].piece)
            return
        last, readings.last_delta = readings.last_delta, text
        extends = text.startswith(last) and (readings.newest or text != last)
        # A server may revise the end of its text, as when half of an emoji becomes a whole one.
        kept = last[: max(2, len(last) // 2)]
        revises = not extends and text != last and len(text) > len(kept) and text.startswith(kept)
        if not (extends or revises or readings.sure):
            _make_content(readings, readings.joined.piece)
            self._close_newest(readings)
            self._ordinary.add(key)
            del self._readings[key]
            return
        if readings.newest is None or revises:
            self._close_newest(readings)
            readings.revisions += 1
            name = f"{key}.reading{readings.revisions}"
            readings.newest = replace(item.source, key=name, kind="reading")
            if extends:
                first, joined, _ = readings.joined
                piece, _ = yield from inspection.write(Text(readings.newest, last, ()))
                piece.released = joined.released
                readings.first_frame.append(Slot(first, piece, 0))
        known = len(last) if extends else 0
        piece, offset = yield from inspection.write(Text(readings.newest, text[known:], ()))
        slots.append(Slot(item, piece, offset - known))
        if readings.sure or known >= _LIKELY_CHARS:
            _make_content(readings, piece)
        readings.repeats += 0 < known < len(text)
        often = known >= _SURE_CHARS or (known and readings.repeats >= _SURE_REPEATS)
        if not readings.sure and often and len(set(last)) >= _SURE_VARIETY:
            readings.sure = True
            inspection.end(End(item.source, certain=True))

    def end(self, end: End) -> None:
        self._inspection.end(end)
        if (readings := self._readings.get(end.source.key)) and readings.newest:
            self._inspection.end(end._replace(source=readings.newest))

    def _close_newest(self, readings: _Readings) -> None:
        if readings.newest:
            self._inspection.end(End(readings.newest, certain=True))


def _make_content(readings: _Readings, piece: PieceBuffer) -> None:
    readings.content.source, piece.source = piece.source, readings.content.source
    readings.content = piece
