"""Both versions of Cohere chat through the engine."""

import json
import random

import pytest

from tests.support import chat, corpus, fakes
from tests.support import cohere_chat as co
from tests.support.engine import JSON, SSE, Run, policy
from tests.support.oddities import crashed, variants

EMAIL = fakes.email(random.Random(3))
TEXT, MASK = f"Mail {EMAIL} now", "[REDACTED:email]"
REDACT, BLOCK = policy("pii redact"), policy("pii block")
V1, V2 = "/v1/chat", "/v2/chat"
ASK = {V1: {"message": "Hello"}, V2: chat.request()}
V1_CALL = {"name": "send", "parameters": {"note": "b" * 99, "to": EMAIL}}
CITED = {"start": 5, "end": 11, "text": EMAIL[:6]}
SOURCES = {"sources": [{"type": "tool", "tool_output": {"id": EMAIL}}]}
REPLIES = [
    (V1, "text", co.v1_reply(TEXT, citations=[CITED])),
    (V1, "text", co.v1_reply(TEXT, [{"name": "send", "parameters": {"a": 1}}])),
    (V1, "tool_call", co.v1_reply("On it.", [V1_CALL])),
    (V1, "tool_result", co.v1_reply("Found.", documents=[{"snippet": EMAIL}])),
    (V2, "text", co.v2_reply(TEXT[:12], TEXT[12:], citations=[CITED])),
    (V2, "reasoning", co.v2_reply(tool_plan=TEXT)),
    (V2, "reasoning", co.v2_reply(content=[{"type": "thinking", "thinking": TEXT}])),
    (V2, "tool_call", co.v2_reply(tool_calls=[co.v2_call(V1_CALL["parameters"])])),
    (V2, "tool_result", co.v2_reply("Found.", citations=[SOURCES])),
]


def frames(path, reply):
    return co.lines(co.v1_events(reply)) if path == V1 else co.sse(co.v2_events(reply))


def begin(rules, path):
    return Run(rules, ASK[path], path).begin(co.V1_STREAM if path == V1 else SSE)


def buffered(rules, path, reply, request=None):
    run = Run(rules, request or ASK[path], path)
    return run.begin(JSON).feed(json.dumps(reply).encode()).end()


def everything(run, content_type):
    return "\n".join(corpus.joined_strings(corpus.documents(run.body, content_type)).values())


@pytest.mark.parametrize("action", ["redact", "block"])
@pytest.mark.parametrize(("path", "channel", "reply"), REPLIES)
def test_a_value_is_in_no_copy(path, channel, reply, action):
    rules = policy({"scorer": "pii", "action": action, "channels": [channel]})
    streamed = begin(rules, path).feed(*frames(path, reply)).end()
    whole = buffered(rules, path, reply)
    for run, content_type in ((streamed, co.V1_STREAM), (whole, JSON)):
        assert run.event.action == action
        assert EMAIL[:6] not in everything(run, content_type)
        assert (MASK in everything(run, content_type)) == (action == "redact")


@pytest.mark.parametrize(("path", "channel", "reply"), REPLIES)
def test_rules_on_other_channels_change_nothing(path, channel, reply):
    others = sorted({"text", "reasoning", "tool_call", "tool_result"} - {channel})
    run = begin(policy({"scorer": "pii", "action": "block", "channels": others}), path)
    assert run.feed(*frames(path, reply)).body == b"".join(frames(path, reply))
    assert run.end().event.excerpt == buffered(REDACT, path, reply).event.excerpt


def test_the_closing_event_of_v1_equals_the_buffered_reply():
    reply = co.v1_reply(TEXT, [V1_CALL], citations=[CITED])
    last = begin(REDACT, V1).feed(*frames(V1, reply)).end().body.splitlines()[-1]
    assert json.loads(last)["response"] == json.loads(buffered(REDACT, V1, reply).body)
    assert json.loads(last)["response"]["citations"] == [{"start": 0, "end": 0, "text": ""}]


