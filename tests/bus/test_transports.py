"""What every backend promises."""

import asyncio
import json

import pytest

from gateway.bus.transport import DEAD, BusMessage
from tests.bus.helpers import take


@pytest.fixture
def redis_url(every_url):
    return every_url


def numbered(count):
    return [BusMessage("s", b"%d" % number) for number in range(count)]


async def test_messages_arrive_in_order_on_their_own_stream(open_bus):
    await open_bus().send([BusMessage("other", b"x"), *numbered(12)])
    taken = await take(open_bus(), "s", 12)
    assert [(d.body, d.attempt) for d in taken] == [(m.body, 1) for m in numbered(12)]


async def test_consumers_share_a_stream_without_overlap(open_bus):
    await open_bus().send(numbered(30))
    shares = await asyncio.gather(*(take(open_bus(), "s", 10) for _ in range(3)))
    assert len({delivery.body for share in shares for delivery in share}) == 30


async def test_only_what_a_dead_consumer_did_not_ack_is_reclaimed(open_bus):
    dead, other = open_bus(lease_seconds=0.05), open_bus(lease_seconds=0.05)
    await dead.send(numbered(2))
    first, _ = await take(dead, "s", 2)
    await dead.transport.ack([first])
    assert [(d.body, d.attempt) for d in await take(other, "s")] == [(b"1", 2)]


async def test_a_renewed_lease_starts_again(open_bus):
    bus = open_bus(lease_seconds=600)
    await bus.send(numbered(1))
    taken = await take(bus, "s")
    await bus.transport.release(taken)  # This ends the lease, with no wait for the clock.
    await bus.transport.renew(taken)
    assert await open_bus(lease_seconds=600).transport.receive("s", 1, wait=False) == []


async def test_a_released_message_returns_without_a_mark(open_bus):
    bus = open_bus(lease_seconds=600)
    await bus.send(numbered(1))
    taken = await take(bus, "s")
    await bus.transport.release(taken)
    assert await take(open_bus(lease_seconds=600), "s") == taken


async def test_a_second_ack_deletes_nothing_else(open_bus):
    bus = open_bus()
    await bus.send(numbered(1))
    taken = await take(bus, "s")
    await bus.transport.ack(taken)
    await bus.send([BusMessage("s", b"new")])
    await bus.transport.ack(taken)
    assert (await take(bus, "s"))[0].body == b"new"


async def test_a_stream_is_bounded_by_count(open_bus):
    transport = open_bus(queue_messages=2).transport
    assert await transport.send([*numbered(3), BusMessage("other", b"x")]) == numbered(3)[2:]


async def test_a_stream_is_bounded_by_size_and_an_ack_makes_room(open_bus):
    bus = open_bus(queue_bytes=10)
    four = BusMessage("s", b"1234")
    assert await bus.transport.send([four] * 3) == [four]
    await bus.transport.ack(await take(bus, "s"))
    assert await bus.transport.send([four] * 2) == [four]


async def test_a_message_set_aside_keeps_its_bytes_and_the_reason(open_bus):
    bus = open_bus(queue_messages=1)
    await bus.send([BusMessage("s", b"\xff\n")])
    await bus.set_aside((await take(bus, "s"))[0], "why")
    header, body = (await take(bus, DEAD))[0].body.split(b"\n", 1)
    assert json.loads(header).items() >= {"v": 1, "stream": "s", "reason": "why"}.items()
    assert body == b"\xff\n"
    assert await bus.transport.send(numbered(1)) == []
