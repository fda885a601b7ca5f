"""The Responses API through the engine."""

import json
import random

import pytest

from gateway.wire.formats import format_for
from tests.support import chat, corpus, fakes, responses
from tests.support.engine import JSON, SSE, Run, policy
from tests.support.oddities import variants
from tests.support.responses import call, message, reasoning

EMAIL = fakes.email(random.Random(3))
MASK = "[REDACTED:email]"
REDACT, BLOCK = policy("pii redact"), policy("pii block")
PATH = "/v1/responses"
SCHEMA = {"format": {"type": "json_schema", "name": "answer", "schema": {}}}
SEARCH = {"id": "ws_1", "type": "web_search_call", "action": {"query": f"who is {EMAIL}"}}
MCP = {"id": "mcp_1", "type": "mcp_call", "name": "look", "output": f"Found {EMAIL}"}
ITEMS = {
    "text": message(f"Mail {EMAIL} now"),
    "reasoning": reasoning(f"Mail {EMAIL} now"),
    "tool_call": call({"to": EMAIL}),
    "tool_result": MCP,
}


def streamed(rules, frames, request=None):
    return Run(rules, request or responses.request(), PATH).begin(SSE).feed(*frames).end()


def buffered(rules, body, request=None):
    return Run(rules, request or responses.request(), PATH).begin(JSON).feed(body).end()


def final(run):
    return chat.documents(run.body)[-1]["response"]


def everything(run):
    return "\n".join(corpus.joined_strings(chat.documents(run.body)).values())


@pytest.mark.parametrize("deltas", [True, False])
@pytest.mark.parametrize("item", [*ITEMS.values(), SEARCH])
def test_every_copy_is_redacted_as_the_buffered_reply_is(item, deltas):
    run = streamed(REDACT, responses.frames(item, deltas=deltas))
    assert EMAIL not in everything(run)
    expected = json.loads(json.dumps(item).replace(EMAIL, MASK))
    assert final(run)["output"] == [expected]
    assert json.loads(buffered(REDACT, responses.body(item)).body)["output"] == [expected]


@pytest.mark.parametrize("channel", ITEMS)
def test_text_and_its_copies_stay_in_their_channel(channel):
    rules = policy({"scorer": "pii", "action": "redact", "channels": [channel]})
    for name, item in ITEMS.items():
        frames = responses.frames(item)
        run = streamed(rules, frames)
        assert (run.body == b"".join(frames)) == (name != channel)
        assert (EMAIL in everything(run)) == (name != channel)


def test_a_value_split_between_parts_is_gone_from_each_copy():
    run = streamed(REDACT, responses.frames(message(f"Mail {EMAIL[:9]}", f"{EMAIL[9:]} now")))
    assert [part["text"] for part in final(run)["output"][0]["content"]] == [f"Mail {MASK}", " now"]
    assert EMAIL[:9].encode() not in run.body and EMAIL[9:].encode() not in run.body


@pytest.mark.parametrize("deltas", [True, False])
def test_what_the_model_said_counts_once(deltas):
    items = reasoning("Think."), message("One ", "two."), call({"a": 1})
    run = streamed(REDACT, responses.frames(*items, deltas=deltas))
    assert run.event.excerpt == buffered(REDACT, responses.body(*items)).event.excerpt
    assert run.event.excerpt.count("One two.") == 1


def test_text_that_only_the_final_event_has_is_what_the_model_said():
    events = responses.events(message("I'm sorry, but I can't help with that."))
    run = streamed(policy("refusal log"), responses.encode([events[0], events[-1]]))
    assert run.event.action == "log"


def test_a_finished_item_leaves_before_the_stream_ends():
    frames = responses.frames(reasoning("Think of word"), call({"a": 1}), message("Last word"))
    run = Run(BLOCK, responses.request(), PATH).begin(SSE).feed(*frames[:-1])
    assert run.body == b"".join(frames[:-1])


def test_a_blocked_call_is_never_begun_and_sequence_numbers_go_on():
    run = streamed(BLOCK, responses.frames(message("Sending."), call({"a": "b" * 99, "to": EMAIL})))
    assert b"function_call" not in run.body
    numbers = [event["sequence_number"] for event in chat.documents(run.body)]
    assert numbers == list(range(len(numbers)))
    kept, notice = (item["content"][0]["text"] for item in final(run)["output"])
    assert kept == "Sending." and run.event.id in notice


def test_a_rule_can_name_its_tools():
    rules = policy({"scorer": "pii", "action": "redact", "tools": ["send"]})
    run = streamed(rules, responses.frames(call({"to": EMAIL}), call({"to": EMAIL}, "save")))
    assert [json.loads(item["arguments"])["to"] for item in final(run)["output"]] == [MASK, EMAIL]


def test_structured_output_is_read_as_json_even_when_fetched_later():
    escaped = json.dumps({"to": EMAIL}).replace("@", "\\u0040")
    run = Run(REDACT, b"", f"{PATH}/resp_1", method="GET").begin(JSON)
    run.feed(responses.body(message(escaped), text=SCHEMA)).end()
    assert json.loads(json.loads(run.body)["output"][0]["content"][0]["text"]) == {"to": MASK}


