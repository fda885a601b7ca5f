"""Gemini's Interactions API: with google-genai through the proxy, and through the engine."""

import json
import random
import re

import pytest
from google import genai

from gateway.wire.content import FrameContent
from gateway.wire.formats.gemini_interactions import GeminiInteractions
from tests.support import fakes
from tests.support.dialects import (
    EMAIL,
    MASKED,
    encoded,
    everything,
    exchange,
    joined,
    misshapen,
    origins,
)
from tests.support.engine import JSON, SSE, Run, policy
from tests.support.interactions import (
    ID,
    PATH,
    SIGNATURE,
    body,
    call,
    events,
    frames,
    output,
    text,
    thought,
)
from tests.support.provider import Provider
from tests.support.running import Running

KEY = fakes.openai_key(random.Random(16))
DOOR = "door-7Q4Z9k"
ASK = {"model": "gemini-test", "input": "Hello"}
AS_JSON = {"type": "text", "mime_type": "application/json", "schema": {"type": "object"}}
REDACT, BLOCK = policy("pii redact"), policy("pii block")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
both_ways = pytest.mark.parametrize("streams", [False, True], ids=["buffered", "streamed"])


class App:
    """An app on the SDK, with the gateway and the mock provider behind it."""

    def __init__(self, gateway, provider):
        self.gateway, self.provider = gateway, provider
        self.ids = []
        hooks = {"response": [lambda reply: self.ids.append(reply.headers["x-scoregate-id"])]}
        options = {"trust_env": False, "event_hooks": hooks}
        http = {"base_url": f"{gateway.url}/mock", "client_args": options}
        self.client = genai.Client(api_key="unused", http_options=http)
        self.api = self.client.interactions

    def script(self, streams, *steps, **fields):
        """`steps` may be one function of the request that the provider got."""

        def chunks(seen):
            made = steps[0](seen) if callable(steps[0]) else steps
            return frames(events(*made, **fields)) if streams else [encoded(body(*made, **fields))]

        self.provider.reply(chunks, SSE if streams else JSON)

    def ask(self, streams, *steps, reply_id=ID, **request):
        self.script(streams, *steps, id=reply_id)
        return Got(self.api.create(stream=streams, **ASK | request), streams)

    @property
    def event(self):
        return self.gateway.event(self.ids[-1])


class Got:
    """What the SDK gave the app."""

    def __init__(self, reply, streams):
        self.events = list(reply) if streams else [reply]
        self.documents = [each.model_dump(mode="json", exclude_none=True) for each in self.events]
        assert "UNKNOWN" not in str(self.documents)
        self.final = self.events[-1].interaction if streams else reply
        if streams:
            deltas = [each.delta for each in self.events if each.event_type == "step.delta"]
            self.text = "".join(delta.text for delta in deltas if delta.type == "text")
            parts = (delta.arguments for delta in deltas if delta.type == "arguments_delta")
            self.arguments = json.loads("".join(parts) or "null")
        else:
            outputs = (step for step in reply.steps if step.type == "model_output")
            self.text = "".join(part.text for step in outputs for part in step.content)
            calls = (step.arguments for step in reply.steps if step.type == "function_call")
            self.arguments = next(calls, None)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    codes = {"door": r"door-\w{6}", "gate": r"gate-\w{6}"}
    rules = [
        {"scorer": "pii", "action": "redact"},
        {"scorer": "secrets", "action": "block", "direction": "both"},
        {"scorer": "door", "action": "pseudonymize"},
        {"scorer": "gate", "action": "log"},
    ]
    scorers = {name: {"type": "regex", "patterns": {name: code}} for name, code in codes.items()}
    with Provider() as provider:
        settings = {"upstreams": {"mock": {"url": provider.url}}, "scorers": scorers}
        with Running(tmp_path_factory.mktemp("gateway"), settings | {"rules": rules}) as gateway:
            yield App(gateway, provider)


@both_ways
def test_text_thoughts_and_calls_are_redacted(app, streams):
    got = app.ask(streams, thought(f"Try {EMAIL}"), output(f"Mail {EMAIL}."), call({"id": EMAIL}))
    assert (got.text, got.arguments) == (f"Mail {MASKED}.", {"id": MASKED})
    assert "jane" not in everything(got.documents)
    assert got.final.steps[0].signature == SIGNATURE
    assert got.final.steps[1].content[0].text == got.text
    assert (app.event["format"], app.event["model"]) == ("gemini_interactions", "gemini-test")


@both_ways
def test_a_logged_value_is_delivered(app, streams):
    assert app.ask(streams, output("Use gate-123abc")).text == "Use gate-123abc"
    assert app.event["escaped"]


@both_ways
@pytest.mark.parametrize("leak", [output(f"Use {KEY} now"), thought(KEY), call({"key": KEY})])
def test_a_block_is_an_incomplete_interaction(app, streams, leak):
    got = app.ask(streams, leak)
    assert (got.final.id, got.final.status, got.arguments) == (ID, "incomplete", None)
    assert app.ids[-1] in got.text and KEY[:12] not in everything(got.documents)
    kinds = [each.get("event_type") for each in got.documents]
    assert kinds.count("step.start") == kinds.count("step.stop")
    assert len(app.provider.requests) == 1


