"""Requests in every format, through the engine. An input is laid out as for `replies`."""

import json
from functools import cache
from random import Random

from fuzz.mutation import JSON_WORDS, mutate_document
from fuzz.replies import check_ending, head, picked
from fuzz.samples import SAMPLES
from tests.support.engine import Run, policy

WORDS = JSON_WORDS
_PII = {"scorer": "pii", "direction": "request"}
POLICIES = [
    policy(_PII | {"action": "redact"}, "prompt_leak block", record="masked"),
    policy(_PII | {"action": "block"}),
    policy(_PII | {"action": "redact"}, on_error="pass", record="full"),
    policy(_PII | {"action": "block"}, "prompt_leak block", mode="shadow"),
]


@cache
def seeds() -> list[bytes]:
    return [
        b"%s\n%s" % (head(number, rules), json.dumps(sample.request).encode())
        for number, sample in enumerate(SAMPLES)
        for rules in (0, 1)
    ]


def mutate(data: bytes, random: Random) -> bytes:
    return data[:3] + mutate_document(data[3:], random.choice(seeds())[3:], random)


def _is_json(body: bytes) -> bool:
    try:
        json.loads(body.decode("utf-8-sig", "surrogateescape"))
    except (ValueError, RecursionError):
        return False
    return True


def check(data: bytes) -> None:
    if len(data) < 4:
        return
    (sample, rules), body = picked(data, POLICIES), data[3:]
    run = Run(rules, body, sample.path)
    if run.forwarded is not None:
        run.begin(sample.wrapping.content_type).feed(*sample.wrapping.wrap(sample.lines)).end()
    check_ending(run)
    if run.event.applied == "pass" and run.event.scanned:
        assert run.forwarded == body, "a request that nothing stopped was changed"
    if run.forwarded not in (None, body):
        # The generic reader also takes a body that is not JSON, and edits it as text.
        assert _is_json(run.forwarded) or not _is_json(body), "an edit broke the request's JSON"
