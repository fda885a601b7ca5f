"""What each rule made of a window's traffic."""

from collections import defaultdict
from typing import Any

from gateway.console.filters import LABELS
from gateway.console.overview import described, window_of
from gateway.console.store import EventStore
from gateway.console.store.rollups import CHECKS, UNSCORED
from gateway.policy.policy import Policy

_SETTINGS = ("scorer", "action", "threshold", "mode", "categories", "slow", "sample")


def settings_of(policy: Policy) -> dict[str, dict[str, Any]]:
    return {
        rule.name: {
            "scorer": rule.scorer.name,
            "action": rule.action,
            "threshold": rule.trigger.threshold,
            "mode": _mode(rule.enforced),
            "categories": rule.trigger.categories,
            "slow": rule.scorer.slow is not None,
            "sample": rule.sample,
        }
        for rule in policy.rules
    }


def stored_settings(policy: dict[str, Any]) -> dict[str, dict[str, Any]]:
    found = {}
    for rule in policy["rules"]:
        flat = rule | rule["trigger"] | {"mode": _mode(rule["trigger"]["enforced"])}
        found[flat["rule"]] = {key: flat[key] for key in _SETTINGS}
    return found


async def rules(store: EventStore, name: str, policy: Policy) -> dict[str, Any]:
    window = await window_of(store, name)
    counts: dict[str, dict[str, Any]] = defaultdict(_nothing)
    for rule, step, outcome, n in await store.check_counts(window):
        own = counts[rule]
        own["matched"] += n
        for bit, count in enumerate(CHECKS):
            own[count] += n * (outcome >> bit & 1)
        if step != UNSCORED:
            own["scored"] += n
            own["histogram"][step] += n
    current = settings_of(policy)
    settings = dict(current)
    if past := sorted(counts.keys() - current.keys()):
        oldest_first = reversed(await store.policies())
        known = {k: v for old in oldest_first for k, v in stored_settings(old).items()}
        settings |= {rule: known.get(rule, dict.fromkeys(_SETTINGS)) for rule in past}
    for rule, label, n in await store.label_counts():
        counts[rule]["labels"][label] = n
    listed = [
        {"name": rule, **own, "current": rule in current, **counts[rule]}
        for rule, own in settings.items()
    ]
    return {**described(name, window), "policy": policy.hash, "rules": listed}


def _nothing() -> dict[str, Any]:
    zeros = dict.fromkeys(("matched", *CHECKS, "scored"), 0)
    return {**zeros, "histogram": [0] * 101, "labels": dict.fromkeys(LABELS, 0)}


def _mode(enforced: bool) -> str:
    return "enforce" if enforced else "shadow"
