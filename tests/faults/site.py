"""Gateways in several processes on one bus, and the count of what they stored."""

import itertools
import time
from contextlib import ExitStack

from tests.support import load
from tests.support.judge import MockJudge
from tests.support.redis import RedisCluster, RedisSentinels, RedisServer
from tests.support.running import Running, scoregate, until


class Site(ExitStack):
    """With Redis each role has a data folder of its own, as on separate machines."""

    def __init__(self, folder, bus, *redis_options):
        super().__init__()
        self._folder, self._numbers = folder, itertools.count()
        self.redis = None
        kinds = {"redis": RedisServer, "sentinel": RedisSentinels, "cluster": RedisCluster}
        if bus in kinds:
            self.redis = self.enter_context(kinds[bus](options=redis_options))
        self.policy = load.policy(
            self.enter_context(load.providers()), judges={}, limits={"lease_seconds": 2}
        )
        if self.redis:
            self.policy["redis_url"] = self.redis.url

    def judge(self, name="judged", delay=0, **settings):
        """Adds a judge, and a scorer of the same name that it runs on every exchange."""
        judge = self.enter_context(MockJudge(delay))
        self.policy["judges"][name] = {"base_url": judge.url, "model": "m"} | settings
        self.policy["scorers"][name] = {"type": "likert", "scale": "misinformation", "judge": name}
        self.policy["rules"].append({"scorer": name, "action": "log"})
        return judge

    def start(self, roles, data=None):
        """`data` names a data folder, for one of several processes with the same roles."""
        self._last = self._folder / str(next(self._numbers))
        self._last.mkdir()
        flags = ("--roles", roles, "--data-dir", self._data(data or roles))
        gateway = self.enter_context(Running(self._last, self.policy, *flags))
        until(lambda: gateway.api("/healthz").status_code == 200, f"{roles} to be ready")
        return gateway

    def load(self, proxy):
        return self.enter_context(load.Load(proxy.url, pause=0.05))

    def dead(self, *arguments):
        config = self._last / "policy.yaml"
        return scoregate("dead", *arguments, "--config", config, "--data-dir", self._data("cli"))

    def _data(self, roles):
        return self._folder / (f"data-{roles}" if self.redis else "data")


def kill(gateway):
    gateway.process.kill()
    gateway.process.wait()


def stored(console):
    time.sleep(0.2)  # Asked for without a rest, exports would starve what they are waiting for.
    return load.stored(console)


def values(event, scorer="judged"):
    return [score["value"] for score in event["scores"] if score["scorer"] == scorer]


def settled(console, traffic, waiting_for=()):
    """Stops the traffic, and checks that each exchange came out right and is stored once."""
    traffic.stop()
    assert traffic.failures == []

    def complete():
        events = stored(console)
        done = all(set(event["pending"]) <= set(waiting_for) for event in events)
        return events if done and len(events) >= len(traffic.ids) else None

    events = until(complete, "every event and score", 90)
    assert sorted(event["id"] for event in events) == sorted(traffic.ids)
    assert {event["id"] for event in events if event["action"] == "block"} == set(traffic.blocked)
    return events


def drained(console):
    """Once it returns, any repeats have been through the store too."""
    until(lambda: console.metric("scoregate_queue_messages") == 0, "the queues to empty", 90)
