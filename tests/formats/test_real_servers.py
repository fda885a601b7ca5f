"""Replies that pause and resume, or that differ from what their format's owner sends."""

import json
import random

import anthropic
import openai
import pytest

from tests.support import chat, claude, fakes, responses, shapes
from tests.support import cohere_chat as co
from tests.support.engine import JSON, SSE, Run, buffered, policy, stream
from tests.support.provider import Provider
from tests.support.running import Running

RNG = random.Random(12)
KEY, SSN = fakes.github_token(RNG), fakes.ssn(RNG)
MASK = "[REDACTED:github]"
SPLIT = ["Use " + KEY[:10], KEY[10:20], KEY[20:30], KEY[30:] + " now."]
WORDS = ["We ", "open ", "at ", "nine."]
REDACT, BLOCK = policy("secrets redact", "pii redact"), policy("secrets block")


def each(builders):
    return pytest.mark.parametrize("build", builders, ids=lambda build: build.__name__)


def holds_some_key(text):
    return any(KEY[start : start + 5] in text for start in range(len(KEY) - 4))


@each(shapes.PAUSED + shapes.ODD)
def test_a_clean_reply_passes_byte_for_byte_however_it_is_cut(build):
    shape = build(WORDS)
    body = b"".join(shape.chunks)
    for chunks in (shape.chunks, chat.recut(body, RNG, 3)):
        run = shape._replace(chunks=chunks).run(REDACT)
        assert (run.body, run.event.action, run.event.scanned) == (body, "pass", True)


@each(shapes.PAUSED + shapes.ODD)
def test_a_split_key_is_redacted(build):
    shape = build(SPLIT)
    run = shape.run(REDACT)
    assert shape.text(run.body) == f"Use {MASK} now."
    assert not holds_some_key(run.body.decode("latin-1") + repr(run.event))


@each(shapes.PAUSED + shapes.ODD)
def test_a_split_key_is_blocked(build):
    shape = build(SPLIT)
    run = shape.run(BLOCK)
    assert (run.event.action, run.event.scanned, run.closed.cut) == ("block", True, False)
    assert not holds_some_key(shape.text(run.body) + repr(run.event))


@each(shapes.PAUSED)
def test_a_value_that_opens_resumed_text_is_not_glued_to_the_last_word(build):
    shape = build(["Her SSN follows", f"{SSN} is the SSN."])
    assert SSN[:6] not in shape.text(shape.run(REDACT).body)


@each(shapes.PAUSED)
def test_ordinary_words_leave_at_a_pause(build):
    shape = build(["Let me check", "Sunny"])
    resumed = next(n for n, chunk in enumerate(shape.chunks) if b"Sunn" in chunk)
    assert "Let me check" in shape.text(shape.begin(REDACT).feed(*shape.chunks[:resumed]).body)


def test_buffered_text_is_joined_around_other_blocks():
    blocks = (claude.text(SPLIT[0]), shapes.FALLBACK, claude.text("".join(SPLIT[1:])))
    for path, body in (
        (claude.PATH, claude.message(*blocks)),
        ("/v1/responses", responses.body(*map(responses.message, SPLIT))),
    ):
        run = Run(REDACT, {}, path).begin(JSON).feed(body).end()
        assert MASK in run.body.decode() and not holds_some_key(run.body.decode())


def test_choices_that_were_asked_for_stay_apart():
    frames = [chat.chunk({"content": part}, n) for part in SPLIT for n in range(3)]
    body = stream(REDACT, [*frames, chat.DONE], chat.request(n=3)).body
    assert {chat.assemble(body, n)["content"] for n in range(3)} == {f"Use {MASK} now."}


@pytest.mark.parametrize(
    ("build", "delimited"),
    [(shapes.finish_on_every_chunk, True), (shapes.gemini_finish_on_every_chunk, False)],
)
def test_a_stream_that_breaks_off_after_a_false_finish_is_not_finished(build, delimited):
    shape = build(["Use ", KEY[:10], KEY[10:20]])
    run = Run(REDACT, shape.request, shape.path).begin(delimited=delimited)
    run.feed(*shape.chunks[:3]).end()
    assert shape.text(run.body) == "Use " and "before the reply was finished" in run.event.error


