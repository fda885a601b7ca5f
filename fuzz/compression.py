"""Inflating is bounded, undoes compression, and gives the same however the input is cut."""

from random import Random

from gateway.core.limits import Limits, Unreadable
from gateway.wire.compression import Inflater
from tests.support import chat
from tests.support.compressors import COMPRESSORS

ENCODINGS = list(COMPRESSORS)
LIMITS = Limits(inflated_bytes=300_000)


def seeds() -> list[bytes]:
    return [
        bytes([number]) + compress(text) * members
        for number, compress in enumerate(COMPRESSORS.values())
        for text in (b"", chat.PROMPT.encode(), b"a" * 65536, b"ab" * 200_000)
        for members in (1, 2)
    ]


def _inflated(encoding: str, pieces: list[bytes]) -> bytes | None:
    """None unless all of it could be read."""
    inflater = Inflater(encoding, LIMITS)
    try:
        out = b"".join(part for piece in pieces for part in inflater.inflate(piece))
    except Unreadable:
        return None
    assert len(out) <= LIMITS.inflated_bytes
    return out if inflater.complete else None


def check(data: bytes) -> None:
    if not data:
        return
    encoding, body, random = ENCODINGS[data[0] % len(ENCODINGS)], data[1:], Random(data)
    whole, cut = _inflated(encoding, [body]), _inflated(encoding, chat.recut(body, random, 9))
    assert whole == cut, "it depends on how the bytes are cut"
    text = (body * random.choice([1, 1, 1, 500]))[: LIMITS.inflated_bytes]
    assert _inflated(encoding, chat.recut(COMPRESSORS[encoding](text), random)) == text
