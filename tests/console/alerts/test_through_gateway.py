import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import chat
from tests.support.judge import MockJudge
from tests.support.provider import Provider
from tests.support.running import Running, until
from tests.support.webhook import HANG, PRIVATE_PATH, SECRET, Receiver

EMAIL = "dana.whitlock@gmail.com"


@pytest.fixture
def policy():
    with Provider() as provider:
        provider.reply([chat.completion({"content": f"Write to {EMAIL} about the moon."})])
        rules = [{"scorer": "pii", "action": "redact"}]
        yield {"upstreams": {"mock": {"url": provider.url}}, "rules": rules}


def metric(gateway, name, **labels):
    families = text_string_to_metric_families(gateway.api("/metrics").text)
    samples = [s for family in families for s in family.samples if s.name == f"scoregate_{name}"]
    return sum(s.value for s in samples if labels.items() <= s.labels.items())


def test_a_thousand_leaks_make_one_signed_alert_and_slack_hanging_delays_nothing(tmp_path, policy):
    with Receiver(503) as hook, Receiver(HANG) as slack:
        # A busy machine may take longer than the default `gather` over a thousand exchanges.
        policy["alerts"] = [{"rules": "pii", "gather": "2m", "slack": slack.url} | hook.entry]
        with Running(tmp_path, policy) as gateway, ThreadPoolExecutor(4) as pool:
            list(pool.map(gateway.post, [chat.request(model="<!channel>")] * 1000))
            until(lambda: metric(gateway, "alerts_sent_total"), "the alert")
            assert metric(gateway, "leaks_total") == 1000
            assert metric(gateway, "added_latency_seconds_count") == 1000
            shown = gateway.api("/metrics").content
    refused, taken = hook.requests
    assert taken.signed and taken.headers["webhook-id"] == refused.headers["webhook-id"]
    alert = taken.json["data"]
    assert (alert["count"], alert["categories"]) == (1000, {"email": 1000})
    assert list(alert["digests"].values()) == [1000]
    assert b"&lt;!channel&gt; (1,000)" in slack.requests[0].body
    assert ".slack had not answered when Scoregate stopped" in gateway.output
    everything = gateway.everything_kept() + shown + taken.body + slack.requests[0].body
    assert not any(value.encode() in everything for value in (EMAIL, SECRET, PRIVATE_PATH))


def test_repeats_that_are_still_being_counted_are_sent_at_shutdown(tmp_path, policy):
    with Receiver() as hook:
        policy |= {"mode": "shadow", "alerts": [{"rules": "all"} | hook.entry]}
        with Running(tmp_path, policy) as gateway:
            gateway.post(chat.request())
            until(lambda: hook.requests, "the first alert")
            for _ in range(5):
                gateway.post(chat.request())
    first, *rest = hook.alerts("rule.fired")
    assert (first["count"], first["shadow"]) == (1, True)
    assert sum(alert["count"] for alert in rest) == 5


def test_a_slow_judge_ages_its_queue_and_then_its_verdict_alerts(tmp_path, policy):
    with Receiver() as hook, MockJudge(delay=60, score=5) as judge:
        policy |= {
            "judges": {"default": {"base_url": judge.url, "model": "judge"}},
            "scorers": {"misinfo": {"type": "likert", "scale": "misinformation"}},
            "rules": [{"scorer": "misinfo", "action": "log"}],
            "alerts": [{"rules": "misinfo"} | hook.entry, {"queue_age": "1s"} | hook.entry],
        }
        with Running(tmp_path, policy) as gateway:
            event_id = gateway.post(chat.request()).headers["x-scoregate-id"]
            until(lambda: hook.alerts("queue.high"), "the old queue")
            judge.answer_now()
            until(lambda: hook.alerts("queue.resolved") and hook.alerts("rule.fired"), "the rest")
            assert metric(gateway, "rule_firings_total", rule="misinfo:log", late="true") == 1
            assert metric(gateway, "judge_tokens_total", kind="input") == 100
    (alert,) = hook.alerts("rule.fired")
    assert (alert["events"], alert["late"]) == ([event_id], 1)
    assert judge.rationale not in json.dumps(alert)
