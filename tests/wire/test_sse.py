import random

import pytest

from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.wire.framing.sse import Sse
from tests.support.chat import recut


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("largest", [1, 7, 1000])
def test_frames_tile_the_input_with_any_line_ending(newline, largest):
    text = b'\xef\xbb\xbf: hi\n\nevent: x\ndata: {"a":\ndata:1}\n\ndata: {"b":"\xe2\x80\xa8"}\n\n'
    raw, framing = text.replace(b"\n", newline), Sse(Limits())
    frames = [f for chunk in recut(raw, random.Random(0), largest) for f in framing.split(chunk)]
    assert b"".join(frames) == raw
    messages = [framing.decode(frame) for frame in frames]
    assert [(m.aside, m.event, m.data) for m in messages] == [
        ("hi", None, None),
        ("", "x", {"a": 1}),
        ("", None, {"b": "\u2028"}),
    ]


@pytest.mark.parametrize(
    "frame", [b"data: {\n\n", b'data: "text\n\n', b'{"a": 1}\n\n', b'data: {"a":1,"a":2}\n\n']
)
def test_a_frame_that_a_client_might_read_differently_is_unreadable(frame):
    with pytest.raises(Unreadable):
        Sse(Limits()).decode(frame)


def test_a_frame_with_no_end_is_bounded_and_not_lost():
    framing = Sse(Limits(frame_bytes=100))
    with pytest.raises(PastLimit, match="frame_bytes"):
        list(framing.split(b"data: " + b"x" * 100))
    assert framing.rest() == b"data: " + b"x" * 100