@both_ways
def test_the_notice_is_not_passed_off_as_structured_output(app, streams):
    got = app.ask(streams, output(json.dumps({"key": KEY})), response_format=AS_JSON)
    assert "blocked" not in got.text and app.ids[-1] in joined(got.documents, "message")
    got = app.ask(streams, output('{"to": "jane.doe\\u0040fastmail.com"}'), response_format=AS_JSON)
    assert json.loads(got.text) == {"to": MASKED}


def test_a_blocked_request_raises(app):
    with pytest.raises(Exception, match="secrets") as raised:
        app.ask(False, output("Hi"), input=f"Use {KEY}")
    assert (raised.value.status_code, app.provider.requests) == (403, [])


@pytest.mark.parametrize("how", ["get", "stream", "cancel"])
def test_a_stored_interaction_is_read(app, how):
    app.script(how == "stream", output(f"Mail {EMAIL}."))
    reply = app.api.cancel(ID) if how == "cancel" else app.api.get(ID, stream=how == "stream")
    assert Got(reply, how == "stream").text == f"Mail {MASKED}."


@both_ways
def test_a_stand_in_is_restored_along_a_chain_and_nowhere_else(app, streams):
    shown = []

    def repeat(seen):
        assert DOOR.encode() not in seen.body
        shown.extend(re.findall(r"The code is (\S+) today", seen.body.decode()))
        return thought(shown[0]), output(f"Use {shown[0]}."), call({"code": shown[0]})

    one, two = f"first{streams}", f"second{streams}"
    first = app.ask(streams, repeat, reply_id=one, input=f"The code is {DOOR} today")
    conversation = app.event["conversation"]
    assert first.final.steps[0].summary[0].text == shown[0]
    second = app.ask(streams, repeat, reply_id=two, previous_interaction_id=one)
    assert app.event["conversation"] == conversation
    app.script(streams, repeat, id=two)
    fetched = Got(app.api.get(two, stream=streams), streams)
    for got in (first, second, fetched):
        assert (got.text, got.arguments) == (f"Use {DOOR}.", {"code": DOOR})
        assert got.final.steps[2].arguments == {"code": DOOR}
    assert app.ask(streams, output(shown[0]), previous_interaction_id="other").text == shown[0]
    app.ask(streams, repeat, reply_id="unkept", input=f"The code is {DOOR} today", store=False)
    assert app.ask(streams, output(shown[0]), previous_interaction_id="unkept").text == shown[0]
    assert DOOR.encode() not in app.gateway.everything_kept()


def streamed(rules, documents, request=ASK):
    return exchange(rules, PATH, request | {"stream": True}, SSE, frames(documents))


def buffered(rules, document, request=ASK):
    return exchange(rules, PATH, request, JSON, [encoded(document)])


@pytest.mark.parametrize("step", [output(f"To {EMAIL} ok"), thought(EMAIL), call({"to": EMAIL})])
def test_a_value_cut_anywhere_is_stopped(step):
    for at in range(1, len(EMAIL) + 9):
        stream = events(step, cut=lambda words, at=at: [words[:at], words[at:]])
        redacted, blocked = streamed(REDACT, stream), streamed(BLOCK, stream)
        assert MASKED in everything(redacted.documents)
        assert blocked.documents[-1]["interaction"]["status"] == "incomplete"
        for run in (redacted, blocked):
            assert not re.search(rb"jan|fastm|\.com\b", run.body) and not run.event.escaped


def test_bytes_cut_anywhere_give_the_same_stream():
    whole = b"".join(frames(events(output(f"To {EMAIL}"), cut=lambda s: [s[:9], s[9:]])))
    expected = Run(REDACT, ASK, PATH).begin().feed(whole).end().body
    assert MASKED.encode() in expected
    for at in range(1, len(whole), 3):
        assert Run(REDACT, ASK, PATH).begin().feed(whole[:at], whole[at:]).end().body == expected


def test_a_value_split_around_other_steps_is_one_text():
    steps = output(f"Use {KEY[:20]}"), thought("Hm"), call({}), output(f"{KEY[20:]} now")
    rules = policy("secrets redact")
    for run in (streamed(rules, events(*steps)), buffered(rules, body(*steps))):
        assert KEY[8:16].encode() not in run.body and KEY[-8:].encode() not in run.body


def test_a_clean_stream_leaves_unchanged_and_does_not_wait_for_its_end():
    sent = frames(events(thought("Hm."), call({"a": 1}), output("One! Two! Three! Four!")))
    run = Run(REDACT, ASK, PATH).begin().feed(*sent[:-4])
    assert run.body.startswith(b"".join(sent[:-6]))
    assert run.feed(*sent[-4:]).end().body == b"".join(sent)


