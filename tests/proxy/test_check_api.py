"""The check API and LiteLLM's guardrail, on the proxy's port. tests/agents has a real LiteLLM."""

import json
import random
import socket
from uuid import uuid4

import pytest

from tests.support import chat, fakes
from tests.support.processes import refuses
from tests.support.running import Running, until

CHECK, LITELLM = "/_scoregate/v1/check", "/_scoregate/beta/litellm_basic_guardrail_api"
KEY, SSN = fakes.github_token(random.Random(1)), fakes.ssn(random.Random(2))
EMAIL = "zoe.orourke@fernmail.net"
SAID, REDACTED = f"Her SSN is {SSN}", "Her SSN is [REDACTED:us_ssn]"
SHOP = {"x-scoregate-token": "shop-token"}
POLICY = {
    "apps": {"shop": {"tokens": ["shop-token"]}, "lab": {"tokens": ["lab-token"]}},
    "limits": {"body_bytes": 100_000},
    "rules": [
        {"name": "keys", "scorer": "secrets", "action": "block", "direction": "both"},
        {"scorer": "pii", "categories": ["us_ssn"], "action": "redact", "direction": "both"},
        {"scorer": "pii", "categories": ["email"], "action": "pseudonymize"},
        {"name": "prompt", "scorer": "prompt_leak", "action": "block", "apps": ["shop"]},
    ],
    "lockouts": [{"rules": ["keys"], "per": "user", "after": 2, "within": "10m", "for": "10m"}],
}


@pytest.fixture(scope="module")
def exposed(tmp_path_factory, provider):
    policy = POLICY | {"upstreams": {"mock": {"url": provider.url}}}
    with Running(tmp_path_factory.mktemp("checks"), policy, "--host", "0.0.0.0") as running:
        yield running
        kept = running.everything_kept()
    assert [value for value in (KEY, SSN, EMAIL, "shop-token") if value.encode() in kept] == []


def check(gateway, case, **headers):
    response = gateway.post(case, CHECK, headers=SHOP | headers)
    assert response.status_code == 200, response.text
    assert response.json()["id"] == response.headers["x-scoregate-id"]
    return response.json()


@pytest.mark.parametrize(
    ("case", "action", "shown"),
    [
        ({"user": "Hello", "response": "Hi"}, "pass", {"text": "Hi", "user": "Hello"}),
        ({"response": SAID}, "redact", {"text": REDACTED}),
        ({"system": "Be kind", "user": SAID}, "redact", {"text": REDACTED}),
        ({"tool_result": {"note": SAID}}, "redact", {"text": json.dumps({"note": REDACTED})}),
        ({"response": f"Use {KEY}"}, "block", {"rules": ["keys"]}),
        ({"user": f"Use {KEY}", "response": "Hi"}, "block", {"rules": ["keys"]}),
        ({"system": chat.PROMPT, "response": chat.PROMPT}, "block", {"rules": ["prompt"]}),
        ({"tool_call": {"name": "get", "arguments": {"a": KEY}}}, "block", {"rules": ["keys"]}),
        (
            {"tool_call": {"name": "get", "arguments": {"a": SAID}}},
            "redact",
            {"tool_call": {"name": "get", "arguments": {"a": REDACTED}}},
        ),
        (
            {"path": "/v1/responses", "request": {"input": SAID}, "response": SAID},
            "redact",
            {"request": {"input": REDACTED}, "text": REDACTED},
        ),
        ({"user": "\ud83d", "response": ""}, "pass", {"user": "\ud83d", "text": ""}),
    ],
)
def test_a_case_is_judged_and_recorded(exposed, case, action, shown):
    response = exposed.http.post(exposed.url + CHECK, content=json.dumps(case), headers=SHOP)
    result, event = response.json(), exposed.event(response)
    assert (result["action"], {key: result[key] for key in shown}) == (action, shown)
    assert KEY not in response.text and SSN not in response.text
    assert (event["action"], event["app"], event["upstream"]) == (action, "shop", "check")
    assert (event["rules"], event["escaped"]) == (result["rules"], False)


def test_a_stand_in_is_restored_in_the_reply_of_a_later_check(exposed):
    stand_in = check(exposed, {"user": EMAIL})["user"]
    assert stand_in.endswith(".invalid")
    assert check(exposed, {"user": EMAIL, "response": f"To {stand_in}"})["text"] == f"To {EMAIL}"


