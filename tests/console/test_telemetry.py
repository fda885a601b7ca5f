"""OpenTelemetry export, as a collector sees it."""

import json
import random
import socket
import ssl
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
import trustme
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from structlog.testing import capture_logs

from gateway.console.live_state import LiveState
from gateway.console.store import EventChange
from gateway.console.store.sqlite import SqliteStore
from gateway.console.telemetry import Telemetry, batching
from gateway.core.event import Check, Event, Report
from gateway.core.score import Score
from gateway.core.verdict import Trigger
from gateway.policy.loading import load
from gateway.policy.mistakes import PolicyError
from gateway.runtime.policy_record import record_of
from tests.support import chat, fakes
from tests.support.collector import Collector, attributes
from tests.support.judge import MockJudge
from tests.support.oddities import variants
from tests.support.provider import Provider
from tests.support.redis import RedisServer
from tests.support.running import Running, until
from tests.support.stored import everything_in
from tests.support.webhook import HANG

RNG = random.Random(17)
EMAIL, CARD, KEY = fakes.email(RNG), fakes.card(RNG), fakes.github_token(RNG)
TOKEN = f"collector-{fakes.chars(RNG, 12)}"
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
EVENT = Event(id="e", time="2026-01-01T00:00:00.000001+00:00", upstream="vertex", format="gemini")


def policy_for(otlp, **options):
    return load(json.dumps({"otlp": otlp, "rules": []}), **options)


@contextmanager
def exporting(collector):
    live_state = LiveState(policy_for({"endpoint": collector.origin}))
    telemetry = Telemetry(live_state)
    try:
        yield live_state
    finally:
        telemetry.close()


def stored(count):
    return [EventChange(replace(EVENT, id=f"e{number}")) for number in range(count)]


def test_several_proxies_workers_and_consoles_export_everything_once_and_no_text(tmp_path):
    with ExitStack() as stack:
        provider, collector = stack.enter_context(Provider()), stack.enter_context(Collector())
        judge = stack.enter_context(MockJudge(score=5, rationale="The walrus is rude."))
        policy = {
            "record": "full",
            "redis_url": stack.enter_context(RedisServer()).url,
            "upstreams": {"mock": {"url": provider.url}},
            "judges": {"default": {"base_url": judge.url, "model": "m"}},
            "scorers": {"harm": {"type": "likert", "scale": "harm"}},
            "rules": [
                {"name": "mail", "scorer": "pii", "action": "redact", "categories": "email"},
                {"name": "key-out", "scorer": "secrets", "action": "log"},
                {"name": "key-in", "scorer": "secrets", "action": "log", "direction": "request"},
                {"name": "harm", "scorer": "harm", "action": "log"},
                {"name": "quiet", "scorer": "refusal", "action": "log"},
            ],
            "otlp": {"endpoint": collector.origin, "headers": {"Authorization": "Bearer ${OTEL}"}},
        }
        gateways = []
        for roles in ("proxy,worker,console", "proxy,worker", "console"):
            (folder := tmp_path / roles).mkdir()
            flags = "--roles", roles, "--data-dir", tmp_path / "shared"
            gateways.append(stack.enter_context(Running(folder, policy, *flags, OTEL=TOKEN)))

        request = chat.request(f"A narwhal has {KEY}", system=chat.PROMPT, safety_identifier=EMAIL)
        reply = f"A pelican mails {EMAIL} about {CARD} and {KEY}."
        headers = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
        began, ids = time.time_ns(), []
        for number in range(12):
            provider.reply([chat.completion(reply)])
            response = gateways[number % 2].post(request, headers=headers if number else {})
            ids.append(response.headers["x-scoregate-id"])
        events = {event_id: gateways[0].event(event_id, settled=True) for event_id in ids}
        ended = time.time_ns()
        until(lambda: len(collector.logs) >= 4 * len(ids), "the log events")
        until(lambda: len(collector.spans) >= len(ids), "the spans")

        def exported():
            consoles = gateways[0], gateways[2]
            return sum(c.metric("scoregate_otlp_exported_total") for c in consoles)

        until(lambda: exported() == 5 * len(ids), "the metric")

    assert sorted(attributes(span)["scoregate.event.id"] for span in collector.spans) == sorted(ids)
    assert len(collector.logs) == 4 * len(ids)
    assert attributes(collector.resource_spans[0].resource)["service.name"] == "scoregate"
    for span in collector.spans:
        found = attributes(span)
        event = events[found["scoregate.event.id"]]
        if event["id"] == ids[0]:
            assert any(span.trace_id) and span.trace_id.hex() != TRACE and not span.parent_span_id
        else:
            assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
        assert (span.name, span.kind) == (f"chat {request['model']}", span.SPAN_KIND_CLIENT)
        assert began < span.start_time_unix_nano < span.end_time_unix_nano < ended
        milliseconds = (span.end_time_unix_nano - span.start_time_unix_nano) / 1e6
        assert milliseconds == pytest.approx(event["timings"]["total_ms"])
        assert (found["gen_ai.operation.name"], found["gen_ai.provider.name"]) == ("chat", "mock")
        assert (found["scoregate.applied"], found["user.id"]) == ("redact", event["user"])

        logs = [log for log in collector.logs if log.span_id == span.span_id]
        assert {(log.trace_id, log.event_name) for log in logs} == {
            (span.trace_id, "gen_ai.evaluation.result")
        }
        keys = "gen_ai.evaluation.name", "scoregate.rules", "scoregate.late", "scoregate.escaped"
        assert sorted(tuple(attributes(log).get(key) for key in keys) for log in logs) == [
            ("harm", ["harm"], True, None),
            ("pii", ["mail"], False, False),
            ("secrets", ["key-in"], False, True),
            ("secrets", ["key-out"], False, True),
        ]
        assert all(attributes(log)["gen_ai.evaluation.score.value"] >= 0.5 for log in logs)

    sent = b"".join(got.body for got in collector.requests)
    planted = EMAIL, CARD, KEY, TOKEN, "narwhal", "pelican", "walrus", "Tidewater"
    assert [value for value in planted if value.encode() in sent] == []
    assert {got.headers["authorization"] for got in collector.requests} == {f"Bearer {TOKEN}"}
    kept = everything_in(tmp_path)
    assert TOKEN.encode() not in kept


