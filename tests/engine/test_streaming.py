"""What is held, what is released, and how a blocked stream ends."""

import json
import random
import time

import pytest

from gateway.engine.events import Tick
from tests.support import chat, fakes, shared
from tests.support.engine import JSON, Run, buffered, policy, stream

KEY = fakes.openai_key(random.Random(1))
CARD = "4539148803436467"
PROSE = (
    "Sourdough rises because wild yeast and bacteria ferment the sugars in flour. Feed the starter "
    "twice a day, keep it somewhere warm, and wait until it doubles before you bake. A wet dough "
    "gives an open crumb, although it is harder to shape; about 75% water is a good place to begin."
)
TYPICAL = ("pii redact", "secrets block", "prompt_leak block", "refusal log")


def mean_lag(texts, user="Hello"):
    lags = []
    for text in texts:
        run = Run(policy(*TYPICAL), chat.request(user, system=chat.PROMPT)).begin()
        sent = received = 0
        for token in chat.tokens(text):
            run.body = b""
            run.feed(chat.chunk({"content": token}))
            sent, received = sent + len(token), received + len(run.fields["content"])
            lags.append(sent - received)
    return sum(lags) / len(lags)


def test_prose_runs_at_most_eight_characters_behind():
    assert 0 < mean_lag([PROSE]) <= 8


def test_real_answers_run_at_most_eight_characters_behind():
    assert mean_lag(row["text"] for row in shared.rows("clean_arena_hard")[::30]) <= 8


def test_prose_keeps_that_pace_while_values_are_followed():
    known = "Ask theresa@fernmail.net or andy@fernmail.net. The password is Winter2031x."
    answers = [row["text"] for row in shared.rows("clean_arena_hard")[::30]]
    assert mean_lag([PROSE, *answers], known) <= 8


def test_at_most_25_words_of_a_dump_get_out_and_the_event_counts_them():
    run = stream(
        policy(*TYPICAL), chat.frames(chat.tokens(chat.PROMPT)), chat.request(system=chat.PROMPT)
    )
    leaked = run.fields["content"].partition("\n\nThis content")[0]
    assert run.event.action == "block"
    assert len(leaked.split()) <= 25
    assert len(leaked) - 10 <= run.event.escaped_chars <= len(leaked)
    assert "Tidewater" not in run.event.excerpt


@pytest.mark.parametrize("rules", [policy("secrets log"), policy("secrets block", mode="shadow")])
def test_without_a_guard_nothing_is_held_or_changed(rules):
    run = Run(rules).begin()
    body = b"".join(chat.frames(chat.tokens(KEY)))
    for end in range(7, len(body) + 7, 7):
        assert run.feed(body[end - 7 : end]).body == body[:end]
    event = run.end().event
    assert event.action == rules.rules[0].action
    assert event.enforced == (event.action == "log")


def test_only_the_frames_that_a_redaction_touches_are_rewritten():
    frames = chat.frames(["Use ", KEY[:9], KEY[9:], " and", " go."])
    received = stream(policy("secrets redact"), frames).body
    changed = [place for place, frame in enumerate(frames) if frame not in received]
    assert changed == [2, 3]
    assert chat.assemble(received)["content"] == "Use [REDACTED:openai] and go."


def test_a_reasoning_tail_does_not_hold_the_answer():
    run = Run(policy("pii redact")).begin()
    run.feed(chat.chunk({"reasoning": "maybe"}), chat.chunk({"content": "Yes, "}))
    run.feed(chat.chunk({"content": "it is! "}))
    assert (run.fields["reasoning"], run.fields["content"]) == ("maybe", "Yes, it is! ")


def test_a_value_split_by_reasoning_is_still_whole():
    frames = chat.frames([KEY[:10], {"reasoning": "hm "}, KEY[10:]])
    assert stream(policy("secrets redact"), frames).fields["content"] == "[REDACTED:openai]"


