"""What is due and when, on a clock that the test moves."""

import json
from dataclasses import replace

import pytest
from pydantic import SecretStr

from gateway.bus.transport import DEAD, Backlog
from gateway.console.alerts import Alerts
from gateway.console.alerts.messages import Destination
from gateway.console.live_state import LiveState
from gateway.console.store import EventChange
from gateway.console.store.join import join
from gateway.core.event import Check, Event, Report
from gateway.core.score import Score, Span
from gateway.core.verdict import Trigger
from gateway.policy.loading import load

RULES = [
    {"scorer": "secrets", "action": "block", "name": "secrets"},
    {"scorer": "pii", "action": "redact", "mode": "shadow"},
]
FOUND = Score(value=1, category="aws", scorer="secrets", spans=(Span(0, 9, digest="d1"),))
LEAK = {"rules": ("secrets",), "scores": (FOUND,), "leak": True, "applied": "block"}
REFUSED = Score(value=1, category="refusal", scorer="judge")


def policy(*entries):
    alerts = [entry | {"slack": "http://127.0.0.1:9/unused"} for entry in entries]
    return load(json.dumps({"rules": RULES, "alerts": alerts}))


class Bench:
    def __init__(self, *entries):
        self.now = 1000.0
        self.live_state = LiveState(policy(*entries))
        self.alerts = Alerts(self.live_state, lambda: self.now)

    def store(self, count=1, **fields):
        event = Event(**{"id": "e", "time": "t", "policy": self.live_state.policy.hash} | fields)
        self.live_state.announce([EventChange(event)] * count)
        return event

    def report(self, event, *scores, fired=()):
        report = Report(job_id="j", event_id=event.id, scorer="judge", scores=scores, fired=fired)
        self.live_state.announce([EventChange(joined := join(event, report), event, report)])
        return joined

    def after(self, seconds):
        self.now += seconds
        return [alert for _, alert in self.alerts.due()]


def test_one_leak_is_told_after_two_quiet_seconds():
    bench = Bench({"rules": "secrets"})
    other = Score(value=1, category="email", scorer="pii", spans=(Span(0, 3, digest="d2"),))
    bench.store(rules=("secrets", "pii:redact"), scores=(FOUND, other), app="shop", model="m")
    assert bench.after(1) == []
    (alert,) = bench.after(1)
    assert alert.summary == "Rule secrets fired once (block)"
    facts = [alert.facts[key] for key in ("events", "apps", "models", "categories", "digests")]
    assert facts == [["e"], {"shop": 1}, {"m": 1}, {"aws": 1}, {"d1": 1}]


def test_a_burst_of_a_thousand_makes_one_small_alert():
    bench = Bench({"rules": "all"})
    for number in range(1000):
        bench.store(**LEAK, model=f"{number}" * 500)
        assert bench.after(0.025) == []
    (alert,) = bench.after(2)
    assert alert.facts["count"] == sum(alert.facts["models"].values()) == 1000
    assert len(json.dumps(alert.facts)) < 2000
    assert bench.after(3600) == []


def test_a_flood_makes_one_alert_per_cooldown_and_loses_no_repeat():
    bench, sent = Bench({"rules": "all", "cooldown": "1m"}), []
    for second in range(1, 301):
        bench.store(70 if second <= 200 else 0, **LEAK)
        sent += [(second, alert.facts["count"]) for alert in bench.after(1)]
    assert [second for second, _ in sent] == [30, 90, 150, 210]
    assert sum(count for _, count in sent) == 14_000


def test_the_end_of_a_trickle_is_not_waited_for():
    bench, counts = Bench({"rules": "all"}), []
    for _ in range(3):
        bench.store(**LEAK)
        counts += [alert.facts["count"] for alert in bench.after(1)]
    assert counts == [3]


def test_a_cooldown_does_not_silence_another_rule_or_app():
    bench = Bench({"rules": "all", "per_app": True})
    bench.store(**LEAK, app="a")
    assert len(bench.after(2)) == 1
    bench.store(**LEAK, app="a")
    bench.store(**LEAK, app="b")
    bench.store(rules=("pii:redact",), app="a")
    assert [alert.summary for alert in bench.after(2)] == [
        "Rule secrets fired once in b (block)",
        "Rule pii:redact fired once in a (shadow, would redact)",
    ]


def test_an_alert_counts_the_exchanges_in_which_something_got_out():
    bench = Bench({"rules": "secrets"})
    for fate in (True, False, False):
        score = replace(FOUND, spans=(Span(0, 9, escaped=False), Span(10, 19, escaped=fate)))
        bench.store(**LEAK | {"scores": (score,)})
    (alert,) = bench.after(2)
    assert [alert.facts[key] for key in ("count", "escaped", "escaped_chars")] == [3, 1, 0]
    body, _ = Destination("slack", SecretStr("unused")).request(alert)
    assert b"Exchanges in which a flagged value got out: 1" in body