def test_a_hung_collector_holds_up_neither_traffic_nor_the_stop(tmp_path):
    with Provider() as provider, Collector(*[HANG] * 9) as collector:
        policy = {"upstreams": {"mock": {"url": provider.url}}, "rules": []}
        with Running(tmp_path, policy) as gateway:
            gateway.rewrite(policy | {"otlp": {"endpoint": collector.origin}})
            until(lambda: "policy reloaded" in gateway.output, "the reload")
            for _ in range(3):
                provider.reply([chat.completion("Hello")])
                assert gateway.event(gateway.post(chat.request()))["status"] == 200
                until(lambda: collector.requests, "the first export")
    assert gateway.process.returncode == 0
    assert "had not answered when Scoregate stopped" in gateway.output


def test_a_dead_collector_has_its_records_counted_as_dropped(monkeypatch):
    monkeypatch.setattr(batching, "TIMEOUT", 0.2)
    with socket.socket() as closed, capture_logs() as logs:
        closed.bind(("127.0.0.1", 0))  # It never listens, so connections are refused.
        dead = SimpleNamespace(origin=f"http://127.0.0.1:{closed.getsockname()[1]}")
        with exporting(dead) as live_state:
            live_state.announce(stored(3))
            until(lambda: live_state.otlp.dropped["traces", "failed"] == 3 and logs, "the drop")
    assert not live_state.otlp.exported.total() and "could not be reached" in logs[0]["cause"]


def test_an_untrusted_certificate_is_named_and_a_private_ca_can_be_given(tmp_path, monkeypatch):
    ours, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ours.issue_cert("127.0.0.1").configure_cert(tls)
    ours.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Collector(tls=tls) as collector:
        with monkeypatch.context() as patch, capture_logs() as logs, exporting(collector) as state:
            patch.setattr(batching, "TIMEOUT", 1.0)
            state.announce(stored(1))
            until(lambda: logs, "the failure")
        assert "OTEL_EXPORTER_OTLP_CERTIFICATE" in logs[0]["cause"]
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(tmp_path / "ca.pem"))
        with exporting(collector) as state:
            state.announce(stored(1))
            until(lambda: collector.spans, "the span")


def test_a_check_is_a_span_under_its_caller(tmp_path):
    with Collector() as collector:
        rules = [{"scorer": "secrets", "action": "block"}]
        with Running(tmp_path, {"rules": rules, "otlp": {"endpoint": collector.origin}}) as gateway:
            headers = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
            verdict = gateway.post({"response": KEY}, "/_scoregate/v1/check", headers=headers)
            until(lambda: collector.spans and collector.logs, "both exports")
    (span,), (log,) = collector.spans, collector.logs
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
    assert attributes(log)["scoregate.event.id"] == verdict.json()["id"]
    assert not any(KEY.encode() in got.body for got in collector.requests)


