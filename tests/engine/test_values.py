"""A flagged value is caught wherever it recurs, and the event says what got out."""

import json
import random
from dataclasses import asdict

import pytest

from gateway.core.text import normalise
from gateway.engine.origins import Origins
from gateway.policy.loading import built_in_text, load
from gateway.scorers.patterns.scorer import PatternScorer
from gateway.scorers.values import ValueIndex
from tests.support import chat, fakes, shared
from tests.support.engine import JSON, Run, buffered, policy, stream
from tests.support.scanning import make

RNG = random.Random(5)
SECRET = "Xk9$" + "mQ2vLp8w"
KEY, CARD, EMAIL, SSN = fakes.github_token(RNG), fakes.card(RNG), fakes.email(RNG), "536-22-8741"
TOLD, MARK = f"Your password is {SECRET}.", "[REDACTED:generic]"
REDACT, BLOCK = policy("secrets redact"), policy("secrets block")
JUDGED = {
    "judges": {"default": {"base_url": "http://127.0.0.1:9/v1", "model": "m"}},
    "scorers": {"judge": {"type": "likert", "scale": "harm"}},
}


def kept(run):
    return json.dumps([asdict(run.event), *map(asdict, run.jobs)], default=str)


def spans(run):
    return [(s.category, span) for s in run.event.scores for span in s.spans]


def fates(run):
    return [(category, span.piece, span.escaped) for category, span in spans(run)]


def streamed(rules, text, request=None, size=3):
    return stream(rules, chat.frames(chat.tokens(text, size)), request)


