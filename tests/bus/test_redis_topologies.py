"""URLs, logins and TLS for Sentinel and Cluster, and the cause that each mistake is given."""

import pytest
import trustme

from gateway.bus.bus import Bus
from gateway.bus.redis_url import parse
from gateway.bus.replicator import open_store
from gateway.bus.transport import BusMessage
from tests.bus.helpers import take
from tests.bus.test_redis_access import ACL, complaint
from tests.support.redis import RedisCluster, RedisSentinels, RedisServer


def test_a_sentinel_url_keeps_the_two_logins_apart():
    url = parse("redis+sentinel://gate:a%2Fb@one,two:5000,[::1]:6/main/3?sentinel_password=c%26d")
    assert (url.service, url.sentinels) == ("main", [("one", 26379), ("two", 5000), ("::1", 6)])
    assert [url.options[name] for name in ("username", "password", "db")] == ["gate", "a/b", 3]
    assert url.sentinel_options == {"username": None, "password": "c&d", "ssl": False}


@pytest.mark.parametrize(
    "rest", ["one", "one/", "/main", "one,/main", "one:0/main", "one:x/main", "a/m/x", "a/m?typo=1"]
)
def test_a_malformed_sentinel_url_is_refused_without_its_password(rest):
    with pytest.raises(ValueError, match=r"write it as redis\+sentinel://") as refusal:
        parse(f"redis+sentinel://:sesame@{rest}")
    assert "sesame" not in str(refusal.value)


async def test_mistakes_with_sentinel_are_named(tmp_path):
    with RedisSentinels("sesame", sentinel_password="sesame2") as redis:
        good = f"{redis.url}?sentinel_password=sesame2"
        first = f"127.0.0.1:{redis.sentinels[0].port}"
        for url, cause in {
            redis.url: "sentinel_password is wrong or missing",
            good + "x": "sentinel_password is wrong or missing",
            good.replace(":sesame@", ":sesame3@"): "the user name or password is wrong",
            good.replace("/main", "/other"): "no working primary by the service name",
            f"redis://:sesame2@{first}": "it is a sentinel",
            f"redis://:sesame@127.0.0.1:{redis.replica.port}": "it is a read-only replica",
            f"redis+sentinel://127.0.0.1:{redis.primary.port}/main?sentinel_password=sesame": (
                "not that of a sentinel"
            ),
        }.items():
            assert cause in await complaint(tmp_path, url), url
        redis.sentinels[0].freeze()
        redis.sentinels[1].kill()
        assert await complaint(tmp_path, good) is None
        redis.sentinels[2].kill()
        assert "no sentinel can be reached" in await complaint(tmp_path, good)


async def test_a_cluster_is_reached_through_any_node_and_mistakes_are_named(tmp_path):
    users = ["--user", "gate", "on", ">sesame", *ACL]
    users += ["--user", "narrow", "on", ">sesame", *ACL, "-cluster"]
    with RedisCluster("sesame2", users) as redis:
        for node in redis.nodes:
            assert await complaint(tmp_path, f"redis://gate:sesame@127.0.0.1:{node.port}/0") is None
        address = f"127.0.0.1:{redis.primary.port}"
        store = open_store(tmp_path, f"redis://gate:sesame@{address}")
        assert await store.heads() == {}
        await store.close()
        assert "only database 0" in await complaint(tmp_path, f"{redis.url}/1")
        assert "CLUSTER SLOTS" in await complaint(tmp_path, f"redis://narrow:sesame@{address}")


async def test_a_queue_follows_its_slot_to_another_node(tmp_path):
    with RedisCluster() as redis:
        bus = Bus(tmp_path, redis.url)
        await bus.send([BusMessage("s", b"before")])
        source, primaries = redis.primary, redis.nodes[:3]
        target = next(node for node in primaries if node is not source)
        slot, new = source.call("CLUSTER", "KEYSLOT", "{bus}"), target.call("CLUSTER", "MYID")
        target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source.call("CLUSTER", "MYID"))
        source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", new)
        keys = source.call("CLUSTER", "GETKEYSINSLOT", slot, 100)
        source.call("MIGRATE", "127.0.0.1", target.port, "", 0, 20_000, "KEYS", *keys)
        for node in (target, source):
            node.call("CLUSTER", "SETSLOT", slot, "NODE", new)
        await bus.send([BusMessage("s", b"after")])
        assert bus.reachable
        assert [each.body for each in await take(bus, "s", 2)] == [b"before", b"after"]
        await bus.close()


@pytest.mark.parametrize(
    ("kind", "host"), [(RedisSentinels, "127.0.0.1"), (RedisCluster, "localhost")]
)
async def test_tls(tmp_path, kind, host):
    """The cluster announces its nodes by address, and is certified only for the URL's name."""
    ours, roots, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    ours.cert_pem.write_to_path(roots)
    ours.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(pem)
    options = ["--tls-cert-file", pem, "--tls-key-file", pem, "--tls-ca-cert-file", roots]
    with kind("sesame", options, tls=True) as redis:
        url = f"{redis.url.replace('127.0.0.1', host)}?ssl_certfile={pem}"
        assert await complaint(tmp_path, f"{url}&ssl_ca_certs={roots}") is None
        assert "certificate is not trusted" in await complaint(tmp_path, url)


async def test_a_server_without_the_eval_command_is_named(tmp_path):
    with RedisServer(options=["--rename-command", "EVAL", ""]) as redis:
        assert "scripts are disabled (it has no EVAL" in await complaint(tmp_path, redis.url)


@pytest.mark.parametrize(("rules", "warned"), [([], True), (["-info"], False)])
async def test_the_eviction_check_needs_info_and_the_bus_does_not(tmp_path, rules, warned):
    options = ["--maxmemory-policy", "allkeys-lfu", "--user", "gate", "on", ">sesame", *ACL, *rules]
    with RedisServer("other", options) as redis:
        bus = Bus(tmp_path, f"redis://gate:sesame@127.0.0.1:{redis.port}")
        await bus.transport.check_server()
        assert list(bus.redis_problems) == ["eviction"] * warned
        await bus.close()
