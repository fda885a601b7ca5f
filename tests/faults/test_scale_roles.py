"""Each role in a process and a data folder of its own, as on separate machines."""

import os
import signal
from contextlib import ExitStack

from tests.bus.helpers import LIKERT
from tests.support.judge import MockJudge
from tests.support.load import Load, policy, providers, stored
from tests.support.processes import proxy_ids
from tests.support.redis import RedisServer
from tests.support.running import Running, until


def test_the_roles_meet_on_redis_and_a_proxy_does_not_wait_for_it(tmp_path):
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer(password="open-sesame"))
        judge = stack.enter_context(MockJudge())
        rules = policy(
            stack.enter_context(providers()),
            {"scorer": "misinfo", "action": "log"},
            scorers={"misinfo": LIKERT},
            judges={"default": {"base_url": judge.url, "model": "m"}},
            redis_url=redis.url,
        )

        def start(role, *flags):
            (tmp_path / role).mkdir()
            return stack.enter_context(Running(tmp_path / role, rules, "--roles", role, *flags))

        redis.kill()
        proxy = start("proxy", "--workers", "2")
        assert proxy.api("/healthz").status_code == 200
        with Load(proxy.url, pause=0.1, keep_alive=False) as load:
            load.more(20)
            assert load.blocked
            redis.start()
            worker, console = start("worker"), start("console")
            load.more(20)
        assert not load.failures

        def settled():
            events = stored(console)
            done = len(events) >= len(load.ids) and not any(event["pending"] for event in events)
            return done and events

        events = until(settled, "every event and score", 90)
        assert sorted(event["id"] for event in events) == sorted(load.ids)
        for event in events:
            if event["id"] not in load.blocked:
                assert [s["value"] for s in event["scores"] if s["scorer"] == "misinfo"] == [0.75]
        assert console.metric("scoregate_exchanges_total") == len(load.ids)
        assert worker.api("/healthz").status_code == 200
        assert not any((other.data / "events.sqlite3").exists() for other in (proxy, worker))

        victim, _ = proxy_ids(console, 2)
        os.kill(victim, signal.SIGKILL)
        proxy_ids(console, 2, without=[victim])
