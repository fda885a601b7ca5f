import http.client
import json
import random
import socket

import httpx2
import pytest

from tests.support import chat, fakes
from tests.support.provider import Provider
from tests.support.running import Running, until

KEY = fakes.openai_key(random.Random(5))
ASK = chat.request()


def raw_post(gateway, target, tunnel=None):
    connection = http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=10)
    if tunnel:
        connection.set_tunnel(*tunnel)
    connection.request("POST", target, json.dumps(ASK))
    return connection.getresponse().read()


def test_it_listens_on_loopback_and_is_healthy(gateway):
    assert gateway.url.startswith("http://127.0.0.1:")
    assert gateway.http.get(f"{gateway.console}/healthz").status_code == 200
    assert gateway.http.get(f"{gateway.console}/api/events").status_code == 401


def test_an_unknown_upstream_gets_a_suggestion(gateway):
    response = gateway.post(ASK, "/mok/v1/chat/completions")
    assert response.status_code == 404
    assert "Did you mean 'mock'?" in response.text


@pytest.mark.parametrize(
    "path",
    [
        "/v1/chat/completions/",
        "/v1//chat/%63ompletions?x=/models",
        "/v1/private/../chat/completions",
    ],
)
def test_no_spelling_of_a_route_goes_unread(gateway, provider, path):
    provider.reply([chat.completion(KEY)])
    assert b"content_filter" in raw_post(gateway, f"/mock{path}")


def test_a_tunnel_to_an_upstream_is_read(gateway, provider):
    provider.reply([chat.completion(KEY)])
    assert b"content_filter" in raw_post(
        gateway, "/v1/chat/completions", ("127.0.0.1", provider.port)
    )


def test_a_base_url_works_with_the_proxy_variable_set_too(gateway, provider):
    provider.reply([chat.completion(KEY)])
    path = "/mock/v1/chat/completions"
    assert b"content_filter" in raw_post(gateway, gateway.url + path)
    assert b"content_filter" in raw_post(gateway, path, ("127.0.0.1", gateway.port))


def test_other_hosts_are_relayed_unread_and_named_in_the_log(gateway):
    with Provider() as other:
        other.reply([chat.completion(KEY)])
        assert KEY.encode() in raw_post(gateway, f"{other.url}/v1/chat/completions")
        assert KEY.encode() in raw_post(gateway, "/v1/chat/completions", ("127.0.0.1", other.port))
    assert until(lambda: "tunnelled unread" in gateway.output, "the log line")
    line = next(line for line in gateway.output.splitlines() if "tunnelled unread" in line)
    assert "127.0.0.1" in line


def test_textless_routes_and_pass_paths_pass_but_unreadable_ones_do_not(gateway, provider):
    provider.reply([b'{"data": []}'])
    assert gateway.http.get(f"{gateway.url}/mock/v1/models").json() == {"data": []}
    assert gateway.post(ASK, "/mock/v1/private/x").json() == {"data": []}
    assert json.loads(provider.requests[1].body) == ASK
    refused = gateway.post(ASK, "/mock/v1/realtime/calls")
    assert (refused.status_code, len(provider.requests)) == (403, 2)
    assert not gateway.event(refused)["scanned"]


def test_keys_in_urls_and_headers_are_passed_on_and_never_kept(gateway, provider):
    provider.reply([chat.completion("Hi")])
    headers = {"authorization": f"Bearer {KEY}", "proxy-authorization": "Basic eDp5"}
    gateway.event(gateway.post(ASK, "/mock/v1/chat/completions?key=plain-words", headers=headers))
    (seen,) = provider.requests
    assert (seen.path[-11:], seen.headers["authorization"]) == ("plain-words", f"Bearer {KEY}")
    assert "proxy-authorization" not in seen.headers
    kept = gateway.everything_kept()
    assert KEY.encode() not in kept and b"plain-words" not in kept


def test_a_request_too_large_is_refused_before_it_is_sent(gateway):
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=10) as client:
        client.sendall(
            b"POST /mock/v1/chat/completions HTTP/1.1\r\nHost: x\r\n"
            b"Content-Length: 9999999999\r\n\r\n"
        )
        assert client.recv(4096).startswith(b"HTTP/1.1 413")


def test_in_shadow_mode_nothing_is_refused_or_inflated(tmp_path, provider):
    policy = {
        "mode": "shadow",
        "upstreams": {"mock": {"url": provider.url}},
        "limits": {"body_bytes": 10_000},
        "rules": [{"scorer": "secrets", "action": "block"}],
    }
    with Running(tmp_path, policy) as gateway:
        provider.reply([chat.completion(KEY)])
        large = chat.request("x" * 3_000_000)
        response = gateway.post(large)
        assert json.loads(provider.requests[0].body) == large
        assert (response.content, response.headers["x-scoregate-action"]) == (
            chat.completion(KEY),
            "block",
        )
        assert gateway.event(response)["enforced"] is False
        novel = gateway.post(ASK, "/mock/v1/realtime/calls")
        assert (novel.content, gateway.event(novel)["scanned"]) == (chat.completion(KEY), False)
        with httpx2.Client(trust_env=False) as client:
            parts = iter([b'{"messages": [', b" " * 20_000, b"]}"])
            assert client.post(f"{gateway.url}/mock/v1/chat/completions", content=parts).is_success
        assert json.loads(provider.requests[-1].body) == {"messages": []}