@pytest.mark.parametrize(("path", "channel", "reply"), [REPLIES[2], REPLIES[7]])
def test_a_blocked_call_is_never_begun(path, channel, reply):
    rules = policy({"scorer": "pii", "action": "block", "tools": ["send"]})
    run = begin(rules, path).feed(*frames(path, reply)).end()
    assert run.event.action == "block" and b"send" not in run.body


def test_history_is_an_echo_only_if_the_app_sent_it():
    earlier = [{"role": "CHATBOT", "message": TEXT}, {"role": "USER", "message": EMAIL}]
    reply = co.v1_reply("Hello.", history=earlier)
    sent = {"message": EMAIL, "chat_history": earlier[:1]}
    assert buffered(BLOCK, V1, reply, sent).event.action == "pass"
    stored = {"message": EMAIL, "conversation_id": "c"}
    assert buffered(BLOCK, V1, reply, stored).event.action == "block"


def test_v2_logprobs_go_with_a_redaction():
    reply = co.v2_reply(TEXT) | {"logprobs": [{"text": TEXT, "token_ids": [1, 2]}]}
    assert json.loads(buffered(REDACT, V2, reply).body)["logprobs"] is None


def test_the_providers_own_filter_is_a_refusal():
    reply = co.v1_reply("", finish_reason="ERROR_TOXIC")
    assert buffered(policy("refusal log"), V1, reply).event.action == "log"


def v2_turns(*messages):
    return {"messages": list(messages)}


V1_RESULT = {"tool_results": [{"call": {"name": "send"}, "outputs": [{"id": EMAIL}]}]}
V2_RESULT = v2_turns(
    {"role": "assistant", "tool_calls": [co.v2_call({})]},
    {
        "role": "tool",
        "tool_call_id": "call_send",
        "content": [{"type": "document", "document": {"data": {"id": EMAIL}}}],
    },
)
REQUESTS = [
    (V1, "system", {"preamble": EMAIL}),
    (V1, "user", {"message": EMAIL}),
    (V1, "tool", V1_RESULT),
    (V1, "model", {"chat_history": [{"role": "CHATBOT", "tool_calls": [V1_CALL]}]}),
    (V2, "system", v2_turns({"role": "system", "content": EMAIL})),
    (V2, "tool", V2_RESULT),
    (V2, "tool", {"documents": [{"data": {"text": EMAIL}}]}),
    (V2, "model", v2_turns({"role": "assistant", "tool_plan": EMAIL})),
]


@pytest.mark.parametrize(("path", "origin", "request_body"), REQUESTS)
def test_origins(path, origin, request_body):
    reply = co.v1_reply(TEXT) if path == V1 else co.v2_reply(TEXT)
    run = buffered(REDACT, path, reply, request_body)
    assert {span.origin for score in run.event.scores for span in score.spans} == {origin}


@pytest.mark.parametrize(("path", "request_body"), [(V1, V1_RESULT), (V2, V2_RESULT)])
def test_a_request_rule_finds_the_result_of_a_named_tool(path, request_body):
    rule = {"scorer": "pii", "action": "block", "direction": "request"}
    refused = Run(policy(rule | {"tools": ["send"]}), request_body, path)
    assert refused.head.status == 403 and list(json.loads(refused.body)) == ["message"]
    assert Run(policy(rule | {"tools": ["other"]}), request_body, path).forwarded


def test_odd_shapes_are_scanned_or_refused():
    for path, _, request_body in REQUESTS:
        assert all(Run(REDACT, odd, path).forwarded for odd in variants(request_body))
    for path, _, reply in REPLIES:
        for odd in variants(reply):
            assert not crashed(buffered(REDACT, path, odd).event)
        events = co.v1_events(reply) if path == V1 else co.v2_events(reply)
        for odd in (odd for event in events[:3] + events[-3:] for odd in variants(event)):
            frame = co.lines([odd])[0] if path == V1 else chat.event(odd)
            assert not begin(BLOCK, path).feed(frame, *frames(path, reply)).end().closed.cut
