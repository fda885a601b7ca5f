import json

import pytest

from tests.support.chat import tokens
from tests.support.dialects import (
    EMAIL,
    MASKED,
    SENTENCE,
    encoded,
    everything,
    exchange,
    joined,
    misshapen,
    origins,
)
from tests.support.engine import JSON, SSE, Run, policy

MODEL = "/v1/projects/p/locations/global/publishers/google/models/gemini-test"
STREAM = f"{MODEL}:streamGenerateContent"
ASK = {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}
REDACT, BLOCK = policy("pii redact"), policy("pii block")
HISTORY = {
    "system_instruction": {"parts": [{"text": "Be brief."}]},
    "contents": [
        {"parts": {"text": "Who is it?"}},
        {"role": "model", "parts": [{"function_call": {"name": "find", "args": {"id": 1}}}]},
        {"parts": [{"function_response": {"name": "find", "response": {"id": EMAIL}}}]},
    ],
}

every_form = pytest.mark.parametrize("form", ["buffered", "sse", "array"])


def chunk(*parts, **beside):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **beside}]}


def sse(chunks):
    return [b"data: %s\r\n\r\n" % encoded(each) for each in chunks]


def reply(rules, form, parts, request=ASK, **beside):
    if form == "buffered":
        body = encoded(chunk(*parts, finishReason="STOP", **beside))
        return exchange(rules, f"{MODEL}:generateContent", request, JSON, [body])
    chunks = [*map(chunk, parts), chunk(finishReason="STOP", **beside)]
    if form == "sse":
        return exchange(rules, STREAM, request, SSE, sse(chunks))
    return exchange(rules, STREAM, request, JSON, [json.dumps(chunks, indent=2).encode()])


def texts(text, **traits):
    return [{"text": token, **traits} for token in tokens(text)]


@every_form
def test_parts_are_one_text_and_empty_parts_keep_their_signature(form):
    run = reply(REDACT, form, [*texts(SENTENCE), {"text": "", "thoughtSignature": "c2ln"}])
    assert joined(run.documents, "text") == SENTENCE.replace(EMAIL, MASKED)
    assert joined(run.documents, "thoughtSignature") == "c2ln"
    assert (run.event.model, run.event.scanned) == ("gemini-test", True)


@every_form
def test_a_block_ends_in_safety(form):
    run = reply(BLOCK, form, texts(SENTENCE))
    assert run.documents[-1]["candidates"][0]["finishReason"] == "SAFETY"
    assert run.event.id in joined(run.documents, "text")
    assert "jane" not in everything(run.documents)


@every_form
@pytest.mark.parametrize(
    ("channel", "parts"),
    [
        ("reasoning", texts(SENTENCE, thought=True)),
        ("tool_call", [{"functionCall": {"name": "send", "args": {"id": EMAIL}}}]),
        ("tool_call", [{"executableCode": {"code": f"send('{EMAIL}')"}}]),
        ("tool_call", [{"toolCall": {"toolType": "SEARCH", "args": {"q": EMAIL}}}]),
        ("tool_result", [{"codeExecutionResult": {"output": EMAIL}}]),
        ("tool_result", [{"toolResponse": {"response": {"type": EMAIL}}}]),
        ("transcript", [{"audioTranscription": part} for part in texts(SENTENCE)]),
    ],
)
def test_each_part_has_its_channel(form, channel, parts):
    own = reply(policy({"scorer": "pii", "action": "redact", "channels": [channel]}), form, parts)
    other = reply(policy({"scorer": "pii", "action": "redact", "channels": ["text"]}), form, parts)
    assert MASKED in everything(own.documents) and "jane" not in everything(own.documents)
    assert EMAIL in everything(other.documents)


def test_a_call_with_streamed_arguments_is_redacted_or_withheld_whole():
    arguments = [
        {"jsonPath": "$.a", "stringValue": t, "willContinue": True} for t in tokens(SENTENCE)
    ]
    calls = [{"name": "send"}, *({"partialArgs": [argument]} for argument in arguments)]
    parts = [{"functionCall": call | {"willContinue": True}} for call in calls]
    parts.append({"functionCall": {}})
    redacted = reply(REDACT, "sse", parts)
    assert joined(redacted.documents, "stringValue") == SENTENCE.replace(EMAIL, MASKED)
    blocked = reply(policy({"scorer": "pii", "action": "block", "tools": ["send"]}), "sse", parts)
    assert b"functionCall" not in blocked.body


