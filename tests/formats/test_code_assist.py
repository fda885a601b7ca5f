"""Gemini Code Assist's envelope, in the shapes that Gemini CLI sends and reads."""

import json

import pytest

from tests.support.chat import tokens
from tests.support.dialects import EMAIL, MASKED, encoded, joined
from tests.support.engine import JSON, SSE, Run, policy

CARD_LIKE = "4539148803436467"
IDS = {"project": CARD_LIKE, "user_prompt_id": f"{CARD_LIKE}########0"}
CONTENTS = [{"role": "user", "parts": [{"text": f"Write to {EMAIL} today"}]}]
INNER = {"contents": CONTENTS, "session_id": "session-1"}
ASK = {"model": "gemini-test", **IDS, "request": INNER}

both_ways = pytest.mark.parametrize("streams", [False, True], ids=["buffered", "streamed"])


def ask(rules, streams):
    path = f"/v1internal:{'streamGenerateContent' if streams else 'generateContent'}"
    return Run(rules, ASK, path, hash_key=b"key")


def answer(run, streams, text, *more):
    def wrapped(*parts, **beside):
        candidate = {"content": {"role": "model", "parts": parts}, **beside}
        return encoded({"response": {"candidates": [candidate]}, "traceId": "trace-1"})

    if not streams:
        run.begin(JSON).feed(wrapped({"text": text}, *more, finishReason="STOP")).end()
        return [json.loads(run.body)]
    chunks = [*(wrapped({"text": t}) for t in tokens(text)), wrapped(*more, finishReason="STOP")]
    run.begin(SSE).feed(*(b"data: %s\r\n\r\n" % chunk for chunk in chunks)).end()
    return [json.loads(line.removeprefix(b"data: ")) for line in run.body.splitlines() if line]


@both_ways
def test_values_are_pseudonymized_and_the_envelopes_ids_are_not(streams):
    run = ask(policy("pii pseudonymize"), streams)
    sent = json.loads(run.forwarded)
    stand_in = sent["request"]["contents"][0]["parts"][0]["text"].split()[2]
    assert stand_in != EMAIL and IDS.items() <= sent.items()
    call = {"functionCall": {"name": "send", "args": {"to": stand_in}}}
    got = answer(run, streams, f"Sent to {stand_in}.", call)
    assert (joined(got, "text"), joined(got, "to")) == (f"Sent to {EMAIL}.", EMAIL)
    assert (run.event.model, run.event.conversation) == ("gemini-test", "session-1")


@pytest.mark.parametrize(
    ("streams", "style"), [(False, "filter"), (True, "filter"), (True, "error")]
)
def test_a_block_ends_inside_the_envelope(streams, style):
    run = ask(policy("pii block", **{"block_style": style} if style == "error" else {}), streams)
    last = answer(run, streams, f"Well now, it is {EMAIL}.")[-1]
    assert last["response"]["candidates"][0]["finishReason"] == "SAFETY"
    assert (last["traceId"], "error" in last) == ("trace-1", style == "error")
    assert run.event.id in joined([last], "text") and b"jane" not in run.body


def test_counting_tokens_follows_request_rules():
    rules = policy({"scorer": "pii", "action": "redact", "direction": "request"})
    request = {"request": {"model": "models/gemini-test", "contents": CONTENTS}}
    run = Run(rules, request, "/v1internal:countTokens")
    assert MASKED.encode() in run.forwarded
    assert run.begin(JSON).feed(b'{"totalTokens": 9}').end().event.model == "gemini-test"
