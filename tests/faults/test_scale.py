"""`--workers`: several proxy processes on one port."""

import json
import os
import re
import resource
import signal
import ssl
import sys
import threading
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPSConnection

import pytest

from tests.support import chat
from tests.support.load import LEAK, Load, policy, providers, stored
from tests.support.processes import frozen, is_alive, proxies, proxy_ids, refuses
from tests.support.provider import Provider
from tests.support.running import Running, free_port, scoregate, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and prlimit")

CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def upstreams():
    with providers() as found:
        yield found


@pytest.fixture(scope="module")
def held():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def rules(upstreams, held):
    return policy(upstreams | {"held": {"url": held.url}})


@pytest.fixture(scope="module")
def pair(tmp_path_factory, rules):
    with Running(tmp_path_factory.mktemp("pair"), rules, "--workers", "2") as gateway:
        yield gateway


def ask(gateway, number):
    """On a connection of its own. Number 2 leaks."""
    return gateway.post(chat.request(str(number)), headers={"connection": "close"})


def from_each(gateway, number):
    """A reply from each of two processes. That a frozen one holds up nothing is part of it."""
    replies = []
    for pid in proxy_ids(gateway, 2):
        with frozen(pid):
            replies.append(ask(gateway, number))
    return replies


def test_there_is_one_banner_and_one_of_each_other_role(pair):
    assert pair.output.count("Scoregate is running") == 1
    assert "2 proxy processes" in pair.output
    assert pair.api("/healthz").status_code == 200
    assert pair.process.pid not in proxy_ids(pair, 2)
    counts = [pair.metric("scoregate_processes", role=r) for r in ("proxy", "worker", "console")]
    assert counts == [2, 1, 1]


def test_every_exchange_is_stored_and_counted_once(pair):
    with Load(pair.url, threads=4, pause=0, keep_alive=False) as load:
        load.more(120)
    assert not load.failures
    until(lambda: {e["id"] for e in stored(pair)} >= set(load.ids), "every event")
    events = stored(pair)
    assert len({event["id"] for event in events}) == len(events)
    until(lambda: pair.metric("scoregate_exchanges_total") == len(events), "the metrics")
    blocked = sum(event["action"] == "block" for event in events)
    assert pair.metric("scoregate_exchanges_total", action="block") == blocked >= len(load.blocked)


def test_streams_are_shared_out_and_their_gauge_adds_up(pair, held):
    finish, frames = threading.Event(), chat.frames(["All is well here. "] * 20)
    held.stream([*frames[:-2], finish, *frames[-2:]])
    with ExitStack() as stack:
        stack.callback(finish.set)
        for _ in range(30):
            body = chat.request(stream=True)
            stack.enter_context(pair.http.stream("POST", f"{pair.url}/held{CHAT}", json=body))
        until(lambda: pair.metric("scoregate_open_exchanges") == 30, "30 open exchanges")
        shares = [status["open_exchanges"] for status in proxies(pair).values()]
    assert min(shares) >= 10, shares


def test_the_processes_share_a_hash_key(pair):
    events = [pair.event(reply) for reply in from_each(pair, 2)]
    first, second = ([s["digest"] for s in event["scores"][0]["spans"]] for event in events)
    assert first == second and all(first) and first


def test_the_processes_share_a_ca(pair):
    trusted = ssl.create_default_context(cafile=pair.bundle)
    for pid in proxy_ids(pair, 2):
        with frozen(pid), closing(HTTPSConnection("127.0.0.1", pair.port, context=trusted)) as tls:
            tls.set_tunnel("localhost", pair.port)
            tls.request("POST", f"/mock{CHAT}", json.dumps(chat.request("0")))
            assert tls.getresponse().status == 200


def test_a_second_gateway_cannot_join_the_port(pair, tmp_path):
    flags = ("--port", pair.port, "--console-port", 0, "--workers", 2)
    result = scoregate("run", *flags, cwd=tmp_path)
    assert result.returncode == 2
    assert f"cannot listen on 127.0.0.1:{pair.port}. Address already in use" in result.stderr


def test_exec_says_why_it_cannot_use_them(pair, tmp_path):
    result = scoregate("exec", "--port", pair.port, "--", "true", cwd=tmp_path)
    assert result.returncode == 2
    assert "has several workers" in result.stderr and "--port 0" in result.stderr


def test_a_killed_process_is_replaced_while_traffic_goes_on(pair):
    victim, survivor = proxy_ids(pair, 2)
    os.kill(victim, signal.SIGKILL)
    until(lambda: not is_alive(victim), "its end")

    def replaced():
        assert pair.api("/healthz").status_code == 200
        return "proxy process replaced" in pair.output

    with Load(pair.url, keep_alive=False) as load:
        until(replaced, "a replacement", 60)
        with frozen(survivor):
            assert ask(pair, 0).status_code == 200
        load.more(20)
    assert not load.failures
    assert survivor in proxy_ids(pair, 2, without=[victim])
    assert f"proxy process {victim} was ended by signal 9" in pair.output
    until(lambda: {e["id"] for e in stored(pair)} >= set(load.ids), "every event")


