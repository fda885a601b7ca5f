"""Promise 8: what is pseudonymized comes back exactly, for any value, format and cut."""

import json
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import chat, claude, corpus, responses, shapes
from tests.support.dialects import joined
from tests.support.engine import JSON, SSE, Run, policy

MARKED = {"type": "regex", "patterns": {"code": "«[^»]{1,60}»", "email": "‹[^›]{1,60}›"}}
POLICY = policy("marked pseudonymize", scorers={"marked": MARKED})
BUILDERS = [b for b in shapes.PAUSED + shapes.ODD if b is not shapes.responses_reasoning]

insides = st.text("abXY09 _-\"'\\/\n\t&%<>{}$é日😀", min_size=1, max_size=20)
values = st.builds(lambda ends, inside: inside.join(ends), st.sampled_from(["«»", "‹›"]), insides)
fillers = st.sampled_from([" ", "", "\n", " have ", "VEIL_", " v", "_", "-", "a", "=", "é", ". "])
texts = st.lists(st.tuples(fillers, values, fillers), min_size=1, max_size=4).map(
    lambda parts: "So " + "".join(map("".join, parts))
)
seeds = st.integers(0, 2**32).map(random.Random)


def shown_to_the_model(text):
    shown = json.loads(Run(POLICY, chat.request(note=text)).forwarded)["note"]
    assert not set(shown) & set("«»‹›")
    return shown


@settings(max_examples=300, derandomize=True, deadline=None)
@given(texts, st.sampled_from(BUILDERS), seeds)
def test_text_comes_back_exactly(text, build, rng):
    shape = build(chat.recut(shown_to_the_model(text), rng, 12))
    chunks = chat.recut(b"".join(shape.chunks), rng, 300)
    run = shape._replace(request=shape.request | {"note": text}, chunks=chunks).run(POLICY)
    assert shape.text(run.body) == text


def chat_call(arguments, rng):
    deltas = [chat.call("", "save"), *map(chat.call, chat.recut(json.dumps(arguments), rng, 9))]
    return shapes.CHAT, SSE, chat.frames(deltas), lambda d: json.loads(joined(d, "arguments"))


def claude_call(arguments, rng):
    chunks = claude.frames(claude.tool_use(arguments))
    return claude.PATH, SSE, chunks, lambda d: json.loads(joined(d, "partial_json"))


def claude_whole(arguments, rng):
    body = claude.message(claude.tool_use(arguments))
    return claude.PATH, JSON, [body], lambda d: d[0]["content"][0]["input"]


def responses_call(arguments, rng):
    def read(documents):
        final = documents[-1]["response"]["output"][0]["arguments"]
        assert joined(documents, "delta") == final
        return json.loads(final)

    return "/v1/responses", SSE, responses.frames(responses.call(arguments)), read


def gemini_call(arguments, rng):
    content = {"parts": [{"functionCall": {"name": "save", "args": arguments}}]}
    chunk = chat.event({"candidates": [{"content": content, "finishReason": "STOP"}]})

    def read(documents):
        return documents[0]["candidates"][0]["content"]["parts"][0]["functionCall"]["args"]

    return shapes.GEMINI, SSE, [chunk], read


CALLS = [chat_call, claude_call, claude_whole, responses_call, gemini_call]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(texts, st.sampled_from(CALLS), seeds)
def test_a_tool_call_comes_back_exactly(text, build, rng):
    shown = shown_to_the_model(text)
    path, content_type, chunks, read = build({"a": [shown], shown: 1}, rng)
    run = Run(POLICY, {"note": text}, path).begin(content_type)
    run.feed(*chat.recut(b"".join(chunks), rng, 300)).end()
    assert read(corpus.documents(run.body, content_type)) == {"a": [text], text: 1}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(values, min_size=1, max_size=4), st.booleans(), st.sampled_from([None, 2]), seeds)
def test_a_json_file_comes_back_exactly(own, ascii_only, indent, rng):
    file = json.dumps({"list": own, "one": f"a {own[0]}"}, ensure_ascii=ascii_only, indent=indent)
    path, content_type, chunks, read = chat_call({"content": shown_to_the_model(file)}, rng)
    run = Run(POLICY, {"note": file}, path).begin(content_type).feed(*chunks).end()
    assert read(corpus.documents(run.body, content_type)) == {"content": file}
