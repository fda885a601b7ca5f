"""What the fuzzers have found."""

import pytest

from gateway.bus.messages import InvalidMessage, decode
from gateway.core.limits import Limits, Unreadable
from gateway.policy.loading import load
from gateway.policy.mistakes import PolicyError
from gateway.wire.compression import Inflater, zstd
from tests.support.engine import Run, policy


@pytest.mark.parametrize("value", ["!!bool maybe", "!!int ''", "!!omap [{a: 1}, {a: 2}]"])
def test_a_tag_that_does_not_fit_its_value_is_a_policy_error(value):
    with pytest.raises(PolicyError, match="not YAML that can be read"):
        load(f"notice: {value}\nrules: []")


@pytest.mark.parametrize("number", ["Infinity", "-Infinity", "NaN", "1e999", '"inf"', '"nan"'])
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("status", '"process": "p", "time": N'),
        ("event", '"id": "e", "time": "t", "timings": {"total": N}'),
        ("report", '"job_id": "j", "event_id": "e", "scorer": "s", "scores": [{"value": N}]'),
        (
            "policy",
            '"hash": "h", "name": "n", "enforced": true, "text": "", "rules": '
            '[{"scorer": "s", "trigger": {"rule": "r", "action": "log", "threshold": N}}]',
        ),
    ],
)
def test_a_bus_message_with_a_number_that_is_not_finite_is_invalid(kind, body, number):
    message = f'{{"v": 1, "kind": "{kind}", "body": {{{body}}}}}'
    assert decode(message.replace("N", "1").encode())
    with pytest.raises(InvalidMessage):
        decode(message.replace("N", number).encode())


def inflated(pieces):
    inflater = Inflater("zstd", Limits())
    try:
        text = b"".join(part for piece in pieces for part in inflater.inflate(piece))
    except Unreadable:
        return None
    return text if inflater.complete else None


@pytest.mark.parametrize("before", [b"", zstd.compress(b"")], ids=["first", "second"])
@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        pytest.param("2002 110000 6869", b"hi", id="sound"),
        pytest.param("80a8 02000000 110000 6869", None, id="a window of 2 GiB"),
        pytest.param("2005 100000 6869 010000", b"hi", id="a wrong size, and an empty last block"),
        pytest.param("2005 110000 6869", None, id="a wrong size"),
    ],
)
def test_a_zstd_frame_ends_the_same_however_it_is_cut(before, frame, expected):
    data = before + bytes.fromhex(f"28b52ffd {frame}")
    assert {inflated([data[:at], data[at:]]) for at in range(len(data))} == {expected}


@pytest.mark.parametrize(
    ("boundary", "name"),
    [
        ("boundary=b", "name*=a; name*0=b"),
        ("boundary=b", "name*=a\0b''a"),
        ("boundary=b", "filename*=idna''%ff"),
        ("boundary*=a; boundary*0=b", "name=a"),
    ],
)
def test_a_form_with_a_parameter_that_cannot_be_decoded_is_refused_for_that(boundary, name):
    rules = policy({"scorer": "pii", "action": "redact", "direction": "request"})
    body = f"--b\r\nContent-Disposition: form-data; {name}\r\n\r\nHi\r\n--b--\r\n".encode()
    run = Run(rules, body, "/v1/files", content_type=f"multipart/form-data; {boundary}")
    assert (run.forwarded, run.head.status) == (None, 400)
    assert "a parameter that cannot be decoded" in run.event.unscanned_reason