def test_a_resumed_stream_is_guarded_and_keeps_its_numbering():
    frames = responses.encode(responses.events(message(f"Well then, {EMAIL} it is"))[3:], first=40)
    run = Run(BLOCK, b"", f"{PATH}/resp_1", method="GET").begin(SSE).feed(*frames).end()
    numbers = [event["sequence_number"] for event in chat.documents(run.body)]
    assert numbers == list(range(40, 40 + len(numbers)))
    assert final(run)["status"] == "incomplete" and EMAIL[:6] not in everything(run)


def test_logprobs_and_offsets_do_not_outlive_a_redaction():
    text = f"Mail {EMAIL} now"
    tokens = [{"token": token, "bytes": list(token.encode())} for token in chat.tokens(text)]
    cited = {"type": "url_citation", "title": f"On {EMAIL}", "start_index": 30, "end_index": 33}
    events = responses.events(message(text, logprobs=tokens, annotations=[cited]))
    deltas = (fields for kind, fields in events if kind == "output_text.delta")
    for fields, token in zip(deltas, tokens, strict=True):
        fields["logprobs"] = [token]
    run = streamed(REDACT, responses.encode(events))
    (part,) = final(run)["output"][0]["content"]
    assert part["logprobs"] == [] and EMAIL[3:11] not in everything(run)
    assert part["annotations"] == [
        cited | {"title": f"On {MASK}", "start_index": 0, "end_index": 0}
    ]


@pytest.mark.parametrize(
    "family", ["novel", "shell_call_command", "custom_tool_call_input", "audio.transcript"]
)
def test_deltas_of_any_kind_are_joined(family):
    first, last = responses.events()
    deltas = [(f"{family}.delta", {"output_index": 0, "delta": t}) for t in chat.tokens(EMAIL)]
    run = streamed(REDACT, responses.encode([first, *deltas, last]))
    assert "".join(event.get("delta", "") for event in chat.documents(run.body)) == MASK


def test_a_failed_response_does_not_repeat_a_doubtful_tail():
    cut = message(f"Mail {EMAIL[:-4]}")
    events = [e for e in responses.events(cut)[:-1] if not e[0].endswith(".done")]
    failed = ("failed", {"response": responses.response(cut, status="failed")})
    assert EMAIL[:-4] not in everything(streamed(REDACT, responses.encode([*events, failed])))


def test_echoes_are_no_leak_but_are_masked_beside_one():
    echoes = {"instructions": f"{chat.PROMPT} {EMAIL}", "tools": [{"description": EMAIL}]}
    request, rules = responses.request(**echoes), policy("pii redact", "prompt_leak block")
    frames = responses.frames(message("Hello."), **echoes)
    assert streamed(rules, frames, request).body == b"".join(frames)
    run = buffered(rules, responses.body(message(EMAIL), **echoes), request)
    assert run.event.action == "redact" and EMAIL not in everything(run)


@pytest.mark.parametrize(
    "reply",
    [
        responses.body(status="incomplete", incomplete_details={"reason": "content_filter"}),
        responses.body(message() | {"content": [{"type": "refusal", "refusal": "No."}]}),
    ],
)
def test_the_providers_own_refusal_counts(reply):
    assert buffered(policy("refusal log"), reply).event.action == "log"


@pytest.mark.parametrize(
    ("origin", "item"),
    [
        ("system", {"role": "developer", "content": EMAIL}),
        ("user", {"role": "user", "content": [{"type": "input_text", "text": EMAIL}]}),
        ("tool", {"type": "function_call_output", "call_id": "c", "output": EMAIL}),
        ("tool", MCP),
        ("model", call({"to": EMAIL})),
        ("model", reasoning(EMAIL)),
    ],
)
def test_origins(origin, item):
    run = buffered(REDACT, responses.body(message(EMAIL)), responses.request([item]))
    assert {span.origin for score in run.event.scores for span in score.spans} == {origin}


@pytest.mark.parametrize("path", [PATH, f"{PATH}/compact", f"{PATH}/input_tokens"])
def test_a_request_rule_finds_the_result_of_a_named_tool(path):
    rule = {"scorer": "pii", "action": "redact", "direction": "request", "tools": ["send"]}
    results = [
        {"type": "function_call_output", "call_id": f"call_{name}", "output": EMAIL}
        for name in ("send", "save")
    ]
    run = Run(policy(rule), responses.request([call({}), call({}, "save"), *results]), path)
    assert [item["output"] for item in json.loads(run.forwarded)["input"][2:]] == [MASK, EMAIL]


@pytest.mark.parametrize("stored", ["previous_response_id", "conversation", "prompt"])
def test_a_stored_prompt_is_known_to_be_out_of_sight(stored):
    api = format_for("POST", PATH).api
    assert api.read_request(responses.request(**{stored: "x"}), PATH).hidden_prompt
    assert not api.read_request(responses.request(), PATH).hidden_prompt


def test_odd_shapes_are_scanned_or_refused():
    items = [message(EMAIL, logprobs=[{"token": "a", "bytes": [97]}]), call({}), MCP]
    for request in variants(responses.request(items, text=SCHEMA, prompt={"variables": {}})):
        assert Run(REDACT, request, PATH).forwarded
    events = responses.events(*items)
    for place, (kind, fields) in enumerate(events):
        for odd in variants(fields):
            run = streamed(BLOCK, responses.encode([*events[:place], (kind, odd), events[-1]]))
            assert (run.head.status, run.closed.cut) == (200, False)
