"""SIGKILL, under load."""

import sqlite3
from contextlib import closing

from tests.support import chat
from tests.support.load import Load, policy, providers, stored
from tests.support.running import Running, until


def test_the_store_opens_cleanly_and_lacks_only_the_last_flush(tmp_path):
    with providers() as upstreams:
        with Running(tmp_path, policy(upstreams)) as gateway, Load(gateway.url, pause=0) as load:
            load.more(100)
            answered = list(load.ids)
            # Events leave in order, so the flush that took this one took those before it.
            until(lambda: all(event_id in gateway.output for event_id in answered), "their lines")
            gateway.event(gateway.post(chat.request("0")))
            load.more(20)
            gateway.process.kill()
            gateway.process.wait()

        with Running(tmp_path, policy(upstreams)) as gateway:
            gateway.event(gateway.post(chat.request("0")))
            ids = [event["id"] for event in stored(gateway)]
            assert gateway.metric("scoregate_dead_letters") == 0
    assert len(ids) == len(set(ids))
    assert set(answered) <= set(ids)
    for file in ("events.sqlite3", "bus.sqlite3"):
        with closing(sqlite3.connect(gateway.data / file)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
