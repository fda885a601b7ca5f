"""Events that differ only in their text and counters give what the long way gives."""

import json
import random
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.engine import following, inspection, pieces
from gateway.wire import long_strings
from gateway.wire.formats.gemini import Gemini
from gateway.wire.formats.openai_chat import OpenAIChat
from gateway.wire.formats.openai_responses import OpenAIResponses
from tests.support import chat, fakes, responses
from tests.support.engine import Run, buffered, policy

RNG = random.Random(5)
EMAIL, KEY = fakes.email(RNG), fakes.github_token(RNG)
WORDS = ["word ", "Two words. ", '"', "\\", "\n", "é", "\U0001f600", f" {EMAIL} ", f" {KEY} "]
WORDS += ['"sequence_number": 7', f" {EMAIL.replace('@', ' at ')} ", " STAND-IN "]
QUESTION = f"I am {EMAIL}."
PSEUDONYMIZE = {"scorer": "pii", "action": "pseudonymize", "direction": "request"}
POLICIES = [
    policy("pii redact", "secrets block"),
    policy("pii block"),
    policy("pii log"),
    policy(PSEUDONYMIZE, "secrets block"),
    policy("pii redact", limits={"reply_text": 60}),
]


def responses_frames(deltas):
    events = responses.events(responses.message("".join(deltas)), deltas=False)
    where = {"output_index": 0, "item_id": "msg_1", "content_index": 0, "logprobs": []}
    events[3:3] = [
        ("output_text.delta", {"delta": delta, **where, "obfuscation": "x" * (number % 5)})
        for number, delta in enumerate(deltas)
    ]
    return responses.encode(events)


def gemini_frames(deltas):
    def frame(number, delta, **more):
        candidate = {"content": {"parts": [{"text": delta}], "role": "model"}, **more}
        usage = {"promptTokenCount": 5, "candidatesTokenCount": number}
        chunk = {
            "candidates": [candidate],
            "usageMetadata": usage | {"totalTokenCount": number + 5},
        }
        return b"data: %s\r\n\r\n" % json.dumps(chunk, ensure_ascii=False).encode()

    return [*map(frame, range(len(deltas)), deltas), frame(999, "", finishReason="STOP")]


FORMATS = {
    OpenAIChat: ("/v1/chat/completions", chat.frames),
    OpenAIResponses: ("/v1/responses", responses_frames),
    Gemini: ("/v1beta/models/m:streamGenerateContent", gemini_frames),
}


def begin(api, rules, question="Hello"):
    body = {
        OpenAIChat: {"model": "m", "messages": [{"role": "user", "content": question}]},
        OpenAIResponses: responses.request(question),
        Gemini: {"contents": [{"parts": [{"text": question}]}]},
    }[api]
    return Run(rules, body | {"stream": True}, FORMATS[api][0], hash_key=b"k" * 32).begin()


def outcome(api, rules, question, text, size, together):
    """What the client has after each read, and what the event says."""
    with patch("os.urandom", bytes), patch("time.time", float):  # A block's ending has both.
        run = begin(api, rules, question)
        stand_in = run.forwarded.decode().partition("I am ")[2].partition('."')[0]
        frames = FORMATS[api][1](chat.tokens(text.replace("STAND-IN", stand_in), size))
        reads = [b"".join(frames[at : at + together]) for at in range(0, len(frames), together)]
        bodies = [run.feed(read).body for read in reads]
        event = run.end().event
    spans = [(score.category, score.spans) for score in event.scores]
    said = event.action, event.unscanned_reason, event.excerpt, event.escaped_chars, spans
    return bodies if together == 1 else None, without_usage(run.body, together), said


def without_usage(body, together):
    """An ending has the usage of the last event that was read, which is later in a batch."""
    return body if together == 1 else body.partition(b'"SAFETY"')[0]


@pytest.mark.parametrize("api", FORMATS)
@given(
    st.sampled_from(POLICIES),
    st.sampled_from(["Hello", QUESTION]),
    st.lists(st.sampled_from(WORDS), min_size=2, max_size=14).map("".join),
    st.integers(1, 9),
    st.sampled_from([1, 1, 4, 50]),
)
def test_a_run_gives_what_parsing_every_event_gives(api, rules, question, text, size, together):
    quick = outcome(api, rules, question, text, size, together)
    with patch.object(api, "repeatable", False):
        assert outcome(api, rules, question, text, size, together) == quick


@pytest.mark.parametrize("api", FORMATS)
def test_events_are_not_parsed_though_their_counters_grow_longer(api):
    frames = FORMATS[api][1](chat.tokens("Some plain words. " * 60))
    with patch.object(api, "read", autospec=True, side_effect=api.read) as read:
        assert begin(api, POLICIES[0]).feed(*frames).end().body == b"".join(frames)
    assert len(frames) > 200 and read.call_count < 10


@pytest.mark.parametrize(
    ("api", "key"), [(OpenAIResponses, b'"sequence_number": '), (Gemini, b'"totalTokenCount": ')]
)
def test_text_cannot_be_slipped_in_where_a_counter_was(api, key):
    frames = FORMATS[api][1](chat.tokens("Some plain words. " * 5))
    assert key in frames[12]
    frames[12] = frames[12].replace(key, key + b'1, "note": "%s", "n": ' % KEY.encode())
    run = begin(api, POLICIES[0]).feed(*frames).end()
    assert run.event.applied == "block" and KEY.encode() not in run.body


@given(st.lists(st.sampled_from(WORDS), max_size=30).map("".join))
def test_a_long_reply_that_is_taken_in_slices_gives_what_it_would_whole(text):
    def result():
        message = {"index": 0, "message": {"content": text}, "finish_reason": "stop"}
        request = {"model": "m", "messages": [{"role": "user", "content": QUESTION}]}
        run = buffered(policy("pii redact"), json.dumps({"choices": [message]}).encode(), request)
        return run.body, run.event.excerpt, [score.spans for score in run.event.scores]

    whole = result()
    with pytest.MonkeyPatch.context() as small:
        for module in (long_strings, pieces, inspection):
            small.setattr(module, "LONG", 16)
        small.setattr("gateway.wire.framing.whole.LONG", 16)
        small.setattr(following, "_SLICE_CHARS", 24)
        assert result() == whole