@pytest.mark.parametrize("order", [1, -1])
async def test_repeated_messages_in_either_order_are_exported_once(tmp_path, order):
    event = replace(EVENT, pending=("j",), checks=(Check("r", queued=True),), status=429)
    scores = (Score(value=0.9, scorer="j", category="hate"), Score(value=0.1, scorer="j"))
    fired = (Trigger("r", "log", 0.5),)
    report = Report(job_id="1", event_id="e", scorer="j", scores=scores, fired=fired)
    store = SqliteStore(tmp_path)
    with Collector() as collector, exporting(collector) as live_state:
        for item in [event, report][::order] * 2:
            live_state.announce(await store.add([item]))
        until(lambda: live_state.otlp.exported.total() >= 2, "both exports")
    store.close()
    (span,), (log,) = collector.spans, collector.logs
    assert (log.trace_id, log.span_id) == (span.trace_id, span.span_id)
    assert (span.name, span.start_time_unix_nano) == ("generate_content", 1767225600_000001000)
    assert span.status.code == span.status.STATUS_CODE_ERROR
    assert attributes(span)["error.type"] == "429"
    assert attributes(log).items() >= {
        ("gen_ai.provider.name", "gcp.vertex_ai"),
        ("gen_ai.evaluation.score.value", 0.9),
        ("gen_ai.evaluation.score.label", "hate"),
        ("scoregate.late", True),
    }


def test_every_record_is_counted_as_exported_or_dropped(monkeypatch, caplog):
    monkeypatch.setattr(batching, "MAX_QUEUED", 8)
    monkeypatch.setattr(batching, "BATCH", 2)
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()
    with Collector() as elsewhere, capture_logs() as logs:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", elsewhere.origin)
        script = 401, (307, {"location": elsewhere.url}), partial, b"{}"
        with Collector(*script) as collector, exporting(collector) as live_state:
            live_state.announce(stored(11))
            until(lambda: live_state.otlp.exported["traces"] == 3, "the last batch")
    assert {reason: n for (_, reason), n in live_state.otlp.dropped.items()} == {
        "queue_full": 3,
        "failed": 4,
        "rejected": 1,
    }
    assert [log["cause"] for log in logs if "cause" in log] == [
        "the collector answered HTTP 401",
        "the collector answered HTTP 307",
        "the collector rejected some records",
    ]
    assert not elsewhere.requests and not caplog.records


def test_a_reload_leaves_a_silent_collector_for_the_new_one(monkeypatch):
    monkeypatch.setattr(batching, "LINGER", 0)
    monkeypatch.setattr(batching, "TIMEOUT", 0.2)
    with Collector(HANG, HANG) as old, Collector() as new, exporting(old) as live_state:
        live_state.announce(stored(1))
        until(lambda: live_state.otlp.dropped["traces", "failed"] == 1, "the timeout")
        monkeypatch.setattr(batching, "TIMEOUT", 10)
        live_state.policy = policy_for({"endpoint": new.origin + "/", "headers": {"X-Key": "k"}})
        live_state.announce(stored(2))
        until(lambda: live_state.otlp.exported["traces"] == 2, "the export")
        live_state.policy = policy_for(None)
        live_state.announce(stored(3))
    assert len(new.spans) == 2 and new.requests[0].headers["x-key"] == "k"


@pytest.mark.parametrize(
    ("otlp", "advice"),
    [
        ({"endpoint": "collector:4317"}, "starts with https://"),
        ({"endpoint": f"http://u:{TOKEN}@c"}, "Put a token under 'headers'"),
        ({"endpoint": "http://c/v1/traces"}, "base URL"),
        ({"endpoint": "http://c", "header": {}}, "headers"),
        ({"endpoint": "http://c", "headers": f"a={TOKEN}"}, "map names to values"),
        ({"endpoint": "http://c", "headers": {f"Bearer {TOKEN}": "a"}}, "no header can have"),
        ({"endpoint": "http://c", "headers": {"a": f"{TOKEN}\r\nb: c"}}, "one line"),
        ({"endpoint": "http://c", "headers": {"a": TOKEN, "A": TOKEN}}, "twice"),
        ({"endpoint": "http://c", "headers": {"Content-Type": TOKEN}}, "sets itself"),
    ],
)
def test_a_mistake_is_explained_without_its_secret(otlp, advice):
    with pytest.raises(PolicyError, match=advice) as caught:
        policy_for(otlp)
    assert TOKEN not in str(caught.value)


def test_no_odd_value_crashes_the_loader_or_shows_a_token():
    otlp = {"endpoint": f"http://c:4318/{TOKEN}", "headers": {"x-team": TOKEN}}
    for odd in (otlp, *variants(otlp)):
        try:
            policy = policy_for(odd)
            shown = f"{policy.otlp!r} {record_of(policy).text}"
        except PolicyError as error:
            shown = str(error)
        assert TOKEN not in shown


def test_offline_commands_need_none_of_its_variables():
    assert policy_for({"endpoint": "${UNSET}"}, offline=True).otlp is None
