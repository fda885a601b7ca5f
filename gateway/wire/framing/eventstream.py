"""Amazon's binary event stream.

A frame is its length, its headers' length, a CRC of those two, the headers, a JSON payload, and a
CRC of all that.
"""

import base64
import struct
from collections.abc import Iterator
from zlib import crc32

from gateway.core.limits import Unreadable
from gateway.wire.document import dump, string
from gateway.wire.framing.base import Framing, Message

EXCEPTION = "exception:"
"""Starts the event name of a frame that reports an error. The error's type follows it."""

_PRELUDE = struct.Struct(">III")
_CRC_SIZE = 4
_BYTES, _STRING = 6, 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""By header type: true, false, four sizes of integer, timestamp, UUID."""


def _with_crc(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(_CRC_SIZE)


def _pack(event: str, payload: bytes) -> bytes:
    kind = "exception" if event.startswith(EXCEPTION) else "event"
    fields = {
        f":{kind}-type": event.removeprefix(EXCEPTION),
        ":content-type": "application/json",
        ":message-type": kind,
    }
    headers = b""
    for name, text in fields.items():
        value = text.encode("utf-8", "surrogateescape")
        headers += bytes([len(name), *name.encode(), _STRING]) + len(value).to_bytes(2) + value
    size = _PRELUDE.size + len(headers) + len(payload) + _CRC_SIZE
    return _with_crc(_with_crc(struct.pack(">II", size, len(headers))) + headers + payload)


def _text_headers(data: bytes) -> Iterator[tuple[bytes, str]]:
    at = 0
    while at < len(data):
        name_end = at + 1 + data[at]
        name, start = data[at + 1 : name_end], name_end + 1
        kind = data[name_end] if name_end < len(data) else None
        if kind in (_BYTES, _STRING):
            at = start + 2 + int.from_bytes(data[start : start + 2])
            yield name, data[start + 2 : at].decode("utf-8", "surrogateescape")
        elif kind in _FIXED_SIZES:
            at = start + _FIXED_SIZES[kind]
        else:
            break
    if at != len(data):
        raise Unreadable("an event's headers are broken")


class EventStream(Framing):
    """Each binary message is a frame."""

    # AWS clients must tolerate event types that are newer than they are.
    keep_alive = _pack("keepAlive", b"{}")

    def _next_size(self) -> int:
        if len(self._buffer) < _PRELUDE.size:
            return 0
        size: int
        size, header_size, crc = _PRELUDE.unpack_from(self._buffer)
        if crc != crc32(self._buffer[:8]) or size < _PRELUDE.size + header_size + _CRC_SIZE:
            raise Unreadable("an event's length is corrupt")
        self._check(size)
        return size if size <= len(self._buffer) else 0

    def decode(self, frame: bytes) -> Message:
        if len(frame) < _PRELUDE.size + _CRC_SIZE or frame != _with_crc(frame[:-_CRC_SIZE]):
            raise Unreadable("an event is cut short or fails its checksum")
        payload_at = _PRELUDE.size + _PRELUDE.unpack_from(frame)[1]
        pairs = list(_text_headers(frame[_PRELUDE.size : payload_at]))
        headers = dict(pairs)
        if len(headers) != len(pairs):
            raise Unreadable("an event repeats a header")
        payload = frame[payload_at:-_CRC_SIZE]
        message = self._read_payload(payload)
        data = {} if message.data is None else message.data
        if type(data) is not dict:
            raise Unreadable("an event's payload is not a JSON object")
        headers.pop(b":content-type", None)
        event = headers.pop(b":event-type", "")
        if headers.pop(b":message-type", "event") != "event":
            event = EXCEPTION + headers.pop(b":exception-type", headers.pop(b":error-code", ""))
            if b":error-message" in headers and "message" not in data:
                data["message"] = headers.pop(b":error-message")
        return Message(data, event, aside="\n".join(headers.values()), bare=message.bare)

    def encode(self, message: Message) -> bytes:
        return b"" if message.data is None else _pack(message.event or "", dump(message.data))


class ChunkStream(EventStream):
    """Each `chunk` event wraps another JSON object, in base64. Messages hold the inner one."""

    def decode(self, frame: bytes) -> Message:
        message = super().decode(frame)
        if message.event != "chunk":
            return message
        wrapper = message.data
        try:
            inner = base64.b64decode(string(wrapper, "bytes"), validate=True)
        except ValueError:
            raise Unreadable("a chunk is not base64") from None
        held = self._read_payload(inner)
        message.data, message.event, message.bare = held.data, None, message.bare + held.bare
        if type(message.data) is list:
            raise Unreadable("a chunk is not a JSON object")
        # "p" is padding.
        if others := [value for key, value in wrapper.items() if key not in ("bytes", "p")]:
            message.aside = "\n".join([message.aside, *map(str, others)])
        return message

    def encode(self, message: Message) -> bytes:
        if message.data is None or message.event:
            return super().encode(message)
        return _pack("chunk", dump({"bytes": base64.b64encode(dump(message.data)).decode()}))
