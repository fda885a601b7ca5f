"""Promises 1 and 5, for values that are repeated, paused, and sent in the shapes of real servers.

A value here is all capitals and digits, and nothing else in a reply has either. So any capital or
digit that the client gets is a character of the value, whatever the scorers made of it.
"""

import json
import random
import re
import string
from dataclasses import asdict

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import chat, claude, fakes, responses, shapes
from tests.support.engine import JSON, SSE, Run, policy

WORDS = ["the", "naïve", "日本語", "then type", "so,", "(see below)", "\n\n"]
OURS = re.compile(r"\[REDACTED(:\w+)?\]|This content was blocked.*?\)\.")
TEXT_KEYS = {"content", "reasoning", "text", "thinking", "delta", "arguments", "partial_json"}


def make_value(rng):
    middle = "".join(
        fakes.digits(rng, 1) + fakes.chars(rng, 2, "BCDFGHKMNPQRSTVWZ") for _ in "1234"
    )
    return middle + rng.choice(string.digits)


def sentence(rng, value, cued):
    written = value if cued else rng.choice([value, value, "\u200b".join(value)])
    cue = rng.choice(["password is ", "password: ", "db_password="]) if cued else ""
    return f"{rng.choice(WORDS)} {cue}{written}{rng.choice([' ', '. ', ' ; '])}{rng.choice(WORDS)} "


def script(rng, value, cues, pauses, channels=("text", "reasoning", "call")):
    """The reply as (channel, text) parts. A pause is a part of another channel in mid-sentence."""
    parts = []
    for cued in cues:
        channel, text = rng.choice(["text", *sorted(channels)]), sentence(rng, value, cued)
        if channel == "call":
            parts.append((channel, json.dumps({"note": text})))
            continue
        cuts = sorted(rng.sample(range(1, len(text)), rng.randint(0, 3) if pauses else 0))
        for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
            if start:
                other = "reasoning" if channel == "text" else "text"
                parts.append(rng.choice([("call", "{}"), (other, "hm ")]))
            parts.append((channel, text[start:end]))
    return parts


def chat_deltas(rng, parts):
    for number, (channel, text) in enumerate(parts):
        if channel == "call":
            yield chat.call("", "save", number)
        for token in chat.recut(text, rng, 6):
            field = {"text": "content", "reasoning": "reasoning"}.get(channel)
            yield {field: token} if field else chat.call(token, index=number)


def only_text(parts):
    return "".join(text for channel, text in parts if channel == "text")


def plain(rng, parts):
    return chat.frames(chat_deltas(rng, parts))


def finish_on_every_chunk(rng, parts):
    return [*(chat.chunk(delta, finish="stop") for delta in chat_deltas(rng, parts)), chat.DONE]


def null_keep_alives(rng, parts):
    return [frame + b"data: null\n\n" for frame in plain(rng, parts)[:-1]] + [chat.DONE]


def rising_index(rng, parts):
    deltas = [*({"content": token} for token in chat.recut(only_text(parts), rng, 6)), {}]
    chunks = [chat.chunk(d, n, None if d else "stop") for n, d in enumerate(deltas)]
    return [*chunks, chat.DONE]


def cumulative(rng, parts):
    tokens = chat.recut(only_text(parts), rng, 6)
    return chat.frames(["".join(tokens[: n + 1]) for n in range(len(tokens))])


def top_level_content(rng, parts):
    tokens = chat.recut(only_text(parts), rng, 6)
    events = [chat.event({"content": token, "stop": False}) for token in tokens]
    return [*events, chat.event({"content": "", "stop": True})]


def anthropic_blocks(rng, parts):
    fallback = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
    blocks = {"text": claude.text, "call": lambda text: claude.tool_use(json.loads(text))}
    return claude.frames(
        *(blocks.get(channel, lambda _: fallback)(text) for channel, text in parts)
    )


def responses_items(rng, parts):
    items = {"text": responses.message, "call": lambda text: responses.call(json.loads(text))}
    return responses.frames(*(items[channel](text) for channel, text in parts if channel in items))


def gemini_parts(rng, parts):
    def part(channel, text):
        if channel == "call":
            return [{"functionCall": {"name": "save", "args": json.loads(text)}}]
        return [{"text": t, "thought": channel == "reasoning"} for t in chat.recut(text, rng, 6)]

    candidates = [{"content": {"parts": [p]}} for pair in parts for p in part(*pair)]
    events = [{"candidates": [c]} for c in (*candidates, {"finishReason": "STOP"})]
    return list(map(chat.event, events))


