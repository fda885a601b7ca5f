"""Routing and access give values for a plain request, with no proxy behind them."""

import json

from gateway.http.access import check_destination
from gateway.http.request import Request
from gateway.http.routing import route
from gateway.policy.loading import load
from gateway.policy.upstreams import Address

POLICY = load(
    json.dumps({"upstreams": {"mock": {"url": "https://llm.test/base"}}, "rules": []}), "policy"
)


def test_a_base_url_gives_the_new_address_and_the_headers_to_drop():
    request = Request("POST", "gateway", 80, "/mock/v1/chat/completions?a=1", {"upgrade": "h2c"})
    found = route(request, True, POLICY)
    assert found.address == Address("https", "llm.test", 443, "/base/v1/chat/completions?a=1")
    assert (found.head.upstream, found.head.path) == ("mock", "/base/v1/chat/completions")
    assert found.head.api is not None and "upgrade" in found.drop_headers


def test_every_host_that_a_request_names_has_to_be_allowed():
    def check(*names):
        authorities = tuple((name, None) for name in names)
        return check_destination(Request("GET", "llm.test", 443, "/", {}, authorities), POLICY)

    assert check("llm.test") is None
    assert check("llm.test", "other.test").code == "host_not_allowed"
