import asyncio
from contextlib import asynccontextmanager

from gateway.bus import dead
from gateway.bus.messages import decode, encode
from gateway.bus.transport import DEAD, EVENTS, BusMessage, job_stream
from gateway.worker.consumer import MAX_ATTEMPTS, Consumer
from gateway.worker.scoring import JobRunner
from tests.bus.helpers import build_context, eventually, job, likert, running, take
from tests.support.judge import MockJudge

JOBS = job_stream("default")


@asynccontextmanager
async def worker(bus, **judges):
    """Yields a scorer for each judge."""
    policy = build_context(**judges)
    slow = [likert(policy, name, name) for name in judges]
    runner = JobRunner(slow, policy)

    async def consume(stopping):
        consumers = [Consumer(bus, runner, q, stopping, concurrency=2) for q in judges]
        await asyncio.gather(*(consumer.run() for consumer in consumers))

    async with running(consume):
        yield slow
    await runner.close()


async def reports(bus, count=1):
    return [decode(delivery.body) for delivery in await take(bus, EVENTS, count)]


async def test_a_hung_judge_fills_only_its_own_slots(open_bus):
    bus = open_bus()
    with MockJudge(delay=600) as hung, MockJudge() as quick:
        async with worker(bus, hung=hung, quick=quick) as (stuck, moving):
            await bus.send([encode(job(stuck, f"stuck{n}")) for n in range(3)])
            await eventually(lambda: len(hung.requests) >= 2)
            await bus.send([encode(job(moving, f"moving{n}")) for n in range(5)])
            assert {report.scorer for report in await reports(bus, 5)} == {"quick"}
            assert len(hung.requests) == 2
            hung.answer_now()
            assert {report.scorer for report in await reports(bus, 3)} == {"hung"}


async def test_a_job_that_outlasts_its_lease_stays_with_its_worker(open_bus):
    bus = open_bus(lease_seconds=1)
    with MockJudge(delay=1.6) as judge:
        async with (
            worker(bus, default=judge) as (configured,),
            worker(open_bus(lease_seconds=1), default=judge),
        ):
            await bus.send([encode(job(configured))])
            assert (await reports(open_bus()))[0].scores[0].value == 0.75
    assert len(judge.requests) == 1


async def test_a_stopping_worker_hands_its_jobs_back(open_bus):
    bus = open_bus(lease_seconds=600)
    with MockJudge(delay=600) as judge:
        async with worker(bus, default=judge) as (configured,):
            await bus.send([encode(job(configured))])
            await eventually(lambda: judge.requests)
    assert (await take(bus, JOBS))[0].attempt == 1


async def test_a_job_that_keeps_killing_workers_ends_as_a_null_score(open_bus):
    bus = open_bus(lease_seconds=0.05)
    await bus.send([encode(job())])
    for _ in range(MAX_ATTEMPTS):
        await take(bus, JOBS)
    with MockJudge() as judge:
        async with worker(bus, default=judge):
            (score,) = (await reports(bus))[0].scores
            assert b'"id":"j1"' in (await take(bus, DEAD))[0].body
    assert (score.value, score.scorer, judge.requests) == (None, "misinfo", [])
    assert "given up" in score.error


async def test_an_unreadable_job_is_set_aside_and_the_next_one_runs(open_bus):
    bus = open_bus()
    with MockJudge() as judge:
        async with worker(bus, default=judge) as (configured,):
            await bus.send([BusMessage(JOBS, b'{"v":9}'), encode(job(configured))])
            assert (await reports(bus))[0].job_id == "j1"
            assert b"version 9" in (await take(bus, DEAD))[0].body


async def test_a_retried_job_that_fails_again_is_set_aside_with_no_second_report(open_bus):
    bus = open_bus()
    with MockJudge(script=[401, 401]) as judge:
        async with worker(bus, default=judge) as (configured,):
            await bus.send([encode(job(configured))])
            for _ in range(2):
                (letter,) = await eventually(lambda: dead.letters(bus.transport))
                assert letter.facts["reason"] == "the judge answered HTTP 401"
                await dead.retry(bus.transport, letter)
            found = [(r.job_id, r.scores[0].value) for r in await reports(bus, 2)]
    assert found == [("j1", None), ("j1+retried", 0.75)]


async def test_an_unreadable_raw_job_leaves_no_text(open_bus):
    bus = open_bus()
    with MockJudge() as judge:
        async with worker(bus, default=judge):
            newer = encode(job(raw=True)).body.replace(b'{"v":1', b'{"v":9')
            await bus.send([BusMessage(JOBS, newer)])
            letter = (await take(bus, DEAD))[0].body
    assert b"moon" in newer and b"moon" not in letter and b"version 9" in letter
