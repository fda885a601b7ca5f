"""Interim replies, redirects, compressed requests and HTTP/2 clients, without TLS."""

import gzip
import json
import random
import socket
import threading
import zlib

import brotli
import httpx2
import pytest

from tests.proxy.conftest import RULES
from tests.proxy.peers import H2Client
from tests.support import chat, fakes
from tests.support.provider import STALL
from tests.support.running import Running, until

try:
    from compression import zstd
except ImportError:
    from backports import zstd

KEY = fakes.openai_key(random.Random(5))
ASK = chat.request()
PATH = "/mock/v1/chat/completions"
COMPRESS = {"gzip": gzip, "deflate": zlib, "br": brotli, "zstd": zstd}


def h2_client(gateway):
    return H2Client(socket.create_connection(("127.0.0.1", gateway.port), timeout=20))


@pytest.fixture(scope="module")
def strict(tmp_path_factory, provider):
    policy = {
        "upstreams": {"mock": {"url": provider.url}},
        "limits": {"held_bytes": 500_000},
        "rules": [{"scorer": "pii", "action": "redact", "direction": "request"}, RULES[3]],
    }
    with Running(tmp_path_factory.mktemp("strict"), policy) as running:
        yield running


def test_interim_replies_are_read_past(gateway, provider):
    provider.reply([chat.completion(KEY)])
    provider.interim = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 102 Wait\r\n\r\n"
    assert gateway.post(ASK).headers["x-scoregate-action"] == "block"
    assert gateway.http.get(f"{gateway.url}/mock/v1/models").status_code == 200


@pytest.mark.parametrize("origin", ["", "{url}"])
def test_a_redirect_to_an_upstream_comes_back_through_the_gateway(gateway, provider, origin):
    location = origin.format(url=provider.url) + "/v2/chat/completions?a=1"
    provider.reply([], status=307, headers={"location": location})
    for response in (gateway.post(ASK), gateway.http.get(f"{gateway.url}/mock/v1/models")):
        assert response.status_code == 307
        assert response.headers["location"] == "/mock/v2/chat/completions?a=1"


def test_a_redirect_elsewhere_is_not_handed_on_under_a_guard(gateway, provider):
    provider.reply([], status=307, headers={"location": "https://other.test/v1/chat/completions"})
    with httpx2.Client(proxy=gateway.url, trust_env=False) as proxied:
        by_proxy = proxied.post(f"{provider.url}/v1/chat/completions", json=ASK)
    for response in (gateway.post(ASK), by_proxy):
        assert "location" not in response.headers
        assert "redirects" in gateway.event(response)["unscanned_reason"]


@pytest.mark.parametrize("encoding", COMPRESS)
def test_a_compressed_request_is_read(strict, provider, encoding):
    provider.reply([chat.completion("Hi")])
    clean, leaky = (
        COMPRESS[encoding].compress(json.dumps(chat.request(text)).encode())
        for text in ("Hello", "Mail dana.reyes@gmail.com")
    )
    for body in (clean, leaky):
        strict.http.post(strict.url + PATH, content=body, headers={"content-encoding": encoding})
    assert provider.requests[0].body == clean
    assert json.loads(provider.requests[1].body) == chat.request("Mail [REDACTED:email]")


def test_100_streams_run_at_once_and_cancelling_some_spares_the_rest(gateway, provider):
    frames = chat.frames(["Hello there. ", "Goodbye."])
    provider.stream([*frames[:2], go := threading.Event(), *frames[2:]])
    with h2_client(gateway) as client:
        streams = [client.post("gateway", PATH) for _ in range(100)]
        client.read_until(lambda: len(client.heads) == 100)
        for stream in streams[:10]:
            client.h2.reset_stream(stream)
        client.read_until(lambda: True)
        assert gateway.event(client.heads[1]["x-scoregate-id"])["error"] == "the client hung up"
        go.set()
        client.read_until(lambda: len(client.ended) == 90)
    assert {client.bodies[stream] for stream in streams[10:]} == {b"".join(frames)}


def test_an_http2_upload_of_unknown_length_reaches_an_http1_upstream(gateway, provider):
    provider.reply([b"{}"])
    with h2_client(gateway) as client:
        client.post("gateway", "/mock/v1/organization/x")
        client.read_until(lambda: client.ended)
    assert json.loads(provider.requests[0].body) == chat.request(stream=True)


@pytest.mark.parametrize("path", [PATH, "/mock/v1/organization/x"])
def test_a_stalled_http2_client_is_cut(strict, provider, path):
    provider.stream([chat.chunk({"content": "word " * 4000})] * 100 + [STALL])
    with h2_client(strict) as client:
        client.stalled = True
        stream = client.post("gateway", path)
        client.read_until(lambda: stream in client.reset)
    assert provider.requests[0].hung_up.wait(20)
    if path == PATH:
        error = strict.event(client.heads[stream]["x-scoregate-id"])["error"]
        assert "stopped reading" in error and "limits.held_bytes" in error
    else:
        assert until(lambda: "unread stream cut" in strict.output, "the log line")
