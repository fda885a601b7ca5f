"""Frames waiting, in order, for their text to be cleared.

Each frame is looked at a bounded number of times, so the work per frame does not grow with the
length of the response.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.core.work import Work
from gateway.engine.frames import Frame
from gateway.engine.pieces import PieceBuffer, PieceState
from gateway.wire.content import Source, Text
from gateway.wire.document import Path

FRAME_OVERHEAD = 200


class Slot(NamedTuple):
    """A stretch of text in a frame, and the raw offset where it starts in its piece."""

    item: Text
    piece: PieceBuffer
    offset: int


@dataclass(slots=True)
class HeldFrame:
    """A frame, with the place of each of its texts."""

    frame: Frame
    slots: list[Slot]
    number: int
    characters: int

    def changes(self, edited_choices: set[int], restores: bool) -> Work[dict[Path, Any]]:
        """The values to put into the frame once it is cleared. Most frames have none."""
        found: dict[Path, Any] = {}
        touched = set()
        for item, piece, offset in self.slots:
            text = (yield from piece.edited_in_steps(item.text, offset)) if piece.edits else None
            if text is not None:
                value = item.restore(text)
                # A string that was scanned in two ways can have two redactions, and needs both.
                if found.setdefault(item.path, value) != value and not restores:
                    found[item.path] = "[REDACTED]"
                touched.add(item.source.choice)
        for derived in self.frame.derived:
            stale = derived.choice in (touched if derived.same_frame else edited_choices)
            if stale and not (restores and derived.after):
                found[derived.path] = derived.blank
        return found


class HoldBack:
    """The queue of frames that have been scanned and have not left."""

    def __init__(self, piece_of: Callable[[Source], PieceBuffer | None]) -> None:
        self.characters = 0
        self.size = 0
        self._piece_of = piece_of
        self._waiting: deque[HeldFrame] = deque()
        self._count = 0
        # Cleared frames that hold part of a tool call whose other frames are still waiting.
        self._cleared: list[HeldFrame] = []
        self._last_frame_of: dict[str | None, int] = {}
        self._barrier = 0

    def __bool__(self) -> bool:
        return bool(self._waiting or self._cleared)

    def add(self, frame: Frame, slots: list[Slot]) -> None:
        self._count += 1
        characters = 0
        for item, piece, _ in slots:
            characters += len(item.text)
            if piece.atomic:
                self._last_frame_of[piece.source.call] = self._count
        self.characters += characters
        self.size += len(frame.raw) + FRAME_OVERHEAD
        self._waiting.append(HeldFrame(frame, slots, self._count, characters))

    def drop_doubtful(self, has_doubtful_tail: Callable[[PieceBuffer], bool]) -> None:
        """The stream has broken off: drop what may be the start of a value, or of a tool call."""
        frames = [*self._cleared, *self._waiting]
        pieces = {slot.piece for held in frames for slot in held.slots}
        doubtful = {piece for piece in pieces if has_doubtful_tail(piece)}
        calls = {piece.source.call for piece in doubtful if piece.atomic}

        def is_doubtful(slot: Slot) -> bool:
            item, piece, offset = slot
            uncleared = piece in doubtful and offset + len(item.text) > piece.cleared
            return uncleared or piece.source.call in calls

        self._cleared, self._waiting = [], deque()
        self.characters = self.size = self._barrier = 0
        for held in frames:
            if not (self._runs_ahead(held.frame) or any(map(is_doubtful, held.slots))):
                self.add(held.frame, held.slots)

    def next_group(self) -> list[HeldFrame]:
        """The next frames that the scanners have cleared, which have to leave together."""
        while self._waiting and not self._is_whole() and self._is_scanned(self._waiting[0]):
            self._cleared.append(self._waiting.popleft())
        return self._cleared if self._is_whole() else []

    def pieces_in(self, group: list[HeldFrame]) -> set[PieceBuffer]:
        """The pieces whose verdicts decide what these frames will say."""
        own = {slot.piece for held in group for slot in held.slots}
        return own.union(*(self._awaited(held.frame) for held in group))

    def release(self) -> list[HeldFrame]:
        """Take out `next_group`, unless a search for values has since held some of its text."""
        for held in self._cleared:
            if any(piece.cleared < at + len(item.text) for item, piece, at in held.slots):
                return []
        frames, self._cleared = self._cleared, []
        return [self._leave(held) for held in frames]

    def _is_whole(self) -> bool:
        return bool(self._cleared) and self._cleared[-1].number >= self._barrier

    def _is_scanned(self, held: HeldFrame) -> bool:
        for item, piece, offset in held.slots:
            scanned = piece.decoder.raw_offset(piece.scanned)
            if scanned < offset + len(item.text) or (piece.atomic and not piece.ended):
                return False
            if piece.atomic:
                self._barrier = max(self._barrier, self._last_frame_of[piece.source.call])
        return not (held.frame.derived and self._runs_ahead(held.frame))

    def _runs_ahead(self, frame: Frame) -> bool:
        """Whether a field of the frame, such as audio, may say what its piece has yet to."""
        return any(piece.state is not PieceState.CLOSED for piece in self._awaited(frame))

    def _awaited(self, frame: Frame) -> list[PieceBuffer]:
        sources = (field.after for field in frame.derived if field.after)
        return [piece for source in sources if (piece := self._piece_of(source))]

    def _leave(self, held: HeldFrame) -> HeldFrame:
        self.characters -= held.characters
        self.size -= len(held.frame.raw) + FRAME_OVERHEAD
        for item, piece, offset in held.slots:
            piece.released = offset + len(item.text)
        return held
