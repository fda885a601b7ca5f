"""A body that is not streamed: one frame, complete when the input ends."""

from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.wire.document import dump, parse
from gateway.wire.framing.base import Framing, Message


class Whole(Framing):
    streams = False
    keep_alive = b"\n"

    def _next_size(self) -> int:
        return 0

    def _check(self, size: int) -> None:
        """Its size is bounded as it arrives and as it is inflated."""

    def decode(self, frame: bytes) -> Message:
        data = parse(frame, self.limits)
        if not isinstance(data, dict | list):
            raise Unreadable("its JSON is not an object")
        return Message(data)

    def encode(self, message: Message) -> bytes:
        return dump(message.data)


class ErrorBody(Whole):
    """The body of an HTTP error: JSON if it is, and otherwise plain text."""

    keep_alive = b""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._plain = False

    def decode(self, frame: bytes) -> Message:
        try:
            return super().decode(frame)
        except PastLimit:
            raise
        except Unreadable:
            self._plain = True
            return Message([frame.decode("utf-8", "surrogateescape")])

    def rewrite(self, frame: bytes, message: Message) -> bytes:
        return message.data[0].encode("utf-8", "replace") if self._plain else dump(message.data)
