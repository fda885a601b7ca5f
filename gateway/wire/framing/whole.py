"""A body that is not streamed: one frame, complete when the input ends."""

from gateway.core.limits import Unreadable
from gateway.core.work import Work
from gateway.wire.document import dump, parse_reply
from gateway.wire.framing.base import Framing, Message
from gateway.wire.long_strings import LONG, dump_in_steps, parse_in_steps


def _message(data: object) -> Message:
    if not isinstance(data, dict | list):
        raise Unreadable("its JSON is not an object")
    return Message(data)


class Whole(Framing):
    """Keeps the body until `rest` takes it."""

    streams = False
    keep_alive = b"\n"

    def _next_size(self) -> int:
        return 0

    def _check(self, size: int) -> None:
        """Its size is bounded as it arrives and as it is inflated."""

    def decode(self, frame: bytes) -> Message:
        return _message(parse_reply(frame, self.limits))

    def decode_in_steps(self, frame: bytes) -> Work[Message]:
        data = yield from parse_in_steps(frame, lambda own: parse_reply(own, self.limits))
        return _message(data)

    def rewrite_in_steps(self, frame: bytes, message: Message) -> Work[bytes]:
        if len(frame) > LONG:
            return (yield from dump_in_steps(message.data))
        return self.rewrite(frame, message)

    def encode(self, message: Message) -> bytes:
        return dump(message.data)


class ErrorBody(Whole):
    """The body of an HTTP error, which can be anything. It is read as one text."""

    keep_alive = b""
    decode_in_steps = Framing.decode_in_steps
    rewrite_in_steps = Framing.rewrite_in_steps

    def decode(self, frame: bytes) -> Message:
        return Message([frame.decode("utf-8", "surrogateescape")])

    def rewrite(self, frame: bytes, message: Message) -> bytes:
        text: str = message.data[0]
        return text.encode("utf-8", "surrogateescape")
