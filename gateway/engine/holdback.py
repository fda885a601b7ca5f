"""Frames waiting, in order, for their text to be cleared.

A frame leaves in its original bytes unless an edit touches it. Each frame is looked at a bounded
number of times, so the work per frame does not grow with the length of the reply.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.engine.scanning import Examiner
from gateway.engine.track import Track
from gateway.wire.content import DerivedField, Text
from gateway.wire.document import Path, put
from gateway.wire.framing.base import Message

FRAME_OVERHEAD = 200


class Slot(NamedTuple):
    """A stretch of text in a frame, and where it starts in its track."""

    item: Text
    track: Track
    offset: int


@dataclass(slots=True)
class Frame:
    raw: bytes
    slots: list[Slot]
    derived: list[DerivedField]
    summary: Any = None
    last: bool = False
    number: int = 0
    characters: int = 0


class HoldBack:
    def __init__(self, examiner: Examiner, hold_all: bool) -> None:
        self.hold_all = hold_all
        self.characters = 0
        self.size = 0
        self._examiner = examiner
        self._waiting: deque[Frame] = deque()
        self._count = 0
        # Cleared frames that hold part of a tool call whose other frames are still waiting.
        self._cleared: list[Frame] = []
        self._last_frame_of: dict[str | None, int] = {}
        self._barrier = 0

    def __bool__(self) -> bool:
        return bool(self._waiting or self._cleared)

    def add(self, frame: Frame) -> None:
        frame.number = self._count = self._count + 1
        frame.characters = 0
        for item, track, _ in frame.slots:
            frame.characters += len(item.text)
            if track.atomic:
                self._last_frame_of[track.source.call] = frame.number
        self.characters += frame.characters
        self.size += len(frame.raw) + FRAME_OVERHEAD
        self._waiting.append(frame)

    def drop_doubtful(self) -> None:
        """The stream has broken off: drop what may be the start of a value, or of a tool call."""
        doubtful = {track for track in self._examiner.tracks if track.is_doubtful()}
        calls = {track.source.call for track in doubtful if track.atomic}

        def is_doubtful(slot: Slot) -> bool:
            item, track, offset = slot
            held = track in doubtful and offset + len(item.text) > track.cleared
            return held or track.source.call in calls

        frames = [*self._cleared, *self._waiting]
        self._cleared, self._waiting = [], deque()
        self.characters = self.size = self._barrier = 0
        for frame in frames:
            waits = any(f.after and not self._examiner.has_ended(f.after) for f in frame.derived)
            if not (waits or any(map(is_doubtful, frame.slots))):
                self.add(frame)

    def release(self) -> Iterator[Frame]:
        """The frames that may leave now."""
        while self._waiting and not self.hold_all and self._is_cleared(self._waiting[0]):
            self._cleared.append(frame := self._waiting.popleft())
            if frame.number >= self._barrier:
                frames, self._cleared = self._cleared, []
                yield from map(self._leave, frames)

    def _is_cleared(self, frame: Frame) -> bool:
        for item, track, offset in frame.slots:
            if track.cleared < offset + len(item.text) or (track.atomic and not track.ended):
                return False
            if track.atomic:
                self._barrier = max(self._barrier, self._last_frame_of[track.source.call])
        return all(f.after is None or self._examiner.has_ended(f.after) for f in frame.derived)

    def _leave(self, frame: Frame) -> Frame:
        self.characters -= frame.characters
        self.size -= len(frame.raw) + FRAME_OVERHEAD
        for item, track, offset in frame.slots:
            track.released = offset + len(item.text)
        return frame


def changes(frame: Frame, redacted_choices: set[int]) -> dict[Path, Any]:
    """The values to put into a cleared frame. None of them, for most frames."""
    found: dict[Path, Any] = {}
    touched = set()
    for item, track, offset in frame.slots:
        if track.edits and (text := track.edited(item.text, offset)) is not None:
            value = item.restore(text)
            # A string that was scanned in two ways can have two redactions, and must get both.
            found[item.path] = value if found.get(item.path, value) == value else "[REDACTED]"
            touched.add(item.source.choice)
    for derived in frame.derived:
        if derived.choice in (touched if derived.same_frame else redacted_choices):
            found[derived.path] = derived.blank
    return found


def apply(message: Message, found: dict[Path, Any]) -> None:
    for path, value in found.items():
        if path:
            put(message.data, path, value)
