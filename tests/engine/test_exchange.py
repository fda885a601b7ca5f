"""An exchange moves through its states, and ends in exactly one record whichever stage raises."""

import gc
import json
import random
import weakref

import pytest

from gateway.core.conversation import Conversation
from gateway.core.work import Stop, run_to_end
from gateway.engine.audit import KeptText
from gateway.engine.cache import ScanCache
from gateway.engine.decision import Decision, Ruling
from gateway.engine.events import ResponseData, ResponseEnd
from gateway.engine.exchange import State
from gateway.engine.holdback import HoldBack
from gateway.engine.inspection import ExchangeContext, Inspection
from gateway.engine.pieces import Replacement
from gateway.engine.response import ResponseFilter
from gateway.wire.content import Source, Text
from gateway.wire.formats.openai_chat import OpenAIChat
from tests.support import chat, fakes
from tests.support.engine import Run, policy

KEY = fakes.github_token(random.Random(3))
BOTH = {"scorer": "secrets", "action": "block", "direction": "both"}


def test_an_exchange_goes_through_its_states_in_order():
    run = Run(policy(BOTH))
    assert run.exchange.state is State.FORWARDED
    assert run.begin().feed(*chat.frames(["Hi"])).exchange.state is State.RESPONDING
    assert run.end().exchange.state is State.RECORDED
    assert run.exchange.next_output() is Stop.DONE


@pytest.mark.parametrize(
    ("owner", "stage"),
    [
        *((OpenAIChat, name) for name in ("read_request", "framing", "__init__", "read")),
        *((OpenAIChat, name) for name in ("summarise", "sent", "filtered")),
        *((Inspection, name) for name in ("write", "conclude", "finish")),
        *((ResponseFilter, name) for name in ("start", "receive")),
        (HoldBack, "release"),
        (KeptText, "take"),
        (ScanCache, "label"),
    ],
)
@pytest.mark.parametrize("error_body_fails", [False, True])
def test_a_stage_that_raises_ends_in_one_record(monkeypatch, owner, stage, error_body_fails):
    def fail(*args, **kwargs):
        raise RuntimeError(KEY)

    monkeypatch.setattr(owner, stage, fail)
    if error_body_fails:
        monkeypatch.setattr(OpenAIChat, "error_body", fail)
    run = Run(policy(BOTH)).begin().feed(*chat.frames(["Use ", KEY, " now"])).end()
    assert "failed with RuntimeError" in run.event.unscanned_reason
    assert KEY not in repr(run.event) and KEY.encode() not in run.body
    assert run.closed and run.budget.used == 0
    assert run.receive(ResponseData(b"late"), ResponseEnd()).exchange.next_output() is Stop.DONE


def test_a_find_in_a_request_is_not_forwarded_because_the_rest_is_past_a_limit():
    rules = policy(BOTH | {"action": "redact"}, on_error="pass", limits={"reply_text": 500})
    for roles in (("user", "user"), ("user", "assistant")):
        said = [{"role": r, "content": t} for r, t in zip(roles, (KEY, "x" * 500), strict=True)]
        run = Run(rules, {"model": "m", "messages": said})
        assert (run.forwarded, run.head.status, run.event.applied) == (None, 403, "block")


def test_an_edit_needs_no_rule():
    inspection = Inspection(ExchangeContext(policy(), "id"), "response", [], Conversation())
    raw = '{"to": "SOMEONE"}'
    piece, _ = run_to_end(inspection.write(Text(Source("call", json=True), raw, (), whole=True)))
    inspection.apply(Ruling(Decision(), {piece: [Replacement(8, 15, "Dana")]}))
    piece.settle()
    assert json.loads(piece.edited(raw, 0)) == {"to": "Dana"}
    assert inspection.decision.action == "pass"


def test_a_recorded_exchange_lets_go_of_its_text_without_the_garbage_collector():
    gc.disable()
    try:
        run = Run(policy(BOTH)).begin().feed(*chat.frames(["Hi"]))
        inspections = [weakref.ref(side) for side in run.exchange._sides()]
        run.end()
        assert [alive() for alive in inspections] == [None, None]
    finally:
        gc.enable()
