"""google-genai, ollama and boto3, through the running proxy."""

import json
from collections.abc import Callable
from typing import NamedTuple

import botocore.config
import botocore.exceptions
import ollama
import pytest
from boto3 import Session
from google import genai

from gateway.core.limits import Limits
from gateway.wire.formats import format_for
from gateway.wire.request import Request
from tests.support.chat import tokens
from tests.support.dialects import (
    EMAIL,
    EVENTS,
    MASKED,
    NDJSON,
    SENTENCE,
    aws_chunk,
    aws_event,
    encoded,
)
from tests.support.engine import JSON, SSE
from tests.support.provider import Provider
from tests.support.running import Running

FORBIDDEN = "The staff code is SHOPTEST-12345 today."
POLICY = {
    "scorers": {"code": {"type": "regex", "patterns": {"code": r"SHOPTEST-\d+"}}},
    "rules": [
        {"scorer": "pii", "action": "redact"},
        {"scorer": "code", "action": "block", "direction": "both"},
    ],
}


class Way(NamedTuple):
    """How to reach the mock: by base URL, or at its own address through a forward proxy."""

    base_url: str
    endpoint: str
    proxies: dict


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


def running(tmp_path_factory, provider, **extra):
    policy = POLICY | {"upstreams": {"mock": {"url": provider.url}}} | extra
    with Running(tmp_path_factory.mktemp("gateway"), policy) as gateway:
        yield Way(f"{gateway.url}/mock", provider.url, {"http": gateway.url})


@pytest.fixture(scope="module")
def way(tmp_path_factory, provider):
    yield from running(tmp_path_factory, provider)


@pytest.fixture(scope="module")
def error_style_way(tmp_path_factory, provider):
    yield from running(tmp_path_factory, provider, block_style="error")


