"""Tokens, on loopback and beyond it."""

import base64
import json
import random
import subprocess

import httpx2
import pytest

from gateway.http.access import check_reach
from gateway.policy.loading import load
from tests.proxy.peers import ask, connect
from tests.support import chat, fakes
from tests.support.provider import Provider
from tests.support.running import BIN, ROOT, Running, environment

KEY = fakes.openai_key(random.Random(5))
ASK = chat.request()
POLICY = {
    "apps": {"shop": {"tokens": ["shop-token"]}, "lab": {"tokens": ["lab-token"]}},
    "rules": [{"scorer": "secrets", "action": "block", "apps": ["shop"]}],
}


def password(token):
    return f"Proxy-Authorization: Basic {base64.b64encode(f'any:{token}'.encode()).decode()}\r\n"


@pytest.fixture(scope="module")
def local(tmp_path_factory, provider):
    policy = POLICY | {"upstreams": {"mock": {"url": provider.url}}}
    with Running(tmp_path_factory.mktemp("local"), policy) as running:
        yield running


@pytest.fixture(scope="module")
def allowed():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module", params=["--host", "--listen-host"])
def exposed(request, tmp_path_factory, provider, allowed):
    policy = POLICY | {
        "upstreams": {"mock": {"url": provider.url, "hosts": ["127.0.0.*"]}},
        "tunnel_hosts": [f"127.0.0.1:{allowed.port}"],
    }
    folder, mitmdump = tmp_path_factory.mktemp("exposed"), request.param == "--listen-host"
    with Running(folder, policy, request.param, "0.0.0.0", mitmdump=mitmdump) as running:
        yield running


@pytest.mark.parametrize(
    ("token", "app", "action"),
    [("shop-token", "shop", "block"), ("lab-token", "lab", "pass"), ("", None, "pass")],
)
def test_a_token_selects_rules_and_goes_no_further(local, provider, token, app, action):
    provider.reply([chat.completion(KEY)])
    proxy = local.url.replace("//", f"//any:{token}@")
    with httpx2.Client(proxy=proxy, trust_env=False) as client:
        by_proxy = client.post(f"{provider.url}/v1/chat/completions", json=ASK)
    for response in (local.post(ASK, headers={"x-scoregate-token": token}), by_proxy):
        event = local.event(response)
        assert (event["app"], event["action"]) == (app, action)
    for seen in provider.requests:
        assert not {"x-scoregate-token", "proxy-authorization"} & set(seen.headers)
    assert b"-token" not in local.everything_kept().replace(b"console-token", b"")


def test_a_tunnel_keeps_its_token_and_the_next_one_does_not(local, provider):
    provider.reply([chat.completion(KEY)])
    target = f"127.0.0.1:{provider.port}"
    assert b"content_filter" in ask(connect(local, target, password("shop-token"))[0], target)
    assert KEY.encode() in ask(connect(local, target)[0], target)


def test_a_wrong_token_is_refused(local, provider):
    provider.reply([chat.completion("Hi")])
    assert local.post(ASK, headers={"x-scoregate-token": "wrong"}).status_code == 401
    client, answer = connect(local, f"127.0.0.1:{provider.port}", password("wrong"))
    client.close()
    assert answer.startswith(b"HTTP/1.1 407") and b"proxy-authenticate: Basic" in answer
    assert provider.requests == []


def test_beyond_loopback_every_request_needs_a_token(exposed, provider):
    provider.reply([chat.completion("Hi")])
    assert exposed.post(ASK).status_code == 401
    assert exposed.http.get(f"{exposed.url}/mock/v1/models").status_code == 401
    assert exposed.http.post(f"{exposed.url}/_scoregate/runs").status_code == 401
    with httpx2.Client(proxy=exposed.url, trust_env=False) as client:
        assert client.get(f"{provider.url}/v1/models").status_code == 407
    client, answer = connect(exposed, f"127.0.0.1:{provider.port}")
    client.close()
    assert (answer[9:12], provider.requests) == (b"407", [])
    assert exposed.post(ASK, headers={"x-scoregate-token": "lab-token"}).status_code == 200


def test_beyond_loopback_only_upstreams_and_tunnel_hosts_are_reached(exposed, provider, allowed):
    def through(server, host=None):
        target = f"127.0.0.1:{server.port}"
        client, answer = connect(exposed, target, password("lab-token"))
        with client:
            return (ask(client, host or target, "/v1/files") if b" 200 " in answer else answer)[
                9:12
            ]

    provider.reply([b"{}"])
    with Provider() as other:
        assert [through(server) for server in (provider, allowed, other)] == [
            b"200",
            b"200",
            b"403",
        ]
        assert through(allowed, "other.test") == b"403"
        proxy = exposed.url.replace("//", "//any:lab-token@")
        with httpx2.Client(proxy=proxy, trust_env=False) as client:
            assert client.get(other.url).status_code == 403
        assert other.requests == []


def test_a_pattern_without_a_port_opens_the_web_ports_alone():
    policy = load(json.dumps({"tunnel_hosts": ["*.a.test", "b.test:22"], "rules": []}), "policy")
    targets = [(host, port) for host in ("x.a.test", "b.test") for port in (22, 80, 443)]
    reached = [target for target in targets if check_reach(policy, *target) is None]
    assert reached == [("x.a.test", 80), ("x.a.test", 443), ("b.test", 22)]


@pytest.mark.parametrize(
    "command",
    [
        ["scoregate", "run", "--port", "0", "--host", "0.0.0.0"],
        ["mitmdump", "-p", "0", "--listen-host", "0.0.0.0"],
        ["mitmdump", "--mode", "regular@0.0.0.0:0"],
    ],
)
def test_beyond_loopback_it_does_not_start_without_tokens(tmp_path, command):
    if command[0] == "mitmdump":
        command = [*command, "-s", ROOT / "addons" / "scoregate.py", "--set", f"confdir={tmp_path}"]
    result = subprocess.run(
        [BIN / command[0], *command[1:]],
        cwd=tmp_path,
        env=environment(SCOREGATE_CONSOLE_PORT="0"),
        capture_output=True,
        timeout=60,
    )
    assert result.returncode == 2 and b"give each app a token" in result.stderr
