"""Interception, upstream verification, the upstream proxy and signed requests."""

import base64
import json
import random
import threading

import httpx2
import pytest
from botocore.auth import SigV4Auth, SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect as websocket

from tests.proxy.conftest import RULES
from tests.proxy.peers import (
    Authority,
    H2Client,
    ModernProvider,
    ask,
    connect,
    corporate_proxy,
    trusting,
)
from tests.support import chat, fakes
from tests.support.provider import Provider
from tests.support.running import Running, until

KEY = fakes.openai_key(random.Random(5))
ASK = chat.request()
PATH = "/v1/chat/completions"
AWS = (Credentials("test-id", "test-secret"), "bedrock", "us-east-1")


@pytest.fixture(scope="module")
def secure(authority):
    with Provider(authority.server()) as provider:
        yield provider


@pytest.fixture(scope="module")
def modern(authority):
    with ModernProvider(authority) as provider:
        yield provider


@pytest.fixture(scope="module")
def corporate():
    with corporate_proxy(base64.b64encode(b"me:p@ss").decode()) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def impostor(tmp_path_factory):
    with Provider(Authority(tmp_path_factory.mktemp("impostor")).server()) as provider:
        yield provider


@pytest.fixture(scope="module", params=["embedded", "mitmdump"])
def gateway(request, tmp_path_factory, authority, secure, modern, impostor, corporate):
    upstreams = {
        "mock": {"url": secure.url},
        "modern": {"url": f"https://localhost:{modern.port}"},
        "impostor": {"url": impostor.url},
        "far": {"url": f"https://api.llm.test:{secure.port}", "hosts": ["*.llm.test"]},
    }
    rules = [*RULES, {"scorer": "pii", "action": "redact", "direction": "request", "name": "asked"}]
    with Running(
        tmp_path_factory.mktemp("gateway"),
        {"upstreams": upstreams, "rules": rules},
        mitmdump=request.param == "mitmdump",
        SCOREGATE_UPSTREAM_CA=str(authority.root),
        SCOREGATE_UPSTREAM_PROXY=f"http://me:p%40ss@127.0.0.1:{corporate.server_address[1]}",
    ) as running:
        yield running


@pytest.fixture
def proxied(gateway):
    with httpx2.Client(proxy=gateway.url, verify=trusting(gateway.bundle), trust_env=False) as http:
        yield http


def test_an_upstream_is_decrypted_and_loopback_skips_the_proxy(proxied, secure, corporate):
    secure.reply([chat.completion(KEY)])
    corporate.targets.clear()
    assert "content_filter" in proxied.post(secure.url + PATH, json=ASK).text
    assert corporate.targets == []


def test_an_upstream_with_an_unknown_authority_gets_nothing(gateway, impostor):
    response = gateway.post(ASK, f"/impostor{PATH}")
    assert (response.status_code, impostor.requests) == (502, [])
    assert "certificate could not be verified" in response.text


def test_upstreams_are_reached_through_the_upstream_proxy(gateway, proxied, secure, corporate):
    secure.reply([chat.completion(KEY)])
    corporate.targets.clear()
    target = f"api.llm.test:{secure.port}"
    assert "content_filter" in gateway.post(ASK, f"/far{PATH}").text
    assert "content_filter" in proxied.post(f"https://{target}{PATH}", json=ASK).text
    assert corporate.targets == [target, target]
    assert not any("proxy-authorization" in seen.headers for seen in secure.requests)
    assert b"p%40ss" not in gateway.everything_kept()


def test_other_hosts_go_through_it_too_and_are_not_decrypted(gateway, authority, secure, corporate):
    secure.reply([chat.completion(KEY)])
    client, _ = connect(gateway, target := f"other.test:{secure.port}")
    client = trusting(authority.root).wrap_socket(client, server_hostname="other.test")
    assert KEY.encode() in ask(client, target)
    assert corporate.targets[-1] == target


@pytest.mark.parametrize(
    ("target", "sni", "host"),
    [
        ("other.test", "api.llm.test", "other.test"),
        ("api.llm.test", "other.test", "other.test"),
        ("other.test", None, "api.llm.test"),
    ],
)
def test_another_name_does_not_dodge_inspection(gateway, provider, secure, target, sni, host):
    server = secure if sni else provider
    server.reply([chat.completion(KEY)])
    client, _ = connect(gateway, f"{target}:{server.port}")
    if sni:
        client = trusting(gateway.bundle).wrap_socket(client, server_hostname=sni)
    assert b"content_filter" in ask(client, host)


def test_an_http1_client_reaches_an_http2_upstream(gateway, modern):
    modern.opening, modern.rest = b"", b"".join(chat.frames(["Use ", KEY]))
    modern.go.set()
    response = gateway.post(chat.request(stream=True), f"/modern{PATH}")
    assert chat.assemble(response.content)["finish"] == "content_filter"
    assert (response.http_version, modern.versions[-1]) == ("HTTP/1.1", "2")
    unread = gateway.http.get(f"{gateway.url}/modern/v1/models")
    assert (unread.content, unread.headers["transfer-encoding"]) == (modern.rest, "chunked")