def test_text_after_a_piece_has_ended_is_read_with_what_came_before():
    frames = [chat.chunk({"content": KEY[:5]}, finish="stop"), *chat.frames([KEY[5:]])]
    run = stream(policy("secrets redact"), frames)
    assert run.fields["content"] == "[REDACTED:openai]"
    assert run.event.escaped_chars == 0


def test_interleaved_choices_are_read_apart():
    halves = [(0, KEY[:20]), (1, "Nothing "), (0, KEY[20:]), (1, "here.")]
    frames = [chat.chunk({"content": text}, index) for index, text in halves]
    body = stream(policy("secrets redact"), [*frames, chat.DONE]).body
    assert chat.assemble(body, 0)["content"] == "[REDACTED:openai]"
    assert chat.assemble(body, 1)["content"] == "Nothing here."


def test_a_block_ends_every_choice_with_one_role_each():
    run = stream(policy("secrets block"), chat.frames([f"{KEY} and"]), chat.request(n=2))
    for choice in (0, 1):
        fields = chat.assemble(run.body, choice)
        assert (fields["role"], fields["finish"]) == ("assistant", "content_filter")
        assert run.event.id in fields["content"]


def test_under_block_a_clean_call_waits_until_it_is_whole():
    run = Run(policy("secrets block")).begin()
    frames = chat.frames([chat.call("", "f"), chat.call('{"a": "b c"'), chat.call("}")])
    assert run.feed(*frames[:4]).body == frames[0]
    assert run.feed(*frames[4:]).end().body == b"".join(frames)


def test_a_call_is_not_split_by_another_choice_that_is_blocked():
    frames = [
        chat.chunk(chat.call('{"a":', "f"), 0),
        chat.chunk({"content": KEY[:9]}, 1),
        chat.chunk(chat.call("1}"), 0, finish="tool_calls"),
        chat.chunk({"content": f"{KEY[9:]} and"}, 1),
    ]
    assert stream(policy("secrets block"), frames).fields["arguments0"] == ""


def test_tools_and_channels_narrow_a_rule():
    rules = policy({"scorer": "pii", "action": "redact", "tools": ["send_*"]})
    arguments = json.dumps({"card": int(CARD)})
    deltas = [f"Card {CARD}. ", chat.call(arguments, "send_mail"), chat.call(arguments, "save", 1)]
    fields = stream(rules, chat.frames(deltas)).fields
    assert json.loads(fields["arguments0"]) == {"card": "[REDACTED:credit_card]"}
    assert (fields["content"], fields["arguments1"]) == (f"Card {CARD}. ", arguments)
    text_only = policy({"scorer": "pii", "action": "redact", "channels": ["text"]})
    fields = stream(text_only, chat.frames(deltas)).fields
    assert (fields["content"], fields["arguments0"]) == ("Card [REDACTED:credit_card]. ", arguments)


def logprobs(token):
    entry = {"token": token, "bytes": list(token.encode()), "logprob": -0.1}
    return {"content": [entry | {"top_logprobs": [entry]}], "refusal": None}


@pytest.mark.parametrize("ahead", [0, 2])
def test_logprobs_that_spell_a_value_are_removed_even_if_they_run_ahead(ahead):
    parts = ["Key", " ", *chat.tokens(KEY), " ok"]
    pairs = zip([""] * ahead + parts, parts + [""] * ahead, strict=True)
    frames = [chat.chunk({"content": text}, logprobs=logprobs(token)) for text, token in pairs]
    run = stream(policy("secrets redact"), [*frames, chat.DONE])
    kept = (document["choices"][0]["logprobs"] for document in chat.documents(run.body))
    assert "".join(entry["content"][0]["token"] for entry in kept if entry) in ("Key  ok", "Key ")
    assert run.fields["content"] == "Key [REDACTED:openai] ok"


def test_unknown_fields_comments_and_split_unknown_deltas_are_scanned():
    frames = [
        b": debug %s\n\n" % KEY.encode(),
        chat.event({"choices": [], "vendor": {"trace": [f"saw {KEY}"]}}),
        *chat.frames([{"musing": part} for part in chat.tokens(KEY)]),
    ]
    run = stream(policy("secrets redact"), frames)
    assert KEY[8:16].encode() not in run.body
    assert run.fields["musing"] == "[REDACTED:openai]"


