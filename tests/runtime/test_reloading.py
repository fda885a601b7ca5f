"""A changed policy file, under a running gateway."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from tests.support import chat, fakes
from tests.support.judge import MockJudge
from tests.support.provider import Provider
from tests.support.running import Running, until

EMAIL = fakes.email(random.Random(9))


@pytest.fixture
def provider():
    with Provider() as provider:
        provider.reply([chat.completion(f"Write to {EMAIL}.")])
        yield provider


def policy(provider, action, **rest):
    rules = [{"scorer": "pii", "action": action}]
    return {"upstreams": {"mock": {"url": provider.url}}, "rules": rules} | rest


def action_of(gateway):
    return gateway.post(chat.request()).headers["x-scoregate-action"]


def test_an_edit_takes_effect_and_each_policy_is_kept_by_its_hash(tmp_path, provider):
    with Running(tmp_path, policy(provider, "log")) as gateway:
        first = gateway.event(gateway.post(chat.request()))["policy"]
        gateway.rewrite(policy(provider, "block"))
        until(lambda: action_of(gateway) == "block", "the new policy")
        second = gateway.event(gateway.post(chat.request()))["policy"]
        for digest, action in ((first, "log"), (second, "block")):
            assert f'"action": "{action}"' in gateway.api(f"/api/policies/{digest}").json()["text"]


def test_a_config_maps_symlink_swap_is_noticed(tmp_path, provider):
    for action in ("log", "redact"):
        (tmp_path / f"..{action}").mkdir()
        (tmp_path / f"..{action}/policy.yaml").write_text(json.dumps(policy(provider, action)))
    (tmp_path / "..data").symlink_to("..log")
    (tmp_path / "policy.yaml").symlink_to("..data/policy.yaml")
    with Running(tmp_path, policy(provider, "log")) as gateway:
        (tmp_path / "..data_tmp").symlink_to("..redact")
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")
        until(lambda: action_of(gateway) == "redact", "the new policy")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rules: [{scorer: pii, action: shred}]", "rules[0].action"),
        ("", "a policy is a mapping"),
        (None, "cannot read the policy"),
        ('{rules: [], redis_url: "redis://127.0.0.1:9"}', "takes a restart"),
    ],
)
def test_a_broken_file_leaves_the_old_policy_and_says_so(tmp_path, provider, text, cause):
    with Running(tmp_path, policy(provider, "redact")) as gateway:
        path = tmp_path / "policy.yaml"
        path.unlink() if text is None else path.write_text(text)
        until(lambda: cause in gateway.api("/api/status").text, "the status")
        until(lambda: "policy not reloaded" in gateway.output, "the log line")
        assert action_of(gateway) == "redact"
        assert gateway.metric("scoregate_policy_reload_failed") == 1
        gateway.rewrite(policy(provider, "block"))
        until(lambda: gateway.metric("scoregate_policy_reload_failed") == 0, "the recovery")
        assert action_of(gateway) == "block"


def test_an_exchange_ends_under_its_own_policy_and_a_new_judge_gets_a_worker(tmp_path, provider):
    with MockJudge(delay=100, score=1) as judge, ThreadPoolExecutor() as pool:
        judged = policy(
            provider,
            "log",
            judges={"default": {"base_url": judge.url, "model": "m", "timeout": 120}},
            scorers={"harm": {"type": "likert", "scale": "harm"}},
        )
        judged["rules"].append({"scorer": "harm", "action": "block", "wait": 100})
        with Running(tmp_path, policy(provider, "log")) as gateway:
            gateway.rewrite(judged)
            until(lambda: "policy reloaded" in gateway.output, "the first reload")
            held = pool.submit(gateway.post, chat.request())
            until(lambda: judge.requests, "the judge's call")
            gateway.rewrite(policy(provider, "block"))
            until(lambda: gateway.output.count("policy reloaded") == 2, "the second reload")
            assert action_of(gateway) == "block"
            judge.answer_now()
            assert EMAIL in held.result().text


def test_a_withdrawn_token_stops_working_in_a_tunnel_that_is_open(tmp_path, provider):
    def with_token(token):
        return policy(provider, "log", apps={"shop": {"tokens": [token]}})

    with Running(tmp_path, with_token("first")) as gateway:
        tunnel = HTTPConnection("127.0.0.1", gateway.port)
        tunnel.set_tunnel("127.0.0.1", provider.port, {"proxy-authorization": "Bearer first"})

        def status():
            tunnel.request("POST", "/v1/chat/completions", json.dumps(chat.request()))
            with tunnel.getresponse() as response:
                response.read()
                return response.status

        assert status() == 200
        gateway.rewrite(with_token("second"))
        until(lambda: "policy reloaded" in gateway.output, "the reload")
        assert status() == 401
        tunnel.close()
