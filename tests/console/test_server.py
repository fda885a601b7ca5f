import time

import pytest

from gateway.console.access import SESSION_SECONDS, Access, Guard, Sessions
from gateway.core.conversation import Turn
from gateway.core.event import KeptPiece
from tests.console.serving import ADMIN, READER, recent, serving

ROUTES = "events events/1 live overview rules status policies export labels/export session"


async def sign_in(served, token="sesame", **headers):
    response = await served.call("/api/session", headers, "POST", json={"token": token})
    (cookie,) = response.cookies.values()
    return cookie, {"Cookie": f"{cookie.key}={cookie.value}"}


async def test_health_and_the_page_are_open_and_all_else_needs_a_token(served):
    assert await served.get("/healthz", {}) == {"status": "ok"}
    assert (await served.call("/", {})).content_type == "text/html"
    assert (await served.call("/static/main.js", {})).content_type == "text/javascript"
    assert (await served.call("/static/..%2Faccess.py", {})).status == 404
    for header in ("", "sesame", "Bearer", "Bearer sésame", "Basic sesame"):
        for path in ("/metrics", "/elsewhere", *(f"/api/{route}" for route in ROUTES.split())):
            assert (await served.call(path, {"Authorization": header})).status == 401


async def test_every_answer_has_the_strict_headers(served):
    for path in ("/", "/healthz", "/api/export", "/api/events?limit=0", "/nowhere"):
        for credentials in (ADMIN, {}):
            headers = (await served.call(path, credentials)).headers
            policy = headers["Content-Security-Policy"]
            assert "default-src 'none'" in policy and "unsafe" not in policy
            assert "frame-ancestors 'none'" in policy and "require-trusted-types-for" in policy
            assert headers["X-Content-Type-Options"] == "nosniff"
            assert headers["Referrer-Policy"] == "no-referrer"


async def test_a_token_is_swapped_for_a_cookie_until_signing_out(served):
    cookie, session = await sign_in(served)
    assert "sesame" not in cookie.value and cookie.key.endswith(served.url.rpartition(":")[2])
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "Strict", "")
    assert await served.get("/api/session", session) == {"role": "admin"}
    await served.call("/api/session", session | {"Origin": served.url}, "DELETE")
    assert (await served.call("/api/events", session)).status == 401
    for body, status in (({"token": "no"}, 401), ({"token": ""}, 401), ({}, 400), ([], 400)):
        assert (await served.call("/api/session", {}, "POST", json=body)).status == status
    assert (await sign_in(served, Host="gate.example", Origin="https://gate.example"))[0]["secure"]


def test_a_cookie_cannot_be_altered_and_expires(monkeypatch):
    sessions, now = Sessions(), time.time()
    cookie = sessions.begin("read")
    assert sessions.role_of(cookie) == "read"
    assert sessions.role_of(cookie.replace("read", "admin")) is None
    assert Sessions().role_of(cookie) is None
    monkeypatch.setattr(time, "time", lambda: now + SESSION_SECONDS + 5)
    assert sessions.role_of(cookie) is None


async def test_an_unknown_host_is_refused_unless_it_comes_with_a_token(served):
    for host in ("localhost:1", "[::1]:8081", "10.0.0.1", "GATE.example:443"):
        assert (await served.call("/", {"Host": host})).status == 200
    for host in ("other.example", "localhost.other.example", "[bad"):
        response = await served.call("/", {"Host": host})
        assert response.status == 403 and "--console-hosts" in await response.text()
    assert (await served.call("/healthz", {"Host": "service"})).status == 200
    assert (await served.call("/metrics", READER | {"Host": "service"})).status == 200


async def test_a_write_by_cookie_needs_the_consoles_own_origin(served):
    await served.add(recent("1", rules=("secrets",)))
    _, session = await sign_in(served)
    origins = {served.url: 200, "https://gate.example": 200, None: 403, "null": 403}
    origins |= {"http://127.0.0.1:1": 403, "https://gate.example:9": 403, "http://a.example": 403}
    for origin, status in origins.items():
        headers = session | ({"Origin": origin} if origin else {})
        assert (await served.label("1", "correct", headers, rule="secrets")).status == status


async def test_the_read_token_cannot_label_or_see_full_text(served):
    text = {"pieces": (KeptPiece(key="0", text="hunter2"),), "turns": (Turn("user", "hunter2"),)}
    await served.add(recent("1", record="full", rules=("secrets",), **text))
    await served.add(recent("2", 60, record="masked", pieces=(KeptPiece(key="0", text="fine"),)))
    await served.label("1", "correct", rule="secrets")
    for reader in (READER, (await sign_in(served, "peek"))[1] | {"Origin": served.url}):
        assert (await served.label("1", "correct", reader, rule="secrets")).status == 403
        for path in ("/api/events/1", "/api/export", "/api/labels/export?partial=true"):
            assert "hunter2" in await (await served.call(path)).text()
            assert "hunter2" not in await (await served.call(path, reader)).text()
        assert (await served.get("/api/events/1", reader))["text_withheld"]
        assert (await served.get("/api/events/2", reader))["pieces"][0]["text"] == "fine"
    assert "hunter2" not in await (await served.call("/api/events")).text()


async def test_a_process_without_the_role_still_serves_metrics(tmp_path):
    async with serving(tmp_path, role=False) as served:
        assert (await served.call("/metrics", READER)).status == 200
        assert (await served.call("/metrics", {})).status == 401
        assert (await served.call("/api/events")).status == 404


def test_an_empty_token_is_refused():
    with pytest.raises(ValueError, match="empty"):
        Guard(Access(""))
