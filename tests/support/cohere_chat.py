"""Building Cohere chat replies."""

import json

from tests.support import chat

V1_STREAM = "application/stream+json"


def v1_reply(text, calls=(), history=(), **beside):
    said = {"tool_calls": list(calls)} if calls else {}
    turns = [*history, {"role": "CHATBOT", "message": text, **said}]
    reply = {"generation_id": "g1", "text": text, "chat_history": turns, **said}
    return reply | {"finish_reason": "COMPLETE"} | beside


def v1_events(reply):
    calls = reply.get("tool_calls", ())
    events = [{"event_type": "stream-start", "generation_id": "g1"}]
    kind = "tool-calls-chunk" if calls else "text-generation"
    events += [{"event_type": kind, "text": token} for token in chat.tokens(reply["text"])]
    for number, call in enumerate(calls):
        fragments = [{"parameters": token} for token in chat.tokens(json.dumps(call["parameters"]))]
        for delta in ({"name": call["name"]}, *fragments):
            events.append({"event_type": kind, "tool_call_delta": {"index": number, **delta}})
    if calls:
        fields = {"text": reply["text"], "tool_calls": calls}
        events.append({"event_type": "tool-calls-generation", **fields})
    if "citations" in reply:
        events.append({"event_type": "citation-generation", "citations": reply["citations"]})
    return [*events, {"event_type": "stream-end", "finish_reason": "COMPLETE", "response": reply}]


def v2_reply(*texts, **message):
    content = [{"type": "text", "text": text} for text in texts]
    message = {"role": "assistant", "content": content} | message
    return {"id": "c1", "message": message, "finish_reason": "COMPLETE"}


def v2_call(arguments, name="send"):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call_{name}", "type": "function", "function": function}


def v2_events(reply):
    message, events = reply["message"], []

    def add(kind, index=0, **fields):
        events.append({"type": kind, "index": index, "delta": {"message": fields}})

    add("message-start", role="assistant")
    for token in chat.tokens(message.get("tool_plan", "")):
        add("tool-plan-delta", tool_plan=token)
    for number, block in enumerate(message["content"]):
        key = block["type"]
        add("content-start", number, content={"type": key, key: ""})
        for token in chat.tokens(block[key]):
            add("content-delta", number, content={key: token})
        add("content-end", number)
    for number, call in enumerate(message.get("tool_calls", ())):
        opening = call | {"function": call["function"] | {"arguments": ""}}
        add("tool-call-start", number, tool_calls=opening)
        for token in chat.tokens(call["function"]["arguments"]):
            add("tool-call-delta", number, tool_calls={"function": {"arguments": token}})
        add("tool-call-end", number)
    for number, citation in enumerate(message.get("citations", ())):
        add("citation-start", number, citations=citation)
    return [*events, {"type": "message-end", "delta": {"finish_reason": "COMPLETE"}}]


def lines(events):
    return [json.dumps(event).encode() + b"\n" for event in events]


def sse(events):
    return [*(f"event: {e['type']}\n".encode() + chat.event(e) for e in events), chat.DONE]
