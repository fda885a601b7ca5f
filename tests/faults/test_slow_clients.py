"""Clients that are slow, or never finish, beside traffic that has to go on."""

import json
import socket
import time
from contextlib import ExitStack, suppress

import pytest

from tests.support import chat
from tests.support.provider import Provider
from tests.support.running import Running, until

MIB = 1 << 20
LIMITS = {"request_seconds": 2, "connections": 40, "memory_bytes": 64 * MIB}
HEAD = b"POST /mock/v1/chat/completions HTTP/1.1\r\nhost: 127.0.0.1\r\n"


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, provider):
    policy = {
        "upstreams": {"mock": {"url": provider.url}},
        "rules": [{"scorer": "secrets", "action": "block"}],
        "limits": LIMITS,
    }
    with Running(tmp_path_factory.mktemp("slow"), policy) as gateway:
        yield gateway


@pytest.fixture
def connect(gateway, provider):
    provider.reply([chat.completion("Hello")])
    with ExitStack() as stack:

        def opened(data=b""):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.settimeout(60)
            client.connect(("127.0.0.1", gateway.port))
            with suppress(ConnectionError):
                client.sendall(data)
            return client

        yield opened
    provider.reply([chat.completion("Hello")])
    until(lambda: gateway.metric("scoregate_open_exchanges") == 0, "the exchanges to end")
    assert gateway.post(chat.request()).status_code == 200


def everything(client):
    received = b""
    with suppress(ConnectionError):
        while data := client.recv(MIB):
            received += data
    return received


def whole_request():
    body = json.dumps(chat.request()).encode()
    return HEAD + b"content-length: %d\r\n\r\n%s" % (len(body), body)


def counted(gateway, code, least=1):
    def enough():
        return gateway.metric("scoregate_refused_requests_total", code=code) >= least

    return until(enough, f"{least} of {code}")


def test_an_endless_head_is_refused(gateway, connect):
    client = connect(HEAD + b"x-padding: " + b"x" * 70_000)
    assert everything(client).startswith(b"HTTP/1.1 431")
    assert counted(gateway, "head_too_large")


def test_an_upstreams_endless_head_is_a_bad_gateway(gateway, provider, connect):
    provider.reply([b"{}"], headers={"x-padding": "x" * 300_000})
    assert gateway.post(chat.request()).status_code == 502


def test_connections_that_never_ask_are_closed(gateway, connect):
    clients = [connect(HEAD[:length]) for length in range(20)]
    assert gateway.post(chat.request()).status_code == 200
    assert {everything(client) for client in clients} == {b""}
    assert counted(gateway, "no_request", 20)


def test_bodies_that_never_end_get_408_and_give_their_memory_back(gateway, provider, connect):
    start = HEAD + b"content-length: %d\r\n\r\n" % (2 * MIB)
    clients = [connect(start + b" " * MIB) for _ in range(10)]
    assert gateway.post(chat.request()).status_code == 200
    for client in clients:
        assert client.recv(100).startswith(b"HTTP/1.1 408")
    assert len(provider.requests) == 1
    until(lambda: gateway.metric("scoregate_buffered_bytes") == 0, "the memory")

    def timed_out():
        return [
            e
            for e in gateway.api("/api/events?scanned=false").json()["events"]
            if "request_seconds" in e["unscanned_reason"]
        ]

    assert until(lambda: len(timed_out()) == 10, "an event for each")


def test_connections_past_the_limit_are_closed_and_counted(gateway, connect):
    clients = [connect(whole_request()) for _ in range(60)]
    answered = 0
    for client in clients:
        with suppress(ConnectionError):
            answered += client.recv(12) == b"HTTP/1.1 200"
    assert LIMITS["connections"] - 2 <= answered <= LIMITS["connections"]
    assert counted(gateway, "too_many_connections", 60 - answered)


def test_clients_that_do_not_read_cannot_hold_more_than_the_budget(gateway, provider, connect):
    provider.reply([chat.completion("word " * (2 * MIB))])
    for _ in range(12):
        assert connect(whole_request()).recv(12) in (b"HTTP/1.1 200", b"HTTP/1.1 503")
    assert counted(gateway, "slow_reader")


def test_a_client_that_keeps_reading_gets_all_of_a_closed_connection(provider, connect):
    provider.reply([body := chat.completion("word " * (2 * MIB))])
    client = connect(whole_request().replace(b"host:", b"connection: close\r\nhost:"))
    received = bytearray()
    while data := client.recv(MIB):
        if (len(received) + len(data)) // MIB > len(received) // MIB:
            time.sleep(0.6)  # In all, well past `request_seconds`.
        received += data
    assert received.endswith(body)
