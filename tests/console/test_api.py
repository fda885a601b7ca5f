import asyncio
import json
import math
import random
import time
from urllib.parse import urlencode

from gateway.bus.transport import Backlog
from gateway.console import live
from gateway.console.overview import WINDOWS
from gateway.console.store.sql.writing import MAX_NAMES
from gateway.core.event import Check
from gateway.core.score import Score
from gateway.core.status import Status
from gateway.core.verdict import Trigger
from gateway.runtime.policy_record import record_of
from tests.bus.helpers import event, report
from tests.console.serving import ADMIN, finding, recent
from tests.support.engine import policy

LATE = report(fired=(Trigger("late", "block", 0.5),), checks=(Check("late", 0.75, queued=True),))
REFUSAL = Score(value=0.9, scorer="refusal", category="refusal")


async def test_any_mix_of_filters_pages_through_exactly_its_events(served):
    rng = random.Random(1)
    events = [
        event(
            f"{n:03}",
            time=f"2030-01-0{rng.randint(1, 5)}T00:00:00.000000+00:00",
            app=rng.choice(["a", "ab", None]),
            model=rng.choice("mn"),
            upstream=rng.choice("uv"),
            policy=rng.choice("pq"),
            action=rng.choice(["pass", "block"]),
            rules=tuple(rng.sample(["r", "rr"], rng.randint(0, 2))),
            scores=tuple(rng.sample([finding("d"), REFUSAL, Score(value=0, scorer="secrets")], 1)),
            **{name: rng.random() < 0.5 for name in ("leak", "scanned", "enforced")},
        )
        for n in range(120)
    ]
    await served.add(*events)
    labelled = [e.id for e in events if "r" in e.rules][::2]
    for id in labelled:
        await served.label(id, "correct", rule="r")
    tests = {
        ("app", "a"): lambda e: e.app == "a",
        ("app", ""): lambda e: e.app is None,
        ("model", "m"): lambda e: e.model == "m",
        ("upstream", "u"): lambda e: e.upstream == "u",
        ("policy", "p"): lambda e: e.policy == "p",
        ("action", "block"): lambda e: e.action == "block",
        ("rule", "r"): lambda e: "r" in e.rules,
        ("scorer", "secrets"): lambda e: finding("d") in e.scores,
        ("category", "key"): lambda e: finding("d") in e.scores,
        ("digest", "d"): lambda e: finding("d") in e.scores,
        ("leak", "true"): lambda e: e.leak,
        ("refusal", "false"): lambda e: REFUSAL not in e.scores,
        ("scanned", "false"): lambda e: not e.scanned,
        ("enforced", "true"): lambda e: e.enforced,
        ("label", "correct"): lambda e: e.id in labelled,
        ("label", "any"): lambda e: e.id in labelled,
        ("label", "none"): lambda e: e.id not in labelled,
        ("since", "2030-01-02"): lambda e: e.time >= "2030-01-02",
        ("until", "2030-01-04T01:00:00+01:00"): lambda e: e.time < "2030-01-04",
    }
    newest = sorted(events, key=lambda e: (e.time, e.id), reverse=True)
    mixes = [dict(rng.sample(list(tests), 3)) for _ in range(40)]
    for chosen in ({}, *(dict([pair]) for pair in tests), *mixes):
        found, more = [], {}
        while more is not None:
            page = await served.get(f"/api/events?limit=13&{urlencode(chosen | more)}")
            found += [e["id"] for e in page["events"]]
            more = page["next"] and {"cursor": page["next"]}
        assert found == [e.id for e in newest if all(tests[p](e) for p in chosen.items())], chosen


async def test_a_bad_value_is_explained(served):
    bad = ["limit=0", "limit=1001", "limit=²", "cursor=x", "leak=yes", "action=deny", "label=x"]
    bad += ["since=soon", "until=0001-01-01T00:00%2B05:00", "rule=", "ap=1", "app=a&app=b"]
    paths = [f"events?{query}" for query in (*bad, "since=1h&until=2h")]
    for path in (*paths, "overview?window=2h", "export?format=xls", "labels/export?partial=1"):
        response = await served.call(f"/api/{path}")
        assert response.status == 400, path
        assert path.partition("?")[2].partition("=")[0] in (await response.json())["error"]
    for path in ("events/4", "policies/4", "elsewhere"):
        assert (await served.call(f"/api/{path}")).status == 404


