"""NDJSON, the JSON array and Amazon's event stream."""

import json

import pytest

from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.wire.framing.base import Message
from gateway.wire.framing.eventstream import ChunkStream, EventStream
from gateway.wire.framing.json_array import JsonArray
from gateway.wire.framing.ndjson import Ndjson
from tests.support import corpus
from tests.support.dialects import EVENTS, NDJSON, aws_chunk, aws_event, encoded, frame, header

DOCUMENTS = [{"text": 'a } ] " \\', "list": [{"x": []}]}, {}, {"text": "\u2028\n{"}]
BODIES = {
    Ndjson: (NDJSON, b"\r\n\n".join(map(encoded, DOCUMENTS))),
    JsonArray: ("application/json", json.dumps(DOCUMENTS, indent=2).encode() + b"\n"),
    EventStream: (EVENTS, b"".join(aws_event("delta", document) for document in DOCUMENTS)),
    ChunkStream: (EVENTS, b"".join(map(aws_chunk, DOCUMENTS))),
}


def split(framing, body, size=1000):
    parts = (body[start : start + size] for start in range(0, len(body), size))
    frames = [found for part in parts for found in framing.split(part)]
    return [found for found in (*frames, framing.rest()) if found]


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
@pytest.mark.parametrize("kind", BODIES)
def test_frames_tile_the_body_however_it_is_cut(kind, size):
    framing, body = kind(Limits()), BODIES[kind][1]
    frames = split(framing, body, size)
    assert b"".join(frames) == body
    assert [m.data for m in map(framing.decode, frames) if m.data is not None] == DOCUMENTS


@pytest.mark.parametrize("kind", BODIES)
def test_rewritten_frames_parse(kind):
    framing, (content_type, body) = kind(Limits()), BODIES[kind]
    out = b""
    for raw in split(framing, body):
        message = framing.decode(raw)
        if message.data is not None:
            message.data["text"] = "new"
            raw = framing.rewrite(raw, message)
        out += raw
    assert corpus.documents(out, content_type) == [d | {"text": "new"} for d in DOCUMENTS]


@pytest.mark.parametrize("kind", BODIES)
def test_a_frame_is_bounded(kind):
    with pytest.raises(PastLimit):
        split(kind(Limits(frame_bytes=20)), BODIES[kind][1][:30], 1)


@pytest.mark.parametrize("sent", [0, 1, 2])
def test_an_array_ends_properly_after_any_frame(sent):
    framing = JsonArray(Limits())
    frames = split(framing, BODIES[JsonArray][1])[:sent]
    body = b"".join(frames) + framing.keep_alive + framing.ending([Message({"end": 1})], sent)
    assert json.loads(body) == [*DOCUMENTS[:sent], {"end": 1}]


def test_every_corrupt_byte_of_an_event_is_noticed():
    good = aws_event("delta", {"text": "hello"})
    for place in range(len(good)):
        framing = EventStream(Limits())
        with pytest.raises(Unreadable):
            framing.decode(split(framing, good[:place] + b"\xff" + good[place + 1 :])[0])


@pytest.mark.parametrize(
    ("kind", "raw"),
    [
        (Ndjson, b'data: {"a": 1}\n'),
        (JsonArray, b'["text", {}'),
        (EventStream, frame(b"\x05ab", b"{}")),
        (EventStream, frame(header("a", "b")[:-1], b"{}")),
        (EventStream, frame(header("a", "b") * 2, b"{}")),
        (EventStream, aws_event("delta", {})[:-1]),
        (ChunkStream, aws_event("chunk", {"bytes": "not base64"})),
        (ChunkStream, aws_chunk([])),
    ],
)
def test_broken_frames_are_unreadable(kind, raw):
    with pytest.raises(Unreadable):
        kind(Limits()).decode(raw)


def test_text_in_headers_is_not_lost():
    headers = header(":message-type", "error") + header(":error-code", "Broke")
    headers += b"\x01n\x04\0\0\0\1" + header(":error-message", "why") + header("note", "more")
    message = EventStream(Limits()).decode(frame(headers, b""))
    assert message == Message({"message": "why"}, "exception:Broke", aside="more")
