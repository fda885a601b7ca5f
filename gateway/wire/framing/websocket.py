"""The text messages of a WebSocket, as a stream of bytes in which each follows its length."""

from gateway.wire.document import dump
from gateway.wire.framing.base import Framing, Message

_PREFIX = 8


def pack(payload: bytes) -> bytes:
    return len(payload).to_bytes(_PREFIX) + payload


def unpack(frame: bytes) -> bytes:
    return frame[_PREFIX:]


class WebSocketMessages(Framing):
    """Each message is a frame. The driver packs those that arrive, and unpacks those that leave."""

    def _next_size(self) -> int:
        size = _PREFIX + int.from_bytes(self._buffer[:_PREFIX])
        return size if size <= len(self._buffer) else 0

    def _check(self, size: int) -> None:
        """The driver bounds each message as it arrives."""

    def decode(self, frame: bytes) -> Message:
        return self._read_payload(unpack(frame))

    def encode(self, message: Message) -> bytes:
        return b"" if message.data is None else pack(dump(message.data))
