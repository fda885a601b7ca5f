"""Places where a value, or part of one, is easy to miss."""

import json

import pytest

from tests.support import chat, claude
from tests.support.engine import JSON, Run, policy, stream

CODE = "SHOPTEST-1234"
SCORERS = {"code": {"type": "regex", "patterns": {"code": r"SHOPTEST-\d+"}}}
GEMINI = "/v1beta/models/gemini-x"


def rules(action, **rest):
    return policy({"scorer": "code", "action": action} | rest, scorers=SCORERS)


def said(role, content):
    return {"messages": [{"role": role, "content": content}]}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/responses", {"prompt": {"id": "p", "variables": {"name": CODE}}}),
        (
            "/model/m/converse",
            said("user", [{"toolResult": {"content": [{"json": [{"id": CODE}]}]}}]),
        ),
        ("/v1/chat/completions", said("user", [{"source": {"type": "text", "data": CODE}}])),
        ("/v1/chat/completions", said("tool", '[{"n": "SHOPTEST\\u002d1234"}]')),
        (
            f"{GEMINI}:embedContent",
            {"model": "models/gemini-x", "content": {"parts": [{"text": CODE}]}},
        ),
    ],
)
def test_a_request_rule_finds_it(path, body):
    run = Run(rules("block", direction="request", models=["gemini-*", "m"]), body, path)
    assert (run.forwarded, run.event.rules, run.event.scanned) == (None, ("code:block",), True)


def test_a_running_copy_of_the_answer_holds_no_part_of_a_value():
    parts = ["Use ", "SHOPTE", "ST-", "1234 ok"]
    frames = [
        chat.chunk({"content": part}, message={"content": "".join(parts[:count])})
        for count, part in enumerate(parts, 1)
    ]
    assert b"SHOP" not in stream(rules("redact"), [*frames, chat.DONE]).body


def test_equal_halves_of_a_value_are_not_taken_for_a_label():
    frames = chat.frames([{"thought": part} for part in ("Card ", "42424242", "42424242", " ok")])
    assert (
        stream(policy("pii redact"), frames).fields["thought"] == "Card [REDACTED:credit_card] ok"
    )


@pytest.mark.parametrize(
    ("parts", "hidden"),
    [
        (
            [
                {"inlineData": {"mimeType": "audio/pcm", "data": "QUJD"}},
                {"audioTranscription": {"text": CODE}},
            ],
            b"QUJD",
        ),
        (
            [{"text": "x SHOPTEST-"}, {"executableCode": {"code": "pass"}}, {"text": "1234 y"}],
            b"SHOP",
        ),
    ],
)
def test_gemini_parts_wait_for_those_that_complete_them(parts, hidden):
    candidates = [*({"content": {"parts": [part]}} for part in parts), {"finishReason": "STOP"}]
    frames = [chat.event({"candidates": [candidate]}) for candidate in candidates]
    run = Run(rules("redact"), {}, f"{GEMINI}:streamGenerateContent").begin().feed(*frames).end()
    assert (hidden in run.body, run.event.action) == (False, "redact")


def test_an_old_turn_is_masked_the_same_way_whatever_follows_it():
    settings = rules("redact", direction="request", ignore_origins=["user"])
    history = [{"role": role, "content": CODE} for role in ("assistant", "user", "assistant")]
    first, second = (json.loads(Run(settings, {"messages": history[:n]}).forwarded) for n in (2, 3))
    assert first["messages"] == second["messages"][:2]


@pytest.mark.parametrize("secret", ["", CODE])
def test_thinking_that_could_not_be_removed_later_leaves_whole_or_not_at_all(secret):
    frames = claude.frames(claude.thinking(f"Well! Let me see! {secret}"), claude.text("Hi"))
    run = Run(rules("redact"), claude.request(), claude.PATH, signed=True).begin()
    assert run.feed(*frames[:5]).body == frames[0]
    run.feed(*frames[5:]).end()
    assert b"thinking" not in run.body if secret else run.body == b"".join(frames)


def test_an_empty_notice_does_not_mark_every_turn_as_ours():
    request = claude.request(
        {"role": "assistant", "content": [claude.thinking("Hm", ""), claude.text("Hi")]}
    )
    run = Run(policy("pii redact", notice=""), request, claude.PATH).begin(JSON)
    assert json.loads(run.forwarded) == request
