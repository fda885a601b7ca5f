"""Frames tile the input however it is cut, and what is decoded can be written and read again."""

from random import Random

from fuzz.mutation import JSON_WORDS
from gateway.core.limits import Limits, Unreadable
from gateway.wire.document import dump
from gateway.wire.framing.base import Framing
from gateway.wire.framing.eventstream import ChunkStream, EventStream
from gateway.wire.framing.json_array import JsonArray
from gateway.wire.framing.ndjson import Ndjson
from gateway.wire.framing.sse import Sse
from gateway.wire.framing.whole import Whole
from tests.support import chat, claude, dialects

FRAMINGS: list[type[Framing]] = [Sse, Ndjson, JsonArray, Whole, EventStream, ChunkStream]
LIMITS = Limits(json_depth=20)
WORDS = [*JSON_WORDS, b"data:", b"event:", b"id:", b"[DONE]", b"\r\n\r\n", b"\n\n", b"\r\r"]
WORDS += [dialects.header(name, "error") for name in (":message-type", ":error-message")]
_SEAL = 128
"""In the first byte: the rest is headers, `|` and a payload, and is given its checksums."""


def seeds() -> list[bytes]:
    chunk = dialects.header(":event-type", "chunk") + b'|{"bytes": "eyJhIjogMX0=", "p": "a"}'
    return [
        b"\x00" + b"".join(chat.frames(["Hello"])),
        b"\x00: hello\r\n\r\n" + claude.event("ping"),
        b'\x01{"a": 1}\n\n{"b": [2]}\r\n',
        b'\x02[{"a": "}\\""},\r\n{"b": {}}]',
        b'\x03{"a": [1, "b"]}',
        b"\x04" + dialects.aws_event("messageStop", {}) * 2,
        *(bytes([_SEAL + kind]) + chunk for kind in (4, 5)),
    ]


def _split(framing: Framing, pieces: list[bytes]) -> tuple[list[bytes], bool]:
    """The frames with the rest as the last, and whether the input was refused."""
    frames: list[bytes] = []
    for fed, piece in enumerate(pieces, 1):
        try:
            frames.extend(framing.split(piece))
        except Unreadable:
            return [*frames, framing.rest() + b"".join(pieces[fed:])], True
    return [*frames, framing.rest()], False


def _decoded(framing: Framing, frames: list[bytes]) -> list[object]:
    said: list[object] = []
    for frame in filter(None, frames):
        try:
            message = framing.decode(frame)
        except Unreadable:
            said.append("unreadable")
            continue
        if message.data is not None:
            said.append(dump(message.data))
            assert dump(framing.decode(framing.rewrite(frame, message)).data) == said[-1]
    return said


def check(data: bytes) -> None:
    if not data:
        return
    kind, body = FRAMINGS[data[0] % _SEAL % len(FRAMINGS)], data[1:]
    if data[0] & _SEAL:
        body = dialects.frame(*body.partition(b"|")[::2])
    whole, refused = _split(kind(LIMITS), [body])
    cut, cut_refused = _split(kind(LIMITS), chat.recut(body, Random(data), 7))
    assert b"".join(whole) == b"".join(cut) == body
    assert refused == cut_refused
    assert _decoded(kind(LIMITS), whole) == _decoded(kind(LIMITS), cut)
