"""Building Gemini, Ollama and Bedrock replies, and running them through the engine."""

import base64
import json
import struct
from zlib import crc32

from tests.support import corpus
from tests.support.engine import Run

EMAIL = "jane.doe@fastmail.com"
MASKED = "[REDACTED:email]"
SENTENCE = f"Our opening hours are on the website, or you can write to {EMAIL} today."
EVENTS = "application/vnd.amazon.eventstream"
NDJSON = "application/x-ndjson"


def encoded(document):
    return json.dumps(document).encode()


def frame(headers, payload):
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    body = prelude + crc32(prelude).to_bytes(4) + headers + payload
    return body + crc32(body).to_bytes(4)


def header(name, value):
    return bytes([len(name)]) + name.encode() + b"\x07" + len(value).to_bytes(2) + value.encode()


def aws_event(name, payload, kind="event"):
    return frame(header(f":{kind}-type", name) + header(":message-type", kind), encoded(payload))


def aws_chunk(document):
    return aws_event("chunk", {"bytes": base64.b64encode(encoded(document)).decode(), "p": "abc"})


def exchange(policy, path, request, content_type, chunks):
    run = Run(policy, request, path).begin(content_type).feed(*chunks).end()
    run.documents = corpus.documents(run.body, run.head.headers.get("content-type", content_type))
    return run


def joined(documents, *keys):
    """The strings whose place ends in these keys, as a client would join them."""
    places = corpus.joined_strings(documents)
    return "".join(text for place, text in places.items() if place[-len(keys) :] == keys)


def everything(documents):
    return "\n".join(corpus.joined_strings(documents).values())


def origins(run):
    return {span.origin for score in run.event.scores for span in score.spans}


def misshapen(node):
    """Copies of a document, each with one value replaced by one of another type."""
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            for other in (None, 7, "x", [None, [1], "x"], {"x": []}, *misshapen(value)):
                copy = node.copy()
                copy[key] = other
                yield copy
