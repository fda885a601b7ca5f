"""Views of a window of time, from the rollups: all traffic, and what each rule made of it."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import accumulate
from typing import Any

from gateway.console import rule_versions
from gateway.console.bodies import timestamp
from gateway.console.filters import LABELS
from gateway.console.store import EventStore, TimeWindow, rollups
from gateway.console.store.rollups import DAY, HOUR, MINUTE
from gateway.core.status import RuleSummary
from gateway.policy.policy import Policy

_STEPS = {
    "15m": (MINUTE, 15),
    "1h": (MINUTE, 60),
    "6h": (5 * MINUTE, 72),
    "24h": (30 * MINUTE, 48),
    "7d": (6 * HOUR, 28),
    "30d": (12 * HOUR, 60),
}
WINDOWS = (*_STEPS, "all")
_MOST_STEPS = 60
_COUNTS = ("total", *rollups.TRAFFIC)
_TOP_DIGESTS = 10
_TOP_IDS = 10
RANKED_LEAKS = 10_000
"""Users and conversations are ranked by at most this many of the window's newest leaks."""
_SETTINGS = ("scorer", "action", "threshold", "mode", "categories", "slow", "sample")


async def _window(store: EventStore, name: str) -> TimeWindow:
    now = int(time.time())
    if name in _STEPS:
        step, steps = _STEPS[name]
    else:
        first = await store.first_counted()
        first = now if first is None else min(first, now)
        step = DAY * (1 + (now - first) // (DAY * _MOST_STEPS))
        steps = now // step - first // step + 1
    until = now - now % step + step
    return TimeWindow(until - step * steps, until, step)


def _described(name: str, window: TimeWindow) -> dict[str, Any]:
    return {"window": name, "since": timestamp(window.since), "until": timestamp(window.until)}


async def overview(
    store: EventStore, name: str, only: Mapping[str, str], policy: Policy
) -> dict[str, Any]:
    """`only` can name an app and a model to count alone."""
    window = await _window(store, name)
    times = range(window.since, window.until, window.step)
    by_app = _groups(await store.traffic_counts(window, "app", only), len(times))
    by_model = _groups(await store.traffic_counts(window, "model", only), len(times))
    ranking = await store.top_ids(window, only, _TOP_IDS, RANKED_LEAKS)
    for by, groups in (("app", by_app), ("model", by_model)):
        for group in groups:
            covered = _looks_for_refusals(policy, {**only, by: group["name"] or ""})
            group["refusals_measured"] = covered or group["refusals"] > 0
    measured = (group["refusals_measured"] for group in by_app)
    return {
        **_described(name, window),
        "step": window.step,
        "totals": {count: sum(group[count] for group in by_app) for count in _COUNTS},
        "series": [
            {"time": timestamp(start)}
            | {count: sum(group["series"][count][i] for group in by_app) for count in _COUNTS}
            for i, start in enumerate(times)
        ],
        "by_app": by_app,
        "by_model": by_model,
        "users": ranking.users,
        "conversations": ranking.conversations,
        "ranking": {"complete": ranking.complete, "most_leaks": RANKED_LEAKS},
        "added_ms": _latency(dict(await store.latency_counts(window))),
        "digests": await store.top_digests(window.since, _TOP_DIGESTS),
        "repeated": await store.repeated_digests(window, only, _TOP_DIGESTS),
        "apps": await store.group_names("app"),
        "models": await store.group_names("model"),
        "refusals_measured": any(measured) if by_app else _looks_for_refusals(policy, only),
    }


def _looks_for_refusals(policy: Policy, only: Mapping[str, str]) -> bool:
    """Whether a rule that covers this app and model has a scorer that can report a refusal."""
    return any(
        "refusal" in (part.scorer.categories or ())
        for rule in policy.rules
        if ("app" not in only or rule.takes_app(only["app"] or None))
        and rule.takes_model(only.get("model") or None)
        for part in rule.scorer.with_parts()
    )


def _groups(rows: Iterable[tuple[str, int, *tuple[int, ...]]], steps: int) -> list[dict[str, Any]]:
    series: dict[str, dict[str, list[int]]] = defaultdict(lambda: {c: [0] * steps for c in _COUNTS})
    for name, i, *counts in rows:
        for count, n in zip(_COUNTS, counts, strict=True):
            series[name][count][i] = n
    return [
        {"name": name or None, **{count: sum(own[count]) for count in _COUNTS}, "series": own}
        for name, own in sorted(series.items(), key=lambda item: -sum(item[1]["total"]))
    ]


def _latency(bins: Mapping[int, int]) -> dict[str, float | None]:
    total = sum(bins.values())

    def percentile(percent: int) -> float | None:
        for step, reached in zip(bins, accumulate(bins.values()), strict=True):
            if reached * 100 >= percent * total:
                return float(f"{rollups.LATENCY_RATIO ** (step + 0.5):.4g}")
        return None

    return {"count": total, "p50": percentile(50), "p99": percentile(99)}


def summaries(policy: Policy) -> tuple[RuleSummary, ...]:
    return tuple(
        RuleSummary(
            trigger=rule.trigger,
            scorer=rule.scorer.name,
            slow=rule.scorer.slow is not None,
            sample=rule.sample,
            version=rule_versions.version_of(rule),
        )
        for rule in policy.rules
    )


def settings_of(policy: Policy) -> dict[str, dict[str, Any]]:
    return stored_settings({"rules": map(asdict, summaries(policy))})


def stored_settings(policy: dict[str, Any]) -> dict[str, dict[str, Any]]:
    found = {}
    for rule in policy["rules"]:
        mode = "enforce" if rule["trigger"]["enforced"] else "shadow"
        flat = rule | rule["trigger"] | {"mode": mode}
        found[flat["rule"]] = {key: flat[key] for key in _SETTINGS}
    return found


async def rules(store: EventStore, name: str, policy: Policy) -> dict[str, Any]:
    window = await _window(store, name)
    counts = _by_rule(await store.check_counts(window))
    in_force = {"hash": policy.hash, "rules": list(map(asdict, summaries(policy)))}
    oldest_first = [*reversed(await store.policies()), in_force]
    current = settings_of(policy)
    settings = dict(current)
    if past := sorted(counts.keys() - current.keys()):
        known = {k: v for old in oldest_first for k, v in stored_settings(old).items()}
        settings |= {rule: known.get(rule, dict.fromkeys(_SETTINGS)) for rule in past}
    labels = {rule: dict.fromkeys(LABELS, 0) for rule in settings}
    for rule, label, n in await store.label_counts():
        if rule in labels:
            labels[rule][label] = n
    this_version: dict[str, dict[str, Any]] = {}
    for start, changed in (await rule_versions.starts(store, window, oldest_first)).items():
        since, rows = await rule_versions.checks_since(store, start, window.until)
        newer = _by_rule(rows)
        this_version |= {rule: {"since": since, **newer[rule]} for rule in changed}
    listed = [
        {"name": rule, **own, "current": rule in current, **counts[rule]}
        | {"labels": labels[rule], "this_version": this_version.get(rule)}
        for rule, own in settings.items()
    ]
    return {**_described(name, window), "policy": policy.hash, "rules": listed}


def _by_rule(rows: Iterable[tuple[str, int, int, int]]) -> dict[str, dict[str, Any]]:
    """Each rule's counts, from the rows of `check_counts`. A rule with no row has zeros."""
    counts: dict[str, dict[str, Any]] = defaultdict(_zero_counts)
    for rule, step, outcome, n in rows:
        own = counts[rule]
        own["matched"] += n
        for bit, count in enumerate(rollups.CHECKS):
            own[count] += n * (outcome >> bit & 1)
        if step != rollups.UNSCORED:
            own["scored"] += n
            own["histogram"][step] += n
    return counts


def _zero_counts() -> dict[str, Any]:
    zeros = dict.fromkeys(("matched", *rollups.CHECKS, "scored"), 0)
    return {**zeros, "histogram": [0] * 101}
