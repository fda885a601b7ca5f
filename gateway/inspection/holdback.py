"""Frames waiting, in order, for their text to be cleared.

A frame leaves in its original bytes unless an edit touches it. Each frame is looked at a bounded
number of times, so the work per frame does not grow with the length of the reply.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.inspection.examiner import Examiner
from gateway.inspection.track import Track
from gateway.wire.document import put
from gateway.wire.framing.base import Message
from gateway.wire.reading import Follower, Text

_FRAME_OVERHEAD = 200


class Slot(NamedTuple):
    """A stretch of text in a frame, and where it starts in its track."""

    item: Text
    track: Track
    offset: int


@dataclass(slots=True)
class Frame:
    raw: bytes
    slots: list[Slot]
    followers: list[Follower]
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
        for item, track, _ in frame.slots:
            frame.characters += len(item.text)
            if track.atomic:
                self._last_frame_of[track.source.call] = frame.number
        self.characters += frame.characters
        self.size += len(frame.raw) + _FRAME_OVERHEAD
        self._waiting.append(frame)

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
        return all(f.after is None or self._examiner.has_ended(f.after) for f in frame.followers)

    def _leave(self, frame: Frame) -> Frame:
        self.characters -= frame.characters
        self.size -= len(frame.raw) + _FRAME_OVERHEAD
        for item, track, offset in frame.slots:
            track.released = offset + len(item.text)
        return frame


def changes(frame: Frame, redacted_choices: set[int]) -> list[tuple[tuple[Any, ...], Any]]:
    """The values to put into a cleared frame. None of them, for most frames."""
    found = []
    touched = set()
    for item, track, offset in frame.slots:
        if track.edits and (text := track.edited(item.text, offset)) is not None:
            found.append((item.path, item.restore(text)))
            touched.add(item.source.choice)
    for follower in frame.followers:
        if follower.choice in (touched if follower.same_frame else redacted_choices):
            found.append((follower.path, follower.blank))
    return found


def apply(message: Message, found: list[tuple[tuple[Any, ...], Any]]) -> None:
    for path, value in found:
        if path:
            put(message.data, path, value)