@pytest.mark.parametrize("label", ["ok", "v2", "eu-west-1", "https://example.com/a1"])
@pytest.mark.parametrize("frames_with_it", [1, 40])
def test_a_label_or_a_one_off_id_does_not_hold_a_stream(label, frames_with_it):
    words = [{"choices": [{"delta": {"content": "Yes! "}}]}] * 40
    frames = [
        chat.event(w | {"region": label} if n < frames_with_it else w) for n, w in enumerate(words)
    ]
    run = Run(REDACT).begin().feed(*frames[:20])
    assert run.body.startswith(b"".join(frames[:19]))


@pytest.mark.parametrize(
    "path", [shapes.CHAT, "/v1/responses", claude.PATH, shapes.GEMINI, "/v1/chat", "/v2/chat"]
)
@pytest.mark.parametrize(
    "frame",
    [lambda p: chat.event({"x": [{"y": p}]}), chat.event, lambda p: b"data: %s\n\n" % p.encode()],
    ids=["object", "string", "words"],
)
def test_a_stream_that_no_format_knows_is_joined(path, frame):
    run = Run(REDACT, shapes.STREAM, path).begin().feed(*map(frame, SPLIT)).end()
    assert run.event.action == "redact" and not holds_some_key(run.body.decode())


@pytest.mark.parametrize(
    "odd",
    [
        *(b"data: %s\n\n" % word for word in (b"null", b"ping", b'"keep-alive"', b"[PING]", b"17")),
        b"x-note: hello\n\n",
        b'data: {"choices":[{"index":"0","delta":{"content":"","content":""}}]}\n\n',
    ],
)
def test_a_harmless_frame_is_relayed_at_once(odd):
    run = Run(REDACT).begin().feed(odd)
    assert run.body == odd
    run.feed(*chat.frames(WORDS)).end()
    assert (run.event.action, run.event.scanned) == ("pass", True)


def test_an_honest_stream_gets_its_headers_at_once_and_mislabelled_json_gets_its_verdict():
    assert shapes.null_keep_alives(WORDS).begin(REDACT).head
    run = shapes.json_labelled_stream(SPLIT).run(REDACT)
    assert run.head.headers["x-scoregate-action"] == "redact"


def test_speech_waits_for_its_transcript_though_its_chunk_claims_to_finish():
    deltas = [{"audio": {"data": "QUJD"}}, {"audio": {"transcript": KEY}}]
    frames = [chat.chunk(delta, finish="stop") for delta in deltas]
    assert b"QUJD" not in stream(REDACT, [*frames, chat.DONE]).body


def test_code_assist_has_its_prompt_guarded_and_its_ending_wrapped():
    shape = shapes.code_assist(chat.tokens(chat.PROMPT, 20))
    inner = shapes.CONTENTS | {"systemInstruction": {"parts": [{"text": chat.PROMPT}]}}
    run = shape._replace(request=shape.request | {"request": inner}).run(
        policy("prompt_leak block")
    )
    assert chat.documents(run.body)[-1]["response"]["candidates"][0]["finishReason"] == "SAFETY"
    assert run.event.model == "gemini-test"


def compaction(text, streams, rules):
    block = {"type": "compaction", "content": text, "signature": "c2ln"}
    run = Run(rules, claude.request(system=chat.PROMPT, stream=streams), claude.PATH)
    if not streams:
        return run.begin(JSON).feed(claude.message(block)).end()
    frames = claude.frames(block | {"content": None})
    delta = {"type": "compaction_delta", "content": text}
    frames.insert(2, claude.event("content_block_delta", index=0, delta=delta))
    return run.begin().feed(*frames).end()


@pytest.mark.parametrize("streams", [False, True])
def test_a_signed_compaction_is_never_edited_and_is_no_prompt_leak(streams):
    run = compaction(f"The key is {KEY}.", streams, REDACT)
    assert run.event.action == "block" and b"compaction" not in run.body
    assert compaction(chat.PROMPT, streams, policy("prompt_leak block")).event.action == "pass"


