"""What each rule made of a window's traffic, and the policies that rules came from."""

import json
import sqlite3
from collections import defaultdict
from typing import Any

from gateway.console.filters import LABELS
from gateway.console.overview import window_of
from gateway.console.rollups import CHECKS, UNSCORED
from gateway.policy.policy import Policy
from gateway.scorers.base import SlowScorer

_SETTINGS = ("scorer", "action", "threshold", "mode", "categories", "slow", "sample")


def policies(db: sqlite3.Connection) -> list[dict[str, Any]]:
    rows = db.execute("SELECT loaded, body FROM policies ORDER BY loaded DESC")
    return [json.loads(body) | {"loaded": loaded} for loaded, body in rows]


def policy_by_hash(wanted: str, db: sqlite3.Connection) -> dict[str, Any] | None:
    row = db.execute("SELECT loaded, body FROM policies WHERE hash = ?", (wanted,)).fetchone()
    return json.loads(row[1]) | {"loaded": row[0]} if row else None


def settings_of(policy: Policy) -> dict[str, dict[str, Any]]:
    return {
        rule.name: {
            "scorer": rule.scorer.name,
            "action": rule.action,
            "threshold": rule.trigger.threshold,
            "mode": _mode(rule.enforced),
            "categories": rule.trigger.categories,
            "slow": isinstance(rule.scorer.scorer, SlowScorer),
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


def rules(name: str, policy: Policy, db: sqlite3.Connection) -> dict[str, Any]:
    window = window_of(db, name)
    counts: dict[str, dict[str, Any]] = defaultdict(_nothing)
    for rule, step, outcome, n in db.execute(
        f"SELECT rule, bin, outcome, sum(n) FROM checks WHERE {window.buckets} GROUP BY 1, 2, 3"
    ):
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
        known = {k: v for old in policies(db)[::-1] for k, v in stored_settings(old).items()}
        settings |= {rule: known.get(rule, dict.fromkeys(_SETTINGS)) for rule in past}
    for rule, label, n in db.execute("SELECT rule, label, count(*) FROM labels GROUP BY 1, 2"):
        counts[rule]["labels"][label] = n
    listed = [
        {"name": rule, **own, "current": rule in current, **counts[rule]}
        for rule, own in settings.items()
    ]
    return {**window.described(), "policy": policy.hash, "rules": listed}


def _nothing() -> dict[str, Any]:
    zeros = dict.fromkeys(("matched", *CHECKS, "scored"), 0)
    return {**zeros, "histogram": [0] * 101, "labels": dict.fromkeys(LABELS, 0)}


def _mode(enforced: bool) -> str:
    return "enforce" if enforced else "shadow"
