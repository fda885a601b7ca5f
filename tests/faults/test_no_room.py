"""The disk is full, or a queue is at its bound: traffic goes on, and every drop is counted."""

import resource

import pytest

from tests.faults.site import Site, settled, stored, values
from tests.support.running import until


def dropped(gateway):
    return gateway.api("/api/status").json()["dropped"]


def check_the_sum(console, traffic, reason):
    """Stored and dropped make sent."""

    def adds_up():
        return len(stored(console)) + dropped(console).get(reason, 0) == len(traffic.ids)

    until(adds_up, "every exchange to be stored or counted", 60)
    ids = [event["id"] for event in stored(console)]
    lost = len(traffic.ids) - len(ids)
    assert ids and lost and len(set(ids)) == len(ids) and set(ids) < set(traffic.ids)
    assert dropped(console) == {reason: lost}
    assert console.metric("scoregate_dropped_messages_total") == lost
    assert traffic.failures == []


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk(tmp_path):
    with Site(tmp_path, "embedded") as site:
        site.policy["limits"]["outbox_exchanges"] = 20
        gateway = site.start("proxy,worker,console")
        traffic = site.load(gateway)
        traffic.more(20)
        # From here every write to a file fails with EFBIG: the bus's, the store's and the log's.
        usual = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
        until(lambda: dropped(gateway), "drops to show while the disk is still full")
        traffic.more(20)
        assert gateway.metric("scoregate_dropped_messages_total") > 0
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, usual)
        traffic.more(20)
        traffic.stop()
        check_the_sum(gateway, traffic, "the buffer is full")


@pytest.mark.parametrize("bus", ["embedded", "redis"])
def test_the_queue_of_events_at_its_bound(tmp_path, bus):
    with Site(tmp_path, bus) as site:
        site.policy["limits"]["queue_messages"] = 25
        proxy = site.start("proxy")
        traffic = site.load(proxy)
        until(lambda: proxy.metric("scoregate_dropped_messages_total"), "drops")
        traffic.more(20)
        traffic.stop()
        check_the_sum(site.start("console"), traffic, "the queue is full")
        until(lambda: "messages dropped" in proxy.output, "the log line")


def test_a_job_that_finds_its_queue_full_becomes_a_null_score(tmp_path):
    with Site(tmp_path, "embedded") as site:
        site.judge()
        site.policy["limits"]["queue_messages"] = 100
        gateway = site.start("proxy,console")
        traffic = site.load(gateway)
        traffic.more(120)
        traffic.stop()
        lost = len(traffic.ids) - 100
        until(lambda: dropped(gateway) == {"the queue is full": lost}, "the count of drops")
        site.start("worker")
        scores = [value for event in settled(gateway, traffic) for value in values(event)]
        assert (scores.count(0.75), scores.count(None)) == (100, lost)
