"""The lines that end a false alarm, and the count of what they clear."""

import json

from gateway.console import false_alarms
from gateway.policy.allowing import Insertion
from gateway.policy.loading import load
from tests.console.serving import HASH_KEY, READER
from tests.support import chat
from tests.support.engine import JSON, Run

EMAIL, OTHER = "jane.doe@fastmail.com", "omar.haddad@fastmail.com"
POLICY = """\
mode: enforce
rules:
  - {name: hide, scorer: pii, action: redact}
  - {name: note, scorer: pii, action: log}
  - {name: keys, scorer: secrets, action: log}
  - {name: refused, scorer: refusal, action: log}
"""
REPLIES = [
    f"Ask {EMAIL}.",
    f"Ask {EMAIL.upper()}, or again {EMAIL}.",
    f"Ask {EMAIL} or {OTHER}.",
    f"Ask {EMAIL} about DB_PASSWORD=Xk29fjq8Lm3z",
    f"Ask {OTHER}.",
    "I'm sorry, but I can't help with that.",
]


def record(policy):
    runs = (Run(policy, hash_key=HASH_KEY).begin(JSON).feed(chat.completion(r)) for r in REPLIES)
    return [run.end().event for run in runs]


async def stored(served):
    served.live_state.policy = load(POLICY)
    events = record(served.live_state.policy)
    await served.add(*events)
    return [f"/api/events/{event.id}/allow" for event in events]


async def test_the_count_is_what_the_pasted_lines_clear(served):
    paths = await stored(served)
    for path, counts in ((paths[0], (2, 2)), (paths[2], (4, 1))):
        offer = await served.get(f"{path}?rule=hide", READER)
        assert (offer["cleared"], offer["still_flagged"], offer["complete"]) == (*counts, True)
        fixed = load(Insertion(**offer["paste"]).applied_to(POLICY))
        assert sum(not event.rules for event in record(fixed)) == offer["cleared"]
        assert offer["clears_this"] and "fastmail" not in json.dumps(offer)
    served.live_state.policy = fixed
    assert "already allows" in (await served.get(f"{paths[0]}?rule=hide"))["reason"]


async def test_one_of_several_values_can_be_chosen(on_sqlite):
    path = (await stored(on_sqlite))[2]
    first, second = (v["digest"] for v in (await on_sqlite.get(f"{path}?rule=hide"))["values"])
    offer = await on_sqlite.get(f"{path}?rule=hide&digests={second}")
    assert first not in offer["paste"]["text"]
    assert (offer["cleared"], offer["still_flagged"], offer["clears_this"]) == (1, 1, False)


async def test_a_count_that_stops_early_says_so(on_sqlite, monkeypatch):
    monkeypatch.setattr(false_alarms, "MOST_COUNTED", 3)
    offer = await on_sqlite.get(f"{(await stored(on_sqlite))[0]}?rule=hide")
    assert (offer["cleared"] + offer["still_flagged"], offer["complete"]) == (3, False)


async def test_what_cannot_be_offered_is_explained(on_sqlite):
    paths = await stored(on_sqlite)
    assert "no value" in (await on_sqlite.get(f"{paths[5]}?rule=refused"))["reason"]
    for query in ("", "rule=keys", "rule=hide&digests=", "rule=hide&digests=abc"):
        assert (await on_sqlite.call(f"{paths[0]}?{query}")).status == 400
    assert (await on_sqlite.call("/api/events/none/allow?rule=hide")).status == 404
    assert (await on_sqlite.call(f"{paths[0]}?rule=hide", {})).status == 401
