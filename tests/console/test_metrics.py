import json
from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway.bus.transport import DEAD, Backlog
from gateway.console.live_state import LiveState
from gateway.console.metrics import MAX_VALUES, Metrics
from gateway.console.store import EventChange
from gateway.console.store.join import join
from gateway.core.event import Event, Report
from gateway.core.score import Score
from gateway.core.status import Status
from gateway.core.verdict import Trigger
from gateway.policy.loading import load

POLICY = {
    "apps": {"shop": {"tokens": "t"}},
    "rules": [{"scorer": "pii", "action": "redact", "name": "pii"}],
}
EVENT = Event(id="e", time="t", app="shop", upstream="openai", model="m")


class Bench:
    def __init__(self, role="console"):
        self.live_state = LiveState(load(json.dumps(POLICY)))
        self.metrics = Metrics(self.live_state)
        self.live_state.update_status(Status(process="self", time=1, roles=(role,), policy="p1"))

    def store(self, **fields):
        self.live_state.announce([EventChange(replace(EVENT, **fields))])

    def __getitem__(self, name):
        """Values, by their labels' values in the order of the labels' names."""
        families = text_string_to_metric_families(self.metrics.render().decode())
        samples = [s for f in families for s in f.samples if s.name == f"scoregate_{name}"]
        return {" ".join(v for _, v in sorted(s.labels.items())): s.value for s in samples}


@pytest.fixture
def bench():
    return Bench()


def test_series_start_at_zero_so_that_a_first_leak_is_an_increase(bench):
    assert bench["leaks_total"] == {"shop": 0}
    assert bench["rule_firings_total"] == {"shop false pii": 0}


def test_exchanges_are_counted_without_their_free_text(bench):
    bench.store(action="redact", enforced=True, leak=True, rules=("pii",), escaped_chars=7)
    failed = Score(value=None, error="some words", scorer="pii")
    bench.store(scanned=False, unscanned_reason="some words", scores=(failed,))
    assert bench["exchanges_total"] == {"redact shop true openai": 1, "pass shop false openai": 1}
    assert bench["leaks_total"] == bench["unscanned_total"] == {"shop": 1}
    assert bench["escaped_characters_total"] == {"shop": 7}
    assert bench["scorer_errors_total"] == {"pii": 1}
    assert b"some words" not in bench.metrics.render()


def test_histograms_are_cumulative_and_in_seconds(bench):
    for milliseconds in (1, 3, 60_000):
        bench.store(timings={"added_ms": milliseconds})
    buckets = bench["added_latency_seconds_bucket"]
    assert [buckets[le] for le in ("0.0005", "0.001", "0.005", "30.0", "+Inf")] == [0, 1, 2, 2, 3]
    assert bench["added_latency_seconds_sum"] == {"": pytest.approx(60.004)}
    assert bench["inspection_seconds_count"] == {"": 0}


def test_reports_add_only_what_is_new(bench):
    usage = {"usage": {"calls": 2, "input_tokens": 100, "output_tokens": "many"}}
    event = replace(EVENT, rules=("pii",))
    bench.live_state.announce([EventChange(event)])
    for metadata in (usage, {"part_metadata": {"part": usage, "odd": 3}}):
        score = Score(value=1, category="refusal", scorer="judge", metadata=metadata)
        fired = (Trigger("slow", "log", 0.5),)
        report = Report(job_id="j", event_id="e", scorer="judge", scores=(score,), fired=fired)
        before, event = event, join(event, report)
        bench.live_state.announce([EventChange(event, before, report)])
    assert sum(bench["exchanges_total"].values()) == 1
    assert bench["rule_firings_total"] == {"shop false pii": 1, "shop true slow": 1}
    assert bench["refusals_total"] == {"shop": 1}
    assert bench["judge_calls_total"] == {"judge": 4}
    assert bench["judge_tokens_total"] == {"input judge": 200, "output judge": 0}


def test_names_from_callers_are_capped_and_still_add_up(bench):
    names = [f'{number}"\\\n\ud800' + "x" * 500 for number in range(300)]
    for name in names:
        bench.store(model=name, upstream=name)
    bench.live_state.update_status(
        Status(process="a", time=1, unread_hosts=dict.fromkeys(names, 1))
    )
    for name in ("model_exchanges_total", "exchanges_total", "unread_connections_total"):
        assert len(bench[name]) == MAX_VALUES + 1 and sum(bench[name].values()) == 300
        assert max(map(len, bench[name])) < 120
    assert bench["model_exchanges_total"]["other"] == 300 - MAX_VALUES


def test_totals_hold_as_processes_come_go_and_repeat_themselves(bench):
    def put_state(process, time, count, **rest):
        counts = {"dropped": {"full": count}, "refused": {"loop": count}, "reloads": count}
        status = Status(process=process, time=time, roles=("proxy",), **counts, **rest)
        bench.live_state.update_status(status)

    put_state("a", 1, 2, open_exchanges=9)
    put_state("b", 1, 10, open_exchanges=3, policy="p2", policy_error="broken", spooling=True)
    for time, count in ((2, 5), (2, 5), (1, 2)):
        put_state("a", time, count, open_exchanges=1, policy="p1")
    assert bench["open_exchanges"] == {"": 4}
    assert bench["policy_info"] == {"p1": 1, "p2": 1}
    assert bench["policy_reload_failed"] == bench["redis_away"] == {"": 1}
    put_state("b", 2, 11, stopped=True, failed_reloads=1)
    put_state("b restarted", 3, 1)
    assert bench["dropped_messages_total"] == {"": 17}
    assert bench["refused_requests_total"] == {"loop": 17}
    assert bench["policy_reloads_total"] == {"ok": 17, "failed": 1}
    assert bench["processes"] == {"proxy": 2, "worker": 0, "console": 1}
    assert bench["policy_reload_failed"] == bench["redis_away"] == {"": 0}


def test_an_emptied_queue_reads_zero_and_dead_letters_are_no_queue(bench):
    bench.live_state.backlog = {"jobs": Backlog(4, 12.5), DEAD: Backlog(2, 999)}
    assert bench["queue_age_seconds"] == {"events": 0, "jobs": 12.5}
    assert bench["dead_letters"] == {"": 2}
    bench.live_state.backlog = {}
    assert bench["queue_messages"] == {"events": 0, "jobs": 0}


def test_a_process_without_the_console_claims_nothing_about_traffic_or_queues():
    bench = Bench("proxy")
    assert bench["leaks_total"] == bench["queue_messages"] == bench["alerts_sent_total"] == {}
    assert bench["policy_info"] == {"p1": 1}
