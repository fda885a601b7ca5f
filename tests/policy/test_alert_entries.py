import json

import pytest

from gateway.policy.loading import load
from gateway.policy.mistakes import PolicyError
from gateway.runtime.policy_record import record_of
from tests.support.webhook import SECRET

URL = "http://127.0.0.1:9/private-path"
SLACK = {"slack": URL}


def loaded(entry):
    rules = [{"scorer": "secrets", "action": "block"}]
    return load(json.dumps({"rules": rules, "alerts": [entry]}))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"rules": "secret"} | SLACK, "no rule is named 'secret'. Did you mean 'secrets:block'?"),
        ({"rules": []} | SLACK, "rules: should not be empty"),
        ({"rule": "secrets"} | SLACK, "rule: unknown key. Did you mean 'rules'?"),
        ({"rules": "all"}, "has nowhere to go"),
        (SLACK, "does not say when to alert"),
        ({"rules": "all", "queue_age": 5} | SLACK, "cannot share an alert with 'rules'"),
        ({"rules": "all", "window": "5m"} | SLACK, "window: goes with 'rate', not with 'rules'"),
        ({"rate": "refusal", "above": 0.1} | SLACK, "Did you mean 'refusals'?"),
        ({"rate": "leaks"} | SLACK, "needs a level"),
        ({"rate": "leaks", "above": 20} | SLACK, "above: should be a share under 100%"),
        ({"queue_age": "soon"} | SLACK, "queue_age: should be a duration"),
        ({"queue_age": True} | SLACK, "queue_age: should be a duration"),
        ({"queue_age": "0s"} | SLACK, "queue_age: should be from 1s to 24h"),
        ({"rules": "all", "slack": "private-path"}, "slack: should be a URL"),
        ({"rules": "all", "webhook": URL}, "webhook: needs a 'secret'"),
        ({"rules": "all", "webhook": URL, "secret": "private"}, "secret: should be at least 24"),
        ({"rules": "all", "secret": SECRET} | SLACK, "secret: signs only a 'webhook'"),
    ],
)
def test_a_mistake_is_named_without_quoting_a_credential(entry, message):
    with pytest.raises(PolicyError) as caught:
        loaded(entry)
    assert message in str(caught.value) and "alerts[0]" in str(caught.value)
    assert "private" not in str(caught.value) and SECRET not in str(caught.value)


@pytest.mark.parametrize(("written", "seconds"), [(90, 90), ("90", 90), ("1.5m", 90), ("2h", 7200)])
def test_durations(written, seconds):
    assert loaded({"queue_age": written} | SLACK).alerts[0].queue_age == seconds


@pytest.mark.parametrize(("written", "share"), [("20%", 0.2), (0.2, 0.2), (0, 0), (1e-5, 1e-5)])
def test_levels(written, share):
    assert loaded({"rate": "leaks", "above": written} | SLACK).alerts[0].above == share


def test_destinations_are_absent_from_reprs_and_the_stored_policy():
    policy = loaded({"rules": "all", "webhook": URL, "secret": SECRET} | SLACK)
    shown = repr(policy) + record_of(policy).text
    assert "private-path" not in shown and SECRET not in shown
