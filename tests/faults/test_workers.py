"""Workers that die, judges that fail or hang, and limits that several workers share."""

import json

import pytest

from tests.faults.site import Site, drained, kill, settled, stored, values
from tests.support.running import until


@pytest.fixture(params=["embedded", "redis"])
def site(request, tmp_path):
    with Site(tmp_path, request.param) as site:
        yield site


def test_another_worker_takes_the_jobs_and_turns_of_one_that_is_killed(site):
    judge = site.judge(delay=600, concurrency=3)
    gateway, doomed = site.start("proxy,console"), site.start("worker")
    traffic = site.load(gateway)
    until(lambda: len(judge.requests) == 3, "the worker to be in mid-job")
    traffic.more(20)
    kill(doomed)
    judge.answer_now()
    traffic.more(10)
    traffic.stop()
    site.start("worker")
    assert all(values(event) == [0.75] for event in settled(gateway, traffic))
    assert len(judge.requests) == len(traffic.ids) + 3


def test_jobs_that_always_fail_are_listed_and_retried(site):
    judge = site.judge(concurrency=64)
    judge.status = 500
    gateway = site.start("proxy,worker,console")
    traffic = site.load(gateway)
    traffic.more(16)
    assert all(values(event) == [None] for event in settled(gateway, traffic))
    until(lambda: gateway.metric("scoregate_dead_letters") == len(traffic.ids), "the letters")

    listed = site.dead("list", "--json").stdout
    letters = [json.loads(line) for line in listed.splitlines()]
    assert sorted(letter["event"] for letter in letters) == sorted(traffic.ids)
    assert {letter["reason"] for letter in letters} == {"the judge answered HTTP 500 (3 calls)"}
    assert "Parcel" not in listed

    judge.status, unwanted = None, letters[0]
    assert site.dead("drop", unwanted["id"]).returncode == 0
    assert site.dead("retry", "--all").stdout.count("retried") == len(letters) - 1
    expected = {id: [0.75] for id in traffic.ids} | {unwanted["event"]: [None]}
    until(lambda: {e["id"]: values(e) for e in stored(gateway)} == expected, "the new scores")
    until(lambda: gateway.metric("scoregate_dead_letters") == 0, "the letters to go")
    assert gateway.metric("scoregate_judge_calls_total") == len(judge.requests)


def test_a_hung_judge_blocks_no_other(site):
    hung = site.judge("hung", delay=600, concurrency=2, timeout=600)
    site.judge()
    gateway = site.start("proxy,worker,console")
    traffic = site.load(gateway)
    traffic.more(40)
    events = settled(gateway, traffic, waiting_for=["hung"])
    assert all((values(event), event["pending"]) == ([0.75], ["hung"]) for event in events)
    assert len(hung.requests) == 2
    hung.answer_now()
    assert all(values(event, "hung") == [0.75] for event in settled(gateway, traffic))


def test_two_workers_keep_to_one_concurrency_and_one_budget(site):
    judge = site.judge(delay=0.15, concurrency=3, daily_calls=30)
    site.policy["limits"]["lease_seconds"] = 60  # A busy machine must not pass for a dead worker.
    workers = [site.start("worker"), site.start("worker")]
    gateway = site.start("proxy,console")
    traffic = site.load(gateway)
    traffic.more(80)
    scores = [value for event in settled(gateway, traffic) for value in values(event)]
    assert (judge.peak, len(judge.requests)) == (3, 30)
    assert (scores.count(0.75), scores.count(None)) == (30, len(traffic.ids) - 30)
    drained(gateway)
    assert gateway.metric("scoregate_dead_letters") == 0
    for worker in workers:
        until(lambda worker=worker: "over its budget" in worker.output, "both to have taken part")
