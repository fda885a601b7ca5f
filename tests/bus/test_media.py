import os

import pytest

from gateway.bus.media import INLINE_BYTES, MediaLost, attach, detach
from gateway.bus.messages import decode, encode
from gateway.core.reply import Piece, Reply
from tests.bus.helpers import job


def with_image(size):
    return job(
        reply=Reply((Piece("0", "Look"), Piece("1", "", media="image", data=os.urandom(size))))
    )


async def test_small_media_travels_in_its_job(open_bus):
    small = with_image(1000)
    assert decode(encode(await detach(open_bus(), small)).body) == small


async def test_large_media_travels_by_reference_until_it_is_dropped(open_bus):
    bus, large = open_bus(), with_image(INLINE_BYTES + 1)
    message = encode(await detach(bus, large))
    assert len(message.body) < 2000
    received = decode(message.body)
    assert (await attach(open_bus(), received)).reply == large.reply
    await bus.transport.drop_media(list(received.media.values()))
    with pytest.raises(MediaLost, match="expired"):
        await attach(bus, received)


async def test_the_sum_of_all_media_is_bounded(open_bus, monkeypatch):
    for backend in ("embedded", "redis_streams"):
        monkeypatch.setattr(f"gateway.bus.{backend}.MAX_MEDIA_BYTES", 3 * INLINE_BYTES)
    bus, large = open_bus(), with_image(2 * INLINE_BYTES)
    first = await detach(bus, large)
    with pytest.raises(MediaLost, match="no room"):
        await detach(bus, large)
    await bus.transport.drop_media(list(first.media.values()))
    assert (await detach(bus, large)).media


async def test_processes_share_counters_and_the_first_proposal(open_bus):
    one, other = open_bus().transport, open_bus().transport
    assert [await bus.count("calls", 60) for bus in (one, other, one)] == [1, 2, 3]
    assert [await one.set_default("key", b"a"), await other.set_default("key", b"b")] == [
        b"a",
        b"a",
    ]
