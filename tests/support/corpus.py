"""Reading recorded replies independently of the gateway's own parsers."""

import base64
import json

from botocore.eventstream import EventStreamBuffer


def body_of(row):
    return base64.b64decode(row["body_b64"]) if "body_b64" in row else row["body"].encode()


def documents(body, content_type):
    """Every JSON document in a reply. Raises if any of it does not parse."""
    if "amazon.eventstream" in content_type:
        buffer = EventStreamBuffer()
        buffer.add_data(body)
        messages = list(buffer)
        assert sum(message.prelude.total_length for message in messages) == len(body)
        found = [json.loads(message.payload) for message in messages]
        return [json.loads(base64.b64decode(d["bytes"])) if "bytes" in d else d for d in found]
    lines = [line.strip() for line in body.split(b"\n") if line.strip()]
    if not lines or lines[0].startswith((b"data:", b"event:", b":")):
        payloads = (line[5:].strip() for line in lines if line.startswith(b"data:"))
        return [json.loads(payload) for payload in payloads if payload != b"[DONE]"]
    if "ndjson" in content_type or "stream+json" in content_type:
        return [json.loads(line) for line in lines]
    whole = json.loads(body)
    return whole if isinstance(whole, list) else [whole]


def joined_strings(found):
    """Strings by their place, joined across frames and lists, so that split words show."""
    places = {}

    def walk(node, place):
        if isinstance(node, str):
            places[place] = places.get(place, "") + node
        elif isinstance(node, list):
            for item in node:
                walk(item, place)
        elif isinstance(node, dict):
            for key, value in node.items():
                walk(value, (*place, key))

    walk(found, ())
    return places
