"""The Compose file's own commands, variables and health checks, as local processes."""

import json
import re

import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

from tests.support import chat
from tests.support.deployment import (
    DEPLOY,
    SECRETS,
    Containers,
    compose_services,
    with_mocks,
    yaml_of,
)
from tests.support.dialects import SENTENCE
from tests.support.judge import MockJudge
from tests.support.provider import Provider

SERVICES = compose_services()
TOKEN = {"x-scoregate-token": SECRETS["APP_TOKEN"]}


def start_redis(stack):
    service = SERVICES["redis"]
    stack.start("redis", service["command"], service["environment"])
    stack.wait_until_healthy("redis", ["sh", "-c", service["healthcheck"]["test"][1]])


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Provider() as provider, MockJudge(score=1) as judge:
        provider.reply([chat.completion(SENTENCE)])
        with Containers(tmp_path_factory.mktemp("compose")) as stack:
            policy = with_mocks("compose/policy/policy.yaml", provider, judge)
            stack.start_postgres(SERVICES["postgres"]["environment"], policy)
            (stack.folder / "policy/policy.yaml").write_text(json.dumps(policy))
            start_redis(stack)
            # The proxies have one volume, and start together on it.
            assert SERVICES["proxy-1"]["volumes"] == SERVICES["proxy-2"]["volumes"]
            (stack.folder / "proxy-1").mkdir()
            (stack.folder / "proxy-2").symlink_to("proxy-1")
            ours = {name: service for name, service in SERVICES.items() if "build" in service}
            for name, service in ours.items():
                stack.start_scoregate(name, service["command"], SECRETS | service["environment"])
            for name in ours:
                stack.wait_until_healthy(name)
            yield stack


def ask(stack, headers=TOKEN, proxy="proxy-1"):
    url = f"{stack.url(proxy)}/mock/v1/chat/completions"
    return stack.http.post(url, json=chat.request(), headers=headers)


@pytest.mark.parametrize("proxy", ["proxy-1", "proxy-2"])
def test_a_reply_is_inspected_judged_by_the_worker_and_shown_by_both_consoles(stack, proxy):
    response = ask(stack, proxy=proxy)
    assert response.headers["x-scoregate-action"] == "log"
    assert chat.assemble(response.content)["content"] == SENTENCE
    for console in ("console-1", "console-2"):
        assert stack.judged(console, response)["value"] == 1


def test_only_the_consoles_and_the_database_have_its_password():
    def variables(service):
        return (SECRETS if "env_file" in service else {}) | service["environment"]

    password = SECRETS["POSTGRES_PASSWORD"]
    holders = {name for name, own in SERVICES.items() if password in variables(own).values()}
    assert holders == {"console-1", "console-2", "postgres"}


def test_the_proxy_wants_a_token(stack):
    assert ask(stack, {}).status_code == 401


def test_every_metric_and_label_in_the_alert_rules_is_served(stack):
    stack.judged("console-1", ask(stack))
    families = list(text_string_to_metric_families(stack.read("console-1", "/metrics").text))
    samples = [sample for family in families for sample in family.samples]
    # A counter has no samples until it has counted something.
    served = {s.name for s in samples} | {
        f"{f.name}_total" for f in families if f.type == "counter"
    }
    rules = yaml_of((DEPLOY / "prometheus/alerts.yaml").read_text())["groups"][0]["rules"]
    expressions = " ".join(rule["expr"] for rule in rules)
    named = set(re.findall(r"scoregate_\w+", expressions))
    assert named and named <= served
    for name, label, value in re.findall(r'(scoregate_\w+)\{(\w+)="(\w+)"\}', expressions):
        assert any(s.name == name and s.labels.get(label) == value for s in samples)


def test_redis_wants_its_password_and_keeps_its_data_when_killed(tmp_path):
    with Containers(tmp_path) as stack:
        start_redis(stack)
        stranger = redis.Redis("127.0.0.1", stack.redis_port, retry=None)
        with stranger, pytest.raises(redis.AuthenticationError):
            stranger.ping()
        with redis.Redis("127.0.0.1", stack.redis_port, 0, SECRETS["REDIS_PASSWORD"]) as client:
            client.set("kept", "yes")
            stack.processes["redis"].kill()
            stack.processes["redis"].wait()
            start_redis(stack)
            assert client.get("kept") == b"yes"
