"""What cannot be read or scored is recorded, fails closed, and leaves nothing behind."""

import gzip
import json
import random

import pytest

from gateway.engine.budget import Budget
from gateway.engine.events import ClientLeft, UpstreamFailed
from gateway.scorers.patterns.scorer import PatternScorer
from tests.support import chat, fakes
from tests.support.engine import JSON, SSE, Run, buffered, policy, stream

KEY = fakes.openai_key(random.Random(1))
GUARD = "secrets redact"
BIG = chat.completion(f"{KEY} {'x ' * 2000}")
TWICE = b'{"choices":[{"index":0,"message":{"content":"%s","content":"hi"}}]}' % KEY.encode()
DEEP = b'{"a":%s"%s"%s}'

UNREADABLE = {
    "broken JSON": (JSON, BIG[:-3], "", {}, "broken"),
    "empty": (JSON, b"", "", {}, "broken"),
    "HTML": ("text/html", b"<p>%s</p>" % KEY.encode(), "", {}, "broken"),
    "a repeated key": (JSON, TWICE, "", {}, "repeats a key"),
    "deep": (JSON, DEEP % (b"[" * 300, KEY.encode(), b"]" * 300), "", {}, "json_depth"),
    "very deep": (JSON, DEEP % (b"[" * 10**5, KEY.encode(), b"]" * 10**5), "", {}, "json_depth"),
    "many values": (JSON, BIG, "", {"json_values": 9}, "json_values"),
    "large": (JSON, BIG, "", {"body_bytes": 1000}, "body_bytes"),
    "long": (JSON, BIG, "", {"reply_text": 1000}, "reply_text"),
    "a bomb": (JSON, gzip.compress(BIG), "gzip", {"inflated_bytes": 1000}, "inflated_bytes"),
    "corrupt": (JSON, BIG, "gzip", {}, "corrupt"),
    "an unknown encoding": (SSE, b"".join(chat.frames([KEY])), "lzma", {}, "Content-Encoding"),
    "a broken event": (SSE, b"data: {%s\n\n" % KEY.encode() + chat.DONE, "", {}, "broken"),
    "a page for a stream": (SSE, b"<p>Signed out</p>", "", {}, "not a stream"),
    "a large frame": (SSE, b"".join(chat.frames(["x " * 900])), "", {"frame_bytes": 999}, "frame_"),
    "no room": (JSON, BIG, "", {"memory_bytes": 2000}, "memory_bytes"),
}


def send(case, **settings):
    content_type, body, encoding, limits, reason = UNREADABLE[case]
    run = Run(policy(GUARD, limits=limits, **settings)).begin(content_type, encoding=encoding)
    run.feed(*chat.recut(body, random.Random(0), 3000)).end()
    assert not run.event.scanned
    assert reason in run.event.unscanned_reason
    assert KEY not in repr(run.event)
    assert run.budget.used == 0
    return run, body


@pytest.mark.parametrize("case", UNREADABLE)
def test_an_unreadable_reply_is_blocked(case):
    run, _ = send(case)
    assert (run.head.status, run.fields["finish"]) == (200, "content_filter")
    assert (run.event.action, run.closed.cut) == ("block", False)
    assert KEY.encode() not in run.body


@pytest.mark.parametrize("settings", [{"on_error": "pass"}, {"mode": "shadow"}])
@pytest.mark.parametrize("case", UNREADABLE)
def test_an_unreadable_reply_can_be_let_through_whole(case, settings):
    run, body = send(case, **settings)
    assert (run.body, run.event.applied, run.closed.cut) == (body, "pass", False)


def test_frames_after_a_broken_one_that_passed_are_still_redacted():
    run = stream(policy(GUARD, on_error="pass"), [b"data: {oops\n\n", *chat.frames([KEY])])
    assert KEY.encode() not in run.body
    assert (run.event.action, run.event.scanned) == ("redact", False)


def test_a_private_key_with_no_end_does_not_get_out():
    block = fakes.private_key(random.Random(2)).partition("-----END")[0]
    frames = chat.frames(chat.tokens(block, 16))
    assert stream(policy(GUARD), frames).fields["content"].strip() == "[REDACTED:private_key]"
    run = stream(policy(GUARD, limits={"held_text": 200}), frames)
    assert "held_text" in run.event.unscanned_reason
    assert block[40:56] not in run.fields["content"] + run.event.excerpt


def test_lone_surrogates_and_nuls_neither_crash_nor_hide_a_value():
    text = f"\ud800 \0{KEY}\0 \udc00"
    request = chat.request("\ud83d", system=f"\udfff {chat.PROMPT}")
    rules = policy(GUARD, "prompt_leak block", "refusal log")
    whole = buffered(rules, chat.completion(text), request)
    streamed = stream(rules, chat.frames(list(text)), request)
    assert (
        whole.fields["content"]
        == streamed.fields["content"]
        == text.replace(KEY, "[REDACTED:openai]")
    )
    assert whole.event.excerpt == "\ufffd \0[REDACTED:openai]\0 \ufffd"


@pytest.mark.parametrize(("on_error", "action"), [("block", "block"), ("pass", "pass")])
def test_a_scorer_that_raises_is_contained(monkeypatch, on_error, action):
    class Broken:
        settled = 0

        def feed(self, text, final):
            raise RuntimeError(text)

    monkeypatch.setattr(PatternScorer, "scanner", lambda self, conversation: Broken())
    rule = {"scorer": "secrets", "action": "redact", "on_error": on_error}
    run = stream(policy(rule), chat.frames([KEY]))
    (score,) = run.event.scores
    assert (score.value, score.error) == (None, "the scorer raised RuntimeError")
    assert (run.event.action, KEY.encode() in run.body) == (action, action == "pass")
    assert KEY not in repr(run.event)


