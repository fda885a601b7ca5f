"""A Redis that answers but cannot serve the gateway is named in the log, the page and a metric."""

import pytest

from tests.faults.site import Site, settled
from tests.support.browser import chromium, console_page, expect
from tests.support.running import until

ROLES = "proxy,worker,console"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def problems(gateway):
    causes = ("unavailable", "scripts_disabled", "eviction")
    return [cause for cause in causes if gateway.metric("scoregate_redis_problem", cause=cause)]


def assert_named(browser, gateway, cause, words):
    until(lambda: problems(gateway) == [cause], f"the metric to say {cause}")
    assert words in gateway.output
    with console_page(browser, gateway.console) as page:
        expect(page.locator(".banner", has_text=words)).to_be_visible()


@pytest.mark.parametrize("bus", ["redis", "cluster"])
def test_events_wait_while_scripts_are_disabled(browser, tmp_path, bus):
    with Site(
        tmp_path, bus, "--user", "default", "on", "nopass", "~*", "&*", "+@all", "-eval"
    ) as site:
        gateway = site.start(ROLES)
        traffic = site.load(gateway)
        traffic.more(8)
        traffic.stop()
        assert_named(browser, gateway, "scripts_disabled", "Lua scripts are disabled")
        assert gateway.api("/healthz").json()["status"] == "degraded"
        for server in getattr(site.redis, "nodes", [site.redis]):
            server.call("ACL", "SETUSER", "default", "+eval")
        settled(gateway, traffic)
        until(lambda: problems(gateway) == [], "the problem to end")
        assert gateway.api("/healthz").json() == {"status": "ok"}


@pytest.mark.parametrize(("bus", "policy"), [("redis", "allkeys-lru"), ("cluster", "volatile-lru")])
def test_an_evicting_redis_is_used_with_a_warning(browser, tmp_path, bus, policy):
    with Site(tmp_path, bus, "--maxmemory-policy", policy) as site:
        gateway = site.start(ROLES)
        traffic = site.load(gateway)
        traffic.more(8)
        settled(gateway, traffic)
        assert_named(browser, gateway, "eviction", f"its maxmemory-policy is {policy}")
        primary = getattr(site.redis, "primary", site.redis)
        primary.call("CONFIG", "SET", "maxmemory-policy", "noeviction")
        until(lambda: problems(gateway) == [], "the warning to end")
        assert gateway.output.count("Redis may evict keys") == 1


def test_a_full_redis_stays_named_until_it_has_room(browser, tmp_path):
    with Site(tmp_path, "redis", "--maxmemory", 1) as site:
        gateway = site.start(ROLES)
        traffic = site.load(gateway)
        traffic.more(8)
        traffic.stop()
        assert_named(browser, gateway, "unavailable", "it is at its maxmemory")
        site.redis.call("CONFIG", "SET", "maxmemory", 0)
        settled(gateway, traffic)
