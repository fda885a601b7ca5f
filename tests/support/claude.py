"""Building Anthropic replies."""

import json

from tests.support.chat import tokens

PATH = "/v1/messages"
ENVELOPE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-test"}
USAGE = {"input_tokens": 3, "output_tokens": 9}


def request(*messages, **extra):
    messages = list(messages) or [{"role": "user", "content": "Hello"}]
    return {"model": "claude-test", "max_tokens": 100, "messages": messages} | extra


def text(value):
    return {"type": "text", "text": value}


def thinking(value, signature="c2lnbmVk"):
    return {"type": "thinking", "thinking": value, "signature": signature}


def tool_use(arguments, name="lookup", call_id="toolu_1"):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def message(*blocks):
    stop = {"stop_reason": "end_turn", "stop_sequence": None}
    return json.dumps(ENVELOPE | stop | {"content": blocks, "usage": USAGE}).encode()


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def _opening_and_deltas(block):
    match block["type"]:
        case "text":
            return text(""), [{"type": "text_delta", "text": t} for t in tokens(block["text"])]
        case "thinking":
            deltas = [{"type": "thinking_delta", "thinking": t} for t in tokens(block["thinking"])]
            signature = {"type": "signature_delta", "signature": block["signature"]}
            return thinking("", ""), [*deltas, signature]
        case "tool_use":
            parts = tokens(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
            return block | {"input": {}}, deltas
    return block, []


def frames(*blocks):
    events = [event("message_start", message=ENVELOPE | {"content": [], "usage": USAGE})]
    for index, block in enumerate(blocks):
        opening, deltas = _opening_and_deltas(block)
        events.append(event("content_block_start", index=index, content_block=opening))
        events += [event("content_block_delta", index=index, delta=delta) for delta in deltas]
        events.append(event("content_block_stop", index=index))
    stop = event("message_delta", delta={"stop_reason": "end_turn"}, usage=USAGE)
    return [*events, stop, event("message_stop")]
