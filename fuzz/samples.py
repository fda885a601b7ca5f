"""A request and a reply in each format, as documents, and the ways of framing them."""

import json
import re
from base64 import b64encode
from collections.abc import Callable
from typing import Any, NamedTuple

from tests.support import chat, claude, cohere_chat, dialects, interactions, responses
from tests.support.engine import JSON, SSE

TEXT = f"To {dialects.EMAIL} ok"
TOKENS = chat.tokens(TEXT, 8)
ARGUMENTS = {"to": dialects.EMAIL}


class Wrapping(NamedTuple):
    content_type: str
    wrap: Callable[[list[bytes]], list[bytes]]


def _sse(line: bytes) -> bytes:
    named = re.match(rb'\{"type": "([\w.-]+)"', line)
    return (b"event: %s\n" % named[1] if named else b"") + b"data: %s\n\n" % line


def _aws(line: bytes) -> bytes:
    """`{"name": payload}` is an event of that name."""
    name, _, payload = line[2:-1].partition(b'": ')
    return bytes(dialects.frame(dialects.header(":event-type", name.decode("latin-1")), payload))


def _chunk(line: bytes) -> bytes:
    return _aws(b'{"chunk": {"bytes": "%s"}}' % b64encode(line))


WHOLE = Wrapping(JSON, lambda lines: lines[:1])
EVENTS = Wrapping(SSE, lambda lines: [*map(_sse, lines)])
LINES = Wrapping(dialects.NDJSON, lambda lines: [line + b"\n" for line in lines])
V1_LINES = Wrapping(cohere_chat.V1_STREAM, LINES.wrap)
ARRAY = Wrapping(JSON, lambda lines: [b"[%s]" % b",\r\n".join(lines)])
AWS = Wrapping(dialects.EVENTS, lambda lines: [*map(_aws, lines)])
CHUNKS = Wrapping(dialects.EVENTS, lambda lines: [*map(_chunk, lines)])


class Sample(NamedTuple):
    path: str
    wrapping: Wrapping
    request: dict[str, Any]
    reply: list[Any]

    @property
    def lines(self) -> list[bytes]:
        return [each if type(each) is bytes else json.dumps(each).encode() for each in self.reply]


def _data(frames: list[bytes]) -> list[bytes]:
    return [frame.partition(b"data: ")[2].strip() for frame in frames]


def _both(path: str, ask: Any, whole: Any, events: list[Any], how: Wrapping) -> list[Sample]:
    return [
        Sample(path, WHOLE, ask | {"stream": False}, [whole]),
        Sample(path, how, ask | {"stream": True}, events),
    ]


def _openai() -> list[Sample]:
    call = chat.call(json.dumps(ARGUMENTS), "send")
    ask = chat.request([{"type": "text", "text": TEXT}], "Be brief.")
    ask["messages"] += [{"role": "assistant"} | call, {"role": "tool", "content": TEXT}]
    whole = chat.completion({"content": TEXT, "reasoning_content": TEXT} | call)
    calls = [chat.call("", "send"), *map(chat.call, chat.tokens(json.dumps(ARGUMENTS), 12))]
    padded = [{"choices": [{"delta": {"content": t}}], "obfuscation": "a1"} for t in TOKENS]
    items = responses.reasoning("Hm"), responses.message(TEXT), responses.call(ARGUMENTS)
    asked = responses.request([{"role": "user", "content": TEXT}, *items], instructions="Be brief.")
    events = _data(responses.frames(responses.message("a@fastmail.com"), responses.call({})))
    deltas = _data(responses.frames(responses.message(TEXT)))
    texts = [{"choices": [{"index": 0, "text": text}]} for text in (TEXT, *TOKENS)]
    image = {"b64_json": "AAAA", "revised_prompt": TEXT}
    return [
        *_both("/v1/chat/completions", ask, whole, _data(chat.frames([*TOKENS, *calls])), EVENTS),
        Sample("/v1/chat/completions", EVENTS, chat.request(), [*padded, b"[DONE]"]),
        *_both("/v1/responses", asked, responses.body(*items), events, EVENTS),
        Sample("/v1/responses", EVENTS, responses.request(stream=True), deltas),
        *_both("/v1/completions", {"prompt": [TEXT]}, texts[0], [*texts[1:], b"[DONE]"], EVENTS),
        *_both("/v1/images/generations", {"prompt": TEXT}, {"data": [image]}, [image], EVENTS),
        Sample("/v1/embeddings", WHOLE, {"input": [TEXT]}, [{"data": []}]),
    ]


