"""Server-sent events."""

import re
from collections.abc import Iterable

from gateway.core.limits import Limits, Unreadable
from gateway.wire.document import BOM, dump
from gateway.wire.framing.base import Framing, Message

_BLANK_LINE = re.compile(rb"\n\n|\n\r\n?|\r\r\n?")
_FIELD_NAME = re.compile(rb"[\w-]+")
_DONE = b"[DONE]"
_CR, _LF = b"\r\n"
_CRLF_END = b"\r\n\r\n"


class Sse(Framing):
    """Each event, with its blank line, is a frame."""

    keep_alive = b": keep-alive\n\n"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._searched = 0

    def split(self, data: bytes) -> Iterable[bytes]:
        # A read is most often whole events with one kind of line end, which need no buffer.
        if not self._buffer and 2 <= len(data) <= self.limits.frame_bytes:
            if _CR not in data:
                if data.find(b"\n\n") == len(data) - 2:
                    return (data,)
                *events, rest = data.split(b"\n\n")
                if not rest:
                    return [event + b"\n\n" for event in events]
            elif data.find(_CR) == len(data) - 4 and data[data.find(_LF) - 1 :] == _CRLF_END:
                return (data,)
        return super().split(data)

    def _next_size(self) -> int:
        found = _BLANK_LINE.search(self._buffer, self._searched)
        # A CR at the very end may be half of a CRLF, which must not be parted from its frame.
        if found is None or (found.end() == len(self._buffer) and found[0] == b"\n\r"):
            self._searched = max(0, len(self._buffer) - 2)
            return 0
        self._searched = 0
        return found.end()

    def decode(self, frame: bytes) -> Message:
        event = None
        data: list[bytes] = []
        aside: list[bytes] = []
        stray: list[bytes] = []
        # For bytes, unlike str, splitlines() breaks at CR and LF alone.
        for line in frame.removeprefix(BOM).splitlines():
            field, colon, value = line.partition(b":")
            if field == b"data":
                data.append(value.removeprefix(b" "))
            elif field == b"event":
                event = value.strip().decode("utf-8", "replace")
            elif field in (b"", b"id", b"retry"):
                aside.append(value)
            elif b"{" in line:  # A lenient client may read this JSON, though the SDKs skip it.
                raise Unreadable("it has a line that is not part of a server-sent event")
            elif colon and _FIELD_NAME.fullmatch(field):
                aside.append(line)
            elif line.strip():
                stray.append(line)
        payload = b"\n".join(data or stray)
        if data:
            aside += stray
        if payload.lstrip().startswith(_DONE):
            message = Message(last=True)
            aside.append(payload.lstrip().removeprefix(_DONE))
        else:
            message = self._read_payload(payload)
        message.event = event
        if aside:
            message.aside = b"\n".join(aside).strip().decode("utf-8", "replace")
        return message

    def stands_alone(self, frame: bytes) -> bool:
        return frame.endswith((b"\n\n", _CRLF_END))

    def encode(self, message: Message) -> bytes:
        if message.last:
            return b"data: [DONE]\n\n"
        if message.data is None:
            return b""
        event = b"event: %s\n" % message.event.encode() if message.event else b""
        return b"%sdata: %s\n\n" % (event, dump(message.data))