def test_a_resumed_stream_can_begin_inside_a_call():
    run = streamed(REDACT, events(call({"to": EMAIL}))[2:-1])
    assert json.loads(joined(run.documents, "arguments")) == {"to": MASKED}


@pytest.mark.parametrize("kind", ["call", "result"])
def test_a_built_in_tool_is_named_by_its_type(kind):
    payload = {"arguments": {"code": EMAIL}} if kind == "call" else {"result": EMAIL}
    step = {"type": f"code_execution_{kind}", "id": "1"} | payload
    for tool, action in (("code_execution", "redact"), ("other", "pass")):
        rules = policy({"scorer": "pii", "action": "redact", "tools": [tool]})
        for run in (streamed(rules, events(step)), buffered(rules, body(step))):
            assert (run.event.action, EMAIL.encode() in run.body) == (action, action == "pass")


def test_the_request_in_a_reply_is_no_leak():
    asked = {"type": "user_input", "content": [text(EMAIL)]}
    reply = body(asked, output("Done"), system_instruction=EMAIL, input=[text(EMAIL)])
    assert buffered(BLOCK, reply).event.action == "pass"


def test_the_first_schema_is_read_and_blocked_in_its_own_shape():
    reply = {"id": ID, "status": "completed", "outputs": [text(EMAIL[:9]), text(EMAIL[9:])]}
    assert joined(buffered(REDACT, reply).documents, "text") == MASKED
    assert "blocked" in buffered(BLOCK, reply).documents[0]["outputs"][0]["text"]
    deltas = [{"event_type": "content.delta", "index": 0, "delta": t} for t in reply["outputs"]]
    assert joined(streamed(REDACT, deltas).documents, "text") == MASKED
    assert streamed(BLOCK, deltas).documents[-1]["event_type"] == "interaction.complete"


def test_a_redaction_drops_a_transcripts_words():
    words = [{"type": "word_info", "text": word} for word in EMAIL.split("@")]
    run = buffered(REDACT, body(output(text(EMAIL) | {"annotations": words})))
    assert run.documents[0]["steps"][0]["content"] == [text(MASKED) | {"annotations": []}]


def test_an_error_ending_is_an_error_event():
    run = streamed(policy("pii block", block_style="error"), events(output(EMAIL)))
    assert run.documents[-1]["event_type"] == "error"
    assert run.event.id in run.documents[-1]["error"]["message"]


def test_files_are_attached_once_and_are_not_text():
    image = {"type": "image", "mime_type": "image/png", "data": "AAAA"}
    speech = {"type": "audio", "mime_type": "audio/l16", "sample_rate": 8000, "data": "AAAA"}
    reader = GeminiInteractions(GeminiInteractions.read_request(dict(ASK), PATH), streams=True)
    out = FrameContent()
    for event in json.loads(json.dumps(events(output(image, speech, speech)))):
        reader.read_frame(event, None, out)
    assert [found.mime for found in out.attachments] == ["image/png", *["audio/l16;rate=8000"] * 2]
    assert out.attachments[1].source == out.attachments[2].source
    assert not any(getattr(item, "text", "") for item in out.items)


@pytest.mark.parametrize("result", [EMAIL, {"id": EMAIL}, [text(EMAIL)], [{"name": EMAIL}]])
def test_a_request_rule_reads_a_tools_result(result):
    answer = {"type": "function_result", "call_id": "call_1", "result": result}
    request = ASK | {"input": [call({}, "find"), answer]}
    rule = {"scorer": "pii", "action": "redact", "direction": "request", "tools": ["find"]}
    assert Run(policy(rule), request, PATH).forwarded.count(MASKED.encode()) == 1
    assert origins(buffered(REDACT, body(output(EMAIL)), request)) == {"tool"}


def test_a_request_is_read_as_turns():
    picture = {"type": "image", "data": "AAAA", "mime_type": "image/png"}
    steps = [{"type": "user_input", "content": [text("Hi"), picture]}, output("Yes?"), text("Go")]
    request = {"system_instruction": "Be brief.", "input": steps}
    read = GeminiInteractions.read_request(request, PATH)
    turns = [(turn.role, turn.text) for turn in read.conversation.turns]
    assert turns == [("system", "Be brief."), ("user", "Hi"), ("assistant", "Yes?"), ("user", "Go")]
    assert read.hidden_prompt is None
    assert GeminiInteractions.read_request({"previous_interaction_id": ID}, PATH).hidden_prompt


def test_values_of_the_wrong_type_break_nothing():
    result = {"type": "function_result", "call_id": "call_1", "result": [text("a")]}
    steps = [thought("a"), output(text("a") | {"annotations": [{}]}), call({"a": 1}), result]
    for document in misshapen(body(*steps)):
        assert buffered(REDACT, document).event.scanned, document
    for request in misshapen({"input": steps, "response_format": AS_JSON}):
        assert Run(REDACT, request, PATH).forwarded, request
