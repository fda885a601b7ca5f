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
_SURE_CHARS, _SURE_REPEATS = 32, 3
"""After either of these, the joined reading is dropped."""


@dataclass(slots=True)
class _Readings:
    """A piece whose deltas may be cumulative."""

    joined: Slot
    """The piece's first stretch."""
    first_frame: list[Slot]
    last_delta: str | None
    """None once a delta has not extended the one before."""
    newest: PieceBuffer | None = None
    """The text as the newest delta alone gives it."""
    repeats: int = 0
    swapped: bool = False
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
            self._readings[key] = _Readings(slots[-1], slots, text)
            return
        last, other = readings.last_delta, _other(item.source)
        if last and text.startswith(last) and (readings.newest or text != last):
            if readings.newest is None:
                yield from self._open_newest(readings, other)
            piece, _ = yield from inspection.write(Text(other, text[len(last) :], ()))
            slots.append(Slot(item, piece, 0))
            readings.last_delta, readings.repeats = text, readings.repeats + (text != last)
            sure = len(last) >= _SURE_CHARS or readings.repeats >= _SURE_REPEATS
            if not readings.swapped and (sure or len(last) >= _LIKELY_CHARS):
                self._swap(readings)
            if sure and not readings.sure:
                readings.sure = True
                inspection.end(End(item.source, certain=True))
        elif readings.sure:
            readings.last_delta = None
            slots.append(Slot(item, *(yield from inspection.write(Text(other, text, ())))))
        else:
            if readings.swapped:
                self._swap(readings)
            inspection.end(End(other, certain=True))
            self._ordinary.add(key)
            del self._readings[key]

    def end(self, end: End) -> None:
        self._inspection.end(end)
        if end.source.key in self._readings:
            self._inspection.end(end._replace(source=_other(end.source)))

    def _open_newest(self, readings: _Readings, source: Source) -> Work[None]:
        item, joined, _ = readings.joined
        readings.newest, _ = yield from self._inspection.write(Text(source, item.text, ()))
        readings.newest.released = joined.released
        readings.first_frame.append(Slot(item, readings.newest, 0))

    @staticmethod
    def _swap(readings: _Readings) -> None:
        """Make the other reading the content."""
        joined, newest = readings.joined.piece, readings.newest
        assert newest
        joined.source, newest.source = newest.source, joined.source
        readings.swapped = not readings.swapped


def _other(source: Source) -> Source:
    return replace(source, key=f"{source.key}.other_reading", kind="reading")
