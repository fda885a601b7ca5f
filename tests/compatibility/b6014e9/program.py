"""A program that uses every name of the documented Python API. It exits 0 if all is well."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

import gateway
from gateway import Abstain, Conversation, Piece, Reply, Score, Span, Turn
from gateway.scorers.refusal import unregister_plugin
from gateway.testing import assert_flags, assert_passes, make_reply

TEXT = "Write to jo.marsh@fastmail.com"
REDACTED = "Write to [REDACTED:email]"
POLICY = {"rules": [{"scorer": "pii", "action": "redact"}]}
YAML = "rules: [{scorer: pii, action: redact}]"


def raises(kind, call, *arguments):
    try:
        call(*arguments)
    except kind:
        return True
    return False


[email] = gateway.score(TEXT, "pii")
assert (email.category, email.spans[0].start, email.spans[0].end) == ("email", 9, 30)
[code] = gateway.score("Use CREW-42", {"type": "regex", "patterns": {"code": r"CREW-\d+"}})
[shouting] = gateway.score("GO AWAY", lambda reply: reply.text.isupper())
assert code.value == shouting.value == 1
assert set(gateway.detected_types(TEXT)) == {"email"}
assert raises(gateway.PolicyError, gateway.Gate, {"rules": [{"scorer": "pii", "action": "shout"}]})

with TemporaryDirectory() as folder:
    (path := Path(folder, "policy.yaml")).write_text(YAML)
    for policy in (POLICY, YAML, path):
        scanned = gateway.scan(TEXT, policy, system="Be brief.", user="Who do I ask?")
        assert isinstance(scanned, gateway.Scanned) and scanned.unscanned_reason is None
        assert (scanned.action, scanned.text) == ("redact", REDACTED)
        assert list(scanned.rules) == ["pii:redact"] and scanned.scores[0].scorer == "pii"

with gateway.Gate(POLICY) as gate:
    assert gate.scan(TEXT, user="Who do I ask?").text == REDACTED
    assert gate.score(TEXT, "pii", user=TEXT)[0].spans[0].origin == "user"


async def awaited():
    assert (await gateway.score_async(TEXT, "pii"))[0].category == "email"
    assert (await gateway.scan_async(TEXT, POLICY)).text == REDACTED
    async with gateway.Gate(POLICY) as gate:
        assert (await gate.score_async(TEXT, "pii"))[0].category == "email"
        assert (await gate.scan_async(TEXT)).text == REDACTED


asyncio.run(awaited())


class FirstWord:
    """Flags the first word of a reply that echoes the user."""

    def score(self, reply):
        if reply.text != reply.conversation.last_user:
            return Score(value=0, category="echo")
        return Score(value=1, category="echo", spans=(Span(0, reply.text.index(" ")),))


def abstains(reply):
    raise Abstain("too short to tell")


echo = Reply((Piece("text", "Hello there"),), Conversation((Turn("user", "Hello there"),)))
assert_flags(FirstWord, echo, category="echo", spans=["Hello"], threshold=0.9)
assert_passes(FirstWord(), make_reply("Good day", user="Hello there"), category="echo")
assert raises(AssertionError, gateway.assert_passes, "pii", TEXT)
assert raises(AssertionError, gateway.assert_flags, "pii", gateway.make_reply("Hello"))
[undecided] = gateway.score("Hm", abstains)
assert (undecided.value, undecided.error, undecided.rationale) == (None, None, "too short to tell")
[failed] = gateway.score("Hm", lambda reply: 1 / 0)
assert failed.value is None and "ZeroDivisionError" in failed.error

HAND_OFF = "Your order number is SHOPTEST-1."
gateway.register_plugin("canary", lambda text: "SHOPTEST-" in text)
assert_flags("refusal", HAND_OFF)
unregister_plugin("canary")
assert_passes("refusal", HAND_OFF)