@pytest.mark.parametrize(
    ("header", "form"),
    [("x-scoregate-token", "{}"), ("x-api-key", "{}"), ("authorization", "Bearer {}")],
)
def test_a_token_selects_the_rules(exposed, header, form):
    def ask(token):
        case = {"system": chat.PROMPT, "response": chat.PROMPT}
        return exposed.post(case, CHECK, headers={header: form.format(token)})

    assert ask("shop-token").json()["action"] == "block"
    assert ask("lab-token").json()["action"] == "pass"
    assert ask("other").json()["error"]["code"] == "wrong_token"


def test_an_api_key_is_a_token_on_no_other_route(exposed):
    response = exposed.post({}, "/_scoregate/runs", headers={"x-api-key": "shop-token"})
    assert response.json()["error"]["code"] == "token_required"


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "status", "code"),
    [
        ("POST", CHECK, '{"user": "a"}', {}, 401, "token_required"),
        ("POST", LITELLM, "{}", {}, 401, "token_required"),
        ("GET", CHECK, "", SHOP, 405, "method_not_allowed"),
        ("PUT", LITELLM, "{}", SHOP, 405, "method_not_allowed"),
        ("POST", "/_scoregate/v2/check", "{}", SHOP, 404, "unknown_route"),
        ("POST", "/_scoregate", "{}", SHOP, 404, "unknown_route"),
        ("POST", CHECK, "", SHOP, 400, "request_unreadable"),
        ("POST", CHECK, "[]", SHOP, 400, "request_unreadable"),
        ("POST", CHECK, "{}", SHOP, 400, "bad_case"),
        ("POST", CHECK, json.dumps({KEY: "a"}), SHOP, 400, "bad_case"),
        ("POST", CHECK, json.dumps({"user": [KEY]}), SHOP, 400, "bad_case"),
        ("POST", CHECK, '{"request": {}, "path": "/api/pull"}', SHOP, 400, "bad_case"),
        ("POST", LITELLM, '{"texts": 1}', SHOP, 400, "bad_case"),
        ("POST", CHECK, '{"user": "a", "app": "lab"}', SHOP, 403, "wrong_app"),
        pytest.param("POST", CHECK, " " * 100_001, SHOP, 413, "request_unreadable", id="large"),
        ("POST", CHECK, "{}", SHOP | {"content-encoding": "gzip"}, 415, "request_unreadable"),
    ],
)
def test_a_bad_call_gets_a_clear_error(exposed, method, path, body, headers, status, code):
    response = exposed.http.request(method, exposed.url + path, content=body, headers=headers)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert KEY not in response.text


def test_checks_lock_a_user_out_of_proxied_traffic_too(exposed):
    eve = {"x-scoregate-user": "eve"}
    for _ in range(2):
        check(exposed, {"response": KEY}, **eve)
    result = check(exposed, {"user": "Hello"}, **eve)
    assert result["action"] == "block" and result["lockout"] in result["text"]
    assert check(exposed, {"user": "Hello"})["action"] == "pass"
    response = exposed.post(chat.request(), headers=SHOP | eve)
    assert response.json()["error"]["code"] == "locked_out"


def begin(gateway, body):
    """A connection that has sent all of a check but its last byte."""
    client = socket.create_connection(("127.0.0.1", gateway.port), timeout=30)
    head = f"POST {CHECK} HTTP/1.1\r\nhost: a\r\nx-api-key: shop-token\r\n"
    client.sendall(f"{head}content-length: {len(body)}\r\n\r\n{body[:-1]}".encode())
    return client


def test_workers_count_checks_and_finish_them_while_draining(tmp_path):
    with Running(tmp_path, POLICY, "--workers", "2", SCOREGATE_GRACE="20") as gateway:
        assert gateway.event(check(gateway, {"response": SAID})["id"])["applied"] == "redact"
        body = json.dumps({"response": SAID})
        begin(gateway, body).close()
        with begin(gateway, body) as client:
            until(lambda: gateway.metric("scoregate_open_exchanges") == 1, "one open call")
            gateway.process.terminate()
            until(lambda: refuses(gateway.port), "the port to close")
            client.sendall(b"}")
            assert REDACTED.encode() in client.makefile("rb").read()
        assert gateway.process.wait(20) == 0


class LiteLlm:
    """Makes the calls of one of LiteLLM's exchanges."""

    def __init__(self, gateway, streams="none"):
        self._gateway, self._id = gateway, str(uuid4())
        self._headers = SHOP | ({"x-scoregate-streams": streams} if streams else {})

    def call(self, input_type, **fields):
        body = {"input_type": input_type, "litellm_call_id": self._id} | fields
        response = self._gateway.post(body, LITELLM, headers=self._headers)
        return response.json(), self._gateway.event(response)

    def request(self, user="Hello", **fields):
        messages = chat.request(user, chat.PROMPT)["messages"]
        fields = {"texts": [chat.PROMPT, user], "structured_messages": messages} | fields
        return self.call("request", **fields)

    def reply(self, text, **fields):
        return self.call("response", texts=[text], **fields)


