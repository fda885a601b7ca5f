"""Passwords, ACL users and TLS, against a real redis-server."""

from urllib.parse import urlencode

import pytest
import trustme
from structlog.testing import capture_logs

from gateway.bus.bus import Bus
from gateway.bus.transport import DEAD, BusMessage, Priority
from tests.bus.helpers import take
from tests.support.redis import RedisServer

ACL = ("~scoregate:*", "+@read", "+@write", "+@scripting", "+@connection", "+time", "-@dangerous")
ACL += ("+info", "+cluster|slots")
"""As in docs/redis.md."""


async def complaint(folder, url):
    """What the log says about sending, or None if a message gets through."""
    bus = Bus(folder / "data", url)
    with capture_logs() as logs:
        await bus.send([BusMessage("s", b"hello")])
    if not logs:
        assert (await take(bus, "s"))[0].body == b"hello"
    await bus.close()
    assert "sesame" not in str(logs)
    return logs[0]["cause"] if logs else None


@pytest.mark.parametrize(
    ("login", "cause"),
    [
        (":sesame@", None),
        ("gate:sesame%2F2@", None),
        ("", "password is wrong or missing"),
        (":sesame3@", "password is wrong or missing"),
        ("gate:sesame@", "password is wrong or missing"),
        ("reader:sesame@", "ACL does not allow"),
        ("unwriting:sesame@", "ACL does not allow"),
    ],
)
async def test_passwords_and_users(tmp_path, login, cause):
    users = ["--user", "gate", "on", ">sesame/2", *ACL]
    users += ["--user", "reader", "on", ">sesame", "~*", "+@read"]
    users += ["--user", "unwriting", "on", ">sesame", "~*", "+@all", "-xadd"]
    with RedisServer(options=users, password="sesame") as redis:
        said = await complaint(tmp_path, f"redis://{login}127.0.0.1:{redis.port}")
    assert said is None if cause is None else cause in said


async def test_the_documented_acl_allows_all_that_the_bus_does(tmp_path):
    with RedisServer("other", ["--user", "gate", "on", ">sesame", *ACL]) as redis:
        bus = Bus(tmp_path, f"redis://gate:sesame@127.0.0.1:{redis.port}/1")
        transport = bus.transport
        await transport.ping()
        await transport.send([BusMessage("s", b"x"), BusMessage("replies:r", b"y")])
        await transport.check_for_loss()
        await transport.renew(taken := await take(bus, "s"))
        await transport.release(taken)
        await bus.set_aside((await take(bus, "s"))[0], "why")
        assert (await transport.backlog())[DEAD].messages == 1
        assert len(await transport.peek(DEAD, "0", 5)) == await transport.trim(DEAD, 0, 1) == 1
        reference = await transport.put_media(b"m")
        assert await transport.get_media(reference) == b"m"
        await transport.drop_media([reference])
        assert (await transport.count("c", 9), await transport.set_default("a", b"k")) == (1, b"k")
        assert await transport.lease_slots("j", "a", {"a1": Priority.URGENT}, 1) == ["a1"]
        await bus.close()


@pytest.fixture
def secured(tmp_path, monkeypatch):
    """A server that is certified for `localhost`, and demands a client's certificate."""
    ours, other = trustme.CA(), trustme.CA()
    monkeypatch.chdir(tmp_path)
    ours.cert_pem.write_to_path("ca.pem")
    other.cert_pem.write_to_path("other-ca.pem")
    ours.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path("server.pem")
    other.issue_cert("gateway").private_key_and_cert_chain_pem.write_to_path("stranger.pem")
    client = ours.issue_cert("gateway")
    client.cert_chain_pems[0].write_to_path("client.pem")
    client.private_key_pem.write_to_path("client.key")
    server = tmp_path / "server.pem"
    options = ["--tls-cert-file", server, "--tls-key-file", server]
    options += ["--tls-ca-cert-file", tmp_path / "ca.pem"]
    with RedisServer(options=options, password="sesame", tls=True) as redis:

        def url(host="localhost", **changes):
            files = {"ca_certs": "ca.pem", "certfile": "client.pem", "keyfile": "client.key"}
            query = {f"ssl_{name}": value for name, value in (files | changes).items() if value}
            return f"rediss://:sesame@{host}:{redis.port}/0?{urlencode(query)}"

        yield url


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, None),
        ({"host": "127.0.0.1"}, "not trusted: IP address mismatch"),
        ({"host": "127.0.0.1", "check_hostname": "false"}, None),
        ({"ca_certs": None}, "its certificate is not trusted"),
        ({"ca_certs": "other-ca.pem"}, "its certificate is not trusted"),
        ({"certfile": None, "keyfile": None}, "the client certificate"),
        ({"certfile": "stranger.pem", "keyfile": None}, "the client certificate"),
    ],
)
async def test_tls(tmp_path, secured, changes, cause):
    said = await complaint(tmp_path, secured(**changes))
    assert said is None if cause is None else cause in said


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ca_certs": "absent.pem"}, "ssl_ca_certs cannot be used: No such file"),
        ({"ca_certs": "client.key"}, "ssl_ca_certs cannot be used: not PEM"),
        ({"keyfile": "stranger.pem"}, "ssl_keyfile cannot be used: .* does not match"),
    ],
)
def test_unusable_files_are_refused_at_the_start(tmp_path, secured, changes, cause):
    with pytest.raises(ValueError, match=cause):
        Bus(tmp_path, secured(**changes))
