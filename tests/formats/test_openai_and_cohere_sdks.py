"""The official SDKs through the running proxy: Responses, legacy completions and Cohere."""

import json
import random

import cohere
import httpx
import openai
import pydantic
import pytest

from tests.support import chat, fakes, responses
from tests.support import cohere_chat as co
from tests.support.provider import Provider
from tests.support.running import Running

RNG = random.Random(7)
EMAIL, KEY = fakes.email(RNG), fakes.openai_key(RNG)
NOTICE = "Withheld."
OPENING = "Here it is, as you asked: "
VALUES = {"clean": "nothing", "redacted": EMAIL, "blocked": KEY}
ASK = responses.request()
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from within the SDKs
outcomes = pytest.mark.parametrize("outcome", VALUES)


class Answer(pydantic.BaseModel):
    value: str


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, provider):
    rules = [{"scorer": "secrets", "action": "block"}, {"scorer": "pii", "action": "redact"}]
    policy = {"upstreams": {"mock": {"url": provider.url}}, "rules": rules, "notice": NOTICE}
    with Running(tmp_path_factory.mktemp("gateway"), policy) as running:
        yield running


@pytest.fixture
def check(provider, outcome):
    def check(text, was_stopped):
        assert len(provider.requests) == 1
        assert was_stopped == (outcome == "blocked")
        if was_stopped:
            released, notice, _ = text.partition(NOTICE)
            assert notice and OPENING.startswith(released.strip())
        else:
            assert text == said(outcome).replace(EMAIL, "[REDACTED:email]")

    return check


def said(outcome):
    return f"{OPENING}{VALUES[outcome]} and so on"


def cohere_client(kind, gateway):
    http = httpx.Client(trust_env=False)
    return kind(api_key="unused", base_url=f"{gateway.url}/mock", httpx_client=http)


@outcomes
@pytest.mark.parametrize("method", ["create", "retrieve", "cancel"])
def test_responses_buffered(gateway, provider, outcome, check, method):
    provider.reply([responses.body(responses.message(said(outcome)))])
    api = gateway.openai().responses
    reply = api.create(**ASK) if method == "create" else getattr(api, method)("resp_1")
    check(reply.output_text, reply.status == "incomplete")


@outcomes
def test_responses_compacted(gateway, provider, outcome, check):
    turn = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}
    provider.reply([responses.body(turn, responses.message(said(outcome)))])
    last = gateway.openai().responses.compact(**ASK).output[-1]
    check(last.content[0].text, last.status == "incomplete")


@outcomes
@pytest.mark.parametrize("way", ["create", "retrieve", "helper"])
def test_responses_streamed(gateway, provider, outcome, check, way):
    provider.stream(responses.frames(responses.reasoning("Hm."), responses.message(said(outcome))))
    api = gateway.openai().responses
    if way == "helper":
        with api.stream(**ASK) as stream:
            events = list(stream)
            if outcome == "blocked":
                with pytest.raises(RuntimeError, match=r"response\.completed"):
                    stream.get_final_response()
            else:
                check(stream.get_final_response().output_text, False)
    elif way == "create":
        events = list(api.create(**ASK, stream=True))
    else:
        events = list(api.retrieve("resp_1", stream=True))
    text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    assert events[-1].response.output_text == text
    check(text, events[-1].type == "response.incomplete")


def test_blocked_structured_output_is_a_refusal(gateway, provider):
    item, api = responses.message(json.dumps({"value": KEY})), gateway.openai().responses
    provider.reply([responses.body(item)])
    parsed = api.parse(**ASK, text_format=Answer)
    provider.stream(responses.frames(item))
    with api.stream(**ASK, text_format=Answer) as stream:
        streamed = list(stream)[-1].response
    assert parsed.output_parsed is None
    assert all(NOTICE in reply.output[-1].content[0].refusal for reply in (parsed, streamed))


def test_an_error_event_raises(tmp_path, provider):
    rules = [{"scorer": "secrets", "action": "block"}]
    policy = {"upstreams": {"mock": {"url": provider.url}}, "rules": rules, "block_style": "error"}
    provider.stream(responses.frames(responses.message(said("blocked"))))
    with Running(tmp_path, policy) as gateway, pytest.raises(openai.APIError) as raised:
        list(gateway.openai().responses.create(**ASK, stream=True))
    assert (raised.value.code, len(provider.requests)) == ("content_blocked", 1)


@outcomes
@pytest.mark.parametrize("stream", [False, True])
def test_completions(gateway, provider, outcome, check, stream):
    def reply(text, finish=None):
        return chat.ENVELOPE | {"choices": [{"index": 0, "text": text, "finish_reason": finish}]}

    if stream:
        chunks = [*map(reply, chat.tokens(said(outcome))), reply("", "stop")]
        provider.stream([*map(chat.event, chunks), chat.DONE])
    else:
        provider.reply([json.dumps(reply(said(outcome), "stop")).encode()])
    got = gateway.openai().completions.create(model="m", prompt="Hello", stream=stream)
    choices = [part.choices[0] for part in (got if stream else [got])]
    check("".join(c.text for c in choices), choices[-1].finish_reason == "content_filter")


@outcomes
def test_cohere_v1(gateway, provider, outcome, check):
    client, reply = cohere_client(cohere.Client, gateway), co.v1_reply(said(outcome))
    provider.reply([json.dumps(reply).encode()])
    got = client.chat(message="Hello")
    check(got.text, got.finish_reason == "ERROR_TOXIC")
    provider.reply([b" " + line for line in co.lines(co.v1_events(reply))], co.V1_STREAM)
    events = list(client.chat_stream(message="Hello"))
    text = "".join(event.text for event in events if event.event_type == "text-generation")
    assert events[-1].response.text == text
    check(text, events[-1].finish_reason == "ERROR_TOXIC")


@outcomes
def test_cohere_v2(gateway, provider, outcome, check):
    client, reply = cohere_client(cohere.ClientV2, gateway), co.v2_reply(said(outcome))
    provider.reply([json.dumps(reply).encode()])
    got = client.chat(**chat.request())
    check(got.message.content[0].text, got.finish_reason == "ERROR")
    provider.stream([b": keep-alive\n\n" + frame for frame in co.sse(co.v2_events(reply))])
    events = list(client.chat_stream(**chat.request()))
    text = "".join(e.delta.message.content.text for e in events if e.type == "content-delta")
    check(text, events[-1].delta.finish_reason == "ERROR")
