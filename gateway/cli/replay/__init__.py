"""`scoregate replay`"""

import asyncio
import json
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import batched
from typing import Any

from gateway.bus.database import StoreError
from gateway.cli.hash_key import load_hash_key
from gateway.cli.replay.deciding import Outcome, decide
from gateway.console.filters import BadRequest, moment
from gateway.console.store.opening import recorded
from gateway.core.event import Event
from gateway.policy.policy import Policy
from gateway.runtime.policy_file import read_policy, read_store_url
from gateway.runtime.settings import Settings, StartError
from gateway.scorers.extras import missing
from gateway.scorers.running import close_all

_EXCERPT_CHARS = 160
_CHANGES = {
    "block": "newly_blocked",
    "redact": "newly_redacted",
    "pseudonymize": "newly_pseudonymized",
    "log": "newly_logged",
    "pass": "newly_passed",
}

_AT_ONCE = 8


class ReplayReport:
    """Counts how outcomes differ from the record, and keeps a few examples of each change."""

    def __init__(self, policy: str, examples: int) -> None:
        self._policy, self._most_examples = policy, examples
        self._counts: Counter[str] = Counter()
        self._reasons: Counter[str] = Counter()
        self._rules: Counter[str] = Counter()
        self._examples: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)

    def add(self, outcome: Outcome) -> None:
        self._counts["events"] += 1
        if reason := outcome.not_replayable:
            change = "not_replayable"
            self._reasons[reason] += 1
        else:
            change = _change(outcome)
            self._counts["rescored" if outcome.rescored else "from_stored_scores"] += 1
            self._rules.update(outcome.fired.keys())
        self._counts[change] += 1
        if change != "unchanged" and len(self._examples[change]) < self._most_examples:
            self._examples[change].append(_example(outcome))

    def as_json(self) -> dict[str, Any]:
        changes = (*_CHANGES.values(), "unchanged", "not_replayable")
        names = ("events", *changes, "from_stored_scores", "rescored")
        return {
            "policy": self._policy,
            **{name: self._counts[name] for name in names},
            "not_replayable_reasons": dict(self._reasons),
            "rules": dict(self._rules),
            "examples": dict(self._examples),
        }

    def show(self) -> None:
        counts = self._counts
        print(f"{counts['events']:,} recorded exchanges under {self._policy}:")
        for name in (*_CHANGES.values(), "unchanged", "not_replayable"):
            print(f"  {counts[name]:>7,}  {name.replace('_', ' ')}")
        for reason, count in self._reasons.most_common():
            print(f"           {count:,} because {reason}")
        if any(" kept" in why or " masked" in why for why in self._reasons):
            print("  A new scorer needs the text. The policy's `record` key says how much is kept.")
        stored, again = counts["from_stored_scores"], counts["rescored"]
        print(f"{stored:,} were decided from stored scores, and {again:,} were scored again.")
        for name in _CHANGES.values():
            if examples := self._examples.get(name):
                print(f"\n{name.replace('_', ' ').capitalize()}:")
                for example in examples:
                    print(_lines(example))


def _change(outcome: Outcome) -> str:
    before, after = outcome.before, outcome.after
    if before == after:
        return "unchanged"
    # What was stopped and would only be logged now gets out, which is what matters about it.
    return _CHANGES["pass" if after == "log" and before != "pass" else after]


def _example(outcome: Outcome) -> dict[str, Any]:
    event = outcome.event
    return {
        "id": event.id,
        "time": event.time,
        "app": event.app,
        "before": outcome.before,
        "after": None if outcome.not_replayable else outcome.after,
        "rules_before": list(event.rules),
        "rules_after": list(outcome.fired),
        # Again, for the values that only the new policy finds.
        "excerpt": outcome.masker.mask(event.excerpt)[:_EXCERPT_CHARS],
    }


def _lines(example: dict[str, Any]) -> str:
    before, after = (
        example[side] + (f" ({', '.join(rules)})" if (rules := example[f"rules_{side}"]) else "")
        for side in ("before", "after")
    )
    lines = [f"  {example['id']}  {example['time'][:19]}  {example['app'] or ''}".rstrip()]
    lines.append(f"    {before} -> {after}")
    if example["excerpt"]:
        # repr() keeps a reply's escape sequences from acting on the terminal.
        lines.append(f"    {example['excerpt']!r}")
    return "\n".join(lines)


def main(arguments: Namespace) -> int:
    settings = Settings.from_variables(
        flags=vars(arguments) | {"config": arguments.file or arguments.config}
    )
    policy = read_policy(settings.config, settings.enforce, offline=True, preset=settings.preset)
    if arguments.limit is not None and arguments.limit < 1:
        raise StartError("--limit should be 1 or more.")
    if not arguments.no_slow and (lack := missing(rule.scorer for rule in policy.rules)):
        raise StartError(f"{lack}, or pass --no-slow.")
    load_hash_key(policy, settings)
    store_url = arguments.store_url or read_store_url(settings.config, settings.preset)
    report = ReplayReport(policy.name, arguments.examples)
    try:
        since = moment("--since", arguments.since) if arguments.since else None
        events = recorded(settings.data_dir, store_url, since, arguments.app, arguments.limit)
        asyncio.run(_replay(policy, events, report, not arguments.no_slow))
    except BadRequest:
        raise StartError("--since should be like 90m, 24h, 7d or 2030-01-31T12:00.") from None
    except StoreError as error:
        raise StartError(str(error)) from None
    if arguments.json:
        print(json.dumps(report.as_json()))
    else:
        report.show()
    return 0


async def _replay(
    policy: Policy, events: Iterable[Event], report: ReplayReport, run_slow: bool
) -> None:
    try:
        for batch in batched(events, _AT_ONCE):
            for outcome in await asyncio.gather(*(decide(policy, e, run_slow) for e in batch)):
                report.add(outcome)
    finally:
        await close_all(policy.scorers.values())