def _anthropic() -> list[Sample]:
    blocks = claude.thinking("Let me see"), claude.text(TEXT), claude.tool_use({"a": 1})
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": [claude.text(TEXT)]}
    turns = {"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}
    ask, events = claude.request(*turns, system="Be brief."), _data(claude.frames(*blocks))
    return [
        *_both(claude.PATH, ask, claude.message(*blocks), events, EVENTS),
        Sample("/model/m/invoke", WHOLE, ask, [claude.message(*blocks)]),
        Sample("/model/m/invoke-with-response-stream", CHUNKS, ask, events),
    ]


def _bedrock() -> list[Sample]:
    content = [{"text": TEXT}, {"toolUse": {"toolUseId": "1", "name": "send", "input": ARGUMENTS}}]
    message = {"role": "assistant", "content": content}
    ask = {"system": [{"text": "Be brief."}], "messages": [message]}
    deltas = [{"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": t}}} for t in TOKENS]
    ending = [{"contentBlockStop": {"contentBlockIndex": 0}}, {"messageStop": {"stopReason": "x"}}]
    llama = [*({"generation": token} for token in TOKENS), {"stop_reason": "stop"}]
    return [
        Sample("/model/m/converse", WHOLE, ask, [{"output": {"message": message}}]),
        Sample("/model/m/converse-stream", AWS, ask, [*deltas, *ending]),
        Sample(
            "/model/m/invoke", WHOLE, {"inputText": TEXT}, [{"results": [{"outputText": TEXT}]}]
        ),
        Sample("/model/m/invoke-with-response-stream", CHUNKS, {"prompt": TEXT}, llama),
    ]


def _gemini() -> list[Sample]:
    parts = [*({"text": t} for t in TOKENS), {"functionCall": {"name": "send", "args": ARGUMENTS}}]
    ask = {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": [{"parts": parts}]}
    whole = {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}
    events: list[Any] = [
        *({"candidates": [{"content": {"parts": [part]}}]} for part in parts),
        whole,
    ]
    counted = [each | {"usageMetadata": {"totalTokenCount": n}} for n, each in enumerate(events, 8)]
    return [
        Sample("/v1/models/m:streamGenerateContent", EVENTS, ask, counted),
        Sample("/v1/models/m:generateContent", WHOLE, ask, [whole]),
        *(Sample("/v1/models/m:streamGenerateContent", h, ask, events) for h in (EVENTS, ARRAY)),
    ]


def _interactions() -> list[Sample]:
    steps = interactions.thought("Hm"), interactions.output(TEXT), interactions.call({"a": 1})
    result = {"type": "function_result", "call_id": "call_1", "result": ARGUMENTS}
    ask = {"model": "m", "system_instruction": "Be brief.", "input": [*steps, result]}
    events = [*interactions.events(*steps, cut=lambda text: chat.tokens(text, 12)), b"[DONE]"]
    return _both(interactions.PATH, ask, interactions.body(*steps), events, EVENTS)


def _generic() -> list[Sample]:
    item = {"type": "function_call", "name": "send", "arguments": json.dumps(ARGUMENTS)}
    ask, whole = {"instructions": "Be brief.", "items": [item]}, {"text": TEXT, "data": [item]}
    events = [*({"type": "text.delta", "delta": token} for token in TOKENS), b"[DONE]"]
    nested = [{"delta": {"content": [{"index": 0, "text": {"value": t}}]}} for t in TOKENS]
    return [
        *_both("/v1/threads/t/runs", ask, whole, events, EVENTS),
        *(Sample("/v1/agents/a/runs", how, ask, nested) for how in (EVENTS, LINES)),
    ]


def _cohere_and_ollama() -> list[Sample]:
    one = cohere_chat.v1_reply(TEXT, [{"name": "send", "parameters": {"a": 1}}])
    two = cohere_chat.v2_reply(TEXT, tool_calls=[cohere_chat.v2_call({"a": 1})])
    ask, done = chat.request(TEXT, "Be brief."), {"done": True}
    said = [{"message": {"content": text}} for text in (TEXT, *TOKENS)]
    made = [{"response": text} for text in (TEXT, *TOKENS)]
    return [
        *_both("/v1/chat", {"message": TEXT}, one, cohere_chat.v1_events(one), V1_LINES),
        *_both("/v2/chat", ask, two, cohere_chat.v2_events(two), EVENTS),
        *_both("/api/chat", ask, said[0] | done, [*said[1:], done], LINES),
        *_both("/api/generate", {"prompt": TEXT}, made[0] | done, [*made[1:], done], LINES),
    ]


SAMPLES = [
    *_openai(),
    *_anthropic(),
    *_bedrock(),
    *_gemini(),
    *_interactions(),
    *_generic(),
    *_cohere_and_ollama(),
]
