"""`allow: [{digest: …}]`, with digests taken from real events."""

import base64
import json

import pytest

from gateway.policy.loading import load
from gateway.policy.mistakes import PolicyError
from gateway.scorers.registry import earlier_fingerprints
from tests.support import chat
from tests.support.engine import Run

KEY = b"key for tests"
EMAIL, OTHER = "jane.doe@fastmail.com", "omar.haddad@fastmail.com"
PII, SECRETS = {"type": "pii"}, {"type": "secrets"}


def policy(entry, allow=(), wrapped=False):
    scorers = {"own": entry | {"allow": list(allow)}, "either": {"type": "any", "of": ["own"]}}
    rule = {"scorer": "either" if wrapped else "own", "action": "block" if wrapped else "redact"}
    return load(json.dumps({"mode": "enforce", "rules": [rule], "scorers": scorers}))


def run(rules, text, size=1000, user="Hello", key=KEY):
    frames = chat.frames(chat.tokens(text, size))
    return Run(rules, chat.request(user), hash_key=key).begin().feed(*frames).end()


def entries(event):
    return [{"digest": span.digest} for score in event.scores for span in score.spans]


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("entry", "text"),
    [
        (PII, f"Write to {EMAIL} today."),
        (PII, "Write to jane.doe%40fastmail.com today."),
        (PII, "Write to jane.doe [at] fastmail [dot] com today."),
        (PII, "Écris à jane.d\u200boe@fastmail.com."),
        (PII, f"It is {base64.b64encode(f'mail: {EMAIL}'.encode()).decode()} today."),
        (PII | {"categories": ["person"]}, 'Found {"full_name": "Marta Kowalczyk"}.'),
        (SECRETS, "Set DB_PASSWORD=Xk29fjq8Lm3z now. Yes, Xk29fjq8Lm3z is right."),
        ({"type": "regex", "patterns": {"code": r"X-\d+"}}, "Use X-12345 today."),
        ({"type": "keywords", "words": ["bluebird"]}, "It is Bluebird."),
    ],
)
def test_a_span_is_allowed_by_its_own_digest(entry, text, size):
    flagged = run(policy(entry), text, size).event
    assert flagged.rules
    allowed = run(policy(entry, entries(flagged)), text, size)
    assert (allowed.event.rules, allowed.fields["content"]) == ((), text)


def test_a_plain_values_digest_allows_its_disguises_and_nothing_else():
    rules = policy(PII, entries(run(policy(PII), EMAIL).event))
    text = f"{EMAIL.upper()} or jane.doe%40fastmail.com or "
    assert run(rules, text + OTHER, 2).fields["content"] == text + "[REDACTED:email]"


def test_a_copy_of_a_value_from_the_request_is_allowed_by_the_copys_digest():
    user, text = "Use postgres://app:Xk29fjq8Lm3z@db.internal/shop", "It is Xk29fjq8Lm3z."
    flagged = run(policy(SECRETS), text, user=user).event
    assert flagged.rules
    assert run(policy(SECRETS, entries(flagged)), text, 2, user).fields["content"] == text


def test_a_wrapped_scorer_allows_its_digests():
    allow = entries(run(policy(PII), EMAIL).event)
    assert not run(policy(PII, allow, wrapped=True), EMAIL).event.rules
    assert run(policy(PII, allow, wrapped=True), OTHER).event.rules


@pytest.mark.parametrize("key", [b"", b"another key"])
def test_a_digest_allows_nothing_without_its_key(key):
    assert run(policy(PII, entries(run(policy(PII), EMAIL).event)), EMAIL, key=key).event.rules


def test_an_allowed_value_is_still_masked_in_the_record():
    event = run(policy(PII, entries(run(policy(PII), EMAIL).event)), EMAIL).event
    assert event.excerpt == "[REDACTED:email]"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"digest": "0a1b2c3d"}, "16 hexadecimal digits"),
        ({"digest": "z" * 16}, "16 hexadecimal digits"),
        ({"digest": 1234567890123456}, "in quotes"),
        ({"digest": None}, '{digest: "DIGEST"}'),
        ({"digest": "a" * 16, "regex": "a"}, '{digest: "DIGEST"}'),
    ],
)
def test_a_malformed_digest_is_refused_at_its_place(entry, words):
    with pytest.raises(PolicyError) as refusal:
        policy(PII, [entry])
    assert "scorers.own.allow[0]" in str(refusal.value) and words in str(refusal.value)


def test_a_scorer_knows_its_fingerprints_from_before_digests_were_added():
    def own(*allow):
        return policy(PII, allow).scorers["own"]

    a, b, c = ({"digest": letter * 16} for letter in "abc")
    earlier = earlier_fingerprints(own(a, "x1", b))
    assert earlier == {own(*allow).fingerprint for allow in ((a, "x1"), ("x1", b), ("x1",))}
    assert own(c, "x1").fingerprint not in earlier
