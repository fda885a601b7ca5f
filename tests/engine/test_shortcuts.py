"""The engine's shortcuts give what the long way gives."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.engine.events import ResponseData
from gateway.engine.inspection import Inspection
from gateway.engine.scanning import SpanScanner
from gateway.wire.formats.openai_chat import OpenAIChat
from tests.support import chat, fakes
from tests.support.engine import Run, policy, stream

RNG = random.Random(2)
EMAIL, KEY = fakes.email(RNG), fakes.github_token(RNG)
GUARDED = policy("pii redact", "secrets block")
WORDS = ["word ", '"', "\\", "\n", "é", "\U0001f600", '"content":"', f" {EMAIL} ", f" {KEY} "]


def outcome(rules, frames):
    run = stream(rules, frames)
    body = run.body.replace(run.event.id.encode(), b"")
    return body, run.event.action, run.event.scanned, run.event.excerpt, run.event.escaped_chars


def padded(frame, padding):
    return frame.replace(b"}\n\n", b', "obfuscation": "%s"}\n\n' % padding.encode())


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or original(*args))
    return calls


@given(
    st.lists(st.sampled_from(WORDS), max_size=12),
    st.integers(1, 9),
    st.booleans(),
    st.sampled_from([GUARDED, policy("pii log")]),
)
def test_events_like_the_last_are_read_as_if_parsed(words, size, ascii_only, rules):
    frames = chat.frames(chat.tokens("".join(words), size), ascii_only=ascii_only)
    frames = [padded(frame, "x" * (place % 4)) for place, frame in enumerate(frames)]
    quick = outcome(rules, frames)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OpenAIChat, "repeatable", False)
        assert outcome(rules, frames) == quick


def test_most_events_are_not_parsed(monkeypatch):
    reads = count_calls(monkeypatch, OpenAIChat, "read")
    frames = [padded(f, fakes.chars(RNG, 5)) for f in chat.frames(chat.tokens("word " * 100))]
    assert stream(GUARDED, frames).body == b"".join(frames)
    assert len(reads) == 3


@pytest.mark.parametrize("where", ["text", "padding"])
def test_a_field_cannot_be_slipped_into_an_event_that_looks_the_same(where):
    frames = [padded(frame, "pad") for frame in chat.frames(["one ", "two ", "SLOT", " four"])]
    slot = b"SLOT" if where == "text" else b"pad"
    frames[3] = frames[3].replace(slot, b'x", "note": "%s' % KEY.encode())
    run = stream(GUARDED, frames)
    assert run.event.applied == "block" and KEY.encode() not in run.body


def history(*turns):
    roles = ("user", "assistant")
    messages = [{"role": roles[place % 2], "content": text} for place, text in enumerate(turns)]
    return {"model": "m", "messages": messages}


def test_clean_history_is_scanned_once_and_a_hit_is_masked_every_time(monkeypatch):
    rules = policy({"scorer": "pii", "action": "redact", "direction": "request", "name": "once"})
    turns = ["Hello", f"Write to {EMAIL}", "Why?", "Because.", "Thanks"]
    first = Run(rules, history(*turns)).forwarded
    writes = count_calls(monkeypatch, Inspection, "write")
    assert Run(rules, history(*turns)).forwarded == first and EMAIL.encode() not in first
    assert [item.text for _, item in writes] == [turns[1], "Thanks"]


def test_a_text_that_passed_for_its_origin_or_model_is_not_remembered_as_clean():
    rule = {"scorer": "pii", "action": "redact", "direction": "request"}
    rules = policy(
        rule | {"ignore_origins": "user"}, rule | {"scorer": "secrets", "models": "strict"}
    )
    said = f"It is {EMAIL}"
    assert EMAIL.encode() in Run(rules, history(EMAIL, said, "So?")).forwarded
    assert EMAIL.encode() not in Run(rules, history("Whose?", said, "So?")).forwarded
    keyed = history("Key?", KEY, "So?")
    assert json.loads(Run(rules, keyed).forwarded) == keyed
    assert KEY.encode() not in Run(rules, keyed | {"model": "strict"}).forwarded


@given(
    st.lists(st.sampled_from(WORDS), max_size=12),
    st.integers(1, 9),
    st.sampled_from(["content", "arguments"]),
    st.integers(0, 2**32),
)
def test_events_that_arrive_together_give_what_they_would_one_by_one(words, size, field, seed):
    text = "".join(words)
    deltas = chat.tokens(text, size)
    if field == "arguments":
        raw = json.dumps({"n": 12345, "note": text})
        deltas = [chat.call("", "save"), *map(chat.call, chat.tokens(raw, size))]
    frames = chat.frames(deltas)
    reads = chat.recut(b"".join(frames), random.Random(seed), 3000)
    for rules in (GUARDED, policy("pii redact")):
        assert outcome(rules, reads) == outcome(rules, frames)


def test_the_events_of_one_read_are_scanned_together(monkeypatch):
    frames = chat.frames(chat.tokens("word " * 80))
    run = Run(GUARDED).begin()
    feeds = count_calls(monkeypatch, SpanScanner, "feed")
    assert run.receive(*map(ResponseData, frames)).end().body == b"".join(frames)
    assert len(frames) > 100 and len(feeds) == 5  # Two that open it, the rest, a pause, the end.
