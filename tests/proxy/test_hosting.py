"""Starting, listening and stopping, embedded and under mitmdump."""

import json
import socket
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from gateway.console.store.packing import unpack
from gateway.console.store.sqlite.schema import FILE_NAME
from tests.proxy.conftest import RULES
from tests.proxy.peers import ask, connect
from tests.support import chat
from tests.support.provider import STALL
from tests.support.running import Running, scoregate


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="it reads Linux's socket table")
def test_the_socket_is_bound_to_loopback_alone(gateway):
    tables = Path("/proc/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()]
    port = f":{gateway.port:04X}"
    assert [r[1] for r in rows if r[1].endswith(port) and r[3] == "0A"] == [f"0100007F{port}"]


def test_the_ca_key_is_private(gateway):
    assert (gateway.data / "ca" / "mitmproxy-ca.pem").stat().st_mode & 0o077 == 0


def test_bytes_that_are_not_http_do_not_reach_an_upstream(gateway, provider):
    client, _ = connect(gateway, f"127.0.0.1:{provider.port}")
    with client:
        client.sendall(b"\x00\x01\r\n\r\n")
        assert b"server: mitmproxy" in client.recv(4096).lower()


def test_a_tunnel_to_a_dead_upstream_fails_the_request_and_not_the_connect(gateway, dead_port):
    client, answer = connect(gateway, f"127.0.0.1:{dead_port}")
    assert answer.startswith(b"HTTP/1.1 200")
    assert b"upstream_failed" in ask(client, f"127.0.0.1:{dead_port}")


def test_a_silent_model_outlasts_mitmproxys_idle_timeout(tmp_path, provider):
    policy = {"upstreams": {"mock": {"url": provider.url}}, "rules": RULES}
    with Running(tmp_path, policy, "--set", "tcp_timeout=1", mitmdump=True) as gateway:
        provider.reply([spoken := threading.Event(), chat.completion("Hi")])
        threading.Timer(1.5, spoken.set).start()
        assert gateway.post(chat.request()).content == chat.completion("Hi")


@pytest.mark.parametrize("mitmdump", [False, True])
def test_a_shutdown_is_recorded_as_the_cause(tmp_path, provider, mitmdump):
    policy = {"upstreams": {"mock": {"url": provider.url}}, "rules": RULES}
    provider.stream([*chat.frames(["Hello there. "])[:2], STALL])
    with Running(tmp_path, policy, mitmdump=mitmdump) as gateway:
        url = f"{gateway.url}/mock/v1/chat/completions"
        with gateway.http.stream("POST", url, json=chat.request(stream=True)):
            gateway.process.terminate()
            assert gateway.process.wait(20) == 0
    with closing(sqlite3.connect(gateway.data / FILE_NAME)) as store:
        ((body,),) = store.execute("SELECT body FROM events")
    assert json.loads(unpack(body))["error"] == "the gateway shut down"
    assert "asyncio" not in gateway.output


def test_a_port_in_use_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = scoregate("run", "--port", port, "--console-port", 0, cwd=tmp_path)
    (line,) = (result.stdout + result.stderr).splitlines()
    assert result.returncode == 2
    assert f"cannot listen on 127.0.0.1:{port}. Address already in use" in line


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--upstream-ca", "missing.pem"),
        ("--tls-cert", "missing.pem"),
        ("--tls-key", "alone.pem"),
        ("--upstream-proxy", "socks5://me:hunter2@127.0.0.1:1"),
    ],
)
def test_a_bad_transport_setting_is_named(tmp_path, flag, value):
    result = scoregate("run", "--port", 0, "--console-port", 0, flag, value, cwd=tmp_path)
    assert (result.returncode, result.stderr.split()[1].rstrip(":")) == (2, flag)
    assert "hunter2" not in result.stderr
