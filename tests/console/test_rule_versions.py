"""What the API counts for a rule that changed under the same name, on each backend."""

import time
from dataclasses import replace

import pytest

from gateway.console import rule_versions
from gateway.console.bodies import timestamp
from gateway.core.event import Check
from gateway.runtime.policy_record import record_of
from tests.bus.helpers import event
from tests.console.serving import RULE, finding, recent
from tests.support.engine import policy

HOUR = 3600


def scored(id, at, policy_hash, value):
    return event(id, time=timestamp(at), policy=policy_hash, checks=(Check("secrets", value),))


def older(**changes):
    return replace(record_of(policy(RULE | changes)), hash="old")


async def rule(served, window="7d"):
    return (await served.get(f"/api/rules?window={window}"))["rules"][0]


@pytest.mark.parametrize("hours_ago", [1, 10, 50], ids=["minutes", "half hours", "six hours"])
async def test_a_version_is_counted_exactly_from_within_a_bucket(served, hours_ago):
    start = (time.time() - hours_ago * HOUR) // 60 * 60
    now = served.live_state.policy.hash
    await served.add(
        older(direction="request"),
        scored("old", start + 10, "old", 0.9),
        scored("same-minute", start + 20, now, 0.3),
        scored("later", time.time(), now, 0.6),
    )
    found = await rule(served)
    version = found["this_version"]
    assert (found["scored"], version["scored"]) == (3, 2)
    assert [i for i, n in enumerate(version["histogram"]) if n] == [30, 60]
    assert await served.ids(f"since={version['since']}") == ["later", "same-minute"]
    assert (await rule(served, "15m"))["this_version"] is None


async def test_a_crowded_first_bucket_moves_the_start(served, monkeypatch):
    monkeypatch.setattr(rule_versions, "MOST_EVENTS_READ", 3)
    start, now = (time.time() - HOUR) // 60 * 60, served.live_state.policy.hash
    newer = (scored(f"e{n}", start + 10 + n, now, 0.5) for n in range(6))
    await served.add(older(direction="request"), scored("old", start + 1, "old", 0.9), *newer)
    version = (await rule(served))["this_version"]
    assert version["scored"] == len(await served.ids(f"since={version['since']}")) == 2


@pytest.mark.parametrize("from_older_release", [False, True])
@pytest.mark.parametrize(
    ("changes", "new_version"),
    [({"threshold": 0.9, "action": "log", "mode": "shadow"}, False), ({"scorer": "pii"}, True)],
)
async def test_only_what_changes_scores_makes_a_version(
    served, changes, new_version, from_older_release
):
    record = older(**changes)
    if from_older_release:
        record = replace(record, rules=tuple(replace(own, version="") for own in record.rules))
    await served.add(record, scored("old", time.time() - 5, "old", 0.9))
    assert ((await rule(served))["this_version"] is not None) == new_version


async def test_repeated_values_are_counted_within_the_window_and_the_app(served):
    places = [("shop", 0), ("shop", 0), ("shop", 2 * HOUR), ("desk", 0)]
    await served.add(
        *(
            recent(f"e{n}", ago, app=app, scores=(finding("d"),))
            for n, (app, ago) in enumerate(places)
        )
    )
    for query, counts in {"24h": [4], "1h": [3], "1h&app=shop": [2], "1h&app=desk": []}.items():
        view = await served.get(f"/api/overview?window={query}")
        assert [entry["count"] for entry in view["repeated"]] == counts
        assert view["apps"] == ["desk", "shop"]