async def test_the_overview_counts_each_window_and_follows_late_reports(served):
    leak = {"leak": True, "scores": (finding("d"),), "action": "block", "enforced": True}
    await served.add(
        recent("e1", app="a", model="m", pending=("misinfo",)),
        recent("2", app="a", model="n", applied="block", escaped_chars=9, **leak),
        recent("3", 7200, scanned=False, scores=(REFUSAL,)),
        recent("4", 10 * 86400, app="b", **leak),
    )
    await served.add(LATE, LATE)
    views = [await served.get(f"/api/overview?window={window}") for window in WINDOWS]
    assert [view["totals"]["total"] for view in views] == [2, 2, 3, 3, 3, 4, 4]
    day = await served.get("/api/overview")
    ones = dict.fromkeys(("leaks", "refusals", "blocks", "would_block", "unscanned", "escaped"), 1)
    zeros = dict.fromkeys(("pseudonymized", "would_pseudonymize", "markers_returned"), 0)
    assert day["totals"] == {"total": 3, **ones, **zeros, "leaks_pseudonymized": 0}
    assert sum(step["total"] for step in day["series"][-2:]) == 2
    assert [(g["name"], g["total"], g["leaks"]) for g in day["by_app"]] == [
        ("a", 2, 1),
        (None, 1, 0),
    ]
    assert [(d["digest"], d["count"]) for d in day["digests"]] == [("d", 2)]
    assert (await served.get("/api/overview?app=a&model=n"))["totals"]["total"] == 1
    assert (await served.get("/api/events/2"))["seen"] == {"d": 2}
    assert await served.ids("rule=late") == ["e1"]
    assert await served.ids("escaped=true&app=a") == ["2"]


async def test_percentiles_are_close_and_names_are_bounded(served):
    await served.add(*(recent(str(n), model=f"m{n}", timings={"added_ms": n}) for n in range(101)))
    view = await served.get("/api/overview")
    assert math.isclose(view["added_ms"]["p50"], 50, rel_tol=0.05)
    assert math.isclose(view["added_ms"]["p99"], 99, rel_tol=0.05)
    assert len(view["by_model"]) == MAX_NAMES + 1
    assert (view["by_model"][0]["name"], view["by_model"][0]["total"]) == ("(other)", 51)
    assert await served.ids("model=m100") == ["100"]


async def test_the_histogram_is_exact_at_every_threshold(served):
    values = [v for i in range(101) for v in (i / 100, math.nextafter(i / 100, 0))]
    await served.add(*(recent(str(n), checks=(Check("secrets", v),)) for n, v in enumerate(values)))
    (rule,) = (await served.get("/api/rules"))["rules"]
    for i in range(101):
        assert sum(rule["histogram"][i:]) == sum(value >= i / 100 for value in values)
    assert (rule["action"], rule["mode"], rule["current"]) == ("block", "enforce", True)


async def test_a_past_rule_keeps_its_counts_and_its_policy(served):
    old = record_of(policy({"name": "late", "scorer": "pii", "action": "log", "threshold": 0.7}))
    waiting, skipped = Check("late", queued=True), Check("late", sampled=False)
    await served.add(old, recent("e1", checks=(waiting,)), recent("2", checks=(waiting,)))
    await served.add(recent("3", checks=(skipped,)), LATE)
    _, rule = (await served.get("/api/rules"))["rules"]
    assert [rule[k] for k in ("matched", "sampled", "queued", "scored", "fired")] == [3, 2, 2, 1, 1]
    assert (rule["threshold"], rule["current"], rule["histogram"][75]) == (0.7, False, 1)
    assert (await served.get(f"/api/policies/{old.hash}"))["text"] == old.text
    assert [p["hash"] for p in (await served.get("/api/policies"))["policies"]] == [old.hash]


async def test_the_status_sums_processes_and_queues(served):
    assert not (await served.get("/api/status"))["has_events"]
    await served.add(recent("1"))
    for name, error in (("p", None), ("q", "broken")):
        hosts = {"a.example": 2}
        served.live_state.update_status(
            Status(process=name, time=time.time(), unread_hosts=hosts, policy_error=error)
        )
    served.live_state.backlog = {"dead": Backlog(9, 99), "jobs:background:a": Backlog(3, 1.5)}
    status = await served.get("/api/status")
    assert status["has_events"] and status["unread_hosts"] == {"a.example": 4}
    assert status["queue"] == {"depth": 3, "age": 1.5}
    assert status["policy_errors"] == [{"process": "q", "error": "broken"}]


async def frame(response):
    text = (await asyncio.wait_for(response.content.readuntil(b"\n\n"), 30)).decode()
    fields = dict(line.split(": ", 1) for line in text.strip().split("\n"))
    return fields["event"], json.loads(fields["data"])


async def test_the_feed_sends_what_its_filters_keep_and_admits_a_gap(served, monkeypatch):
    async with served.client.get("/api/live?app=a", headers=ADMIN) as feed:
        assert await frame(feed) == ("ready", {})
        await served.add(recent("other", app="b"), recent("e1", app="a"), recent("e1", app="a"))
        await served.add(LATE)
        frames = [await frame(feed), await frame(feed)]
        assert [(name, e["id"], e["rules"]) for name, e in frames] == [
            ("new", "e1", []),
            ("update", "e1", ["late"]),
        ]
        monkeypatch.setattr(live, "MAX_QUEUED_CHARS", 15_000)
        await served.add(*(recent(str(n), app="a", excerpt="x" * 10_000) for n in range(5)))
        assert await frame(feed) == ("gap", {"missed": 4})
        assert (await frame(feed))[1]["id"] == "4"
