"""What consoles share through PostgreSQL: the change log, sessions and the lease on alerts."""

import asyncio
import json
from contextlib import ExitStack, closing

import pytest

from gateway.console.access import Access, Sessions
from gateway.console.alerts.shared import SharedAlerts
from gateway.console.live_state import LiveState
from gateway.console.peers import StoreFollower
from gateway.console.store.shared import AlertCheckpoint
from gateway.core.event import Report
from gateway.core.ids import Subject
from gateway.core.score import Score
from gateway.core.status import Status
from gateway.core.verdict import Trigger
from gateway.policy.loading import load
from tests.bus.helpers import event
from tests.support.provider import Provider
from tests.support.running import until


@pytest.fixture
def stores(postgres_url):
    from gateway.console.store.postgres import PostgresStore

    with ExitStack() as stack:
        yield [stack.enter_context(closing(PostgresStore(postgres_url))) for _ in range(2)]


async def test_a_reader_gets_every_change_of_racing_writers_once(stores):
    async def write(store, prefix):
        for number in range(30):
            await store.add([event(id=f"{prefix}{number}"), event(id=f"both{number}")])

    writing = asyncio.gather(write(stores[0], "a"), write(stores[1], "b"))
    seen, position, done = [], 0, False
    while not done:
        done = writing.done()
        page = await stores[0].coordinator.changes(position)
        assert not page.missed
        seen += (change.event.id for change in page.changes)
        position, done = page.position, done and not page.more
    await writing
    assert sorted(seen) == sorted(f"{p}{n}" for p in ("a", "b", "both") for n in range(30))


async def test_a_trimmed_log_says_how_much_was_missed(stores):
    store, shared = stores[0], stores[1].coordinator
    await store.add([event(id="e1"), event(id="e2")])
    await store.add([event(id="e3")])
    await shared.trim_changes(2, 600)
    assert (await shared.changes(0)).missed == 0
    await shared.trim_changes(2, 0)
    page = await shared.changes(0)
    assert (page.missed, [change.event.id for change in page.changes]) == (2, ["e3"])
    assert (await shared.changes(99)).position == 3  # As after a restore from a backup.


async def test_the_log_and_the_statuses_are_bounded(stores, monkeypatch):
    for name in ("MAX_CHANGES", "MAX_STATUSES"):
        monkeypatch.setattr(f"gateway.console.store.postgres.coordinator.{name}", 2)
    shared = stores[1].coordinator
    for name in "abc":
        await stores[0].add([event(id=name)])
        await shared.put_statuses([Status(process=name, time=1)])
    page = await shared.changes(0)
    assert (page.missed, [change.event.id for change in page.changes]) == (1, ["b", "c"])
    assert {status.process for status in await shared.statuses(30)} == {"b", "c"}


async def test_the_log_keeps_no_words_that_the_event_does_not(stores):
    score = Score(value=1, scorer="judge", rationale="It says hunter2.")
    await stores[0].add([event(id="e1", record="none", pending=("judge",))])
    await stores[0].add([Report(job_id="j", event_id="e1", scorer="judge", scores=(score,))])
    _, late = (await stores[1].coordinator.changes(0)).changes
    assert late.before.pending == ("judge",) and late.event.scores[-1].value == 1
    assert "hunter2" not in repr(late)


async def test_an_older_status_does_not_replace_a_newer(stores):
    for store, time in zip(stores, (2, 1), strict=True):
        await store.coordinator.put_statuses([Status(process="p", time=time)])
    assert [status.time for status in await stores[0].coordinator.statuses(30)] == [2]
    assert not await stores[0].coordinator.statuses(0)


async def test_a_new_token_or_too_many_sign_outs_end_every_session(stores, monkeypatch):
    async def console(token, ended=None):
        found, sessions = await stores[0].coordinator.sign_ins(ended or {}, None), Sessions()
        sessions.bind(Access(token))
        sessions.adopt(found.secret, found.ended)
        return sessions

    monkeypatch.setattr("gateway.console.store.postgres.coordinator.MAX_SIGN_OUTS", 1)
    cookie = (await console("old")).begin("admin")
    assert (await console("new")).role_of(cookie) is None
    assert (await console("old", {"a": 2**40})).role_of(cookie) == "admin"
    assert (await console("old", {"b": 2**40})).role_of(cookie) is None


async def test_a_sign_out_just_before_a_stop_reaches_the_store(stores):
    shared, sessions, stopping = stores[0].coordinator, Sessions(), asyncio.Event()
    follower = StoreFollower(shared, LiveState(load("rules: []")), sessions)
    following = asyncio.create_task(follower.run(stopping))
    await follower.tried.wait()
    sessions.end(sessions.begin("admin"))
    stopping.set()
    await following
    assert len((await stores[1].coordinator.sign_ins({}, None)).ended) == 1