@pytest.fixture(autouse=True)
def dummy_environment(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def ask_gemini(way, streams, prompt):
    with genai.Client(
        vertexai=False, api_key="unused", http_options={"base_url": way.base_url}
    ) as client:
        chat = client.chats.create(model="test")
        replies = list(chat.send_message_stream(prompt)) if streams else [chat.send_message(prompt)]
    return "".join(r.text or "" for r in replies), replies[-1].candidates[0].finish_reason


def gemini_reply(text, streams):
    def chunk(text, **beside):
        content = {"role": "model", "parts": [{"text": text}]}
        return encoded({"candidates": [{"content": content, **beside}]})

    if not streams:
        return [chunk(text, finishReason="STOP")]
    chunks = [*map(chunk, tokens(text)), chunk("", finishReason="STOP")]
    return [b"data: %s\r\n\r\n" % each for each in chunks]


def ask_ollama(way, streams, prompt):
    reply = ollama.Client(way.base_url).chat(
        "test", [{"role": "user", "content": prompt}], stream=streams
    )
    replies = list(reply) if streams else [reply]
    return "".join(r.message.content for r in replies), replies[-1].done_reason


def ask_ollama_to_generate(way, streams, prompt):
    reply = ollama.Client(way.base_url).generate("test", prompt, stream=streams)
    replies = list(reply) if streams else [reply]
    return "".join(r.response for r in replies), replies[-1].done_reason


def ollama_reply(text, streams):
    def line(text, **beside):
        message = {"role": "assistant", "content": text}
        return encoded({"message": message, **beside}) + b"\n"

    opening = map(line, tokens(text) if streams else ())
    return [*opening, line("" if streams else text, done=True, done_reason="stop")]


def generated_reply(text, streams):
    documents = map(json.loads, ollama_reply(text, streams))
    return [encoded({"response": d.pop("message")["content"]} | d) + b"\n" for d in documents]


def bedrock(way):
    config = botocore.config.Config(proxies=way.proxies)
    session = Session("unused", "unused", region_name="us-east-1")
    return session.client("bedrock-runtime", endpoint_url=way.endpoint, config=config)


def ask_converse(way, streams, prompt):
    request = {"modelId": "test", "messages": [{"role": "user", "content": [{"text": prompt}]}]}
    if not streams:
        reply = bedrock(way).converse(**request)
        return reply["output"]["message"]["content"][0]["text"], reply["stopReason"]
    events = list(bedrock(way).converse_stream(**request)["stream"])
    deltas = [event["contentBlockDelta"] for event in events if "contentBlockDelta" in event]
    return "".join(d["delta"]["text"] for d in deltas), events[-2]["messageStop"]["stopReason"]


def converse_reply(text, streams):
    stop = {"stopReason": "end_turn"}
    if not streams:
        return [encoded({"output": {"message": {"content": [{"text": text}]}}} | stop)]
    place = {"contentBlockIndex": 0}
    return [
        aws_event("messageStart", {"role": "assistant"}),
        *(aws_event("contentBlockDelta", place | {"delta": {"text": t}}) for t in tokens(text)),
        aws_event("contentBlockStop", place),
        aws_event("messageStop", stop),
        aws_event("metadata", {"metrics": {"latencyMs": 1}}),
    ]


def ask_invoke(way, streams, prompt):
    request = {"modelId": "meta.llama-test", "body": json.dumps({"prompt": prompt})}
    if streams:
        events = bedrock(way).invoke_model_with_response_stream(**request)["body"]
        replies = [json.loads(event["chunk"]["bytes"]) for event in events]
    else:
        replies = [json.load(bedrock(way).invoke_model(**request)["body"])]
    return "".join(r["generation"] for r in replies), replies[-1]["stop_reason"]


def invoke_reply(text, streams):
    if not streams:
        return [encoded({"generation": text, "stop_reason": "stop"})]
    chunks = [{"generation": token} for token in tokens(text)]
    return list(map(aws_chunk, [*chunks, {"generation": "", "stop_reason": "stop"}]))


class Sdk(NamedTuple):
    ask: Callable
    reply: Callable
    route: str
    stream_type: str
    filtered: str
    error: type


_AWS = (EVENTS, "content_filtered", botocore.exceptions.ClientError)
_OLLAMA = (NDJSON, "content_filter", ollama.ResponseError)
SDKS = [
    Sdk(ask_gemini, gemini_reply, ":generateContent", SSE, "SAFETY", genai.errors.ClientError),
    Sdk(ask_ollama, ollama_reply, "/api/chat", *_OLLAMA),
    Sdk(ask_ollama_to_generate, generated_reply, "/api/generate", *_OLLAMA),
    Sdk(ask_converse, converse_reply, "/model/m/converse", *_AWS),
    Sdk(ask_invoke, invoke_reply, "/model/m/invoke", *_AWS),
]
pytestmark = [
    pytest.mark.parametrize("sdk", SDKS, ids=lambda sdk: sdk.route),
    pytest.mark.parametrize("streams", [False, True]),
]


def answer(sdk, provider, way, streams, text, between=b""):
    chunks = [between + chunk for chunk in sdk.reply(text, streams)]
    provider.reply(chunks, sdk.stream_type if streams else JSON)
    try:
        return sdk.ask(way, streams, "Hello")
    finally:
        assert len(provider.requests) == 1


def test_clean_redacted_and_blocked(sdk, streams, provider, way):
    assert answer(sdk, provider, way, streams, "We open at nine.")[0] == "We open at nine."
    assert answer(sdk, provider, way, streams, SENTENCE)[0] == SENTENCE.replace(EMAIL, MASKED)
    text, reason = answer(sdk, provider, way, streams, FORBIDDEN)
    assert reason == sdk.filtered and "event" in text and "SHOP" not in text


def test_a_block_as_an_error(sdk, streams, provider, error_style_way):
    with pytest.raises(sdk.error, match="event"):
        answer(sdk, provider, error_style_way, streams, FORBIDDEN)


def test_a_blocked_request_is_an_error(sdk, streams, provider, way):
    provider.reply([])
    with pytest.raises(sdk.error, match="event"):
        sdk.ask(way, streams, FORBIDDEN)
    assert provider.requests == []


def test_the_sdk_ignores_keep_alives(sdk, streams, provider):
    content_type = sdk.stream_type if streams else JSON
    framing = format_for("POST", sdk.route).api.framing(Request(), content_type, Limits())
    assert framing.keep_alive
    direct = Way(provider.url, provider.url, {})
    text, _ = answer(sdk, provider, direct, streams, SENTENCE, framing.keep_alive * 3)
    assert text == SENTENCE
