"""Requests that are read in batches, and recognised by their bytes, end as if parsed whole.

An input is laid out as for `replies`, with a request to a line. All are sent twice.
"""

import json
from collections import Counter
from functools import cache
from random import Random
from typing import Any
from unittest.mock import patch

from fuzz.mutation import JSON_WORDS, mutate_lines
from fuzz.replies import check_ending, head, picked
from fuzz.samples import SAMPLES, TEXT, Sample
from gateway.core.state import SharedState
from gateway.engine import cache as scan_cache
from gateway.engine import long_bodies, request_body
from gateway.wire.formats import format_for
from tests.support.engine import Run, policy

WORDS = [*JSON_WORDS, b'"tools": [', b"], ", b" ", b"\t", "é".encode()]
_PASSWORD = "t7#Kq92vLmXw"
_BOTH = {"action": "redact", "direction": "both"}
POLICIES = [
    policy(_BOTH | {"scorer": "pii"}, _BOTH | {"scorer": "secrets"}),
    policy("pii pseudonymize", "secrets pseudonymize"),
    policy({"scorer": "pii", "action": "block", "direction": "request", "tools": ["send"]}),
    policy({"scorer": "secrets", "action": "log", "direction": "both"}, "pii redact"),
]
_WHOLE = 1 << 30
_MOST_REQUESTS = 3


def _session(sample: Sample, key: str) -> list[bytes]:
    """A request, and the next, whose history has grown."""
    schema = {"properties": {"to": {"type": "number", "description": TEXT}}}
    first = {"tools": [{"name": "send", "parameters": schema}, {"name": "read"}]} | sample.request
    turns = first[key]
    more = json.loads(json.dumps(turns).replace(TEXT, f"DB_PASSWORD={_PASSWORD} é"))
    second = first | {key: [*turns, *more, turns[0]], "note": f"It was {_PASSWORD}."}
    return [json.dumps(request, ensure_ascii=False).encode() for request in (first, second)]


@cache
def seeds() -> list[bytes]:
    found: dict[str, bytes] = {}
    for number, sample in enumerate(SAMPLES):
        match = format_for("POST", sample.path)
        if match and (key := match.api.history_key) and type(sample.request.get(key)) is list:
            lines = head(number, len(found)), *_session(sample, key)
            found.setdefault(sample.path, b"\n".join(lines))
    return list(found.values())


def mutate(data: bytes, random: Random) -> bytes:
    return mutate_lines(data, seeds(), random)


def _outcome(sample: Sample, rules: Any, state: SharedState, body: bytes) -> dict[str, object]:
    with patch("os.urandom", bytes):  # A block's notice has the event's id.
        run = Run(rules, body, sample.path, hash_key=b"k", state=state)
    request = run.forwarded and run.exchange.request
    if run.forwarded is not None:
        run.begin(sample.wrapping.content_type).feed(*sample.wrapping.wrap(sample.lines)).end()
    check_ending(run)
    event, sent = run.event, run.forwarded
    if sent and sent != body:  # A spliced body keeps its white space, and a rewritten one does not.
        sent = json.dumps(json.loads(sent.decode("utf-8-sig", "surrogateescape")))
    return {
        "sent": sent,
        "conversation": request and request.conversation,
        "decision": (event.action, event.applied, event.rules, event.scanned),
        # A value is recorded where it is first read, and batched tools follow the other settings.
        "spans": Counter((e.category, s.digest, s.origin) for e in event.scores for s in e.spans),
    }


def _outcomes(sample: Sample, rules: Any, bodies: list[bytes], size: int) -> list[Any]:
    state, outcomes = SharedState(), list[Any]()
    with (
        patch.object(long_bodies, "BATCH_BYTES", size),
        patch.object(request_body, "BATCH_BYTES", size),
    ):
        for body in bodies:
            if size == _WHOLE or not outcomes:  # The long way remembers nothing.
                scan_cache._caches.pop(rules, None)
            outcomes.append(_outcome(sample, rules, state, body))
    return outcomes


def check(data: bytes) -> None:
    if len(data) < 4:
        return
    (sample, rules), bodies = picked(data, POLICIES), data[3:].split(b"\n")[:_MOST_REQUESTS] * 2
    sizes = _WHOLE, Random(data).choice([1, 30, 100, 200])
    whole, batched = (_outcomes(sample, rules, bodies, size) for size in sizes)
    for turn, (expected, found) in enumerate(zip(whole, batched, strict=True)):
        for key in expected:
            assert found[key] == expected[key], ("batches", turn, key, found[key], expected[key])