@every_form
def test_copies_that_cannot_be_edited_are_blanked(form):
    grounding = {
        "groundingSupports": [{"segment": {"text": "to jane"}}],
        "webSearchQueries": [EMAIL],
    }
    logprobs = {"chosenCandidates": [{"token": token} for token in tokens(SENTENCE)]}
    run = reply(REDACT, form, texts(SENTENCE), groundingMetadata=grounding, logprobsResult=logprobs)
    candidate = run.documents[-1]["candidates"][0]
    assert candidate["groundingMetadata"] == {"groundingSupports": [], "webSearchQueries": [MASKED]}
    assert candidate["logprobsResult"] is None


def test_unknown_fields_are_joined_across_frames():
    run = reply(REDACT, "sse", [{"novel": token} for token in tokens(SENTENCE)])
    assert joined(run.documents, "novel") == SENTENCE.replace(EMAIL, MASKED)


def test_a_finish_reason_in_every_chunk_parts_no_value():
    chunks = sse(chunk(part, finishReason="STOP") for part in texts(SENTENCE))
    run = exchange(REDACT, STREAM, ASK, SSE, chunks)
    assert joined(run.documents, "text") == SENTENCE.replace(EMAIL, MASKED)


def test_a_thought_does_not_hold_the_answer_back():
    parts = [{"text": "think", "thought": True}, *texts("The shop opens at nine. " * 20)]
    run = Run(REDACT, ASK, STREAM).begin(SSE).feed(*sse(map(chunk, parts)))
    assert b"think" in run.body and b"shop" in run.body


def test_a_bare_error_passes_and_drops_the_doubtful_tail():
    error = json.dumps({"error": {"code": 503, "message": "Busy"}}, indent=2).encode()
    run = Run(REDACT, ASK, STREAM).begin(SSE).feed(*sse([chunk({"text": EMAIL[:12]})]), error).end()
    assert run.body == error


def test_a_value_from_a_tool_has_that_origin():
    assert origins(reply(REDACT, "sse", texts(SENTENCE), HISTORY)) == {"tool"}


@pytest.mark.parametrize(
    ("action", "body"),
    [("generateContent", HISTORY), ("countTokens", {"generateContentRequest": HISTORY})],
)
def test_a_request_rule_reads_tool_results(action, body):
    rule = {"scorer": "pii", "action": "redact", "direction": "request", "tools": ["find"]}
    run = Run(policy(rule), body, f"{MODEL}:{action}")
    assert json.loads(run.forwarded) == json.loads(json.dumps(body).replace(EMAIL, MASKED))


def test_odd_shapes_do_not_crash():
    call = {"name": "f", "args": {}, "partialArgs": [{"jsonPath": "$.a", "numberValue": 1}]}
    parts = [
        {"text": "a"},
        {"functionCall": call},
        {"inlineData": {"data": "AA", "mimeType": "audio"}},
    ]
    logprobs = {"chosenCandidates": [{"token": "a"}], "topCandidates": [{"candidates": [{}]}]}
    for document in misshapen(chunk(*parts, index=0, finishReason="STOP", logprobsResult=logprobs)):
        assert exchange(REDACT, STREAM, ASK, SSE, sse([document])).head.status == 200
    for request in misshapen(HISTORY):
        assert Run(REDACT, request, STREAM).forwarded


def test_an_array_whose_first_element_is_dropped_still_parses():
    cut = {"candidates": [{"content": {"parts": [{"text": "4111 1111 1111"}]}}]}
    body = json.dumps([cut, {"error": {"code": 500}}]).encode()
    run = Run(policy("pii redact"), {}, "/v1beta/models/m:streamGenerateContent")
    assert json.loads(run.begin("application/json").feed(body).end().body) == [
        {"error": {"code": 500}}
    ]
