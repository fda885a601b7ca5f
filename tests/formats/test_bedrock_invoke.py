import json

import pytest

from tests.support.chat import tokens
from tests.support.dialects import (
    EMAIL,
    EVENTS,
    MASKED,
    SENTENCE,
    aws_chunk,
    encoded,
    everything,
    exchange,
    joined,
    misshapen,
)
from tests.support.engine import JSON, Run, policy

INVOKE = "/model/arn:aws:bedrock:us-east-1:0:provisioned-model/abc/invoke"
STREAM = f"{INVOKE}-with-response-stream"
REDACT, BLOCK = policy("pii redact"), policy("pii block")
METRICS = {"amazon-bedrock-invocationMetrics": {"outputTokenCount": 1}}
TEXT = "<text>"

# For each family: the key of its text, a whole reply, and a chunk if that has another shape.
FAMILIES = {
    "claude": (
        "text",
        {"type": "message", "content": [{"type": "text", "text": TEXT}]},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": TEXT}},
    ),
    "old claude": ("completion", {"type": "completion", "completion": TEXT}, None),
    "nova": (
        "text",
        {"output": {"message": {"content": [{"text": TEXT}]}}},
        {"contentBlockDelta": {"delta": {"text": TEXT}, "contentBlockIndex": 0}},
    ),
    "titan": (
        "outputText",
        {"results": [{"outputText": TEXT}]},
        {"outputText": TEXT, "index": 0.0},
    ),
    "llama": ("generation", {"generation": TEXT, "stop_reason": None}, None),
    "mistral": ("text", {"outputs": [{"text": TEXT}]}, None),
    "command": ("text", {"generations": [{"text": TEXT}]}, {"text": TEXT, "is_finished": False}),
    "command r": (
        "text",
        {"text": TEXT, "chat_history": [{"role": "CHATBOT", "message": TEXT}]},
        {"event_type": "text-generation", "text": TEXT},
    ),
    "jurassic": ("text", {"completions": [{"data": {"text": TEXT}}]}, None),
    "imported": ("text", {"choices": [{"text": TEXT}]}, None),
    "chat": (
        "content",
        {"choices": [{"message": {"content": TEXT}}]},
        {"choices": [{"delta": {"content": TEXT}}]},
    ),
}
REQUESTS = [
    {"inputText": EMAIL},
    {"texts": [EMAIL]},
    {"prompt": EMAIL},
    {"message": EMAIL},
    {"messages": [{"role": "user", "content": [{"text": EMAIL}]}]},
    {"messages": [{"role": "user", "content": EMAIL}]},
    {"anthropic_version": "1", "messages": [{"role": "user", "content": EMAIL}]},
]

every_family = pytest.mark.parametrize("family", FAMILIES)
both_ways = pytest.mark.parametrize("streams", [False, True])


def saying(shape, text):
    return json.loads(json.dumps(shape).replace(TEXT, text))


def reply(rules, family, streams):
    _, whole, chunk = FAMILIES[family]
    if not streams:
        return exchange(rules, INVOKE, {}, JSON, [encoded(saying(whole, SENTENCE))])
    chunks = [saying(chunk or whole, token) for token in tokens(SENTENCE)]
    return exchange(rules, STREAM, {}, EVENTS, map(aws_chunk, [*chunks, METRICS]))


@every_family
@both_ways
def test_redaction(family, streams):
    run = reply(REDACT, family, streams)
    assert joined(run.documents, FAMILIES[family][0]) == SENTENCE.replace(EMAIL, MASKED)
    assert "jane" not in everything(run.documents)
    assert (run.event.format, run.event.error) == ("bedrock_invoke", None)


@every_family
@both_ways
def test_a_block_has_the_shape_of_its_family(family, streams):
    run = reply(BLOCK, family, streams)
    assert run.event.id in joined(run.documents, FAMILIES[family][0])
    assert run.documents[-1]["amazon-bedrock-guardrailAction"] == "INTERVENED"
    assert "jane" not in everything(run.documents)


def test_token_lists_and_traces_go_with_a_redaction():
    listed = [{"generatedToken": {"token": token}} for token in tokens(SENTENCE)]
    body = {
        "completions": [{"data": {"text": SENTENCE, "tokens": listed}}],
        "amazon-bedrock-trace": {"guardrail": {"modelOutput": ["to jane"]}},
    }
    run = exchange(REDACT, INVOKE, {}, JSON, [encoded(body)])
    assert everything(run.documents) == SENTENCE.replace(EMAIL, MASKED)


def test_embeddings_pass_with_their_echo():
    body = encoded({"embeddings": [[0.25, 0.5]], "texts": [EMAIL]})
    assert exchange(BLOCK, INVOKE, {"texts": [EMAIL]}, JSON, [body]).body == body


@pytest.mark.parametrize("body", REQUESTS)
def test_a_request_rule_reads_every_family(body):
    run = Run(policy({"scorer": "pii", "action": "redact", "direction": "request"}), body, INVOKE)
    assert json.loads(run.forwarded) == json.loads(json.dumps(body).replace(EMAIL, MASKED))


def test_odd_shapes_do_not_crash():
    for _, whole, chunk in FAMILIES.values():
        for odd in misshapen(whole):
            assert exchange(REDACT, INVOKE, {}, JSON, [encoded(odd)]).head.status == 200
        for odd in misshapen(chunk or whole):
            assert Run(REDACT, {}, STREAM).begin(EVENTS).feed(aws_chunk(odd)).end().event
    for request in REQUESTS:
        assert all(Run(REDACT, odd, INVOKE).forwarded for odd in misshapen(request))
