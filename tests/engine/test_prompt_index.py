"""A new prompt is indexed in slices, once, and nothing keeps an old policy alive."""

import gc
import json
import uuid
import weakref

import pytest

from gateway.policy.loading import load
from gateway.scorers.prompt_leak import cache
from tests.support.engine import JSON, Run, buffered, policy
from tests.support.leaks import PROMPT

REPLY = json.dumps({"choices": [{"index": 0, "message": {"content": PROMPT}}]}).encode()


def new_request():
    prompt = f"{PROMPT}\n" * 100 + uuid.uuid4().hex
    return {"model": "m", "messages": [{"role": "system", "content": prompt}]}


@pytest.mark.parametrize("mode", ["enforce", "shadow"])
@pytest.mark.parametrize("rule", ["prompt_leak block", "pii redact"])
def test_a_new_prompt_is_never_indexed_in_one_step(mode, rule, monkeypatch):
    in_one_step = []
    monkeypatch.setattr(cache, "run_to_end", in_one_step.append)

    run = Run(policy(rule, mode=mode), new_request()).begin(JSON).feed(REPLY).end()

    assert run.event
    assert not in_one_step
    assert run.pauses > 20


def test_another_policy_uses_the_same_index():
    request = new_request()
    first = buffered(policy("prompt_leak block"), REPLY, request)
    second = buffered(policy("prompt_leak block", "pii log"), REPLY, request)
    assert second.pauses < first.pauses - 20


def test_a_policy_and_its_scorers_are_freed_without_the_cycle_collector():
    scorers = {"either": {"type": "any", "of": ["refusal", "pii"]}}
    rules = [{"scorer": name, "action": "log"} for name in ("either", "secrets", "prompt_leak")]
    gc.disable()
    try:
        old = load(json.dumps({"scorers": scorers, "rules": rules}))
        assert buffered(old, REPLY, new_request()).event
        references = [weakref.ref(each) for each in (old, *old.scorers.values(), *old.maskers)]
        del old
        assert [reference() for reference in references if reference()] == []
    finally:
        gc.enable()
