import json

import pytest

from tests.support.chat import tokens
from tests.support.dialects import (
    EMAIL,
    MASKED,
    NDJSON,
    SENTENCE,
    encoded,
    everything,
    exchange,
    joined,
    misshapen,
    origins,
)
from tests.support.engine import JSON, Run, policy

REDACT = policy("pii redact")
CALL = {"function": {"name": "send", "arguments": {"id": EMAIL}}}
HISTORY = {
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "assistant", "tool_calls": [{"function": {"name": "find", "arguments": {}}}]},
        {"role": "tool", "content": EMAIL},
    ]
}


def lines(documents):
    return [encoded(document) + b"\n" for document in documents]


def generate(rules, streams, key="response", **last):
    request = {"model": "m", "prompt": "Hello", "stream": streams}
    if not streams:
        body = encoded({key: SENTENCE, "done": True, **last})
        return exchange(rules, "/api/generate", request, JSON, [body])
    documents = [*({key: token} for token in tokens(SENTENCE)), {"done": True, **last}]
    return exchange(rules, "/api/generate", request, NDJSON, lines(documents))


def chat(rules, *messages):
    documents = [*({"message": message} for message in messages), {"done": True}]
    return exchange(rules, "/api/chat", HISTORY, NDJSON, lines(documents))


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("key", ["response", "thinking"])
def test_a_redaction_removes_token_ids_and_logprobs(streams, key):
    run = generate(REDACT, streams, key, context=[1, 2], logprobs=[{"token": "jane"}])
    assert joined(run.documents, key) == SENTENCE.replace(EMAIL, MASKED)
    assert "context" not in run.documents[-1] and "jane" not in everything(run.documents)


@pytest.mark.parametrize("streams", [False, True])
def test_a_block_ends_with_a_notice(streams):
    run = generate(policy("pii block"), streams, context=[1, 2])
    last = run.documents[-1]
    assert (last["done"], last["done_reason"]) == (True, "content_filter")
    assert run.event.id in last["response"] and "context" not in last


def test_thinking_and_calls_have_their_channels():
    messages = {"thinking": SENTENCE}, {"tool_calls": [CALL]}
    rule = {"scorer": "pii", "action": "redact"}
    thinking = chat(policy(rule | {"channels": ["reasoning"]}), *messages).documents
    calls = chat(policy(rule | {"channels": ["tool_call"], "tools": ["send"]}), *messages).documents
    assert MASKED in joined(thinking, "thinking") and joined(thinking, "id") == EMAIL
    assert EMAIL in joined(calls, "thinking") and joined(calls, "id") == MASKED


def test_a_value_from_a_tool_has_that_origin():
    assert origins(chat(REDACT, {"content": SENTENCE})) == {"tool"}


def test_request_rules_read_tool_results_and_refuse_token_ids():
    rule = {"scorer": "pii", "action": "redact", "direction": "request"}
    run = Run(policy(rule | {"tools": ["find"]}), HISTORY, "/api/chat")
    assert json.loads(run.forwarded)["messages"][-1]["content"] == MASKED
    run = Run(policy(rule), {"prompt": "Go on", "context": [1, 2]}, "/api/generate")
    assert run.head.status == 403 and isinstance(json.loads(run.body)["error"], str)


def test_odd_shapes_do_not_crash():
    logprobs = [{"token": "a", "bytes": [97], "top_logprobs": [{"token": "b"}]}]
    document = {
        "message": {"content": "a", "tool_calls": [CALL]},
        "logprobs": logprobs,
        "done": True,
    }
    for odd in misshapen(document):
        assert Run(REDACT, HISTORY, "/api/chat").begin(NDJSON).feed(*lines([odd])).end().event
    for request in misshapen(HISTORY):
        assert Run(REDACT, request, "/api/chat").forwarded
