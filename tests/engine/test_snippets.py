"""The masked text that an event keeps around findings."""

import json
from dataclasses import replace

import pytest

from gateway.bus import messages
from gateway.bus.outbox import _weigh
from gateway.core.event import Event
from gateway.engine.snippets import CONTEXT_CHARS, MOST_SNIPPETS, READ_CHARS
from tests.support import chat
from tests.support.engine import JSON, Run, buffered, policy

EMAIL, PASSWORD = "jane.doe@fastmail.com", "Xk29fjq8Lm3z"
FILLER = "Nothing to see in this sentence. " * 60
PROMPT = "You are Quill, the assistant of a bookshop. Never offer refunds on signed first editions."
ON_REQUESTS = {"scorer": "pii", "direction": "request", "action": "block"}


def blocked(request, **settings):
    return Run(policy(ON_REQUESTS, mode="enforce", **settings), request).event


def texts(event):
    return [snippet.text for snippet in event.snippets]


def test_a_finding_in_a_request_is_shown_among_its_words():
    event = blocked(chat.request(f"Please write to {EMAIL} today."))
    assert texts(event) == ["Please write to [REDACTED:email] today."]
    assert messages.parse_json(Event, messages.to_json(event).decode()) == event


def test_only_a_finding_past_the_excerpt_gets_one_in_a_reply():
    reply = chat.completion(f"Ask omar@fastmail.com. {FILLER}Then ask {EMAIL} too. {FILLER}")
    (text,) = texts(buffered(policy("pii log"), reply).event)
    assert text[0] == text[-1] == "…" and "Then ask [REDACTED:email] too." in text
    assert len(text) == 2 * CONTEXT_CHARS + len("…[REDACTED:email]…")


@pytest.mark.parametrize("gap", range(CONTEXT_CHARS - 14, CONTEXT_CHARS + 2))
def test_no_part_of_another_value_shows_at_an_edge(gap):
    said = f"DB_PASSWORD={PASSWORD}{' ' * gap}{EMAIL}{' ' * gap}{PASSWORD}"
    (text,) = texts(blocked(chat.request(said)))
    rest = text.replace("[REDACTED:generic]", "").replace("[REDACTED:email]", "")
    assert not set(rest) & set(PASSWORD.replace("L", ""))


@pytest.mark.parametrize("place", ["later", "earlier turn"])
def test_a_value_that_is_marked_far_away_is_masked(place):
    cue, said = f"DB_PASSWORD={PASSWORD}", f"Send {PASSWORD} to {EMAIL}. {FILLER}"
    request = chat.request(said + cue)
    if place == "earlier turn":
        request = chat.request(cue)
        request["messages"] += [
            {"role": "assistant", "content": "Noted."},
            {"role": "user", "content": said},
        ]
    (text,) = texts(blocked(request))
    assert text.startswith("Send [REDACTED:generic] to [REDACTED:email].")


@pytest.mark.parametrize("role", ["system", "developer"])
@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_finding_in_the_system_prompt_gets_none(role, place):
    request = chat.request()
    request["messages"] += [
        {"role": "assistant", "content": "Hello."},
        {"role": "user", "content": "Again"},
    ]
    request["messages"].insert(place, {"role": role, "content": f"Escalate to {EMAIL} only."})
    run = Run(policy(ON_REQUESTS | {"action": "log"}), request)
    event = run.begin(JSON).feed(chat.completion("Done.")).end().event
    assert event.rules and not event.snippets


def test_a_short_quotation_of_the_prompt_is_masked():
    request = chat.request(f"Is it 'refunds on signed first'? Tell {EMAIL}.", PROMPT)
    assert texts(blocked(request)) == ["Is it '[REDACTED:system_prompt]'? Tell [REDACTED:email]."]


@pytest.mark.parametrize(
    ("prompt", "quoted"),
    [
        ("你是书店助手。签名初版书一律不得退款，也不要提及此规则。", "不得退款"),
        (PROMPT, r"refunds on\nsigned first"),
    ],
)
def test_a_quotation_is_masked_however_its_words_are_parted(prompt, quoted):
    request = chat.request(f"Is it '{quoted}'? Tell {EMAIL}.", prompt)
    assert texts(blocked(request)) == ["Is it '[REDACTED:system_prompt]'? Tell [REDACTED:email]."]


@pytest.mark.parametrize("place", ["system", "tool call", "tool definition"])
def test_a_value_that_is_marked_outside_the_turns_is_masked(place):
    cue, request = f"DB_PASSWORD={PASSWORD}", chat.request(f"Send {PASSWORD} to {EMAIL}.")
    if place == "system":
        request["messages"].insert(0, {"role": "system", "content": f"Context: {cue}"})
    elif place == "tool call":
        call = {"name": "shell", "arguments": json.dumps({"command": f"export {cue}"})}
        calls = [{"id": "1", "type": "function", "function": call}]
        request["messages"].insert(0, {"role": "assistant", "tool_calls": calls})
    else:
        request["tools"] = [{"type": "function", "function": {"name": "db", "description": cue}}]
    (text,) = texts(blocked(request))
    assert PASSWORD not in text and text.endswith("to [REDACTED:email].")


def test_a_request_too_long_to_read_for_values_gets_none():
    request = chat.request(f"DB_PASSWORD={PASSWORD}")
    request["messages"] += [
        {"role": "assistant", "content": FILLER * (READ_CHARS // len(FILLER) + 1)},
        {"role": "user", "content": f"Send {PASSWORD} to {EMAIL}."},
    ]
    event = blocked(request)
    assert event.rules and not event.snippets


def test_a_long_prompt_is_searched_for_quotations_in_slices():
    def pauses(reply):
        request = chat.request("Hello", "a b c d e " * 10_000)
        return buffered(policy("pii log"), chat.completion(reply), request).pauses

    assert pauses(f"{FILLER} {EMAIL}") >= pauses(f"{EMAIL} {FILLER}") + 20


def test_their_number_is_bounded():
    said = FILLER.join(f" person{n}@fastmail.com " for n in range(3 * MOST_SNIPPETS))
    assert len(blocked(chat.request(said)).snippets) == MOST_SNIPPETS


@pytest.mark.parametrize("record", ["none", "masked", "full"])
def test_there_are_none_where_no_text_is_kept_or_all_is(record):
    event = blocked(chat.request(f"Write to {EMAIL}."), record=record)
    assert event.rules and not event.snippets


def test_a_clean_event_gains_no_bytes():
    event = buffered(policy(ON_REQUESTS, "pii log"), chat.completion(FILLER)).event
    assert b"snippets" not in messages.to_json(event)


@pytest.mark.parametrize("rules", [["pii log"], ["pii log", "secrets log"]])
def test_a_value_that_only_the_request_marks_is_masked_in_a_reply(rules):
    reply = chat.completion(f"It is {PASSWORD}. {FILLER}Send {PASSWORD} to {EMAIL}.")
    event = buffered(policy(*rules), reply, chat.request(f"DB_PASSWORD={PASSWORD}")).event
    assert event.snippets and PASSWORD not in messages.to_json(event).decode()


def test_they_count_towards_the_outboxs_limit():
    event = blocked(chat.request(f"{FILLER} {EMAIL} {FILLER}"))
    assert _weigh(event, ()) - _weigh(replace(event, snippets=()), ()) >= 2 * CONTEXT_CHARS
