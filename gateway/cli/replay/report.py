"""Counting outcomes, and showing them."""

from collections import Counter, defaultdict
from typing import Any

from gateway.cli.replay.deciding import Outcome

_EXCERPT_CHARS = 160
_CHANGES = {
    "block": "newly_blocked",
    "redact": "newly_redacted",
    "log": "newly_logged",
    "pass": "newly_passed",
}


class Report:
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
