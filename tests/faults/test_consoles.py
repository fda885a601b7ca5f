"""Two consoles on one PostgreSQL, under load, with every exchange and every alert counted."""

import json
import threading
from contextlib import suppress

import httpx2
import pytest

from tests.faults.site import Site, drained, kill, settled, stored, values
from tests.support.browser import chromium, console_page, expect
from tests.support.collector import Collector, attributes
from tests.support.postgres import PostgresServer
from tests.support.provider import Provider
from tests.support.running import TOKEN, until

SECRET = "c2VjcmV0LWZvci10ZXN0cy1vZi1hbGVydHMtMDEyMzQ1"


class Feed:
    """One console's live feed, as the name and the event's id of each frame."""

    def __init__(self, console):
        self.frames, self._open = [], threading.Event()
        threading.Thread(target=self._read, args=[console.console], daemon=True).start()
        assert self._open.wait(30)

    def ids(self, name):
        return [event_id for kind, event_id in self.frames if kind == name]

    def _read(self, url):
        headers = {"authorization": f"Bearer {TOKEN}"}
        with (
            suppress(httpx2.HTTPError),  # It ends with its console.
            httpx2.Client(trust_env=False, timeout=None, headers=headers) as client,
            client.stream("GET", f"{url}/api/live") as response,
        ):
            for line in response.iter_lines():
                self._open.set()
                field, _, value = line.partition(": ")
                if field == "event":
                    name = value
                elif field == "data" and name != "ready":
                    self.frames.append((name, json.loads(value).get("id")))


