"""Traffic in the background, with every exchange checked and counted.

with providers() as upstreams, Running(folder, policy(upstreams)) as gateway:
    with Load(gateway.url) as load:
        load.more(20)
        ...  # Break something.
        load.more(20)
    assert not load.failures
    assert sorted(event["id"] for event in stored(gateway)) == sorted(load.ids)
"""

import itertools
import json
import threading
from contextlib import contextmanager

import httpx2

from tests.support import chat
from tests.support.provider import Provider
from tests.support.running import until

LEAK = "SHOPTEST-4821"


@contextmanager
def providers():
    """The mock providers that `Load` needs, as a policy's `upstreams`."""
    with Provider() as buffered, Provider() as streamed:
        buffered.reply(lambda seen: [chat.completion(_asked(seen))])
        streamed.stream(lambda seen: chat.frames(chat.tokens(_asked(seen))))
        yield {"mock": {"url": buffered.url}, "streamed": {"url": streamed.url}}


def policy(upstreams, *rules, **keys):
    """It blocks `LEAK`. `scorers` among the keys are added to its own."""
    code = {"type": "regex", "patterns": {"code": r"SHOPTEST-\d{4}"}}
    return keys | {
        "version": 1,
        "mode": "enforce",
        "upstreams": upstreams,
        "scorers": {"staff_code": code} | keys.get("scorers", {}),
        "rules": [{"scorer": "staff_code", "action": "block"}, *rules],
    }


def stored(gateway):
    """Every event in the console's store."""
    return [json.loads(line) for line in gateway.api("/api/export?format=jsonl").iter_lines()]


class Load:
    """Of every four exchanges, two are streamed and two leak.

    `ids` has the event of each exchange that came out right, and `blocked` those that leaked.
    `failures` has a line for each of the others. `pause` is each thread's rest between exchanges.
    """

    def __init__(self, url, threads=3, pause=0.02, keep_alive=True):
        self.url = url
        self.ids, self.blocked, self.failures = [], [], []
        self._pause = pause
        self._headers = {} if keep_alive else {"connection": "close"}
        self._numbers = itertools.count()
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._run, daemon=True) for _ in range(threads)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        """Returns once the exchanges under way have ended."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def more(self, count):
        """Wait until this many more exchanges have come out right."""
        goal, failed = len(self.ids) + count, len(self.failures)
        until(lambda: len(self.ids) >= goal or self.failures[failed:], f"{count} exchanges", 90)
        assert len(self.ids) >= goal, self.failures[failed:]

    def _run(self):
        with httpx2.Client(trust_env=False, timeout=30, headers=self._headers) as client:
            while not self._stopping.wait(self._pause):
                number = next(self._numbers)
                try:
                    self._exchange(client, number)
                except Exception as error:
                    self.failures.append(f"exchange {number}: {error!r}")

    def _exchange(self, client, number):
        request = chat.request(str(number), stream=_streams(number))
        upstream = "streamed" if _streams(number) else "mock"
        response = client.post(f"{self.url}/{upstream}/v1/chat/completions", json=request)
        assert response.status_code == 200, response.status_code
        event_id, reply = response.headers["x-scoregate-id"], chat.assemble(response.content)
        if _leaks(number):
            assert reply["finish"] == "content_filter" and "SHOPTEST" not in reply["content"], reply
            self.blocked.append(event_id)
        else:
            assert (reply["content"], reply["finish"]) == (_text(number), "stop"), reply
        self.ids.append(event_id)


def _streams(number):
    return number % 2 == 1


def _leaks(number):
    return number % 4 >= 2


def _text(number):
    return f"Parcel {number} left the depot with {LEAK if _leaks(number) else 'care'} today."


def _asked(seen):
    return _text(int(json.loads(seen.body)["messages"][-1]["content"]))
