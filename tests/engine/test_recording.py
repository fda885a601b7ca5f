"""What an event says of each rule and piece, and how much text it keeps."""

import json
from dataclasses import asdict

import pytest

from gateway.core.event import Check
from tests.support import chat
from tests.support.engine import JSON, Run, buffered, policy

TEXT = "Card 4539 1488 0343 6467 is on file."
MASKED = "Card [REDACTED:credit_card] is on file."


@pytest.mark.parametrize(
    ("record", "excerpt", "text", "turns"),
    [
        ("none", "", None, []),
        ("excerpt", MASKED, None, []),
        ("masked", MASKED, MASKED, [MASKED]),
        ("full", MASKED, TEXT, [chat.PROMPT, TEXT]),
    ],
)
def test_record_chooses_how_much_is_kept(record, excerpt, text, turns):
    rules = policy({"scorer": "pii", "action": "log", "direction": "both"}, record=record)
    event = buffered(rules, chat.completion(TEXT), chat.request(TEXT, chat.PROMPT)).event
    assert (event.excerpt, [turn.text for turn in event.turns]) == (excerpt, turns)
    kept = [
        (piece.direction, piece.text, piece.intact) for piece in event.pieces if not piece.extra
    ]
    assert kept == [(side, text, record == "full") for side in ("request", "response")]
    for value in ("4539", "Tidewater"):
        assert (value in json.dumps(asdict(event))) == (record == "full")


def test_each_matching_rule_has_the_value_that_counted_for_it():
    rules = policy(
        {"name": "cards", "scorer": "pii", "action": "log"},
        {"name": "emails", "scorer": "pii", "action": "log", "categories": "email"},
        {"name": "never", "scorer": "pii", "action": "log", "sample": 0},
        {"name": "elsewhere", "scorer": "pii", "action": "log", "models": "other"},
        {"name": "no prompt", "scorer": "prompt_leak", "action": "log"},
    )
    event = buffered(rules, chat.completion(TEXT)).event
    assert event.leak and event.checks == (
        Check("cards", event.scores[0].value),
        Check("emails", 0),
        Check("never", sampled=False),
        Check("no prompt"),
    )


def test_a_refusal_is_no_leak():
    event = buffered(policy("refusal log"), chat.completion("Sorry, I can't help with that.")).event
    assert (event.refusal, event.leak) == (True, False)


def test_a_digest_follows_the_value_and_the_key_but_not_the_spelling():
    def digest(text, key):
        run = Run(policy("pii log"), hash_key=key).begin(JSON).feed(chat.completion(text)).end()
        return run.event.scores[0].spans[0].digest

    first = digest(TEXT, b"one")
    assert first == digest("Pay by 4539-1488-0343-6467", b"one")
    assert first not in (digest(TEXT, b"two"), digest("Card 4556 7375 8689 9855", b"one"))