class Receiver(Provider):
    """A webhook's receiver, which fails while it is not `up`."""

    def __enter__(self):
        super().__enter__()
        self.accepted, self.refused = [], []
        self.set_up(True)
        return self

    def set_up(self, up):
        def answer(seen):
            (self.accepted if up else self.refused).append(json.loads(seen.body))
            return [b"{}"]

        self.reply(answer, status=200 if up else 503)

    def alerts(self, kind):
        return [alert["data"] for alert in self.accepted if alert["type"] == kind]

    def firings(self):
        return sum(alert["count"] for alert in self.alerts("rule.fired"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The test that kills one of its consoles has to be the last to use it."""
    with PostgresServer() as postgres, Site(tmp_path_factory.mktemp("site"), "redis") as site:
        site.judge(delay=0.1)
        site.postgres, site.receiver = postgres, site.enter_context(Receiver())
        to = {"webhook": f"{site.receiver.url}/hook", "secret": SECRET}
        site.policy["store_url"] = postgres.url
        site.collector = site.enter_context(Collector())
        site.policy["otlp"] = {"endpoint": site.collector.origin}
        site.policy["alerts"] = [
            {"rules": "staff_code", "gather": 1, "cooldown": 1} | to,
            {"rate": "blocks", "above": 0.2, "min_count": 10, "window": 3600} | to,
            {"queue_age": 1, "cooldown": 3600} | to,
        ]
        site.consoles = [site.start("console", data=f"console-{n}") for n in (1, 2)]
        site.proxy = site.start("proxy,worker")
        yield site


def test_a_sign_in_and_a_sign_out_on_one_console_hold_on_the_other(site):
    one, other = site.consoles
    # As through a load balancer: the cookie is named for the port in Host.
    public = {"host": "localhost", "origin": "http://localhost"}

    def session(console, method, **options):
        with httpx2.Client(trust_env=False, headers=public) as client:
            return client.request(method, f"{console.console}/api/session", **options)

    cookie = session(one, "POST", json={"token": TOKEN}).headers["set-cookie"].split(";")[0]
    public["cookie"] = cookie
    assert session(other, "GET").json() == {"role": "admin"}
    assert session(other, "DELETE").status_code == 204
    until(lambda: session(one, "GET").status_code == 401, "the sign-out to arrive")


def test_each_console_sees_every_process_and_no_split(site):
    for console in site.consoles:
        until(lambda c=console: c.metric("scoregate_processes") == 4, "all the roles")
        assert console.api("/api/status").json()["split_from"] == []


def test_restarting_postgres_and_killing_a_console_lose_and_double_nothing(site):
    import psycopg

    receiver, feeds = site.receiver, [Feed(console) for console in site.consoles]
    traffic = site.load(site.proxy)
    traffic.more(30)
    until(lambda: receiver.alerts("rate.high"), "the rate alert")
    early = set(traffic.ids)
    until(lambda: early <= set(exported(site)), "a span for each exchange so far")

    site.postgres.kill()
    for console in site.consoles:
        until(lambda c=console: c.metric("scoregate_store_away"), "the outage to show")
        assert "PostgreSQL" in console.api("/api/status").json()["store_error"]
        assert console.api("/livez").status_code == console.api("/healthz").status_code == 200
        assert "event store" in console.api("/healthz").json()["cause"]
    traffic.more(30)
    until(lambda: of_events(receiver.alerts("queue.high")), "an alert during the outage")
    site.postgres.start()
    traffic.more(30)
    sent = len(traffic.ids)
    until(lambda: all(len(f.ids("new")) >= sent for f in feeds), "the feeds to catch up")
    until(lambda: not any(c.metric("scoregate_store_away") for c in site.consoles), "the all-clear")

    # The sender dies with an alert that it could not deliver, and more firings being gathered.
    receiver.set_up(False)
    until(lambda: len(receiver.refused) > 1, "a delivery to fail, and fail again", 60)
    senders = [console.metric("scoregate_alert_sender") for console in site.consoles]
    assert sorted(senders) == [0, 1]
    with psycopg.connect(site.postgres.url) as db:
        # The refused alert can be the queue's all-clear, with the firings in line behind it.
        query = "SELECT FROM scoregate.alert_lease WHERE unsent LIKE '%rule.fired%'"
        until(lambda: db.execute(query).rowcount, "firings that wait to be sent")
        # With the write lock held, each console is left holding events that it has not stored.
        db.execute("SELECT FROM scoregate.store FOR UPDATE")
        traffic.more(10)
        kill(site.consoles[senders.index(1)])
    receiver.set_up(True)
    survivor, feed = site.consoles[senders.index(0)], feeds[senders.index(0)]
    cut = feeds[senders.index(1)]
    traffic.more(30)

    events = settled(survivor, traffic)
    drained(survivor)
    assert all(values(event) == [0.75] for event in events)
    assert len(stored(survivor)) == len(traffic.ids)
    until(lambda: len(feed.ids("new")) >= len(traffic.ids), "the feed's last events")
    assert sorted(feed.ids("new")) == sorted(traffic.ids)
    assert feed.ids("update") and not feed.ids("gap")
    assert len(set(feed.ids("update"))) == len(feed.ids("update"))
    assert cut.frames and cut.frames == feed.frames[: len(cut.frames)]
    assert survivor.metric("scoregate_exchanges_total") == len(traffic.ids)
    assert survivor.api("/api/overview").json()["totals"]["total"] == len(traffic.ids)

    until(lambda: receiver.firings() >= len(traffic.blocked), "every firing's alert")
    assert receiver.firings() == len(traffic.blocked)
    assert all(alert in receiver.accepted for alert in receiver.refused)
    assert len(receiver.alerts("rate.high")) == len(of_events(receiver.alerts("queue.high"))) == 1
    assert survivor.metric("scoregate_alert_sender") == 1
    spans = exported(site)
    assert len(spans) == len(set(spans))


def exported(site):
    return [attributes(span)["scoregate.event.id"] for span in site.collector.spans]


def of_events(queue_alerts):
    return [alert for alert in queue_alerts if alert["queue"] == "events"]


def test_consoles_without_a_shared_store_both_say_so(tmp_path):
    with Site(tmp_path, "redis") as site:
        consoles = [site.start("console", data=f"console-{n}") for n in (1, 2)]
        for console, other in (consoles, consoles[::-1]):
            until(lambda c=console: c.metric("scoregate_consoles_split"), "the metric")
            assert console.api("/healthz").json()["status"] == "degraded"
            (named,) = console.api("/api/status").json()["split_from"]
            assert f":{other.process.pid}:" in named
            until(lambda c=console: "do not share a store" in c.output, "the log line")
        with chromium() as browser, console_page(browser, consoles[0].console) as page:
            expect(page.get_by_text("do not share a store")).to_be_visible()
