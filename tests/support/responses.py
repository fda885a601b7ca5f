"""Building Responses API replies."""

import json

from tests.support import chat

ENVELOPE = {"id": "resp_1", "object": "response", "created_at": 1, "model": "test-model"}


def request(input="Hello", **extra):
    return {"model": "test-model", "input": input} | extra


def message(*texts, **beside):
    parts = [{"type": "output_text", "text": text, "annotations": []} | beside for text in texts]
    return {"id": "msg_1", "type": "message", "role": "assistant", "content": parts}


def reasoning(text):
    return {"id": "rs_1", "type": "reasoning", "summary": [{"type": "summary_text", "text": text}]}


def call(arguments, name="send"):
    fields = {"call_id": f"call_{name}", "name": name, "arguments": json.dumps(arguments)}
    return {"id": f"fc_{name}", "type": "function_call", **fields}


def response(*items, **beside):
    return ENVELOPE | {"status": "completed", "output": list(items)} | beside


def body(*items, **beside):
    return json.dumps(response(*items, **beside)).encode()


def _text_events(family, key, text, deltas, **where):
    for token in chat.tokens(text) if deltas else ():
        yield f"{family}.delta", {"delta": token, **where}
    yield f"{family}.done", {key: text, **where}


def _item_events(item, deltas):
    blanks = {"content": [], "summary": [], "arguments": ""}
    yield "output_item.added", {"item": {key: blanks.get(key, item[key]) for key in item}}
    for key, part_family, family in (
        ("content", "content_part", "output_text"),
        ("summary", "reasoning_summary_part", "reasoning_summary_text"),
    ):
        for number, part in enumerate(item.get(key, ())):
            where = {f"{key}_index": number}
            empty = {"type": part["type"], "text": "", "annotations": []}
            yield f"{part_family}.added", {"part": empty, **where}
            yield from _text_events(family, "text", part["text"], deltas, **where)
            yield f"{part_family}.done", {"part": part, **where}
    if "arguments" in item:
        yield from _text_events("function_call_arguments", "arguments", item["arguments"], deltas)
    yield "output_item.done", {"item": item}


def events(*items, deltas=True, **beside):
    found = [("created", {"response": response(status="in_progress", **beside)})]
    for position, item in enumerate(items):
        where = {"output_index": position, "item_id": item["id"]}
        found += [(kind, where | fields) for kind, fields in _item_events(item, deltas)]
    return [*found, ("completed", {"response": response(*items, **beside)})]


def encode(events, first=0):
    return [
        b"event: response.%s\n" % kind.encode()
        + chat.event({"type": f"response.{kind}", "sequence_number": number, **fields})
        for number, (kind, fields) in enumerate(events, first)
    ]


def frames(*items, **options):
    return encode(events(*items, **options))