def test_a_late_verdict_alerts_once_and_repeats_no_other_rule():
    bench, fired = Bench({"rules": "all", "cooldown": 1}), (Trigger("lies", "log", 0.5),)
    event = bench.store(**LEAK)
    bench.after(2)
    bench.report(bench.report(event, REFUSED, fired=fired), REFUSED, fired=fired)
    (alert,) = bench.after(2)
    assert [alert.facts[key] for key in ("rule", "count", "late")] == ["lies", 1, 1]


def test_a_verdict_that_overtook_its_event_is_late_too():
    bench = Bench({"rules": "all"})
    bench.store(rules=("lies",), checks=(Check("lies", 1, queued=True),))
    assert bench.after(2)[0].facts["late"] == 1


def test_a_verdict_that_the_reply_waited_for_is_not_late():
    bench = Bench({"rules": "all"})
    rules = tuple(replace(rule, wait=5) for rule in bench.live_state.policy.rules)
    bench.live_state.policy = replace(bench.live_state.policy, rules=rules)
    bench.store(**LEAK, checks=(Check("secrets", 1, queued=True),))
    assert bench.after(2)[0].facts["late"] == 0


def test_a_scorers_name_stands_for_its_unnamed_rules():
    bench = Bench({"rules": "pii"})
    bench.store(rules=("secrets", "pii:redact"))
    assert [alert.facts["rule"] for alert in bench.after(2)] == ["pii:redact"]


def test_a_rule_from_an_unknown_policy_is_described_by_its_event():
    bench = Bench({"rules": "all"})
    bench.store(rules=("secrets",), policy="another", action="block", enforced=False)
    assert bench.after(2)[0].facts["shadow"] is True


def test_a_reload_keeps_unchanged_entries_and_flushes_the_others():
    bench = Bench({"rules": "all", "name": "kept"}, {"rules": "all", "name": "gone"})
    bench.store(**LEAK)
    assert len(bench.after(2)) == 2
    bench.store(3, **LEAK)
    bench.live_state.policy = policy({"queue_age": 5}, {"rules": "all", "name": "kept"})
    bench.store(**LEAK)
    assert [(a.name, a.facts["count"]) for a in bench.after(2)] == [("gone", 3)]
    assert [(a.name, a.facts["count"]) for a in bench.after(300)] == [("kept", 4)]


@pytest.mark.parametrize(
    ("rate", "fields"),
    [
        ("refusals", {"scores": (REFUSED,)}),
        ("unscanned", {"scanned": False}),
        ("leaks", {"leak": True}),
        ("blocks", {"applied": "block"}),
    ],
)
def test_a_rate_needs_its_minimum_then_stands_until_it_is_resolved(rate, fields):
    bench = Bench({"rate": rate, "above": "20%", "min_count": 10})
    bench.store(3, **fields)
    assert bench.after(1) == []
    bench.store(7, action="block")
    (high,) = bench.after(1)
    assert (high.type, high.facts["count"], high.facts["total"]) == ("rate.high", 3, 10)
    assert bench.after(60) == []
    bench.store(5)
    assert [alert.type for alert in bench.after(1)] == ["rate.resolved"]


def test_a_rate_is_by_app_and_forgets_what_has_left_its_window():
    bench = Bench({"rate": "leaks", "above": 0.5, "window": "1m", "per_app": True})
    bench.store(20, **LEAK, app="small")
    bench.store(500, app="large")
    assert [alert.facts["app"] for alert in bench.after(1)] == ["small"]
    assert bench.after(58) == []
    assert [alert.type for alert in bench.after(3)] == ["rate.resolved"]


def test_a_rate_that_hovers_is_raised_once_per_cooldown():
    bench, types = Bench({"rate": "leaks", "above": 0.5, "min_count": 1, "window": "1h"}), []
    for _ in range(50):
        for fields in (LEAK, {}):
            bench.store(**fields)
            types += [alert.type for alert in bench.after(1)]
    assert types == ["rate.high", "rate.resolved"]
    bench.store(**LEAK)
    assert [alert.type for alert in bench.after(300)] == ["rate.high"]


def test_a_judges_refusal_joins_the_rate_once():
    bench = Bench({"rate": "refusals", "above": 0, "min_count": 1})
    event = bench.store(4)
    bench.report(bench.report(event, REFUSED), replace(REFUSED, value=0.9))
    assert bench.after(1)[0].facts["value"] == 0.25


def test_an_old_queue_alerts_and_resolves_but_not_on_dead_letters_or_stale_ages():
    bench = Bench({"queue_age": "1m"})
    bench.live_state.backlog = {DEAD: Backlog(1, 9999), "events": Backlog(5, 59)}
    assert bench.after(1) == []
    bench.live_state.backlog["events"] = Backlog(5, 61)
    assert [a.summary for a in bench.after(1)] == ["The queue events is 61s behind, with 5 waiting"]
    bench.live_state.backlog, bench.live_state.bus_error = {}, "away"
    assert bench.after(1) == []
    bench.live_state.bus_error = None
    assert [alert.type for alert in bench.after(1)] == ["queue.resolved"]
