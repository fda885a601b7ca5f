"""The short way through a stream, for events that only add text to one open piece.

Such events need no parsing and no place in the hold-back. They wait here as plain tuples, behind
whatever the hold-back has, and leave in their own bytes. As soon as one needs more, such as an
edit, the run hands them all to the hold-back, which treats them as any other frame.
"""

from collections import deque
from typing import Any

from gateway.engine.frames import Frame
from gateway.engine.holdback import FRAME_OVERHEAD, HoldBack, Slot
from gateway.engine.pieces import PieceBuffer
from gateway.wire.formats.base import Format
from gateway.wire.template import EventTemplate

type Repeat = tuple[bytes, str, Any]
"""An event that fits a template: its bytes, its text and its summary."""


class TextRun:
    """Consecutive events of one template, which have been scanned and have not left."""

    __slots__ = ("_api", "_start", "_told", "_waiting", "characters", "piece", "size", "template")

    def __init__(self, template: EventTemplate, piece: PieceBuffer, api: Format) -> None:
        self.template, self.piece, self._api = template, piece, api
        self.characters = 0
        self.size = 0
        """What waits, counted as the hold-back would count it."""
        self._waiting: deque[Repeat] = deque()
        self._start = piece.received
        """The raw offset in the piece of the first text that waits."""
        self._told: Any = None
        """The summary that the format was last given. The same one again would change nothing."""

    def read(self, unread: deque[bytes], room: int, most_text: int) -> list[Repeat]:
        """The first of these frames, as far as they fit the template and `room` bytes."""
        events, read = [], self.template.read
        for raw in unread:
            room -= len(raw) + FRAME_OVERHEAD
            if room < 0 or (found := read(raw)) is None:
                break
            text, summary = found
            events.append((raw, text, summary))
            if (most_text := most_text - len(text)) <= 0:
                break
        return events

    def add(self, event: Repeat) -> None:
        self._waiting.append(event)
        self.characters += len(event[1])
        self.size += len(event[0]) + FRAME_OVERHEAD

    def has_scanned_event(self) -> bool:
        """Whether the scanners have got past the first event that waits."""
        scanned = self.piece.decoder.raw_offset(self.piece.scanned)
        return self.size > 0 and self._start + len(self._waiting[0][1]) <= scanned

    def release(self, out: list[bytes]) -> int | None:
        """Move the cleared events to `out`, and count them. None if an edit may touch one."""
        piece, waiting, start = self.piece, self._waiting, self._start
        if piece.edits and piece.edits[-1].end > start:
            return None
        count = 0
        while waiting and (end := start + len(waiting[0][1])) <= piece.cleared:
            raw, _, summary = waiting.popleft()
            if summary is not self._told:
                self._told = summary
                self._api.sent(summary)
            out.append(raw)
            self.size -= len(raw) + FRAME_OVERHEAD
            start, count = end, count + 1
        if count:
            self.characters -= start - self._start
            piece.released = self._start = start
        return count

    def hand_over(self, held: HoldBack) -> None:
        """Put the waiting events at the end of the hold-back."""
        while self._waiting:
            raw, text, summary = self._waiting.popleft()
            item = self.template.item._replace(text=text)
            held.add(Frame(raw, (item,), summary), [Slot(item, self.piece, self._start)])
            self._start += len(text)
        self.characters = self.size = 0
