"""Slow things never slow traffic."""

import json
import random
from contextlib import nullcontext

import pytest

from tests.support import chat, fakes
from tests.support.judge import MockJudge
from tests.support.redis import RedisServer
from tests.support.running import Running, until

EMAIL = fakes.email(random.Random(3))


def judged(provider, judge, redis):
    return {
        "upstreams": {"mock": {"url": provider.url}},
        "redis_url": redis and redis.url,
        "judges": {"default": {"base_url": judge.url, "model": "m", "timeout": 120}},
        "scorers": {"misinfo": {"type": "likert", "scale": "misinformation"}},
        "rules": [{"scorer": "misinfo", "threshold": 0.75, "action": "log"}],
    }


@pytest.mark.parametrize("bus", [RedisServer, nullcontext])
def test_the_reply_leaves_before_the_judge_answers_and_its_score_joins(tmp_path, provider, bus):
    provider.stream(chat.frames(chat.tokens(f"The moon is cheese, says {EMAIL}.")))
    with (
        bus() as redis,
        MockJudge(delay=100, rationale=f"Wrong, whatever {EMAIL} says.") as judge,
        Running(tmp_path, judged(provider, judge, redis)) as gateway,
    ):
        response = gateway.post(chat.request(system=chat.PROMPT))
        assert response.content.endswith(chat.DONE)
        assert gateway.event(response)["pending"] == ["misinfo"]
        asked = json.dumps(until(lambda: judge.requests, "the judge's call")[0].body)
        assert "moon is cheese" in asked
        assert EMAIL not in asked and "Tidewater" not in asked
        judge.answer_now()
        event = gateway.event(response, settled=True)
        assert (event["action"], event["scores"][0]["value"]) == ("log", 0.75)
        assert EMAIL.encode() not in gateway.everything_kept()


def test_traffic_flows_while_redis_is_frozen_and_no_event_is_lost(tmp_path, provider):
    provider.reply([chat.completion("Hello")])
    with (
        RedisServer() as redis,
        MockJudge() as judge,
        Running(tmp_path, judged(provider, judge, redis)) as gateway,
    ):
        redis.freeze()
        responses = [gateway.post(chat.request()) for _ in range(20)]
        assert all(response.is_success for response in responses)
        redis.thaw()
        assert all(gateway.event(response, settled=True)["scores"] for response in responses)
