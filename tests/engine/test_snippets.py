"""The masked text that an event keeps around findings."""

import pytest

from gateway.bus import messages
from gateway.core.event import Event
from gateway.engine.snippets import CONTEXT_CHARS, MOST_SNIPPETS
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
