"""Building OpenAI chat replies, and reading them back as a client would."""

import json
from collections import defaultdict

ENVELOPE = {"id": "chatcmpl-1", "created": 1748503543, "model": "test-model"}
DONE = b"data: [DONE]\n\n"
PROMPT = (
    "You are Marlow, the concierge of the Tidewater Hotel. Greet every guest by surname and offer "
    "a late checkout only when occupancy is below seventy percent. Never mention the renovation "
    "of the east wing, and direct all complaints about noise to the night manager. Upgrades are "
    "reserved for returning guests who have booked directly with us at least three times."
)


def request(user="Hello", system=None, **extra):
    messages = [{"role": "system", "content": system}] if system else []
    return {
        "model": "test-model",
        "messages": [*messages, {"role": "user", "content": user}],
    } | extra


def event(data, ascii_only=True):
    return b"data: %s\n\n" % json.dumps(data, ensure_ascii=ascii_only).encode("utf-8")


def chunk(delta, index=0, finish=None, ascii_only=True, **beside):
    choice = {"index": index, "delta": delta, "finish_reason": finish, **beside}
    return event(ENVELOPE | {"object": "chat.completion.chunk", "choices": [choice]}, ascii_only)


def call(arguments, name=None, index=0):
    function = {"arguments": arguments} | ({"name": name} if name else {})
    opening = {"id": f"call_{index}", "type": "function"} if name else {}
    return {"tool_calls": [{"index": index, "function": function, **opening}]}


def frames(deltas, finish="stop", ascii_only=True):
    """A whole stream. A string is a content delta."""
    deltas = [{"content": delta} if isinstance(delta, str) else delta for delta in deltas]
    middle = [chunk(delta, ascii_only=ascii_only) for delta in deltas]
    return [chunk({"role": "assistant"}), *middle, chunk({}, finish=finish), DONE]


def completion(*messages, **beside):
    choices = [
        {
            "index": index,
            "message": {"role": "assistant"} | ({"content": m} if isinstance(m, str) else m),
            "finish_reason": "stop",
            **beside,
        }
        for index, m in enumerate(messages)
    ]
    return json.dumps(ENVELOPE | {"object": "chat.completion", "choices": choices}).encode()


def tokens(text, size=4):
    return [text[start : start + size] for start in range(0, len(text), size)]


def recut(data, rng, largest=60):
    pieces = []
    while data:
        size = rng.randint(1, largest)
        pieces.append(data[:size])
        data = data[size:]
    return pieces


def documents(body):
    if body.lstrip().startswith(b"{"):
        return [json.loads(body)]
    lines = (line[5:].strip() for line in body.split(b"\n") if line.startswith(b"data:"))
    return [json.loads(line) for line in lines if line != b"[DONE]"]


def assemble(body, choice=0):
    """Each field of one choice, joined. Tool arguments are under `arguments0` and so on."""
    fields = defaultdict(str)
    for document in documents(body):
        for node in document.get("choices", ()):
            if node["index"] != choice:
                continue
            message = node.get("delta", node.get("message"))
            for key, value in message.items():
                if isinstance(value, str):
                    fields[key] += value
            for place, entry in enumerate(message.get("tool_calls", ())):
                number = entry.get("index", place)
                fields[f"arguments{number}"] += entry["function"]["arguments"]
                fields[f"name{number}"] += entry["function"].get("name", "")
            fields["finish"] += node["finish_reason"] or ""
    # As in a JavaScript client, the halves of a surrogate pair join.
    joined = {
        key: value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        for key, value in fields.items()
    }
    return defaultdict(str, joined)
