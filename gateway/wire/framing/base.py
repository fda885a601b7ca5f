"""The contract of a framing.

Frames tile the input: joined in order with `rest()`, they are the bytes that were fed.
No byte is searched twice.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.core.work import Work
from gateway.wire.document import BOM, parse_reply

_KEEP_ALIVE = re.compile(r"\W*(?:null|true|false|p[io]ng|keep[ _-]?alive|heartbeat)\W*", re.I)
_JSON_START = re.compile(rb'\{|\[(?![A-Za-z_ -]+\]$)|"')


@dataclass(slots=True)
class Message:
    """What a frame says."""

    data: Any = None
    """A JSON object or list. None in a frame that carries none."""
    event: str | None = None
    last: bool = False
    """The framing's own end mark, such as `[DONE]`."""
    aside: str = ""
    """Text outside the data, such as comments. This is scanned, and a rewrite drops it."""
    bare: str = ""
    """Data that is a scalar or plain words. A client may join it, and a rewrite drops it."""


class Framing(ABC):
    """Cuts one response into frames, and turns each into JSON and back."""

    streams = True
    keep_alive = b""
    """Bytes that a client ignores between frames."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._buffer = bytearray()

    def fresh(self) -> Self:
        """Another of the same kind, which has been fed nothing."""
        return type(self)(self.limits)

    @property
    def pending(self) -> int:
        return len(self._buffer)

    def split(self, data: bytes) -> Iterable[bytes]:
        """The frames that `data` completes. If one is too large, it stays in `rest()`."""
        self._buffer += data
        while size := self._next_size():
            self._check(size)
            frame = bytes(self._buffer[:size])
            del self._buffer[:size]
            yield frame
        self._check(len(self._buffer))

    def rest(self) -> bytes:
        """Take what no frame has claimed."""
        rest, self._buffer = bytes(self._buffer), bytearray()
        return rest

    def _read_payload(self, payload: bytes) -> Message:
        """Read a frame's data, which in a keep-alive can be a scalar or plain words."""
        payload = payload.removeprefix(BOM)
        if _JSON_START.match(stripped := payload.strip()):
            data = parse_reply(stripped, self.limits)
            if type(data) is not str:
                return Message(data)
        elif (
            b"{" in payload
        ):  # Read as plain words, its strings would be neither decoded nor joined.
            raise Unreadable("its JSON is broken")
        else:
            data = payload.decode("utf-8", "replace") if stripped else ""
        return Message(bare="" if _KEEP_ALIVE.fullmatch(data) else data)

    def _check(self, size: int) -> None:
        if size > self.limits.frame_bytes:
            raise PastLimit("a frame", self.limits, "frame_bytes")

    @abstractmethod
    def _next_size(self) -> int:
        """The length of the frame at the start of the buffer, or 0 if it is not complete."""

    @abstractmethod
    def decode(self, frame: bytes) -> Message:
        """Raises `Unreadable`."""

    @abstractmethod
    def encode(self, message: Message) -> bytes: ...

    def decode_in_steps(self, frame: bytes) -> Work[Message]:
        """As `decode`, for a frame that may be huge."""
        yield from ()
        return self.decode(frame)

    def rewrite_in_steps(self, frame: bytes, message: Message) -> Work[bytes]:
        """As `rewrite`, for a frame that may be huge."""
        yield from ()
        return self.rewrite(frame, message)

    def stands_alone(self, frame: bytes) -> bool:
        """Whether a frame that differs from this one only in a JSON string would be read alike."""
        return False

    def rewrite(self, frame: bytes, message: Message) -> bytes:
        """The bytes to send in place of `frame`."""
        return self.encode(message)

    def as_first(self, frame: bytes) -> bytes:
        """The frame, fit to open the reply even if those before it were dropped."""
        return frame

    def ending(self, messages: Iterable[Message], frames_sent: int) -> bytes:
        """The bytes that close a reply early, after that many frames have left."""
        return b"".join(map(self.encode, messages))
