"""Redis is killed, frozen and restarted, with each role in a process of its own."""

import pytest

from tests.faults.site import Site, drained, settled, values
from tests.support.running import until

PERSISTENT = ("--appendonly", "yes", "--appendfsync", "everysec")


def spooling(proxy):
    return proxy.metric("scoregate_redis_away") == 1


@pytest.mark.parametrize("options", [PERSISTENT, ()], ids=["persistent", "forgetful"])
def test_every_event_and_job_is_stored_once(tmp_path, options):
    with Site(tmp_path, "redis", *options) as site:
        redis = site.redis
        site.judge(delay=0.1, daily_calls=100_000)
        console, _, proxy = map(site.start, ("console", "worker", "proxy"))
        traffic = site.load(proxy)
        for fail, recover in (
            (redis.kill, redis.start),
            (redis.freeze, redis.thaw),
            (redis.freeze, lambda: (redis.kill(), redis.start())),
        ):
            traffic.more(20)
            fail()
            until(lambda: spooling(proxy), "the proxy to miss Redis")
            traffic.more(20)
            recover()
            until(lambda: not spooling(proxy), "the proxy to find Redis")
        settled(console, traffic)
        drained(console)
        assert all(values(event) == [0.75] for event in settled(console, traffic))
        assert console.metric("scoregate_exchanges_total") == len(traffic.ids)
        assert console.metric("scoregate_dropped_messages_total") == 0


def test_a_backlog_that_redis_forgets_is_sent_again(tmp_path):
    with Site(tmp_path, "redis") as site:
        site.judge()
        proxy = site.start("proxy")
        traffic = site.load(proxy)
        traffic.more(40)
        site.redis.kill()
        site.redis.start()
        until(lambda: "Redis lost messages" in proxy.output, "the proxy to notice")
        events = settled(site.start("worker,console"), traffic)
        assert all(values(event) == [0.75] for event in events)


def test_a_proxy_starts_without_redis_and_its_spool_outlives_it(tmp_path):
    with Site(tmp_path, "redis") as site:
        site.judge()
        site.redis.kill()
        proxy = site.start("proxy")
        traffic = site.load(proxy)
        traffic.more(20)
        traffic.stop()
        proxy.process.terminate()
        proxy.process.wait()
        site.redis.start()
        site.start("proxy")
        events = settled(site.start("worker,console"), traffic)
        assert all(values(event) == [0.75] for event in events)
