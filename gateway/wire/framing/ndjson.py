"""One JSON object to a line."""

from gateway.core.limits import Limits
from gateway.wire.document import dump
from gateway.wire.framing.base import Framing, Message


class Ndjson(Framing):
    """Each line is a frame."""

    # Some clients fail on a blank line. A space only indents the line that follows it.
    keep_alive = b" "

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._searched = 0

    def _next_size(self) -> int:
        size = self._buffer.find(b"\n", self._searched) + 1
        self._searched = 0 if size else len(self._buffer)
        return size

    def decode(self, frame: bytes) -> Message:
        return self._read_payload(frame.rstrip(b"\r\n"))

    def encode(self, message: Message) -> bytes:
        return b"" if message.data is None else dump(message.data) + b"\n"