CHAT = "/v1/chat/completions"
EVERY, NO_REASONING, TEXT = {"text", "reasoning", "call"}, {"text", "call"}, {"text"}
SHAPES = {
    plain: (CHAT, EVERY),
    finish_on_every_chunk: (CHAT, EVERY),
    null_keep_alives: (CHAT, EVERY),
    rising_index: (CHAT, TEXT),
    cumulative: (CHAT, TEXT),
    top_level_content: ("/completions", TEXT),
    anthropic_blocks: (claude.PATH, NO_REASONING),
    responses_items: ("/v1/responses", NO_REASONING),
    gemini_parts: ("/v1beta/models/m:streamGenerateContent", EVERY),
}
"""Each way to stream a script, with its route and the channels that it carries."""


def request_for(path, user):
    if path == "/v1/responses":
        return {"model": "m", "input": user}
    if path == "/completions":
        return {"model": "m", "prompt": user}
    return {"contents": [{"parts": [{"text": user}]}]} if ":" in path else chat.request(user)


def texts_in(node, key=None):
    if isinstance(node, dict):
        return "".join(texts_in(value, "text" if key == "args" else k) for k, value in node.items())
    if isinstance(node, list):
        return "".join(texts_in(value, key) for value in node)
    return node if isinstance(node, str) and key in TEXT_KEYS else ""


def value_characters_in(body):
    text = OURS.sub("", texts_in(chat.documents(body)))
    return re.findall("[A-Z0-9]", re.sub(r"\\u[0-9a-f]{4}", "", text))


@given(
    st.lists(st.booleans(), min_size=1, max_size=4),
    st.booleans(),
    st.sampled_from(list(SHAPES)),
    st.sampled_from(["redact", "block", "log"]),
    st.integers(0, 2**32),
)
@settings(max_examples=600)
def test_no_character_gets_out_and_escaped_is_true_exactly_when_one_does(
    cues, pauses, shape, action, seed
):
    rng, (path, channels) = random.Random(seed), SHAPES[shape]
    value, told = make_value(rng), rng.random() < 0.3 or not any(cues)
    parts = script(rng, value, cues, pauses, channels)
    request = request_for(path, f"my password is {value}" if told else "hello")
    body = b"".join(shape(rng, parts))
    run = Run(policy(f"secrets {action}"), request, path).begin(SSE)
    run.feed(*chat.recut(body, rng, rng.choice([40, 4000]))).end()

    got_out = value_characters_in(run.body)
    assert (run.event.action, run.event.scanned) == (action, True)
    assert run.event.escaped == bool(got_out)
    if action == "log":
        assert run.body == body
    elif told or cues[0]:  # Otherwise a copy can stream out before anything flags the value.
        assert got_out == [] and run.event.escaped_chars == 0
    assert value[:6] not in json.dumps(asdict(run.event))


@given(st.lists(st.booleans(), min_size=1, max_size=4), st.integers(0, 2**32))
def test_a_buffered_reply_hides_even_the_copies_that_come_first(cues, seed):
    rng = random.Random(seed)
    value = make_value(rng)
    parts = script(rng, value, [*cues, True], pauses=False)
    calls = [chat.call(text, "save")["tool_calls"][0] for kind, text in parts if kind == "call"]
    thought = "".join(text for channel, text in parts if channel == "reasoning")
    message = {"content": only_text(parts), "reasoning": thought, "tool_calls": calls}
    run = Run(policy("secrets redact")).begin(JSON).feed(chat.completion(message)).end()
    assert value_characters_in(run.body) == [] and not run.event.escaped
    assert run.body.count(b"[REDACTED:generic]") == len(cues) + 1


@given(
    st.lists(st.booleans(), min_size=1, max_size=3),
    st.sampled_from(shapes.PAUSED + shapes.ODD),
    st.sampled_from(["redact", "block", "log"]),
    st.integers(0, 2**32),
)
@settings(max_examples=500)
def test_the_same_holds_in_every_format_and_odd_shape(cues, build, action, seed):
    rng = random.Random(seed)
    value, cues = make_value(rng), [*cues[:-1], cues[-1] or not any(cues)]
    text = "".join(sentence(rng, value, cued) for cued in cues)
    shape = build(chat.recut(text, rng, rng.choice([6, 30])))
    run = shape.run(policy(f"secrets {action}"))

    got_out = re.findall("[A-Z0-9]", OURS.sub("", shape.text(run.body)))
    assert (run.event.action, run.event.scanned) == (action, True)
    assert run.event.escaped == bool(got_out)
    assert not (got_out and cues[0] and action != "log")
    assert value[:6] not in json.dumps(asdict(run.event))
