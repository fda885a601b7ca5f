import pytest
from structlog.testing import capture_logs

from gateway.bus.bus import Bus
from gateway.bus.transport import BusMessage
from gateway.core.limits import Limits
from tests.bus.helpers import eventually, running, take
from tests.support.redis import RedisServer

MESSAGES = [BusMessage("s", b"%d" % number) for number in range(3)]


@pytest.mark.parametrize(("fail", "recover"), [("kill", "start"), ("freeze", "thaw")])
async def test_messages_wait_out_an_outage(tmp_path, fail, recover):
    with RedisServer(password="opensesame") as redis, capture_logs() as logs:
        bus = Bus(tmp_path, redis.url)
        assert await bus.transport.receive("s", 1, wait=False) == []
        async with running(bus.drain):
            getattr(redis, fail)()
            for message in MESSAGES:
                assert await bus.send([message]) == []
            getattr(redis, recover)()
            await eventually(lambda: logs[-1]["event"] == "resumed")
        # A call that timed out may have been carried out too, so there can be repeats.
        arrived = await bus.transport.receive("s", 10)
        await bus.close()
    assert {d.body for d in arrived} == {m.body for m in MESSAGES}
    assert [line["event"] for line in logs] == ["interrupted, will retry", "resumed"]
    assert "opensesame" not in str(logs)


async def test_what_a_full_redis_refuses_waits_in_the_spool(tmp_path):
    with RedisServer() as redis:
        bus = Bus(tmp_path, redis.url, Limits(queue_messages=2))
        extra = [BusMessage("s", b"3"), BusMessage("s", b"4")]
        assert await bus.send(MESSAGES + extra) == extra[1:]
        arrived = []
        async with running(bus.drain):
            while len(arrived) < 4:
                arrived += await take(bus, "s")
                await bus.transport.ack(arrived[-1:])
        await bus.close()
    assert [d.body for d in arrived] == [b"0", b"1", b"2", b"3"]


@pytest.mark.parametrize(
    "url",
    ["http://:sesame@127.0.0.1", "redis://:sesame/x@127.0.0.1", "redis://127.0.0.1?sesame=1"],
)
def test_a_bad_url_is_refused_without_being_quoted(tmp_path, url):
    with pytest.raises(ValueError, match="redis_url is not valid") as refusal:
        Bus(tmp_path, url)
    assert "sesame" not in str(refusal.value)
