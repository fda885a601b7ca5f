"""A replica takes over from the primary under load, with each role in a process of its own."""

import signal

import pytest

from tests.faults.site import Site, drained, settled, values
from tests.support.running import until


@pytest.mark.parametrize("bus", ["sentinel", "cluster"])
@pytest.mark.parametrize("failover", ["kill", "freeze", "planned"])
def test_a_failover_loses_and_doubles_nothing(tmp_path, bus, failover):
    with Site(tmp_path, bus) as site:
        redis = site.redis
        site.judge(delay=0.1, daily_calls=100_000)
        console, proxy = map(site.start, ("worker,console", "proxy"))
        traffic = site.load(proxy)
        traffic.more(20)
        redis.stop_replication()
        traffic.more(20)
        # With no consumer, the last writes are on the old primary and nowhere else.
        console.process.send_signal(signal.SIGSTOP)
        try:
            traffic.more(20)
            assert proxy.metric("scoregate_redis_away") == 0
            if failover == "planned":
                redis.promote_replica()
            else:
                getattr(redis.primary, failover)()
            redis.await_failover()
        finally:
            console.process.send_signal(signal.SIGCONT)
        until(lambda: "Redis lost messages" in proxy.output, "the proxy to find the new primary")
        assert redis.replica.info("replication")["role"] == "master"
        traffic.more(20)
        settled(console, traffic)
        drained(console)
        assert all(values(event) == [0.75] for event in settled(console, traffic))
        assert console.metric("scoregate_exchanges_total") == len(traffic.ids)
        assert console.metric("scoregate_dropped_messages_total") == 0
