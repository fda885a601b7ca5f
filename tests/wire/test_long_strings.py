"""JSON with long strings is parsed and written in steps, with the result of doing it at once."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.limits import Limits, Unreadable
from gateway.core.work import run_to_end
from gateway.wire import long_strings
from gateway.wire.document import dump, parse_reply

GOOD = [b"word ", b"\\n", b'\\"', b"\\\\", b"\\u00e9", b"\\ud83d", b"\\ude00", b"\\ud83d\\ude00"]
GOOD += ["é".encode(), "\U0001f600".encode(), b"\xf0\x9f", b"\xff", b"{", b"u"]
BAD = [b'"', b"\\", b"\n", b"\\u12", b"\\x"]
SHAPES = [b'{"a": ["%s", 1], "b": "%s"}', b'{"%s": "%s"}', b'{"a": "%s", "a": "%s"}']


def parse(data):
    return parse_reply(data, Limits())


def result(read):
    try:
        return read()
    except Unreadable as reason:
        return str(reason)


def strings(parts):
    return st.lists(st.sampled_from(parts), max_size=30).map(b"".join)


@given(
    st.sampled_from(SHAPES),
    strings(GOOD),
    st.none() | strings(GOOD) | strings(GOOD + BAD),
    st.integers(13, 40),
)
def test_steps_give_what_one_call_gives(shape, first, second, size):
    data = shape % (first, first if second is None else second)
    expected = result(lambda: parse(data))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_strings, "LONG", size)
        assert result(lambda: run_to_end(long_strings.parse_in_steps(data, parse))) == expected
        assert run_to_end(long_strings.dump_in_steps(expected)) == dump(expected)


@pytest.mark.parametrize("ascii_only", [True, False])
def test_a_long_string_never_reaches_the_parser(ascii_only):
    document, parsed = {"text": 'A "line" \U0001f600\n' * 100_000}, []
    data = json.dumps(document, ensure_ascii=ascii_only).encode()
    steps = long_strings.parse_in_steps(data, lambda rest: parsed.append(rest) or parse(rest))
    assert run_to_end(steps) == document
    assert [len(rest) < 100 for rest in parsed] == [True]


def test_a_key_is_seen_to_repeat_when_only_its_escaped_spelling_is_long():
    size = long_strings.LONG // 4
    data = b'{"%s": "first", "%s": "second"}' % (b"\\u0061" * size, b"a" * size)
    with pytest.raises(Unreadable, match="repeats a key"):
        run_to_end(long_strings.parse_in_steps(data, parse))
