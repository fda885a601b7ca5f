"""Strings of a stream that no format claims, which a client may join from frame to frame."""

import re
from dataclasses import dataclass, replace
from typing import Any

from gateway.wire.content import FrameContent, Source, Text, path_key
from gateway.wire.document import Path

# How many frames of text may go by without a field before its piece pauses, and before it is over.
_PAUSE_AFTER = 2
_ONE_OFF_OVER_AFTER = 4
_OVER_AFTER = 32

_LONGER_THAN_A_TOKEN = 8
_LONGER_THAN_A_NUMBER = 32
_LONGEST_RUN = 256
# Ids and times change with every frame, and joined they would be one endless word.
_ID_OR_TIME = re.compile(r"(?:.*_)?(?:id|uuid|at|time|timestamp)|.*[a-z](?:Id|At|Time)")
_DIGIT = re.compile(r"\d")
_TOP_LEVEL = Source("stream")


@dataclass(slots=True)
class _Field:
    """One place in a stream's frames, and the piece that joins its strings."""

    source: Source
    frames: int = 0
    """How many frames have held the field."""
    absent: int = 0
    """How many frames of text have gone by since the last of those."""
    text: str = ""
    repeats: int = 0
    """How many frames in a row have held `text`."""
    has_varied: bool = False
    is_label: bool = False

    def note(self, text: str) -> None:
        """Take the field's text in one more frame, and decide whether it is a constant label."""
        if text != self.text:
            self.has_varied = self.frames > 0 and not self.is_label
            self.text, self.repeats = text, 0
        self.frames, self.repeats, self.absent = self.frames + 1, self.repeats + 1, -1
        # A value can repeat a token too, as a card number of four equal groups does.
        enough = 0
        if self.has_varied:
            enough = _LONGEST_RUN
        elif len(text) < _LONGER_THAN_A_TOKEN and _DIGIT.search(text):
            enough = _LONGER_THAN_A_NUMBER
        self.is_label = self.repeats > 2 and self.repeats * len(text) > enough


class UnknownFieldJoiner:
    """Scans each string both alone and joined to those at the same place in earlier frames.

    Every field becomes a piece, so the `pieces` limit bounds the table of them.
    """

    def __init__(self, opaque: frozenset[str], choices: int) -> None:
        """A stream's `choices` take turns, so each is absent from that many times more frames."""
        self._opaque, self._choices = opaque, choices
        self._fields: dict[Path, _Field] = {}
        self._open: dict[Path, _Field] = {}

    @property
    def is_waiting(self) -> bool:
        """Whether some piece will be ended by frames that lack its field."""
        return bool(self._open)

    def read(self, node: Any, at: Path, out: FrameContent, like: Source = _TOP_LEVEL) -> None:
        """Take the strings left under `node`. `like` says what they belong to, such as a choice."""
        first = len(out.items)
        out.sweep(node, at, self._opaque, like)
        places: dict[Path, list[Text]] = {}
        for item in out.items[first:]:
            if type(item) is not Text or item.restore is not str:
                continue
            place = item.path[len(at) :]
            if _ID_OR_TIME.fullmatch(str(place[-1])):
                continue
            places.setdefault((like.key, *place), []).append(item)
            # A list can hold texts side by side, or the next few tokens of one text.
            flat = tuple(step for step in place if type(step) is str)
            if flat != place:
                places.setdefault((like.key, *flat, "all"), []).append(item)
        for place, items in places.items():
            self.join(place, items, out)

    def join(self, place: Path, items: list[Text], out: FrameContent) -> None:
        """Add one frame's strings to the piece for `place`, whose first step is a piece's key."""
        field = self._fields.get(place)
        if field is None:
            key = f"{place[0]}.{path_key(place[1:])}"
            if "*" in key:  # Keys that are not fit to store all look alike.
                key += str(len(self._fields))
            field = self._fields[place] = _Field(replace(items[0].source, key=key))
        field.note("".join(item.text for item in items))
        if not field.is_label:
            self._open[place] = field
            out.items += [Text(field.source, item.text, item.path) for item in items]
        elif self._open.pop(place, None):
            out.end(field.source, certain=True)

    def end_frame(self, out: FrameContent) -> None:
        """End the pieces whose fields have stopped coming. A frame with no text does not count."""
        if not self._open or not any(type(item) is Text and item.text for item in out.items):
            return
        for place, field in list(self._open.items()):
            field.absent += 1
            patience = _OVER_AFTER if field.frames > 1 else _ONE_OFF_OVER_AFTER
            if field.absent >= patience * self._choices:
                out.end(self._open.pop(place).source, certain=True)
            elif field.absent == _PAUSE_AFTER * self._choices:
                out.end(field.source)

    def pause(self, out: FrameContent, like: Source = _TOP_LEVEL) -> None:
        """The provider has closed what these fields belong to."""
        for place, field in self._open.items():
            if place[0] == like.key:
                out.end(field.source)
