import base64
import json

import pytest

from tests.support.chat import tokens
from tests.support.dialects import (
    EMAIL,
    EVENTS,
    MASKED,
    SENTENCE,
    aws_event,
    encoded,
    everything,
    exchange,
    joined,
    misshapen,
    origins,
)
from tests.support.engine import JSON, Run, policy

CLAUDE = "arn:aws:bedrock:us-east-1:0:inference-profile/us.anthropic.claude-test-v1:0"
REDACT, BLOCK = policy("pii redact"), policy("pii block")
HISTORY = {
    "system": [{"text": "Be brief."}],
    "messages": [
        {"role": "user", "content": [{"text": "Who is it?"}]},
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": "1", "name": "find", "input": {}}}],
        },
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "1", "content": [{"json": {"id": EMAIL}}]}}],
        },
    ],
}
TRACE = {"guardrail": {"modelOutput": [EMAIL[:9], EMAIL[9:]]}}


def block(number, deltas, start=None):
    place = {"contentBlockIndex": number}
    return [
        *([("contentBlockStart", place | {"start": start})] if start else []),
        *(("contentBlockDelta", place | {"delta": delta}) for delta in deltas),
        ("contentBlockStop", place),
    ]


def streamed(rules, events, model=CLAUDE, **metadata):
    stop = ("messageStop", {"stopReason": "end_turn"})
    events = [("messageStart", {"role": "assistant"}), *events, stop, ("metadata", metadata)]
    frames = [aws_event(*event) for event in events]
    return exchange(rules, f"/model/{model}/converse-stream", HISTORY, EVENTS, frames)


def buffered(rules, content, **beside):
    body = encoded(
        {"output": {"message": {"content": content}}, "stopReason": "end_turn", **beside}
    )
    return exchange(rules, f"/model/{CLAUDE}/converse", HISTORY, JSON, [body])


def test_blocks_split_by_a_citation_are_one_text():
    before, after = SENTENCE.split("@")
    citation = {"sourceContent": [{"text": "to jane"}]}
    cited = {"citationsContent": {"content": [{"text": f"@{after}"}], "citations": [citation]}}
    events = block(0, [{"text": before}]) + block(
        1, [{"text": f"@{after}"}, {"citation": citation}]
    )
    for run in (buffered(REDACT, [{"text": before}, cited]), streamed(REDACT, events)):
        assert joined(run.documents, "text") == SENTENCE.replace(EMAIL, MASKED)
        assert (run.event.model, origins(run)) == (CLAUDE, {"tool"})


def test_reasoning_is_blocked_if_signed_and_redacted_if_not():
    events = block(0, [{"reasoningContent": {"text": token}} for token in tokens(SENTENCE)])
    whole = {"reasoningContent": {"reasoningText": {"text": SENTENCE, "signature": "c2ln"}}}
    for run in (streamed(REDACT, events), buffered(REDACT, [whole])):
        assert joined(run.documents, "stopReason") == "content_filtered"
        assert "jane" not in everything(run.documents)
    unsigned = streamed(REDACT, events, "us.deepseek.r1-v1:0")
    assert joined(unsigned.documents, "text") == SENTENCE.replace(EMAIL, MASKED)


def test_a_tool_call_is_redacted_or_withheld_whole():
    deltas = [{"toolUse": {"input": token}} for token in tokens(json.dumps({"to": SENTENCE}))]
    events = block(0, deltas, {"toolUse": {"name": "send", "toolUseId": "2"}})
    arguments = json.loads(joined(streamed(REDACT, events).documents, "input"))
    assert arguments == {"to": SENTENCE.replace(EMAIL, MASKED)}
    run = streamed(policy({"scorer": "pii", "action": "block", "tools": ["send"]}), events)
    assert b"toolUse" not in run.body


def test_a_server_tool_result_has_its_channel():
    rules = policy({"scorer": "pii", "action": "redact", "channels": ["tool_result"]})
    content = [{"json": {"type": EMAIL}}]
    events = block(0, [{"toolResult": content}], {"toolResult": {"toolUseId": "2"}})
    for run in (streamed(rules, events), buffered(rules, [{"toolResult": {"content": content}}])):
        assert joined(run.documents, "json", "type") == MASKED


def test_a_trace_cannot_undo_masking():
    events = block(0, [{"text": "Write to {EMAIL}."}])
    for run in (streamed(REDACT, events, trace=TRACE), buffered(REDACT, [], trace=TRACE)):
        assert run.documents[-1]["trace"] == {}
    blocked = streamed(BLOCK, events, trace=TRACE)
    assert joined(blocked.documents, "stopReason") == "content_filtered"


def test_what_a_trace_quotes_of_the_request_is_no_leak():
    trace = {"guardrail": {"inputAssessment": {"g": {"piiEntities": [{"match": EMAIL}]}}}}
    assert buffered(BLOCK, [{"text": "No."}], trace=trace).documents[0]["trace"] == trace


def test_an_exception_passes_and_drops_the_doubtful_tail():
    delta = aws_event("contentBlockDelta", {"delta": {"text": EMAIL[:12]}})
    error = aws_event("throttlingException", {"message": "Busy"}, "exception")
    assert exchange(REDACT, "/model/m/converse-stream", {}, EVENTS, [delta, error]).body == error


def test_reasoning_that_a_block_cut_off_is_removed_from_the_history():
    cut = {"reasoningContent": {"reasoningText": {"text": "I should"}}}
    notice = {"text": BLOCK.notice_for("1")}
    request = {"messages": [{"role": "assistant", "content": [cut, notice]}]}
    run = Run(BLOCK, request, f"/model/{CLAUDE}/converse")
    assert json.loads(run.forwarded)["messages"][0]["content"] == [notice]


@pytest.mark.parametrize(
    ("action", "body"), [("converse", HISTORY), ("count-tokens", {"input": {"converse": HISTORY}})]
)
def test_a_request_rule_reads_tool_results(action, body):
    rule = {"scorer": "pii", "action": "redact", "direction": "request", "tools": ["find"]}
    run = Run(policy(rule), body, f"/model/m/{action}")
    assert json.loads(run.forwarded) == json.loads(json.dumps(body).replace(EMAIL, MASKED))


def test_an_encoded_body_to_count_is_read():
    body = {"input": {"invokeModel": {"body": base64.b64encode(encoded({"a": EMAIL})).decode()}}}
    rules = policy({"scorer": "pii", "action": "redact", "direction": "request"})
    sent = json.loads(Run(rules, body, "/model/m/count-tokens").forwarded)
    assert json.loads(base64.b64decode(sent["input"]["invokeModel"]["body"])) == {"a": MASKED}


def test_odd_shapes_do_not_crash():
    content = [turn["content"][0] for turn in HISTORY["messages"]]
    content.append({"reasoningContent": {"reasoningText": {"text": "a"}}, "citation": {}})
    for odd in misshapen({"content": content, "trace": TRACE}):
        assert buffered(REDACT, odd["content"], trace=odd["trace"]).head.status == 200
    for odd in misshapen(content):
        assert streamed(REDACT, block(0, odd)).head.status == 200
    for request in misshapen(HISTORY):
        assert Run(REDACT, request, "/model/m/converse").forwarded