@pytest.mark.parametrize("action", ["redact", "block"])
@pytest.mark.parametrize(
    "body", [json.dumps({"error": {"failed_generation": f"Use {KEY}"}}), f"<p>bad {KEY}</p>"]
)
def test_an_error_keeps_its_status_and_its_body_is_scanned(action, body):
    run = buffered(policy(f"secrets {action}"), body.encode(), status=429)
    assert (run.head.status, run.head.own, run.event.status) == (429, False, 429)
    assert KEY.encode() not in run.body
    if action == "redact":
        assert (
            run.body.replace(b" ", b"")
            == body.replace(KEY, "[REDACTED:openai]").replace(" ", "").encode()
        )


def test_a_cut_stream_stays_cut_and_loses_its_doubtful_tail():
    run = Run(policy(GUARD)).begin().feed(*chat.frames(["Use ", KEY[:12]])[:3])
    run.exchange.receive(UpstreamFailed("the upstream cut the connection"))
    assert run.pump().closed.cut
    assert run.fields["content"] == "Use "
    assert run.event.error == "the upstream cut the connection"
    assert KEY[:8] not in run.event.excerpt


ERROR = chat.event({"error": {"message": "overloaded"}})


@pytest.mark.parametrize("ending", [[], [ERROR], [ERROR, chat.DONE]])
def test_a_stream_that_stops_early_loses_a_doubtful_tail_but_not_a_plain_word(ending):
    frames = chat.frames(["Use ", KEY[:12]])[:3]
    run = stream(policy(GUARD), [*frames, *ending])
    assert (run.closed.cut, run.body) == (False, b"".join([*frames[:2], *ending]))
    assert run.event.error or run.event.notes
    assert KEY[:8] not in run.event.excerpt
    plain = [*chat.frames(["Use ", "this"])[:3], *ending]
    assert stream(policy("pii redact"), plain).body == b"".join(plain)
    half = chat.frames([chat.call('{"cmd": "rm', "shell")])[:2]
    assert stream(policy("pii block"), [*half, *ending]).body == b"".join([half[0], *ending])


def test_a_stream_that_ends_with_its_connection_and_no_finish_is_cut():
    assert stream(policy(GUARD), chat.frames(["Use "])[:2], delimited=False).closed.cut


def test_a_find_is_not_let_out_because_the_rest_is_past_a_limit():
    rules = policy(GUARD, on_error="pass", limits={"reply_text": 500})
    run = buffered(rules, chat.completion(KEY, "x" * 500))
    assert (KEY.encode() in run.body, run.event.applied) == (False, "block")


def test_numbers_and_keys_in_an_error_are_scanned():
    body = b'{"error": {"input": 4111111111111111, "dana@fernmail.net": 1}}'
    run = buffered(policy("pii redact"), body, status=400)
    assert run.body == b'{"error": {"input": "[REDACTED:credit_card]", "[REDACTED:email]": 1}}'


def test_a_redirect_around_the_gateway_is_refused():
    run = buffered(policy(GUARD), b"", status=307, leads_away=True)
    assert (run.head.status, run.event.scanned) == (403, False)


def test_a_compressed_request_is_charged_at_its_inflated_size():
    body = gzip.compress(json.dumps(chat.request("x" * 10**6)).encode())
    run = Run(policy(GUARD, limits={"memory_bytes": 10**5}), body, encoding="gzip")
    assert (run.head.status, run.budget.used) == (503, 0)


def test_hanging_up_after_the_end_mark_is_no_error():
    run = Run(policy(GUARD)).begin().feed(*chat.frames(["Hi"]))
    run.exchange.receive(ClientLeft())
    assert (run.pump().event.error, run.event.excerpt) == (None, "Hi")


def test_a_request_that_cannot_be_read_blinds_only_the_scorers_that_need_it():
    request = b'{"messages": [], "messages": []}'
    refused = Run(policy("prompt_leak block"), request)
    assert (refused.head.status, refused.forwarded) == (400, None)
    run = buffered(policy(GUARD, "prompt_leak log"), chat.completion(f"Use {KEY}"), request)
    assert (run.forwarded, run.fields["content"]) == (request, "Use [REDACTED:openai]")
    assert "repeats a key" in run.event.scores[0].error
    assert run.event.excerpt == ""


def test_over_the_memory_budget_only_guarded_requests_are_refused():
    budget = Budget()
    budget.used = 10**12
    refused = Run(policy(GUARD), budget=budget)
    assert (refused.head.status, refused.head.headers["retry-after"]) == (503, "1")
    assert refused.forwarded is None
    assert Run(policy("secrets log"), budget=budget).forwarded


def test_a_route_that_is_not_read_is_refused_or_recorded():
    refused = Run(policy(GUARD), path="/v1/realtime/calls")
    assert (refused.head.status, refused.forwarded, refused.event.scanned) == (403, None, False)
    assert rb"List \"POST /v1/realtime/calls\" in pass_paths" in refused.body
    passed = Run(policy("secrets log"), path="/v1/realtime/calls").begin(JSON).feed(b"text").end()
    assert (passed.body, passed.event.scanned) == (b"text", False)