async def test_a_console_that_lost_the_lease_cannot_save(stores):
    one, other = (store.coordinator for store in stores)
    free, checkpoint = await one.alert_lease(), AlertCheckpoint(7, "{}", "[]")
    assert await one.take_alert_lease("one", free)
    assert await other.take_alert_lease("other", free) is None
    assert await one.save_alerts("one", checkpoint)
    assert await other.take_alert_lease("other", await other.alert_lease()) == checkpoint
    assert not await one.save_alerts("one", checkpoint)


async def test_a_lockout_alerts_once_and_a_stopped_console_hands_over_its_counts(stores):
    with Provider() as receiver:
        receiver.reply([b"{}"])
        hook = {"webhook": receiver.url, "secret": "c2VjcmV0LWZvci10ZXN0cy1vZi1hbGVydHMtMDEyMzQ1"}
        policy = {
            "rules": [{"scorer": "secrets", "action": "block"}],
            "lockouts": [{"rules": "secrets", "per": "user", "after": 1, "within": 60, "for": 60}],
            "alerts": [{"rules": "secrets", **hook, "cooldown": 4, "gather": 1}],
        }
        states = [LiveState(load(json.dumps(policy)))]
        states.append(LiveState(states[0].policy, states[0].shared_state))
        stops = [asyncio.Event(), asyncio.Event()]
        tasks = [
            asyncio.create_task(SharedAlerts(state, store.coordinator, str(n), True).run(stop))
            for n, (state, store, stop) in enumerate(zip(states, stores, stops, strict=True))
        ]

        def got(kind):
            alerts = (json.loads(seen.body) for seen in receiver.requests)
            return [alert["data"] for alert in alerts if alert["type"] == kind]

        async def wait_for(kind, count):
            await asyncio.to_thread(until, lambda: len(got(kind)) >= count, kind)

        await stores[0].add([event(id="e1", rules=("secrets",))])
        fired = Trigger("secrets", "block", 0.5)
        states[0].lockouts.strike([Subject("user", None, "ann", "digest")], "e1", [fired])
        await wait_for("rule.fired", 1)
        await stores[1].add([event(id=name, rules=("secrets",)) for name in ("e2", "e3")])
        await wait_for("lockout.started", 1)
        sender = int((await stores[0].coordinator.alert_lease()).holder)
        stops[sender].set()
        await tasks[sender]
        await wait_for("rule.fired", 2)
        stops[1 - sender].set()
        await asyncio.gather(*tasks)
    assert [alert["events"] for alert in got("rule.fired")] == [["e1"], ["e2", "e3"]]
    assert len(got("lockout.started")) == 1
    assert states[1 - sender].alerts.sent["webhook"] == 1


async def test_an_undelivered_alert_keeps_its_headers_when_two_entries_share_a_url(stores):
    with Provider() as receiver:
        hook = {"webhook": receiver.url, "secret": "c2VjcmV0LWZvci10ZXN0cy1vZi1hbGVydHMtMDEyMzQ1"}
        names = ("secrets", "pii")
        policy = {
            "rules": [{"scorer": name, "action": "block"} for name in names],
            "alerts": [{"rules": n, **hook, "gather": 1, "headers": {"x-team": n}} for n in names],
        }
        await stores[0].add([event(rules=("secrets",))])
        for store, status in zip(stores, (503, 200), strict=False):
            receiver.reply([b"{}"], status=status)
            before, stop = len(receiver.requests), asyncio.Event()
            alerts = SharedAlerts(
                LiveState(load(json.dumps(policy))), store.coordinator, str(status), True
            )
            task = asyncio.create_task(alerts.run(stop))
            await asyncio.to_thread(until, lambda n=before: len(receiver.requests) > n, "a try")
            stop.set()
            await task
    assert {seen.headers["x-team"] for seen in receiver.requests} == {"secrets"}


async def test_too_many_sign_outs_during_an_outage_revive_no_session(stores, monkeypatch):
    for module in ("access", "store.postgres.coordinator"):
        monkeypatch.setattr(f"gateway.console.{module}.MAX_SIGN_OUTS", 2)
    sessions = Sessions()
    follower = StoreFollower(stores[0].coordinator, LiveState(load("rules: []")), sessions)
    await follower._sync()
    cookies = [sessions.begin("admin") for _ in range(3)]
    for cookie in cookies:
        sessions.end(cookie)
    await follower._sync()
    assert [sessions.role_of(cookie) for cookie in cookies] == [None] * 3
    assert not sessions.unshared()
