"""One JSON array of objects, sent an element at a time.

A frame is an object with the bracket or comma before it. The closing bracket is the last frame.
"""

import re
from collections.abc import Iterable

from gateway.core.limits import Limits, Unreadable
from gateway.wire.document import dump, parse_reply
from gateway.wire.framing.base import Framing, Message

_BETWEEN_OBJECTS = re.compile(rb"[{\]]")
_IN_OBJECT = re.compile(rb'[{}"]')
_IN_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_LEAD = re.compile(rb"(?:\xef\xbb\xbf)?\s*+[\[,]?\s*+(?:null\s*+,?\s*+)*+")


class JsonArray(Framing):
    """Finds the end of each element by counting braces outside strings."""

    keep_alive = b"\n"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._searched = 0
        self._depth = 0
        self._in_string = False

    def _next_size(self) -> int:
        while not self._in_string or self._leave_string():
            marks = _IN_OBJECT if self._depth else _BETWEEN_OBJECTS
            found = marks.search(self._buffer, self._searched)
            if found is None:
                self._searched = len(self._buffer)
                break
            self._searched = found.end()
            self._in_string = found[0] == b'"'
            self._depth += (found[0] == b"{") - (found[0] == b"}")
            if not self._depth:
                self._searched = 0
                return found.end()
        return 0

    def _leave_string(self) -> bool:
        # The match stops before a backslash whose escape has not arrived yet.
        self._searched = _end_of(_IN_STRING, self._buffer, self._searched)
        if self._buffer.startswith(b'"', self._searched):
            self._searched += 1
            self._in_string = False
        return not self._in_string

    def decode(self, frame: bytes) -> Message:
        element = frame[_end_of(_LEAD, frame, 0) :]
        if element in (b"", b"]"):
            return Message(last=bool(element))
        if not element.startswith(b"{"):
            raise Unreadable("it is not an array of JSON objects")
        return Message(parse_reply(element, self.limits))

    def encode(self, message: Message) -> bytes:
        return dump(message.data)

    def rewrite(self, frame: bytes, message: Message) -> bytes:
        return frame[: _end_of(_LEAD, frame, 0)] + self.encode(message)

    def as_first(self, frame: bytes) -> bytes:
        bare = frame.lstrip()
        return b"[" + bare.removeprefix(b",") if bare.startswith((b",", b"]")) else frame

    def ending(self, messages: Iterable[Message], frames_sent: int) -> bytes:
        return (b"," if frames_sent else b"[") + b",".join(map(self.encode, messages)) + b"]"


def _end_of(run: re.Pattern[bytes], data: bytes | bytearray, start: int) -> int:
    found = run.match(data, start)
    return found.end() if found else start