def test_a_signed_compaction_in_history_is_left_as_it_is():
    block = {"type": "compaction", "content": f"The key is {KEY}.", "signature": "c2ln"}
    request = claude.request({"role": "assistant", "content": [block]}, {"content": "Go on"})
    rules = policy({"scorer": "secrets", "action": "redact", "direction": "request"})
    assert json.loads(Run(rules, request, claude.PATH).forwarded) == request


def test_a_responses_compaction_is_no_prompt_leak():
    item = {"id": "cmp_1", "type": "compaction", "encrypted_content": "x", "summary": chat.PROMPT}
    request = responses.request(instructions=chat.PROMPT)
    run = Run(policy("prompt_leak block"), request, "/v1/responses/compact")
    assert run.begin(JSON).feed(responses.body(item)).end().event.action == "pass"


def two_calls(value):
    calls = [co.v2_call({"a": "b"}, "get_time"), co.v2_call({"a": value}, "send")]
    events = co.v2_events(co.v2_reply(tool_calls=calls))
    blocks = claude.frames(claude.tool_use({"a": "b"}), claude.tool_use({"a": value}, "send"))
    return {
        shapes.CHAT: chat.frames([{"tool_calls": [call | {"index": 0}]} for call in calls]),
        "/v2/chat": co.sse([event | {"index": 0} for event in events]),
        claude.PATH: [frame.replace(b'"index": 1', b'"index": 0') for frame in blocks],
    }


@pytest.mark.parametrize("path", two_calls(""))
def test_two_calls_at_one_index_are_relayed_and_each_is_scanned_as_its_own_tool(path):
    rules = policy({"scorer": "secrets", "action": "block", "tools": ["send"]})
    clean, leaky = (
        Run(rules, shapes.STREAM, path).begin().feed(*two_calls(value)[path]).end()
        for value in ("c", KEY)
    )
    assert clean.body == b"".join(two_calls("c")[path])
    assert (leaky.event.action, leaky.event.scanned) == ("block", True)


def test_an_encoding_that_means_none_is_read():
    run = buffered(REDACT, chat.completion(KEY), encoding="none")
    assert run.fields["content"] == MASK


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    rules = [{"scorer": "secrets", "action": "redact"}]
    with Provider() as provider:
        settings = {"upstreams": {"mock": {"url": provider.url}}, "rules": rules}
        with Running(tmp_path_factory.mktemp("gateway"), settings) as gateway:
            yield gateway, provider


@each(
    [
        *(shapes.rising_index, shapes.finish_on_every_chunk, shapes.stream_labelled_json),
        *(shapes.null_keep_alives, shapes.chat_around_calls, shapes.json_labelled_stream),
    ]
)
def test_the_openai_sdk_reads_the_redacted_reply(proxied, build):
    (gateway, provider), shape = proxied, build(SPLIT)
    provider.reply(shape.chunks, shape.content_type)
    reply = gateway.openai().chat.completions.create(**shape.request)
    if isinstance(reply, openai.Stream):
        text = "".join(chunk.choices[0].delta.content or "" for chunk in reply if chunk)
    else:
        text = reply.choices[0].message.content
    assert text == f"Use {MASK} now."


def test_the_openai_sdk_joins_redacted_messages(proxied):
    gateway, provider = proxied
    provider.reply(shapes.responses_messages(SPLIT).chunks, SSE)
    with gateway.openai().responses.stream(**responses.request()) as events:
        assert events.get_final_response().output_text == f"Use {MASK} now."


def test_the_anthropic_sdk_joins_redacted_text_around_a_fallback(proxied):
    gateway, provider = proxied
    provider.reply(shapes.claude_around_fallback(SPLIT).chunks, SSE)
    client = anthropic.Anthropic(api_key="unused", base_url=f"{gateway.url}/mock")
    with client, client.beta.messages.stream(**claude.request()) as events:
        assert events.get_final_text() == f"Use {MASK} now."
