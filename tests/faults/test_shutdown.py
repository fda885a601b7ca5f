"""SIGTERM, with one proxy process and with two."""

import json
import signal
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import httpx2
import pytest

from tests.bus.helpers import LIKERT
from tests.support import chat
from tests.support.judge import MockJudge
from tests.support.load import Load, policy, providers
from tests.support.processes import kept_events, refuses
from tests.support.provider import STALL, Provider
from tests.support.running import Running, until

CHAT = "/v1/chat/completions"
WORDS = ["All is well here. "] * 20
FRAMES = chat.frames(WORDS)
NEVER = "600"
"""Longer than any test waits, so that a test fails if it is used up."""

both = pytest.mark.parametrize("workers", ["1", "2"])


@pytest.fixture
def held():
    with Provider() as provider:
        yield provider


@pytest.fixture
def upstreams(held):
    with providers() as found:
        yield found | {"held": {"url": held.url}}


def stream(gateway, client=None, url=None):
    url = url or f"{gateway.url}/held{CHAT}"
    return (client or gateway.http).stream("POST", url, json=chat.request(stream=True))


def unready(gateway):
    until(lambda: gateway.api("/healthz").status_code == 503, "readiness to drop")


@both
def test_open_streams_finish_and_every_event_is_kept(tmp_path, upstreams, held, workers):
    finish = threading.Event()
    held.stream([*FRAMES[:-2], finish, *FRAMES[-2:]])
    with ExitStack() as stack:
        foreign = stack.enter_context(Provider())
        foreign.stream([*FRAMES[:-2], finish, *FRAMES[-2:]])
        flags = ("--workers", workers, "--grace", NEVER)
        gateway = stack.enter_context(Running(tmp_path, policy(upstreams), *flags))
        stack.callback(finish.set)
        idle = stack.enter_context(closing(HTTPConnection("127.0.0.1", gateway.port, timeout=30)))
        idle.request("POST", f"/mock{CHAT}", json.dumps(chat.request("0")))
        idle.getresponse().read()
        proxied = stack.enter_context(httpx2.Client(proxy=gateway.url, trust_env=False))
        trusted = ssl.create_default_context(cafile=gateway.bundle)
        h2 = httpx2.Client(proxy=gateway.url, verify=trusted, http2=True, trust_env=False)
        inside = f"https://localhost:{gateway.port}/held{CHAT}"
        read = [stack.enter_context(stream(gateway)) for _ in range(4)]
        read.append(stack.enter_context(stream(gateway, stack.enter_context(h2), inside)))
        assert read[-1].http_version == "HTTP/2"
        relayed = stack.enter_context(stream(gateway, proxied, f"{foreign.url}/feed"))
        assert "x-scoregate-id" not in relayed.headers
        tunnel = stack.enter_context(closing(HTTPConnection("127.0.0.1", gateway.port, timeout=30)))
        tunnel.set_tunnel("127.0.0.1", foreign.port)
        tunnel.request("GET", "/feed")
        tunnelled = tunnel.getresponse()

        with Load(gateway.url) as load:
            load.more(20)
            gateway.process.terminate()
            unready(gateway)
            until(lambda: refuses(gateway.port), "the port to close")
            assert idle.sock.recv(1) == b""
        # Whoever was not served was turned away before sending, and can safely try elsewhere.
        assert all("ConnectError" in failure for failure in load.failures), load.failures

        finish.set()
        for response in (*read, relayed, tunnelled):
            assert chat.assemble(response.read())["content"] == "".join(WORDS)
        assert gateway.process.wait(30) == 0
    events = kept_events(gateway)
    for event_id in (*load.ids, *(response.headers["x-scoregate-id"] for response in read)):
        assert events[event_id]["error"] is None


@both
def test_the_worker_stays_for_a_reply_that_waits(tmp_path, upstreams, workers):
    with MockJudge(delay=600, score=5) as judge, ThreadPoolExecutor() as pool:
        rules = policy(
            upstreams,
            {"scorer": "misinfo", "action": "block", "wait": 60},
            scorers={"misinfo": LIKERT},
            judges={"default": {"base_url": judge.url, "model": "m"}},
        )
        with Running(tmp_path, rules, "--workers", workers, "--grace", NEVER) as gateway:
            asking = pool.submit(gateway.post, chat.request("0"))
            until(lambda: judge.requests, "the judge's call")
            gateway.process.terminate()
            until(lambda: refuses(gateway.port), "the port to close")
            judge.answer_now()
            reply = asking.result()
            assert gateway.process.wait(30) == 0
    assert reply.headers["x-scoregate-applied"] == "block"
    assert reply.headers["connection"] == "close"
    scores = kept_events(gateway)[reply.headers["x-scoregate-id"]]["scores"]
    assert [(s["value"], s["error"]) for s in scores if s["scorer"] == "misinfo"] == [(1, None)]


@pytest.mark.parametrize(
    ("workers", "flags", "second"),
    [
        ("1", ("--grace", "0.3"), None),
        ("2", ("--grace", "0.3"), None),
        ("1", ("--grace", NEVER, "--drain-delay", NEVER), signal.SIGTERM),
        ("2", ("--grace", NEVER, "--drain-delay", NEVER), signal.SIGINT),
    ],
)
def test_what_is_left_is_cut_and_recorded(tmp_path, upstreams, held, workers, flags, second):
    held.stream([*FRAMES[:-2], STALL])
    with (
        Running(tmp_path, policy(upstreams), "--workers", workers, *flags) as gateway,
        stream(gateway) as response,
    ):
        gateway.process.terminate()
        if second:
            unready(gateway)
            with Load(gateway.url, keep_alive=False) as load:  # The delay is not over.
                load.more(12)
            assert not load.failures
            gateway.process.send_signal(second)
        assert gateway.process.wait(30) == 0
        with pytest.raises(httpx2.TransportError):
            response.read()
    event = kept_events(gateway)[response.headers["x-scoregate-id"]]
    assert event["error"] == "the gateway shut down"
