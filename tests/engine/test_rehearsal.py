"""Cases and check calls with no proxy, as an offline command would run them."""

import json
import random

from gateway.core.work import Stop
from gateway.engine import events as ev
from gateway.engine.budget import Budget, Reservation
from gateway.engine.cases import Case
from gateway.engine.check_call import CheckCall, case_script
from gateway.engine.exchange import Exchange
from gateway.engine.rehearsal import Rehearsal, head_of, verdict
from tests.support import fakes
from tests.support.engine import policy

HEAD = ev.RequestHead("check", None)
POLICY = policy("pii redact")


def outputs(engine):
    found = []
    while (output := engine.next_output()) not in (Stop.DONE, Stop.INPUT):
        found += [] if output is Stop.PAUSE else [output]
    return found


def call(begin=lambda head: Exchange(POLICY, head, Budget())):
    received = []
    return CheckCall(POLICY, HEAD, Budget(), case_script, begin, received.append), received


def test_a_case_gets_its_verdict_with_no_driver():
    number = int("".join(filter(str.isdigit, fakes.card(random.Random(3)))))
    case = Case(tool_call={"name": "pay", "arguments": {"card": number}})
    exchange = Exchange(POLICY, head_of(case, HEAD), Budget())
    rehearsal = Rehearsal(exchange, case.request_body(), case.reply_body())
    assert list(map(type, outputs(rehearsal))) == [ev.Record]
    result = verdict(case, rehearsal.outcome, POLICY)
    assert result["tool_call"]["arguments"] == {"card": "[REDACTED:credit_card]"}


def test_a_call_whose_body_is_late_is_refused_once():
    late, received = call()
    late.receive(ev.Tick(late.deadline()))
    late.receive(ev.ClientLeft())
    assert outputs(late)[0].status == 408
    assert [bad.code for bad in received] == ["request_timeout"]


def check_with_little_memory(in_use):
    cramped = policy("pii redact", limits={"body_bytes": 2000, "memory_bytes": 2000})
    budget = Budget()
    assert Reservation(budget, 2000).resize(in_use)
    check, _ = call(lambda head: Exchange(cramped, head, budget))
    check.receive(ev.RequestData(json.dumps({"user": "a " * 900, "response": "b"}).encode()))
    check.receive(ev.RequestEnd())
    record, head, body, _ = outputs(check)
    assert not record.event.scanned
    return head.status, json.loads(body.data)


def test_an_exchange_that_is_refused_unjudged_gives_no_verdict():
    status, answer = check_with_little_memory(in_use=1000)
    assert (status, answer["error"]["code"]) == (503, "content_unscanned")


def test_a_reply_with_no_room_to_be_read_is_blocked():
    status, answer = check_with_little_memory(in_use=0)
    assert (status, answer["applied"]) == (200, "block")
    assert "memory_bytes" in answer["unscanned_reason"]