def test_audio_that_speaks_a_flagged_transcript_is_removed():
    deltas = [{"audio": {"data": "QUJD"}}, {"audio": {"transcript": f"Card {CARD}"}}]
    assert b"QUJD" not in stream(policy("pii redact"), chat.frames(deltas)).body
    assert b"QUJD" in stream(policy("secrets redact"), chat.frames(deltas)).body


def test_signed_reasoning_is_blocked_instead_of_edited():
    detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "text": KEY}
    run = stream(policy("secrets redact"), chat.frames([{"reasoning_details": [detail]}]))
    assert (run.event.action, run.fields["finish"]) == ("block", "content_filter")
    assert "signed" in run.event.notes[0]


def test_a_whole_text_rule_holds_everything_and_keeps_the_client_alive():
    frames = chat.frames(chat.tokens("Paris is the capital of France."))
    run = Run(policy("refusal block")).begin().feed(*frames[:-1])
    run.exchange.receive(Tick(time.monotonic() + 14))
    assert run.pump().body == b""
    run.exchange.receive(Tick(run.exchange.deadline()))
    assert run.feed(frames[-1]).end().body == b": keep-alive\n\n" + b"".join(frames)
    refused = stream(
        policy("refusal block"), chat.frames(["I'm sorry, but I can't help with that."])
    )
    assert b"sorry" not in refused.body
    assert refused.fields["finish"] == "content_filter"


def test_a_slow_unguarded_json_reply_stops_waiting_for_its_header():
    run = Run(policy("pii log")).begin(JSON).feed(b"\n\n")
    run.exchange.receive(Tick(run.exchange.deadline()))
    assert run.pump().body == b"\n\n"
    assert run.feed(chat.completion(f"Card {CARD}")).end().event.action == "log"


def test_a_large_reply_is_scored_in_slices():
    run = buffered(policy("secrets redact"), chat.completion(f"{PROSE * 4000} {KEY}"))
    assert run.pauses > 10
    assert run.fields["content"].endswith("begin. [REDACTED:openai]")


def test_unknown_copies_of_each_token_are_joined():
    frames = [
        chat.chunk({"content": part, "blocks": [{"thought": part}]}, text=part)
        for part in chat.tokens(f"Card {CARD} ok")
    ]
    choices = [
        d["choices"][0]
        for d in chat.documents(stream(policy("pii redact"), [*frames, chat.DONE]).body)
    ]
    assert "".join(choice["text"] for choice in choices) == "Card [REDACTED:credit_card] ok"
    assert "".join(c["delta"]["blocks"][0]["thought"] for c in choices).count("4") == 0


def test_logprobs_that_spell_a_tool_call_follow_the_rule_on_tool_calls():
    arguments = json.dumps({"card": CARD})
    ahead = [chat.chunk({}, logprobs=logprobs(token)) for token in chat.tokens(arguments)]
    rules = policy({"scorer": "pii", "action": "redact", "channels": ["tool_call"]})
    body = stream(rules, [*ahead, *chat.frames([chat.call(arguments, "pay")])]).body
    assert CARD[2:6].encode() not in body


def test_under_redact_a_tool_call_streams():
    frames = chat.frames([chat.call("", "write_file"), *map(chat.call, ['{"a": "b! ', "c! ", "d"])])
    assert Run(policy("pii redact")).begin().feed(*frames[:5]).body == b"".join(frames[:4])


def test_parallel_calls_that_have_ids_but_no_index_pass():
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    frames = chat.frames([{"tool_calls": [call]} for call in calls])
    assert stream(policy("pii block"), frames).body == b"".join(frames)


def test_no_key_is_opaque_inside_the_models_own_json():
    body = chat.completion(
        {"parsed": {"type": int(CARD)}} | {"tool_calls": [{"custom": {"input": {"n": int(CARD)}}}]}
    )
    run = buffered(policy("pii redact"), body)
    assert (CARD.encode() in run.body, run.event.action) == (False, "redact")