def test_http2_on_both_sides_survives_cancelled_streams(gateway, modern):
    frames = chat.frames(["Hello there. ", "Goodbye."])
    modern.opening, modern.rest = b"".join(frames[:2]), b"".join(frames[2:])
    modern.go = threading.Event()
    context = trusting(gateway.bundle)
    context.set_alpn_protocols(["h2"])
    tunnel, _ = connect(gateway, target := f"localhost:{modern.port}")
    with H2Client(context.wrap_socket(tunnel, server_hostname="localhost")) as client:
        streams = [client.post(target, PATH, "https") for _ in range(100)]
        client.read_until(lambda: len(client.heads) == 100)
        for stream in streams[:10]:
            client.h2.reset_stream(stream)
        client.read_until(lambda: True)
        modern.go.set()
        client.read_until(lambda: client.ended >= set(streams[10:]))
    assert {client.bodies[stream] for stream in streams[10:]} == {b"".join(frames)}


def signed(signer, url, text="Hello"):
    headers = {"content-type": "application/json"}
    request = AWSRequest("POST", url, headers, json.dumps(chat.request(text)).encode())
    signer(*AWS).add_auth(request)
    return {"url": request.url, "headers": dict(request.headers), "content": request.data}


def test_a_signature_survives_the_forward_proxy(proxied, secure):
    secure.reply([chat.completion("Hi")])
    assert proxied.post(**signed(SigV4Auth, f"{secure.url}/a%3Ab{PATH}?b=2&a=1")).is_success
    (seen,) = secure.requests
    *_, names, signature = (part.split("=")[1] for part in seen.headers["authorization"].split(","))
    headers = {name: seen.headers[name] for name in names.split(";")}
    request = AWSRequest("POST", f"https://{headers['host']}{seen.path}", headers, seen.body)
    request.context["timestamp"] = headers["x-amz-date"]
    auth = SigV4Auth(*AWS)
    text = auth.string_to_sign(request, auth.canonical_request(request))
    assert auth.signature(text, request) == signature


def test_a_signed_request_is_blocked_where_another_is_redacted(proxied, secure):
    secure.reply([chat.completion("Hi")])
    text, url = "Mail dana.reyes@gmail.com", secure.url + PATH
    presigned = AWSRequest("POST", url)
    SigV4QueryAuth(*AWS).add_auth(presigned)
    assert proxied.post(**signed(SigV4Auth, url, text)).status_code == 403
    assert proxied.post(presigned.url, json=chat.request(text)).status_code == 403
    assert proxied.post(url, json=chat.request(text)).status_code == 200
    assert len(secure.requests) == 1


def test_a_signed_request_by_base_url_is_told_the_ways_in(gateway):
    response = gateway.http.post(**signed(SigV4Auth, f"{gateway.url}/mock{PATH}"))
    message = response.json()["error"]["message"]
    assert response.status_code == 400
    assert "forward proxy" in message and "bearer token" in message
    bedrock = gateway.http.post(**signed(SigV4Auth, f"{gateway.url}/bedrock/model/m/converse"))
    assert bedrock.json()["message"] == message


def test_a_websocket_is_refused_under_a_guard(gateway):
    with pytest.raises(InvalidStatus, match="426"):
        websocket(f"ws://127.0.0.1:{gateway.port}/modern/v1/realtime", proxy=None)


@pytest.fixture(scope="module")
def listening(tmp_path_factory, authority, secure, modern):
    """It serves TLS, trusts upstreams by SSL_CERT_FILE, and guards one app alone."""
    policy = {
        "upstreams": {
            "mock": {"url": secure.url},
            "modern": {"url": f"https://localhost:{modern.port}"},
        },
        "apps": {"shop": {"tokens": ["shop-token"]}},
        "rules": [{"scorer": "secrets", "action": "block", "apps": ["shop"]}, RULES[3]],
    }
    flags = ("--tls-cert", authority.cert, "--tls-key", authority.key)
    folder = tmp_path_factory.mktemp("listening")
    with Running(folder, policy, *flags, SSL_CERT_FILE=str(authority.root)) as running:
        yield running


@pytest.mark.parametrize("version", ["HTTP/1.1", "HTTP/2"])
def test_the_listener_serves_the_given_certificate(listening, authority, secure, version):
    secure.reply([chat.completion(KEY)])
    options = {"verify": trusting(authority.root), "http2": version == "HTTP/2", "trust_env": False}
    with httpx2.Client(headers={"x-scoregate-token": "shop-token"}, **options) as client:
        response = client.post(f"{listening.url}/mock{PATH}", json=ASK)
    assert (response.http_version, response.headers["x-scoregate-action"]) == (version, "block")


def test_the_tls_listener_is_a_forward_proxy_and_refuses_plain_http(listening, authority, secure):
    secure.reply([chat.completion(KEY)])
    proxy = httpx2.Proxy(
        listening.url, ssl_context=trusting(authority.root), auth=("", "shop-token")
    )
    with httpx2.Client(proxy=proxy, verify=trusting(listening.bundle), trust_env=False) as client:
        assert "content_filter" in client.post(secure.url + PATH, json=ASK).text
    plain = listening.http.post(f"http://127.0.0.1:{listening.port}/mock{PATH}", json=ASK)
    assert plain.json()["error"]["code"] == "tls_required"


def test_an_unguarded_websocket_is_relayed_and_recorded_as_unscanned(listening, authority):
    url = f"wss://localhost:{listening.port}/modern/v1/realtime"
    with websocket(url, ssl=trusting(authority.root), proxy=None) as connection:
        connection.send("hello")
        assert connection.recv(20) == "HELLO"

    def switched():
        return [e for e in listening.api("/api/events").json()["events"] if e["status"] == 101]

    (event,) = until(switched, "the event")
    assert not event["scanned"] and "/v1/realtime" in event["unscanned_reason"]
