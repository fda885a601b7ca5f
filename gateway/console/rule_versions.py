"""Tells apart the versions of a rule that kept its name while its scores changed their meaning.

The rollups count checks by a rule's name alone. So a version's checks are those made after the last
exchange under any other version, and the feed's `since` filter finds the same exchanges.
"""

import hashlib
import json
import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from gateway.console.bodies import parse, time_of, timestamp
from gateway.console.filters import Filter
from gateway.console.store import EventStore, TimeWindow, rollups
from gateway.policy.policy import Rule

MOST_EVENTS_READ = 1000
"""Of the bucket in which a version began, at most this many of the newest events are counted."""


def version_of(rule: Rule) -> str:
    """A digest of what the rule scores and how. Its threshold, action and mode change no score."""
    sets = (rule.trigger.categories, rule.channels, rule.tools, rule.ignore_origins)
    settings = [None if names is None else sorted(names) for names in sets]
    text = json.dumps([rule.scorer.fingerprint, rule.on_request, rule.on_reply, settings])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _same_scores(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Compare two `RuleSummary` as JSON. One from an older release has only these settings."""
    if one.get("version") and other.get("version"):
        return bool(one["version"] == other["version"])
    ours, theirs = (set(rule["trigger"]["categories"] or ()) for rule in (one, other))
    return one["scorer"] == other["scorer"] and ours == theirs


async def starts(
    store: EventStore, window: TimeWindow, policies: Sequence[Mapping[str, Any]]
) -> dict[str, list[str]]:
    """The rules that had another version in the window, by the time from which they had not.

    `policies` are oldest first. A rule's present version is the last that they hold.
    """
    present = {rule["trigger"]["rule"]: rule for policy in policies for rule in policy["rules"]}
    start_of: dict[str, str] = {}
    for policy in policies:
        rules = {rule["trigger"]["rule"]: rule for rule in policy["rules"]}
        changed = [name for name, rule in rules.items() if not _same_scores(rule, present[name])]
        if changed and (end := await _end_of(store, policy["hash"], window)):
            start_of |= {name: max(end, start_of.get(name, end)) for name in changed}
    found = defaultdict(list)
    for name, start in start_of.items():
        found[start].append(name)
    return found


async def _end_of(store: EventStore, policy_hash: str, window: TimeWindow) -> str | None:
    """The time just after the window's last exchange under a policy, if it has one."""
    wanted = Filter(
        {"policy": policy_hash}, since=timestamp(window.since), until=timestamp(window.until)
    )
    rows, _ = await store.page(wanted, None, 1)
    return _just_after(parse(rows[0].body).time) if rows else None


def _just_after(when: str) -> str:
    return time_of(datetime.fromisoformat(when) + timedelta(microseconds=1))


async def checks_since(
    store: EventStore, since: str, until: int
) -> tuple[str, list[tuple[str, int, int, int]]]:
    """Rows as from `check_counts`, and the time from which they count.

    That is `since`, unless over `MOST_EVENTS_READ` events lie between it and the next bucket.
    """
    start = datetime.fromisoformat(since).timestamp()
    grain = min(grain for grain, kept in rollups.GRAINS.items() if time.time() - start < kept)
    edge = min(until, math.ceil(start / grain) * grain)
    rows, more = await store.page(
        Filter(since=since, until=timestamp(edge)), None, MOST_EVENTS_READ
    )
    events = [parse(row.body) for row in rows]
    if more:
        since = _just_after(events[-1].time)  # Unread events may share that time.
    partial = [
        (*key, 1) for event in events if event.time >= since for key in rollups.check_keys(event)
    ]
    return since, partial + await store.check_counts(TimeWindow(edge, until, grain))
