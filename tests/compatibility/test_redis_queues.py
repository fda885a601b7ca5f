"""The work that each pinned release left in Redis, or in its spool, is still done."""

import shutil

import pytest

from tests.compatibility import probes
from tests.compatibility.test_releases import RELEASES, harm
from tests.support.redis import RedisCluster, RedisSentinels, RedisServer
from tests.support.running import until

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


@pytest.mark.parametrize("kind", [RedisServer, RedisSentinels])
def test_events_jobs_and_dead_letters_in_redis_drain(release, tmp_path, kind):
    events = probes.read(release / "redis.json")
    shutil.copy(release / "redis.rdb", tmp_path / "dump.rdb")
    with RedisServer(options=["--dir", tmp_path]) as snapshot, kind() as redis:
        port = getattr(redis, "primary", redis).port
        keys = snapshot.call("KEYS", "*")
        snapshot.call("MIGRATE", "127.0.0.1", port, "", 0, 20_000, "KEYS", *keys)
        with probes.serving(release, tmp_path, "proxy,worker,console", redis.url) as gateway:
            scores = {name: harm(gateway.event(id_, settled=True)) for name, id_ in events.items()}
            assert scores == {"dead": [None], "leased": [0.75], "queued": [0.75]}
            [answer] = probes.dead(gateway, "retry", "--all")
            assert answer["result"] == "retried"
            until(lambda: harm(gateway.event(events["dead"])) == [0.75], "the retried job's score")
            until(lambda: gateway.metric("scoregate_queue_messages") == 0, "the queues to empty")
            assert len(gateway.judge.sent) == 3


def test_the_bus_file_drains_into_a_cluster(release, tmp_path):
    """A release that could not use a cluster kept all its messages in that file."""
    roles = "proxy,worker,console"
    with (
        RedisCluster() as redis,
        probes.reopened(release, tmp_path, roles, redis_url=redis.url) as it,
    ):
        assert harm(it.event(probes.read(release / "events.json")["queued"], True)) == [0.75]
        assert redis.primary.call("EXISTS", "scoregate:{bus}:events")
