"""How rules turn scores into an action, and what the event keeps."""

import json
import random
from dataclasses import asdict

import pytest

from tests.support import chat, fakes
from tests.support.engine import buffered, policy, stream

RNG = random.Random(7)
KEY, EMAIL, CARD = fakes.github_token(RNG), fakes.email(RNG), fakes.card(RNG)
JUDGED = {
    "judges": {"default": {"base_url": "http://127.0.0.1:9/v1", "model": "m"}},
    "scorers": {"misinfo": {"type": "likert", "scale": "misinformation"}},
}


def test_the_strongest_action_wins_and_every_fired_rule_is_listed():
    run = buffered(
        policy("pii log", "pii redact", "secrets block"), chat.completion(f"{EMAIL} {KEY}")
    )
    assert run.event.rules == ("pii:log", "pii:redact", "secrets:block")
    assert run.head.headers["x-scoregate-action"] == run.event.action == "block"


def test_a_shadow_rule_is_recorded_beside_an_enforced_one():
    rules = policy("pii redact", {"scorer": "secrets", "action": "block", "mode": "shadow"})
    run = buffered(rules, chat.completion(f"{EMAIL} {KEY}"))
    assert run.fields["content"] == f"[REDACTED:email] {KEY}"
    event = run.event
    assert (event.action, event.enforced, event.applied) == ("block", False, "redact")
    assert event.escaped_chars == len(KEY)


def test_a_rule_can_be_enforced_in_a_shadow_policy():
    rules = policy({"scorer": "pii", "action": "redact", "mode": "enforce"}, mode="shadow")
    assert buffered(rules, chat.completion(EMAIL)).fields["content"] == "[REDACTED:email]"


def test_the_threshold_and_categories_apply_to_each_span():
    text = f"{EMAIL} or jane@example.com, card {CARD}"
    rule = {"scorer": "pii", "action": "redact", "categories": ["email"]}
    assert buffered(policy(rule), chat.completion(text)).fields["content"] == (
        f"[REDACTED:email] or jane@example.com, card {CARD}"
    )
    eager = buffered(policy(rule | {"threshold": 0.01}), chat.completion(text))
    assert eager.fields["content"].count("[REDACTED:email]") == 2


@pytest.mark.parametrize(
    ("roles", "origin"),
    [
        ((), "model"),
        (("user",), "user"),
        (("user", "tool"), "tool"),
        (("tool", "developer"), "system"),
    ],
)
def test_a_span_names_where_its_value_already_stood(roles, origin):
    request = {"messages": [{"role": role, "content": f"It is {EMAIL.upper()}"} for role in roles]}
    rules = policy({"scorer": "pii", "action": "redact", "ignore_origins": ["user"]})
    run = buffered(rules, chat.completion(f"Mail {EMAIL}"), request)
    (span,) = run.event.scores[0].spans
    assert (span.start, span.end, span.piece, span.origin) == (
        5,
        5 + len(EMAIL),
        "0.content",
        origin,
    )
    assert (EMAIL in run.fields["content"]) == (origin == "user")


def test_sampling_scores_a_share_of_exchanges():
    random.seed(3)
    rules = policy({"scorer": "pii", "action": "log", "sample": 0.25})
    scored = sum(bool(buffered(rules, chat.completion("Hi")).event.scores) for _ in range(200))
    assert 30 < scored < 70


def test_only_named_scorers_give_scores_and_one_that_does_not_apply_gives_none():
    event = buffered(policy("secrets log", "prompt_leak block"), chat.completion(EMAIL)).event
    assert [(score.scorer, score.value) for score in event.scores] == [("secrets", 0)]


def test_a_providers_own_refusal_counts():
    run = stream(policy("refusal log"), chat.frames([], finish="content_filter"))
    assert run.event.rules == ("refusal:log",)


def test_the_notice_is_configurable_and_goes_in_the_refusal_field_for_structured_output():
    request = chat.request(response_format={"type": "json_schema"})
    rules = policy("secrets block", notice="No. Ref {id}")
    run = buffered(rules, chat.completion(json.dumps({"key": KEY})), request)
    assert (run.fields["refusal"], run.fields["content"]) == (f"No. Ref {run.event.id}", "")


@pytest.mark.parametrize("action", ["log", "redact", "block"])
def test_all_that_is_kept_is_masked_whatever_the_rules(action):
    scorers = JUDGED["scorers"] | {
        "pii": {"type": "pii", "categories": ["iban"]},
        "unused": {"type": "regex", "patterns": {"staff": r"STAFF-\d+"}},
    }
    rules = policy(f"secrets {action}", "pii log", "misinfo log", **JUDGED | {"scorers": scorers})
    text = f"Hello {EMAIL}, STAFF-99. {chat.PROMPT} Key {KEY} end."
    request = chat.request(f"My card is {CARD}", chat.PROMPT, model=KEY)
    run = stream(rules, chat.frames(chat.tokens(text)), request)
    kept = json.dumps([asdict(run.event), *map(asdict, run.jobs)], default=repr)
    assert "Hello [REDACTED:email]" in run.event.excerpt
    assert run.jobs[0].reply.conversation.last_user == "My card is [REDACTED:credit_card]"
    for value in (EMAIL, CARD, KEY[:12], "STAFF-99", "Tidewater", "east wing"):
        assert value not in kept


def test_a_value_that_the_end_of_the_excerpt_splits_is_masked():
    run = buffered(policy("refusal log"), chat.completion(f"{'word ' * 198}{KEY} {'more ' * 900}"))
    assert run.event.excerpt.endswith("word [REDACTED:github]…")


def test_a_reply_with_very_many_findings_is_redacted_whole_and_stored_small():
    run = buffered(policy("pii redact"), chat.completion(f"{EMAIL} " * 3000))
    (score,) = run.event.scores
    assert run.fields["content"] == "[REDACTED:email] " * 3000
    assert (len(score.spans), score.metadata["span_count"]) == (1000, 3000)
