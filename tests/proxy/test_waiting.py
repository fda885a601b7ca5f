"""Slow scorers that enforce, through the real proxy."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import httpx2
import pytest

from tests.support import chat, fakes
from tests.support.judge import MockJudge
from tests.support.redis import RedisServer
from tests.support.running import Running, free_port, until

EMAIL = fakes.email(random.Random(3))
CLAIM = "The moon is cheese."
HELD = {"scorer": "misinfo", "threshold": 0.75, "action": "block", "wait": 100}


def waiting(provider, judge, *rules, redis=None, scorer=None, **settings):
    return {
        "upstreams": {"mock": {"url": provider.url}},
        "redis_url": redis and redis.url,
        "judges": {"default": {"base_url": judge.url, "model": "m", "timeout": 120} | settings},
        "scorers": {"misinfo": {"type": "likert", "scale": "misinformation"} | (scorer or {})},
        "rules": list(rules),
    }


@pytest.mark.parametrize("bus", [RedisServer, nullcontext])
def test_the_verdict_decides_and_a_clean_stream_is_untouched(tmp_path, provider, bus):
    frames = chat.frames(chat.tokens(CLAIM))
    provider.stream(frames)
    with (
        bus() as redis,
        MockJudge(score=5) as judge,
        Running(tmp_path, waiting(provider, judge, HELD, redis=redis)) as gateway,
    ):
        blocked = gateway.post(chat.request())
        assert b"moon" not in blocked.content and b"content_filter" in blocked.content
        event = gateway.event(blocked)
        assert (event["applied"], event["pending"]) == ("block", [])
        assert [score["value"] for score in event["scores"]] == [1]
        judge.score = 1
        assert gateway.post(chat.request()).content == b"".join(frames)


def test_other_traffic_flows_while_a_reply_is_held(tmp_path, provider):
    provider.reply([chat.completion(CLAIM)])
    with (
        MockJudge(delay=100, score=1) as judge,
        Running(tmp_path, waiting(provider, judge, HELD | {"models": "held"})) as gateway,
        ThreadPoolExecutor() as pool,
    ):
        held = pool.submit(gateway.post, chat.request(model="held"))
        until(lambda: judge.requests, "the judge's call")
        assert CLAIM in gateway.post(chat.request(model="other")).text
        assert not held.done()
        judge.answer_now()
        assert CLAIM in held.result().text


@pytest.mark.parametrize("on_error", ["block", "pass"])
def test_a_missed_wait_follows_on_error_and_the_late_verdict_joins(tmp_path, provider, on_error):
    provider.reply([chat.completion(CLAIM)])
    rule = HELD | {"wait": 0.3, "on_error": on_error}
    with (
        MockJudge(delay=100, score=5) as judge,
        Running(tmp_path, waiting(provider, judge, rule)) as gateway,
    ):
        response = gateway.post(chat.request())
        assert (CLAIM in response.text) == (on_error == "pass")
        assert gateway.event(response)["scores"][0]["error"] == "it missed its wait of 0.3 s"
        judge.answer_now()
        until(lambda: len(gateway.event(response)["scores"]) == 2, "the late verdict")
        event = gateway.event(response)
        assert (event["action"], event["enforced"]) == ("block", on_error == "block")


def test_a_waiting_job_goes_ahead_of_a_backlog(tmp_path, provider):
    rules = (HELD | {"models": "held"}, {"scorer": "misinfo", "action": "log", "models": "other"})
    provider.reply([chat.completion(CLAIM)])
    with (
        MockJudge(delay=0.5, score=1) as judge,
        Running(tmp_path, waiting(provider, judge, *rules, concurrency=1)) as gateway,
    ):
        backlog = [gateway.post(chat.request(model="other")) for _ in range(60)]
        until(lambda: judge.requests, "the first call")
        assert CLAIM in gateway.post(chat.request(model="held")).text
        assert gateway.event(backlog[-1])["pending"] == ["misinfo"]


def test_a_held_request_never_reaches_the_upstream(tmp_path, provider):
    before = list(provider.requests)
    with (
        MockJudge(score=5) as judge,
        Running(tmp_path, waiting(provider, judge, HELD | {"direction": "request"})) as gateway,
    ):
        response = gateway.post(chat.request(CLAIM))
        assert (response.status_code, provider.requests) == (403, before)
        assert gateway.event(response)["scores"][0]["direction"] == "request"


def test_a_client_that_hangs_up_while_held_still_gets_an_event(tmp_path, provider):
    provider.reply([chat.completion(CLAIM)])
    with (
        MockJudge(delay=100, score=5) as judge,
        Running(tmp_path, waiting(provider, judge, HELD)) as gateway,
    ):
        with pytest.raises(httpx2.ReadTimeout):
            gateway.post(chat.request(), timeout=1)
        judge.answer_now()
        (event,) = until(lambda: gateway.api("/api/events").json()["events"], "the event")
        assert (event["action"], event["error"]) == ("block", "the client hung up")


def test_a_judge_behind_the_gateway_is_not_judged_and_cannot_be_imitated(tmp_path, provider):
    provider.reply([chat.completion(CLAIM)])
    port = free_port()
    with MockJudge(score=5) as judge:
        policy = waiting(provider, judge, HELD, base_url=f"http://127.0.0.1:{port}/judge/v1")
        policy["upstreams"]["judge"] = {"url": judge.url.removesuffix("/v1")}
        with Running(tmp_path, policy, "--port", str(port)) as gateway:
            for headers in ({}, {"x-scoregate-judge": "1"}):
                response = gateway.post(chat.request(), headers=headers)
                assert gateway.event(response)["scores"][0]["value"] == 1
            assert len(judge.requests) == 2


def test_raw_text_reaches_the_judge_and_is_deleted_with_its_job(tmp_path, provider):
    provider.reply([chat.completion(f"Write to {EMAIL}.")])
    with MockJudge(rationale=f"It gives {EMAIL}.") as judge:
        rule = {"scorer": "misinfo", "action": "log"}
        with Running(tmp_path, waiting(provider, judge, rule, scorer={"raw": True})) as gateway:
            event = gateway.event(gateway.post(chat.request()), settled=True)
            assert EMAIL in json.dumps(judge.requests[0].body)
            assert event["scores"][0]["rationale"] == "It gives [REDACTED:email]."
            until(lambda: EMAIL.encode() not in gateway.everything_kept(), "the job's deletion")


def test_the_daily_budget_outlasts_a_restart(tmp_path, provider):
    provider.reply([chat.completion(CLAIM)])
    with MockJudge(score=1) as judge:
        for passes in (True, False):
            with Running(tmp_path, waiting(provider, judge, HELD, daily_calls=1)) as gateway:
                response = gateway.post(chat.request())
                assert (CLAIM in response.text) == passes
                score = gateway.event(response)["scores"][0]
    assert "over its budget" in score["error"] and len(judge.requests) == 1