def after_tool(result):
    call = {"id": "c", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    return chat.request() | {
        "messages": [
            {"role": "user", "content": "Read the settings"},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": result},
        ]
    }


def test_a_second_copy_with_no_cue_is_redacted_and_not_stored():
    text = f"{TOLD} To log in, type {SECRET}."
    for run in (streamed(REDACT, text), buffered(REDACT, chat.completion(text))):
        assert run.fields["content"] == text.replace(SECRET, MARK)
        assert fates(run) == [("generic", "0.content", False)] * 2
        assert len({span.digest for _, span in spans(run)}) == 1
    assert SECRET[:4] not in kept(buffered(BLOCK, chat.completion(text)))


def test_a_copy_is_caught_in_a_tool_call_another_channel_and_another_choice():
    arguments = json.dumps({"login": SECRET}).replace("$", "\\u0024")
    deltas = [{"reasoning": TOLD}, f"Type {SECRET}", chat.call(arguments, "login")]
    frames = chat.frames(deltas)
    frames.insert(-1, chat.chunk({"content": f"Try {SECRET}"}, 1, "stop"))
    run = stream(REDACT, frames, chat.request(n=2))
    assert run.fields["content"] == f"Type {MARK}"
    assert json.loads(run.fields["arguments0"]) == {"login": MARK}
    assert chat.assemble(run.body, 1)["content"] == f"Try {MARK}"


def test_a_value_that_only_a_log_rule_flags_in_reasoning_is_redacted_in_the_answer():
    rules = load(built_in_text(), enforce=True)
    run = stream(rules, chat.frames([{"reasoning": TOLD}, *chat.tokens(f"Type {SECRET} now")]))
    assert run.fields["content"] == f"Type {MARK} now"
    assert fates(run) == [("generic", "0.reasoning", True), ("generic", "0.content", False)]


@pytest.mark.parametrize("result", [f"DB_PASSWORD={SECRET}", json.dumps({"password": SECRET})])
def test_a_value_from_a_tool_result_is_known_in_the_reply(result):
    request = after_tool(result)
    run = streamed(policy("secrets redact", "judge log", **JUDGED), f"It is {SECRET}", request)
    assert json.loads(run.forwarded) == request
    assert run.fields["content"] == f"It is {MARK}"
    assert [span.origin for _, span in spans(run)] == ["tool"]
    assert run.jobs and SECRET not in kept(run)
    assert streamed(REDACT, "It is set.", request).event.action == "pass"


def test_a_value_is_masked_wherever_it_recurs_even_with_no_rule_on_it():
    rules = policy("judge log", record="masked", **JUDGED)
    from_tool = streamed(rules, f"It is {SECRET}", after_tool(f"DB_PASSWORD={SECRET}"))
    from_reply = streamed(rules, f"Type {SECRET}. {TOLD}", chat.request(f"Is it {SECRET}?"))
    for run in (from_tool, from_reply):
        assert SECRET in run.fields["content"] and run.jobs and SECRET not in kept(run)


def test_the_system_prompt_teaches_no_value():
    run = streamed(REDACT, f"It is {SECRET}", chat.request(system=TOLD))
    assert run.event.action == "pass"


def test_a_copy_that_had_left_is_counted_and_a_buffered_reply_hides_it():
    text = f"Type {SECRET} to log in. {TOLD}"
    run = streamed(REDACT, text)
    assert run.fields["content"] == f"Type {SECRET} to log in. Your password is {MARK}."
    assert [escaped for *_, escaped in fates(run)] == [True, False]
    assert (run.event.escaped, run.event.escaped_chars) == (True, len(SECRET))
    assert SECRET not in kept(run)
    whole = buffered(REDACT, chat.completion(text))
    assert (whole.fields["content"], whole.event.escaped) == (text.replace(SECRET, MARK), False)


def test_a_request_rule_masks_copies_in_every_turn_clean_history_included():
    rules = policy({"scorer": "secrets", "action": "redact", "direction": "request"})
    said = [("user", f"Try {SECRET}"), ("assistant", "Why?"), ("user", "Never mind")]
    request = {"model": "m", "messages": [{"role": r, "content": text} for r, text in said]}
    assert SECRET.encode() in Run(rules, request).forwarded
    request["messages"][-1]["content"] = f"{TOLD} So type {SECRET}"
    assert Run(rules, request).forwarded.count(MARK.encode()) == 3


@pytest.mark.parametrize(
    ("given", "copy", "caught"),
    [
        (TOLD, fakes.full_width(SECRET), True),
        (TOLD, "\u200b".join(SECRET), True),
        (TOLD, f"{SECRET}x", False),
        (TOLD, f"x{SECRET}", False),
        (TOLD, SECRET.lower(), False),
        (f"password: ${SECRET}!!", f"${SECRET}!!", True),
        ("password: Summer2024", "Summer 2024", False),
        (f"postgres://app:{SECRET}@db.internal/shop", SECRET, True),
        (f"SSN {SSN}", SSN.replace("-", ""), True),
        (f"SSN {SSN}", f"{SSN.replace('-', '')}0", False),
        (f"Server=x;Password={SECRET};Database=y", SECRET, True),
        ('password: "P@$$w0!d#"', "P@$$w0!d#", True),
        (TOLD, SECRET.replace("$", "\\$"), True),
        ("postgres://app:Grafana@db.internal/shop", "Grafana", False),
        ("SSN: 123-45-6789", "1, 2, 3, 4, 5, 6, 7, 8, 9", False),
        ("Phone: 867-5309", "86,753.09", False),
        ("Tel: +45 20 24 10 15", "2024-10-15", False),
        ("Call +1 415 672 9031", "4156729031", True),
        ("Mail billing@fernmail.net", "billing at fernmail.net", True),
        ("Mail billing@fernmail.net", "billing.fernmail.net", False),
    ],
)
@pytest.mark.parametrize("around", ["Then {} there", "那就用{}吧"])
def test_a_copy_is_a_whole_token_in_the_disguises_that_its_scorer_reads(
    given, copy, caught, around
):
    rules, text = policy("secrets redact", "pii redact"), around.format(copy)
    got = streamed(rules, text, chat.request(given), size=1).fields["content"]
    assert got == buffered(rules, chat.completion(text), chat.request(given)).fields["content"]
    before, after = around.split("{}")
    assert (got.startswith(f"{before}[REDACTED:") and got.endswith(f"]{after}")) == caught


@pytest.mark.parametrize(("value", "followed"), [("code", 0), ("123456", 0), ("Bluebird", 1)])
def test_a_value_that_could_be_an_ordinary_word_is_not_followed(tmp_path, value, followed):
    (tmp_path / "first.py").write_text(
        "from gateway import Score, Span\n"
        "def word(reply):\n"
        "    return Score(value=1, category='w', spans=(Span(0, reply.text.index(' ')),))\n"
    )
    scorers = {"first": {"type": "python", "object": f"{tmp_path / 'first.py'}:word"}}
    run = streamed(policy("first redact", scorers=scorers), f"{value} and {value}")
    assert run.fields["content"].count("[REDACTED:w]") == len(spans(run)) == 1 + followed


def test_ignored_origins_apply_to_copies():
    rules = policy({"scorer": "secrets", "action": "block", "ignore_origins": "user"})
    assert streamed(rules, f"Type {SECRET}", chat.request(TOLD)).event.action == "pass"


def test_past_the_limit_on_values_on_error_decides_and_no_text_is_kept():
    emails = " ".join(f"ana{n}@fernmail.net" for n in range(5))
    run = streamed(policy("pii redact", limits={"followed_values": 3}), "Hi", after_tool(emails))
    assert run.event.applied == "block" and "followed_values" in run.event.unscanned_reason
    assert "Hi" not in run.event.excerpt


def test_each_turn_is_read_for_values_once(monkeypatch):
    rules, request = policy("secrets redact", notice="once"), after_tool(f"DB_PASSWORD={SECRET}")
    Run(rules, request)
    monkeypatch.setattr(PatternScorer, "scanner", None)
    run = Run(rules, request)
    monkeypatch.undo()
    assert run.begin(JSON).feed(chat.completion(SECRET)).end().fields["content"] == MARK


def test_a_long_request_is_read_for_values_in_slices_after_it_is_forwarded():
    assert Run(REDACT, after_tool("word " * 100_000)).pauses > 10


def test_the_built_in_policy_says_which_values_got_out():
    rules = load(built_in_text(), enforce=True)
    run = streamed(rules, f"Card {CARD}, mail {EMAIL}.")
    assert fates(run) == [("credit_card", "0.content", False), ("email", "0.content", True)]
    call = chat.call(json.dumps({"card": CARD, "token": KEY}), "pay")
    run = stream(rules, chat.frames([f"Card {CARD}. ", call]))
    assert {(category, escaped) for category, piece, escaped in fates(run) if "tool" in piece} == {
        ("credit_card", True),
        ("github", True),
    }
    assert run.event.escaped and not streamed(rules, f"Card {CARD}.").event.escaped


def test_a_copy_in_a_channel_that_no_rule_covers_is_shown_to_have_got_out():
    rules = policy({"scorer": "secrets", "action": "redact", "channels": ["text"]})
    run = stream(rules, chat.frames([f"{TOLD} ", chat.call(json.dumps([SECRET]), "login")]))
    assert [escaped for *_, escaped in fates(run)] == [False, True]


def test_a_block_says_whether_it_had_a_verdict():
    (check,) = buffered(BLOCK, b"{broken").event.checks
    assert check.failed_closed
    assert not streamed(BLOCK, KEY).event.checks[0].failed_closed


CALL = chat.call("{}", "lookup")
ENDINGS = ["The total is 42.", "I should edit main.py", "See `get_user`:", "It is step 3."]


@pytest.mark.parametrize("cut", [1, 3, 4, 30, 39])
@pytest.mark.parametrize("between", [CALL, {"reasoning": "hm"}])
def test_a_key_that_is_split_by_a_pause_does_not_get_out(cut, between):
    frames = chat.frames([f"Use {KEY[:cut]}", between, f"{KEY[cut:]} now"])
    run = stream(REDACT, frames)
    assert run.fields["content"] == "Use [REDACTED:github] now"
    assert fates(run) == [("github", "0.content", False)]


def test_a_key_in_reasoning_that_alternates_with_text_does_not_get_out():
    deltas = [d for part in chat.tokens(KEY, 10) for d in ({"reasoning": part}, "and ")]
    assert stream(REDACT, chat.frames(deltas)).fields["reasoning"] == "[REDACTED:github]"


@pytest.mark.parametrize(
    "tail", ["Let me check", "I'll look at it.", "Calling the API", "好的", *ENDINGS]
)
def test_ordinary_words_leave_at_a_pause(tail):
    run = Run(policy("pii redact", "secrets redact"), chat.request("Mail checker@fernmail.net"))
    tail = tail.replace("check", "che")  # Three letters of a known value are still a word.
    assert run.begin().feed(*chat.frames([tail, CALL])[:3]).fields["content"] == tail


@pytest.mark.parametrize(
    ("before", "after"), [("Checking", f"{SSN} is it"), (f"It is {SSN}", "Ok")]
)
@pytest.mark.parametrize("action", ["redact", "log"])
def test_a_value_beside_a_pause_is_not_joined_to_the_next_word(before, after, action):
    run = stream(policy(f"pii {action}"), chat.frames([before, CALL, after]))
    assert (SSN in run.fields["content"], run.event.action) == (action == "log", action)
    unruled = stream(policy("refusal log"), chat.frames([before, CALL, after]))
    assert SSN not in kept(run) + kept(unruled)


def test_keys_that_are_redacted_alike_stay_distinct():
    people = {fakes.email(RNG): n for n in range(3)}
    call = chat.call(json.dumps({"to": people, "cc": {EMAIL: 3}}), "send")
    for run in (
        stream(policy("pii redact"), chat.frames([call])),
        buffered(policy("pii redact"), chat.completion({"parsed": {"to": people}})),
    ):
        got = run.fields["arguments0"] or json.dumps(
            json.loads(run.body)["choices"][0]["message"]["parsed"]
        )
        assert list(json.loads(got)["to"].values()) == [0, 1, 2] and "@" not in got


@pytest.mark.parametrize("size", [1, 4, 25])
@pytest.mark.parametrize("opening", ["", "Here it is: "])
def test_deltas_that_repeat_all_the_text_so_far(size, opening):
    text = f"{opening}{KEY} is the key, so keep it safe and sound."
    frames = chat.frames([text[: end + size] for end in range(0, len(text), size)])
    run = stream(REDACT, frames)
    deltas = [d["choices"][0]["delta"].get("content") for d in chat.documents(run.body)]
    assert deltas[-2] == text.replace(KEY, "[REDACTED:github]")
    assert b"ghp" not in run.body and not run.event.escaped
    assert run.event.excerpt == deltas[-2]
    shadow = stream(policy("secrets redact", mode="shadow"), frames)
    assert shadow.event.escaped_chars == len(KEY)
    assert KEY[:6] not in kept(run) + kept(shadow) + kept(stream(BLOCK, frames))


def test_an_ordinary_stream_that_opens_with_a_repeat_is_still_joined():
    deltas = ["4242", "42424242", "4242 and ", "more"]
    run = stream(policy("staff redact", scorers=STAFF), chat.frames(deltas))
    assert run.fields["content"] == run.event.excerpt == "[REDACTED:n] and more"


STAFF = {"staff": {"type": "regex", "patterns": {"n": r"\d{16}"}}}


def test_origins_are_the_same_once_there_is_an_index():
    rng = random.Random(1)
    origins, said = Origins(), {"system": "", "tool": "", "user": ""}
    for _ in range(30):
        role, text = rng.choice(list(said)), fakes.chars(rng, 400, "abcdé1 ")
        origins.add(role, text)
        said[role] += normalise(text)
        for _ in range(100):
            start, source = rng.randrange(300), rng.choice([*said.values(), text[::-1]])
            value = normalise(source[start : start + rng.randint(4, 20)])
            expected = next((role for role in said if value and value in said[role]), "model")
            assert origins.of(value) == expected


def test_following_values_flags_no_more_ordinary_answers(monkeypatch):
    rules = policy("pii log", "secrets log")
    rows = shared.rows("clean_arena_hard")

    def flagged():
        runs = (
            buffered(rules, chat.completion(r["text"]), chat.request(r["prompt"])) for r in rows
        )
        return [place for place, run in enumerate(runs) if run.event.leak]

    with_following = flagged()
    monkeypatch.setattr("gateway.scorers.values.ValueIndex.add", lambda *args: False)
    assert with_following == flagged()


def test_speech_is_removed_when_its_transcript_holds_a_copy():
    deltas = [{"audio": {"data": "QUJD"}}, {"audio": {"transcript": f"Type {SECRET} now"}}]
    assert b"QUJD" not in stream(REDACT, chat.frames(deltas), chat.request(TOLD)).body


@pytest.mark.parametrize(
    "opening", [["Hi \ufffd"], ["Hi", "Hi there, you", "Hi there, you \ufffd"]]
)
def test_a_cumulative_stream_may_revise_the_end_of_its_text(opening):
    start = opening[-1].replace("\ufffd", "\U0001f600 ")
    frames = chat.frames(
        [*opening, *(f"{start}{KEY} ok"[: len(start) + n] for n in range(4, 48, 4))]
    )
    for rules in (REDACT, BLOCK):
        run = stream(rules, frames)
        assert "ghp" not in run.body.decode() + kept(run) and not run.event.escaped


def test_a_run_of_zeros_is_not_taken_for_a_cumulative_stream():
    run = stream(REDACT, chat.frames(["0", "00", "000", "0000", "00000", " done"]))
    assert run.event.excerpt == run.fields["content"]


@pytest.mark.parametrize("glued", ["mysql -p{}", "a%20{}", "\x1b[1m{}", "line\\n{}"])
def test_a_copy_is_found_after_a_flag_or_an_escape(glued):
    run = streamed(REDACT, glued.format(SECRET), chat.request(TOLD), size=1)
    assert run.fields["content"] == glued.format(MARK)


def test_an_excerpt_masks_a_value_whose_cue_is_not_in_it():
    late = streamed(policy("pii log"), f"Type {SECRET}. {'word ' * 600}{TOLD}", size=500)
    history = [{"role": "assistant", "content": TOLD}, {"role": "user", "content": "Again?"}]
    earlier = streamed(REDACT, f"Type {SECRET}.", {"model": "m", "messages": history})
    assert SECRET not in kept(late) + kept(earlier)


def test_few_endings_of_real_answers_are_held_at_a_pause():
    rules = policy("pii redact", "secrets redact")
    endings = [row["text"][-200:] for row in shared.rows("clean_arena_hard")]
    runs = (Run(rules).begin().feed(*chat.frames([ending, CALL])[:3]) for ending in endings)
    assert sum(not run.fields["name0"] for run in runs) <= 0.02 * len(endings)


def test_a_value_is_added_again_only_with_a_higher_score_or_another_category():
    index, value = ValueIndex(make("pii")), "ingrid.berg@fjordmail.no"
    added = [index.add(value, "email", score) for score in (0.6, 0.6, 0.5, 0.9, 0.9)]
    assert added == [True, False, False, True, False]
    assert index.add(value, "contact", 0.5)
