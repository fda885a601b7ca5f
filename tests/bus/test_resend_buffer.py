"""What Redis forgets is sent again, and nothing else is."""

import pytest
from redis import Redis

from gateway.bus import resend_buffer
from gateway.bus.bus import Bus
from gateway.bus.messages import encode
from gateway.bus.transport import BusMessage
from tests.bus.helpers import eventually, job, running, take
from tests.support.redis import RedisServer


async def held(bus):
    return sorted(delivery.body for delivery in await bus.transport.peek("s", "0", 100))


async def send(bus, *bodies):
    for body in bodies:
        await bus.send([BusMessage("s", body)])


@pytest.mark.parametrize("later", [(), (b"4",)], ids=["idle", "busy"])
async def test_only_what_came_after_the_last_save_is_sent_again(tmp_path, later):
    with RedisServer() as redis:
        bus = Bus(tmp_path, redis.url)
        await send(bus, b"1")
        with Redis.from_url(redis.url) as client:
            client.save()
        await send(bus, b"2", b"3")
        redis.kill()
        redis.start()
        await send(bus, *later)

        async def recovered():
            return bus.reachable and len(await held(reader)) >= 3 + len(later)

        reader = Bus(tmp_path, redis.url)
        async with running(bus.drain):
            await eventually(recovered)
        assert await held(reader) == [b"1", b"2", b"3", *later]
        await bus.close()
        await reader.close()


async def test_a_copy_goes_once_its_message_is_acked_and_not_before(tmp_path):
    with RedisServer() as redis:
        bus = Bus(tmp_path, redis.url)
        await send(bus, b"1", b"2")
        first, _ = await take(bus, "s", 2)
        await bus.transport.ack([first])
        await bus.transport.check_for_loss()
        with Redis.from_url(redis.url) as client:
            client.flushall()
        await bus.transport.check_for_loss()
        assert bus.transport.resend_buffer.lost == [BusMessage("s", b"2")]
        await bus.close()


async def test_copies_are_spooled_by_a_process_that_stops_while_redis_is_away(tmp_path):
    with RedisServer() as redis:
        bus = Bus(tmp_path, redis.url)
        await send(bus, b"1")
        redis.kill()
        await send(bus, b"2")
        await bus.close()
    spool = Bus(tmp_path, None)
    assert await held(spool) == [b"1", b"2"]
    await spool.close()


def test_past_the_bound_the_longest_backlog_loses_its_oldest(monkeypatch):
    monkeypatch.setattr(resend_buffer, "MAX_BYTES", 5)
    kept = resend_buffer.ResendBuffer()
    messages = [BusMessage("short", b"0"), *(BusMessage("long", b"%02d" % n) for n in range(4))]
    for call, message in enumerate(messages, 1):
        kept.keep(call, message.stream, (call, 0), [message])
    kept.rewind(0)
    assert [message.body for message in kept.lost] == [b"0", b"02", b"03"]


async def test_the_copy_of_a_raw_job_is_not_spooled(tmp_path):
    with RedisServer() as redis:
        bus = Bus(tmp_path, redis.url)
        await bus.send([encode(job(id="masked")), encode(job(id="unmasked", raw=True))])
        redis.kill()
        await bus.send([BusMessage("s", b"finds Redis away")])
        await bus.close()
    spool = (tmp_path / "bus.sqlite3").read_bytes()
    assert b'"masked"' in spool and b'"unmasked"' not in spool
