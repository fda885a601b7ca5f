"""Reading one frame of a response, and writing it again with changes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from gateway.core.limits import Unreadable
from gateway.core.work import Work
from gateway.wire.content import Attachment, DerivedField, End, FrameContent, Source, Text
from gateway.wire.document import Path, put
from gateway.wire.formats.base import Format
from gateway.wire.framing.base import Framing, Message
from gateway.wire.template import EventTemplate

_COMMENT = Source("comment", kind="extra")
_BARE = Source("data", kind="extra")
_ERROR = Source("error", json=True, kind="extra")


@dataclass(slots=True)
class Frame:
    """One event of a stream, or the whole of a body that is not streamed."""

    raw: bytes
    items: Sequence[Text | End] = ()
    summary: Any = None
    """What the format needs to be told if this frame leaves."""
    derived: Sequence[DerivedField] = ()
    attachments: Sequence[Attachment] = ()
    last: bool = False
    """The frame is the framing's end mark."""
    unreadable: Unreadable | None = None


class FrameCodec:
    """Joins a framing, which gives a frame's JSON, to a format, which finds the text in that."""

    def __init__(self, api: Format, framing: Framing, is_error: bool) -> None:
        self._api, self._framing, self._is_error = api, framing, is_error
        self.template: EventTemplate | None = None
        """That of the last frame, if the next may be read by it."""
        self._has_bare_words = False
        self._previewed = 0
        self.has_json = False

    def needs_next(self, unread: Sequence[bytes]) -> bool:
        """Whether these frames cannot be read until another has come. If not, all must be read."""
        numbers = self._api.numbers
        if not (numbers.previews_left and self._api.has_choices):
            return False
        for raw in islice(unread, self._previewed, None):
            if numbers.previews_left:
                with suppress(Unreadable):  # Reading the frame will report it.
                    message = self._framing.decode(raw)
                    numbers.preview(message.data)
                    if message.last:
                        numbers.previews_left = 0
        self._previewed = len(unread) if numbers.is_undecided else 0
        return numbers.is_undecided

    def read(self, raw: bytes) -> Frame:
        """An event that differs from the last only in its text is read without being parsed."""
        if self.template and (found := self.template.read(raw)):
            text, summary = found
            return Frame(raw, (self.template.item._replace(text=text),), summary)
        self.template = None
        try:
            return self._find_text(raw, self._framing.decode(raw))
        except Unreadable as reason:
            return Frame(raw, unreadable=reason)

    def read_last(self, raw: bytes) -> Work[Frame]:
        """Read what is left when the input ends, which is all of a body that is not streamed."""
        try:
            return self._find_text(raw, (yield from self._framing.decode_in_steps(raw)))
        except Unreadable as reason:
            return Frame(raw, unreadable=reason)

    def rewrite(self, frame: Frame, changes: dict[Path, Any]) -> Work[Frame]:
        message = yield from self._framing.decode_in_steps(frame.raw)
        for path, value in changes.items():
            if path:
                put(message.data, path, value)
        raw = yield from self._framing.rewrite_in_steps(frame.raw, message)
        return Frame(raw, summary=self._summarise(message), last=frame.last)

    def _find_text(self, raw: bytes, message: Message) -> Frame:
        api, found = self._api, FrameContent()
        summary = None
        if message.aside:
            found.items.append(Text(_COMMENT, message.aside, (), whole=True))
        if message.data is not None and self._is_error:
            found.items.append(Text(_ERROR, message.data[0], (0,), whole=True))
        elif message.data is not None:
            summary, self.has_json = self._summarise(message), True
            api.read_frame(message.data, message.event, found)
        if message.bare:
            self._read_bare(message.bare, found)
        if api.is_repeatable and self._framing.stands_alone(raw):
            self.template = EventTemplate.of(raw, found, summary, api)
        return Frame(raw, found.items, summary, found.derived, found.attachments, message.last)

    def _read_bare(self, text: str, found: FrameContent) -> None:
        """Read data that is no JSON object: a keep-alive, or a token of a stream of plain text."""
        item = Text(_BARE, text, (), whole=True)
        found.items.append(item)
        # Numbers alone are a keep-alive's counter, and joined they could pass for a card.
        self._has_bare_words |= not text.strip().isdigit()
        if self._has_bare_words:
            self._api.unknown_fields.join((_BARE.key, "all"), [item], found)

    def _summarise(self, message: Message) -> object:
        if self._framing.streams and type(message.data) is dict:
            return self._api.summarise(message.data, message.event)
        return None
