"""One exchange in each official SDK, with the reply that a provider would give it.

A reply is one text, or one call of the tool `send`. Each `ask` returns what the SDK made of it:
the text, or the call's arguments.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

import anthropic
import botocore.config
import cohere
import httpx
import httpx2
import ollama
from boto3 import Session
from google import genai

from tests.support import chat, claude, responses
from tests.support import cohere_chat as co
from tests.support.dialects import EVENTS, NDJSON, aws_event, encoded
from tests.support.engine import SSE


class Sdk(NamedTuple):
    """How to call through an SDK, and how its provider answers."""

    ask: Callable
    """Takes the gateway, the prompt, whether to stream, and a JSON schema for the text or None."""
    reply: Callable
    """Takes a text or a call's arguments, and whether to stream. Returns the reply's chunks."""
    stream_type: str = SSE


def _user(content):
    return [{"role": "user", "content": content}]


def ask_chat(gateway, prompt, streams, schema):
    request = {"model": "test", "messages": _user(prompt)}
    if schema:
        form = {"name": "answer", "schema": schema}
        request["response_format"] = {"type": "json_schema", "json_schema": form}
    with gateway.openai() as client:
        if streams:
            with client.chat.completions.stream(**request) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**request).choices[0].message
    return message.content or json.loads(message.tool_calls[0].function.arguments)


def chat_reply(said, streams):
    if isinstance(said, str):
        return chat.frames(chat.tokens(said)) if streams else [chat.completion(said)]
    if not streams:
        return [chat.completion(chat.call(json.dumps(said), "send"))]
    deltas = [chat.call("", "send"), *map(chat.call, chat.tokens(json.dumps(said)))]
    return chat.frames(deltas, "tool_calls")


def ask_responses(gateway, prompt, streams, schema, **request):
    request |= {"model": "test", "input": prompt}
    if schema:
        request["text"] = {"format": {"type": "json_schema", "name": "answer", "schema": schema}}
    with gateway.openai() as client:
        if not streams:
            return _said(client.responses.create(**request).output[0])
        events = list(client.responses.create(**request, stream=True))
    said = _said(events[-1].response.output[0])
    copies = [
        "".join(event.delta for event in events if event.type.endswith(".delta")),
        *(event.text for event in events if event.type == "response.output_text.done"),
        *(event.part.text for event in events if event.type == "response.content_part.done"),
        *(event.arguments for event in events if event.type.endswith("arguments.done")),
    ]
    assert all((copy if isinstance(said, str) else json.loads(copy)) == said for copy in copies)
    assert _said(events[-2].item) == said
    return said


def _said(item):
    return item.content[0].text if item.type == "message" else json.loads(item.arguments)


def responses_reply(said, streams, **beside):
    item = responses.message(said) if isinstance(said, str) else responses.call(said)
    return responses.frames(item, **beside) if streams else [responses.body(item, **beside)]


def create_message(gateway, streams, **request):
    http, url = httpx2.Client(trust_env=False), f"{gateway.url}/mock"
    request |= {"model": "claude-test", "max_tokens": 2000}
    with anthropic.Anthropic(base_url=url, api_key="unused", http_client=http) as client:
        if not streams:
            return client.messages.create(**request)
        with client.messages.stream(**request) as stream:
            return stream.get_final_message()


def ask_anthropic(gateway, prompt, streams, schema):
    form = {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    [block] = create_message(
        gateway, streams, messages=_user(prompt), extra_body=form if schema else None
    ).content
    return block.text if block.type == "text" else block.input


def anthropic_reply(said, streams):
    block = claude.text(said) if isinstance(said, str) else claude.tool_use(said, "send")
    return claude.frames(block) if streams else [claude.message(block)]


def ask_gemini(gateway, prompt, streams, schema):
    config = schema and {"response_mime_type": "application/json", "response_json_schema": schema}
    request = {"model": "test", "contents": prompt, "config": config}
    options = {"base_url": f"{gateway.url}/mock"}
    with genai.Client(vertexai=False, api_key="unused", http_options=options) as client:
        if streams:
            replies = list(client.models.generate_content_stream(**request))
        else:
            replies = [client.models.generate_content(**request)]
    calls = [call for reply in replies for call in reply.function_calls or ()]
    return calls[0].args if calls else "".join(reply.text or "" for reply in replies)


def gemini_reply(said, streams):
    def chunk(part, **beside):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **beside}]}

    if isinstance(said, str):
        parts = [{"text": text} for text in (chat.tokens(said) if streams else [said])]
    else:
        parts = [{"functionCall": {"name": "send", "args": said}}]
    chunks = [*map(chunk, parts[:-1]), chunk(parts[-1], finishReason="STOP")]
    return list(map(chat.event if streams else encoded, chunks))


def ask_cohere(gateway, prompt, streams, schema):
    request = {"model": "test", "messages": _user(prompt)}
    if schema:
        request["response_format"] = {"type": "json_object", "json_schema": schema}
    with httpx.Client(trust_env=False) as http:
        url = f"{gateway.url}/mock"
        client = cohere.ClientV2(api_key="unused", base_url=url, httpx_client=http)
        if not streams:
            message = client.chat(**request).message
            calls = message.tool_calls
            return json.loads(calls[0].function.arguments) if calls else message.content[0].text
        events = list(client.chat_stream(**request))
    calls = [e.delta.message.tool_calls for e in events if e.type == "tool-call-delta"]
    if calls:
        return json.loads("".join(call.function.arguments for call in calls))
    return "".join(e.delta.message.content.text for e in events if e.type == "content-delta")


def cohere_reply(said, streams):
    is_text = isinstance(said, str)
    reply = co.v2_reply(said) if is_text else co.v2_reply(tool_calls=[co.v2_call(said)])
    return co.sse(co.v2_events(reply)) if streams else [encoded(reply)]


def ask_ollama(gateway, prompt, streams, schema):
    client = ollama.Client(f"{gateway.url}/mock", trust_env=False)
    reply = client.chat("test", _user(prompt), stream=streams, format=schema)
    messages = [each.message for each in (reply if streams else [reply])]
    calls = [call for message in messages for call in message.tool_calls or ()]
    return calls[0].function.arguments if calls else "".join(m.content for m in messages)


def ollama_reply(said, streams):
    def line(message, done):
        return {"message": {"role": "assistant", "content": ""} | message, "done": done}

    if isinstance(said, str):
        messages = [{"content": text} for text in (chat.tokens(said) if streams else [said])]
    else:
        messages = [{"tool_calls": [{"function": {"name": "send", "arguments": said}}]}]
    if not streams:
        return [encoded(line(messages[0], True))]
    return co.lines([*(line(message, False) for message in messages), line({}, True)])


def ask_bedrock(gateway, prompt, streams, schema):
    """Signs with SigV4, unless AWS_BEARER_TOKEN_BEDROCK is set, which needs a provider on TLS."""
    session = Session("unused", "unused", region_name="us-east-1")
    config = botocore.config.Config(proxies={"https": gateway.url})
    client = session.client(
        "bedrock-runtime",
        endpoint_url=gateway.provider.url,
        verify=str(gateway.bundle),
        config=config,
    )
    request = {"modelId": "test", "messages": _user([{"text": prompt}])}
    if schema:
        form = {"type": "json_schema", "structure": {"jsonSchema": {"schema": json.dumps(schema)}}}
        request["outputConfig"] = {"textFormat": form}
    if not streams:
        [block] = client.converse(**request)["output"]["message"]["content"]
        return block.get("text") or block["toolUse"]["input"]
    events = client.converse_stream(**request)["stream"]
    deltas = [e["contentBlockDelta"]["delta"] for e in events if "contentBlockDelta" in e]
    if "toolUse" in deltas[0]:
        return json.loads("".join(delta["toolUse"]["input"] for delta in deltas))
    return "".join(delta["text"] for delta in deltas)


def bedrock_reply(said, streams):
    is_text, stop = isinstance(said, str), {"stopReason": "end_turn"}
    call, place = {"toolUseId": "call_1", "name": "send"}, {"contentBlockIndex": 0}
    if not streams:
        block = {"text": said} if is_text else {"toolUse": call | {"input": said}}
        return [encoded({"output": {"message": {"role": "assistant", "content": [block]}}} | stop)]
    events = [aws_event("messageStart", {"role": "assistant"})]
    if is_text:
        deltas = [{"text": text} for text in chat.tokens(said)]
    else:
        events.append(aws_event("contentBlockStart", place | {"start": {"toolUse": call}}))
        deltas = [{"toolUse": {"input": text}} for text in chat.tokens(json.dumps(said))]
    events += [aws_event("contentBlockDelta", place | {"delta": delta}) for delta in deltas]
    return [*events, aws_event("contentBlockStop", place), aws_event("messageStop", stop)]


SDKS = {
    "openai chat": Sdk(ask_chat, chat_reply),
    "openai responses": Sdk(ask_responses, responses_reply),
    "anthropic": Sdk(ask_anthropic, anthropic_reply),
    "google-genai": Sdk(ask_gemini, gemini_reply),
    "cohere": Sdk(ask_cohere, cohere_reply),
    "ollama": Sdk(ask_ollama, ollama_reply, NDJSON),
    "boto3": Sdk(ask_bedrock, bedrock_reply, EVENTS),
}
