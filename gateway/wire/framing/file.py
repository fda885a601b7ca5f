"""A body of unknown content that is not streamed: JSON, JSON Lines, other text or media."""

from typing import NamedTuple, Self

from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.core.reply import Media
from gateway.wire.files import media_kind, read_file, write_file
from gateway.wire.framing.base import Framing, Message
from gateway.wire.framing.whole import Whole


class MediaFile(NamedTuple):
    """A whole body that is an image, audio or video."""

    media: Media
    mime: str
    data: bytes


class File(Whole):
    """One frame. Its data is the JSON of an API's answer, a `read_file` result or a `MediaFile`."""

    keep_alive = b""  # It would become part of the file.
    # `Whole` has steps for JSON alone.
    decode_in_steps = Framing.decode_in_steps
    rewrite_in_steps = Framing.rewrite_in_steps

    def __init__(self, limits: Limits, label: str = "") -> None:
        super().__init__(limits)
        self._label = label.partition(";")[0].strip()
        self._is_answer = False

    def fresh(self) -> Self:
        return type(self)(self.limits, self._label)

    def decode(self, frame: bytes) -> Message:
        if self._label.endswith("json"):
            try:
                message = super().decode(frame)
            except PastLimit:
                raise
            except Unreadable:
                pass  # JSON Lines, or a file that is only labelled so.
            else:
                self._is_answer = True
                return message
        if (document := read_file(frame, self.limits)) is not None:
            return Message(document)
        if media := media_kind(frame, self._label):
            mime = self._label if self._label.startswith(media) else ""
            return Message(MediaFile(media, mime, frame))
        raise Unreadable("it is a binary file")

    def rewrite(self, frame: bytes, message: Message) -> bytes:
        if self._is_answer:
            return self.encode(message)
        return write_file(frame, message.data, self.limits)