def test_a_reload_reaches_all_and_outlasts_a_broken_file(tmp_path, rules):
    with Running(tmp_path, rules | {"mode": "shadow"}, SCOREGATE_WORKERS="2") as gateway:
        assert all(LEAK in reply.text for reply in from_each(gateway, 2))
        old = gateway.api("/api/status").json()["policy"]["hash"]
        gateway.rewrite(rules)
        until(lambda: all(s["policy"] != old for s in proxies(gateway).values()), "the reload")
        assert not any(LEAK in reply.text for reply in from_each(gateway, 2))
        until(lambda: gateway.metric("scoregate_policy_reloads_total"), "its count")
        assert gateway.metric("scoregate_policy_reloads_total") == 1

        gateway.rewrite(rules | {"rules": "broken"})
        until(lambda: gateway.metric("scoregate_policy_reload_failed"), "the failed reload")
        victims = proxy_ids(gateway, 2)
        for pid in victims:
            os.kill(pid, signal.SIGKILL)
        until(lambda: gateway.api("/healthz").status_code == 503, "readiness to drop")
        # With no process at all, a connection waits for the first replacement.
        assert ask(gateway, 2).headers["x-scoregate-applied"] == "block"
        proxy_ids(gateway, 2, without=victims)
        assert [r.headers["x-scoregate-applied"] for r in from_each(gateway, 2)] == ["block"] * 2
        assert gateway.api("/healthz").status_code == 200


def test_a_replacement_that_cannot_start_is_retried_ever_more_slowly(tmp_path, rules):
    code = tmp_path / "own.py"
    code.write_text(source := "def calm(text):\n    return 0.0\n")
    own = {"calm": {"type": "python", "object": "own.py:calm"}}
    own_rule = {"scorer": "calm", "action": "log"}
    with Running(
        tmp_path, policy(rules["upstreams"], own_rule, scorers=own), "--workers", "2"
    ) as gateway:
        victim, _ = proxy_ids(gateway, 2)
        code.unlink()
        os.kill(victim, signal.SIGKILL)
        until(lambda: gateway.output.count("proxy process ended") >= 3, "two failed starts", 60)
        assert re.findall(r'"replaced_in": ([\d.]+)', gateway.output)[:3] == ["0.1", "0.2", "0.4"]
        assert "own.py" in gateway.output
        assert ask(gateway, 2).headers["x-scoregate-applied"] == "block"
        code.write_text(source)
        proxy_ids(gateway, 2, without=[victim])


def test_children_report_drops_without_a_disk_and_end_with_their_parent(tmp_path, rules):
    # The limit on file size stands in for a full disk: pipes are spared, and every write fails.
    small = rules | {"limits": {"outbox_exchanges": 1}}
    with Running(tmp_path, small, "--workers", "2") as gateway:
        children = proxy_ids(gateway, 2)
        for pid in children:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, 0))
        with Load(gateway.url, keep_alive=False) as load:
            until(lambda: all(s["dropped"] for s in proxies(gateway).values()), "drops in both")
        assert not load.failures
        counted = partial(gateway.metric, "scoregate_dropped_messages_total")
        # Each process still holds one event that it is trying to write, at most, and one behind it.
        until(lambda: len(load.ids) - 4 <= counted() <= len(load.ids) - 2, "every drop's count")
        assert not stored(gateway)

        gateway.process.kill()
        until(lambda: not any(map(is_alive, children)), "the children's end")
        assert refuses(gateway.port)


def test_a_process_that_cannot_start_says_why_once(tmp_path):
    flags = ("--port", 0, "--console-port", 0, "--workers", 2, "--tls-cert", "absent.pem")
    result = scoregate("run", *flags, cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr.startswith("scoregate: --tls-cert and --tls-key should be")
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("workers", ["1", "2"])
def test_it_does_not_loop_and_has_room_for_many_files(tmp_path, workers):
    port, (soft, hard) = free_port(), resource.getrlimit(resource.RLIMIT_NOFILE)
    looping = policy({"mock": {"url": f"http://localhost:{port}/mock"}})
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard - 1, hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        flags = ("--port", str(port), "--workers", workers)
        gateway = stack.enter_context(Running(tmp_path, looping, *flags))
        reply = ask(gateway, 0)
        assert reply.status_code == 502
        assert [gateway.event(reply)["id"]] == [e["id"] for e in stored(gateway)]
        ids = proxy_ids(gateway, int(workers))
        assert (ids == [gateway.process.pid]) == (workers == "1")
        assert all(resource.prlimit(pid, resource.RLIMIT_NOFILE) == (hard, hard) for pid in ids)