def tool_calls(arguments):
    return [{"id": "a", "type": "function", "function": {"name": "get", "arguments": arguments}}]


def test_litellm_gets_a_verdict_on_a_request(exposed):
    verdict, event = LiteLlm(exposed).request(SAID, request_data={"user_api_key_user_id": "ann"})
    assert verdict == {"action": "GUARDRAIL_INTERVENED", "texts": [chat.PROMPT, REDACTED]}
    assert (event["upstream"], event["user"], event["applied"]) == ("litellm", "ann", "redact")
    verdict, event = LiteLlm(exposed).request(KEY)
    assert verdict["action"] == "BLOCKED" and event["id"] in verdict["blocked_reason"]
    assert LiteLlm(exposed).request()[0] == {"action": "NONE"}


def test_an_edit_to_a_past_tool_call_goes_back_in_the_messages(exposed):
    def messages(text):
        call = {"role": "assistant", "tool_calls": tool_calls(text)}
        return [call, {"role": "tool", "tool_call_id": "a", "content": text}]

    said, redacted = json.dumps({"a": SAID}), json.dumps({"a": REDACTED})
    verdict, _ = LiteLlm(exposed).request(texts=[said], structured_messages=messages(said))
    assert verdict["structured_messages"] == messages(redacted)


@pytest.mark.parametrize(
    ("streams", "action", "applied", "escaped"),
    [
        ("none", "GUARDRAIL_INTERVENED", "redact", False),
        ("buffered", "BLOCKED", "block", False),
        (None, "GUARDRAIL_INTERVENED", "redact", True),
    ],
)
def test_a_redaction_is_recorded_as_litellm_can_make_it(exposed, streams, action, applied, escaped):
    litellm = LiteLlm(exposed, streams)
    litellm.request()
    verdict, event = litellm.reply(SAID)
    assert (verdict["action"], event["applied"], event["escaped"]) == (action, applied, escaped)
    notes = " ".join(event["notes"])
    assert ("stream" in notes, "reasoning" in notes) == (streams != "none", applied == "redact")


def test_an_anthropic_clients_text_blocks_are_read_as_one(exposed):
    def reply(*texts):
        litellm, headers = LiteLlm(exposed), {"Anthropic-Version": "[present]"}
        litellm.request()
        return litellm.call("response", texts=texts, request_headers=headers)[0]

    assert reply("Good ", "", "morning") == {"action": "NONE"}
    assert reply(KEY[:15], KEY[15:])["action"] == "BLOCKED"
    texts = reply(SAID[:15], SAID[15:], ". Bye")["texts"]
    assert ("".join(texts), len(texts)) == (f"{REDACTED}. Bye", 3)


def test_other_clients_texts_are_choices(exposed):
    litellm = LiteLlm(exposed)
    litellm.request()
    assert litellm.call("response", texts=[SAID, "1 more"])[0]["texts"] == [REDACTED, "1 more"]


def test_a_tool_call_that_needs_an_edit_is_blocked(exposed):
    litellm = LiteLlm(exposed)
    litellm.request()
    assert litellm.reply("", tool_calls=tool_calls('{"a": 1}'))[0] == {"action": "NONE"}
    verdict, event = litellm.reply("", tool_calls=tool_calls(json.dumps({"a": SAID})))
    assert (verdict["action"], event["applied"]) == ("BLOCKED", "block")


def test_a_reply_is_judged_with_its_request(exposed):
    litellm = LiteLlm(exposed)
    stand_in = litellm.request(EMAIL)[0]["texts"][1]
    assert litellm.reply(f"To {stand_in}")[0]["texts"] == [f"To {EMAIL}"]
    assert litellm.reply(chat.PROMPT)[1]["rules"] == ["prompt"]


@pytest.mark.parametrize("requests", [[], ["Hello", "Another, with the same id"]])
def test_a_reply_whose_request_is_not_known_fails_closed(exposed, requests):
    litellm = LiteLlm(exposed)
    for user in requests:
        litellm.request(user)
    verdict, event = litellm.reply("Good morning to you")
    assert (verdict["action"], event["rules"], event["excerpt"]) == ("BLOCKED", ["prompt"], "")
    assert "did not show this process the request" in event["notes"][-1]
