"""The shortcuts that each request's head takes, beside the long way."""

import hmac
import random

from mitmproxy import http
from mitmproxy.net.http import url

from gateway.core.digests import sign
from gateway.engine.events import Head
from gateway.proxy.heads import client_head, plain_headers, plain_request

NAMES = (b"Host", b"host", b"Content-Length", b"transfer-encoding", b"ETag", b"X-One")
VALUES = (b"", b"a.test", b"A.test:80", b"[::1]:8", b"caf\xc3\xa9.test", b"\xff", b"a" * 400)


def some_headers(rng):
    return [(rng.choice(NAMES), rng.choice(VALUES)) for _ in range(rng.randrange(7))]


def test_headers_and_hosts_are_read_as_mitmproxy_reads_them():
    rng = random.Random(1)
    for _ in range(300):
        request = http.Request.make("POST", "http://a.test/")
        request.headers = http.Headers(some_headers(rng))
        request.authority = rng.choice(("", "b.test:443"))
        assert plain_headers(request) == {k.lower(): v for k, v in request.headers.items()}
        named = filter(None, (request.authority, *request.headers.get_all("host")))
        expected = tuple(url.parse_authority(name, check=False) for name in named)
        assert plain_request(request).authorities == expected


def test_the_clients_head_leaves_the_upstreams_as_it_was():
    rng, request = random.Random(2), http.Request.make("POST", "http://a.test/")
    for _ in range(100):
        upstream = http.Response.make(200)
        upstream.headers = http.Headers(some_headers(rng))
        before, status = upstream.get_state(), rng.choice((200, 403))
        head = client_head(
            Head(status, {"x-one": "new", "content-length": None}), request, upstream
        )
        assert (head.status_code, head.headers["x-one"]) == (status, "new")
        assert head.headers["transfer-encoding"] == "chunked"
        assert upstream.get_state() == before


def test_a_remembered_key_signs_as_a_new_one_does():
    rng = random.Random(3)
    keys = [rng.randbytes(length) for length in (0, 1, 32, 64, 65, 200)]
    for _ in range(200):
        key, data = rng.choice(keys), rng.randbytes(rng.randrange(3000))
        assert sign(key, data) == hmac.digest(key, data, "sha256")
