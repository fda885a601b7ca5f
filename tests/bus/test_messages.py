import json

import pytest

from gateway.bus import messages
from gateway.bus.messages import InvalidMessage, decode, encode
from gateway.core.conversation import Conversation, Turn
from gateway.core.reply import Reply
from gateway.core.score import Score, Span
from gateway.core.verdict import Trigger
from tests.bus.helpers import event, job, report

TRIGGER = Trigger("rule", "log", 0.5, ("misinformation",))
SCORE = Score(value=0.9, spans=(Span(1, 2, "0", "tool"),), metadata={"n": [1, None]})


@pytest.mark.parametrize(
    ("item", "stream"),
    [
        (event(scores=(SCORE,), excerpt="é\0", timings={"total_ms": 1.5}), "events"),
        (job(triggers=(TRIGGER,)), "jobs:background:default"),
        (report(fired=(TRIGGER,)), "events"),
    ],
)
def test_items_survive_the_trip(item, stream):
    message = encode(item)
    assert (message.stream, decode(message.body)) == (stream, item)


def test_a_cached_property_stays_out_of_the_message():
    conversation = Conversation((Turn("system", "Be brief."),))
    assert conversation.system
    assert encode(job(reply=Reply((), conversation))).body.count(b"Be brief.") == 1


def test_values_that_json_lacks_do_not_lose_the_event():
    odd = event(model="a\ud800", scores=(Score(value=1, metadata={"x": object()}),))
    read = decode(encode(odd).body)
    assert (read.model, read.scores[0].metadata) == ("a\ufffd", {"x": "object"})


def test_unknown_fields_are_ignored():
    envelope = json.loads(encode(report()).body)
    envelope["new"] = envelope["body"]["new"] = envelope["body"]["scores"][0]["new"] = 1
    assert decode(json.dumps(envelope).encode()) == report()


@pytest.mark.parametrize(
    "body", [b"", b"\xff", b"[]", b'{"v":"1"}', b'{"v":0}', b'{"v":1,"kind":"event","body":{}}']
)
def test_damage_is_unreadable(body):
    with pytest.raises(InvalidMessage, match="damaged"):
        decode(body)


def test_a_newer_version_is_refused_by_number():
    with pytest.raises(InvalidMessage, match="version 2"):
        decode(b'{"v":2}')


def test_an_older_version_is_upgraded(monkeypatch):
    old = encode(event()).body
    monkeypatch.setattr(messages, "VERSION", 2)
    monkeypatch.setitem(messages.UPGRADES, 1, lambda e: e | {"body": e["body"] | {"app": "new"}})
    assert decode(old).app == "new"
