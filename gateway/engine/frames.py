"""Reading one frame of a response, and writing it again with changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gateway.core.limits import Unreadable
from gateway.wire.content import Attachment, DerivedField, End, FrameContent, Source, Text
from gateway.wire.document import Path, put
from gateway.wire.formats.base import Format
from gateway.wire.framing.base import Framing, Message
from gateway.wire.template import EventTemplate

_COMMENT = Source("comment", kind="extra")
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
        self._template: EventTemplate | None = None

    def read(self, raw: bytes) -> Frame:
        """An event that differs from the last only in its text is read without being parsed."""
        if self._template and (item := self._template.read(raw)):
            return Frame(raw, (item,), self._template.summary)
        self._template = None
        try:
            return self._parse(raw)
        except Unreadable as reason:
            return Frame(raw, unreadable=reason)

    def rewrite(self, frame: Frame, changes: dict[Path, Any]) -> Frame:
        message = self._framing.decode(frame.raw)
        for path, value in changes.items():
            if path:
                put(message.data, path, value)
        raw = self._framing.rewrite(frame.raw, message)
        return Frame(raw, summary=self._summarise(message), last=frame.last)

    def _parse(self, raw: bytes) -> Frame:
        api, message, found = self._api, self._framing.decode(raw), FrameContent()
        summary = None
        if message.aside:
            found.items.append(Text(_COMMENT, message.aside, (), whole=True))
        if message.data is not None and self._is_error:
            found.items.append(Text(_ERROR, message.data[0], (0,), whole=True))
        elif message.data is not None:
            summary = self._summarise(message)
            if type(message.data) is dict:
                api.read(message.data, message.event, found)
            found.sweep(message.data, (), api.opaque)
        if api.repeatable and self._framing.stands_alone(raw):
            self._template = EventTemplate.of(raw, found, summary, api.opaque)
        return Frame(raw, found.items, summary, found.derived, found.attachments, message.last)

    def _summarise(self, message: Message) -> object:
        if self._framing.streams and type(message.data) is dict:
            return self._api.summarise(message.data, message.event)
        return None
