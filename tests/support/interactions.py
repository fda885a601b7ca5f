"""Replies of Gemini's Interactions API, written from the SDK's types."""

import json

from tests.support.chat import tokens

PATH = "/v1beta/interactions"
ID = "v1_ChdpbnRlcmFjdGlvbg"
SIGNATURE = "c2lnbmF0dXJl"


def text(words):
    return {"type": "text", "text": words}


def output(*content):
    parts = [text(part) if type(part) is str else part for part in content]
    return {"type": "model_output", "content": parts}


def thought(words):
    return {"type": "thought", "summary": [text(words)], "signature": SIGNATURE}


def call(arguments, name="send"):
    return {"type": "function_call", "id": "call_1", "name": name, "arguments": arguments}


def body(*steps, **fields):
    head = {"id": ID, "object": "interaction", "model": "gemini-test", "status": "completed"}
    return head | {"usage": {"total_tokens": 9}, "steps": list(steps)} | fields


def _start_and_deltas(step, cut):
    kind = step["type"]
    if kind == "model_output":
        parts = (map(text, cut(p["text"])) if "text" in p else [p] for p in step["content"])
        return {"type": kind}, [delta for part in parts for delta in part]
    if kind == "thought":
        pieces = cut(step["summary"][0]["text"])
        deltas = [{"type": "thought_summary", "content": text(piece)} for piece in pieces]
        return {"type": kind}, [*deltas, {"type": "thought_signature", "signature": SIGNATURE}]
    if kind == "function_call":
        pieces = cut(json.dumps(step["arguments"]))
        deltas = [{"type": "arguments_delta", "arguments": piece} for piece in pieces]
        return step | {"arguments": {}}, deltas
    ids = {key: step[key] for key in ("type", "id", "call_id") if key in step}
    return ids, [{key: step[key] for key in step if key not in ("id", "call_id")}]


def events(*steps, cut=tokens, **fields):
    """A stream of the steps, whose last event repeats them. `cut` splits a text into deltas."""
    opening = body(**fields) | {"status": "in_progress"}
    found = [{"event_type": "interaction.created", "interaction": opening}]
    for position, step in enumerate(steps):
        start, deltas = _start_and_deltas(step, cut)
        found += [
            {"event_type": "step.start", "index": position, "step": start},
            *({"event_type": "step.delta", "index": position, "delta": each} for each in deltas),
            {"event_type": "step.stop", "index": position},
        ]
    found.append({"event_type": "interaction.completed", "interaction": body(*steps, **fields)})
    return [event | {"event_id": f"e{number}"} for number, event in enumerate(found)]


def frames(documents):
    named = (f"event: {each['event_type']}\ndata: {json.dumps(each)}\n\n" for each in documents)
    return [*map(str.encode, named), b"event: done\ndata: [DONE]\n\n"]
