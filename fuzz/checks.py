"""A call to the check API, or from LiteLLM, gets a verdict or a refusal, and never a failure.

An input is a byte that picks the protocol, a byte that picks the policy, and a call to a line.
"""

import json
from functools import cache
from random import Random
from typing import Any

from fuzz.mutation import JSON_WORDS, mutate_lines
from fuzz.replies import head
from fuzz.samples import ARGUMENTS, SAMPLES, TEXT
from gateway.core.state import SharedState
from gateway.core.work import Stop
from gateway.engine import events as ev
from gateway.engine.budget import Budget
from gateway.engine.check_call import CheckCall, Protocol, case_script
from gateway.engine.exchange import Exchange
from gateway.engine.litellm_guardrail import LiteLlmGuardrail
from tests.support import chat
from tests.support.engine import policy

WORDS = JSON_WORDS
_PII = {"scorer": "pii", "direction": "both"}
POLICIES = [
    policy(_PII | {"action": "redact"}, record="masked"),
    policy("pii pseudonymize"),
    policy("pii block"),
    policy(_PII | {"action": "block"}, mode="shadow"),
]
_STREAMS = (None, "buffered", "none")


@cache
def seeds() -> list[bytes]:
    call = {"name": "send", "arguments": ARGUMENTS}
    turns = {"model": "m", "system": "Be brief.", "user": TEXT, "tool_result": ARGUMENTS}
    cases: list[Any] = [turns, turns | {"response": TEXT, "tool_call": call}]
    requests = {sample.path: sample.request for sample in SAMPLES}
    cases += [{"path": path, "request": own, "response": TEXT} for path, own in requests.items()]
    shared = {"litellm_call_id": "1", "texts": [TEXT], "request_headers": {"x-a": "b"}}
    asked = {"structured_messages": chat.request(TEXT)["messages"], "tools": [{"note": TEXT}]}
    said = chat.call(json.dumps(ARGUMENTS), "send") | {"images": ["data:image/png;base64,AAAA"]}
    request, reply = (shared | {"input_type": kind} for kind in ("request", "response"))
    inputs = [(0, [case]) for case in cases]
    inputs += [(1, [request | asked, reply]), (2, [request, reply | said])]
    return [
        b"\n".join([head(protocol, rules), *(json.dumps(each).encode() for each in calls)])
        for protocol, calls in inputs
        for rules in (0, 1)
    ]


def mutate(data: bytes, random: Random) -> bytes:
    return mutate_lines(data, seeds(), random)


def _check_call(rules: Any, protocol: Protocol, state: SharedState, body: bytes) -> None:
    budget, caller = Budget(), ev.RequestHead("check", None)
    call = CheckCall(
        rules,
        caller,
        budget,
        protocol,
        lambda head: Exchange(rules, head, budget, b"k", state),
        lambda refusal: None,
    )
    call.receive(ev.RequestData(body))
    call.receive(ev.RequestEnd())
    outputs: list[Any] = []
    while (output := call.next_output()) is not Stop.DONE:
        assert output is not Stop.INPUT, "the call waits for ever"
        outputs += [] if output is Stop.PAUSE else [output]
    *records, answer_head, answer, close = outputs
    assert answer_head.status in (200, 400, 403, 413, 503), answer.data
    assert type(json.loads(answer.data)) is dict and not close.cut
    assert len(records) == (answer_head.status in (200, 503))
    for record in records:
        assert "the inspection failed" not in (record.event.unscanned_reason or ""), record.event


def check(data: bytes) -> None:
    if len(data) < 4:
        return
    number, rules, state = data[0] % 4, POLICIES[data[1] % len(POLICIES)], SharedState()
    protocol = LiteLlmGuardrail().protocol(_STREAMS[number - 1]) if number else case_script
    for body in data[3:].split(b"\n")[:3]:
        _check_call(rules, protocol, state, body)
