"""Alerts on rules that fire, with their repeats counted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import FIFOCache
from pydantic import TypeAdapter

from gateway.console.alerts.messages import Alert, in_app
from gateway.console.cardinality import OTHER, short
from gateway.console.live_state import LiveState
from gateway.console.store import EventChange
from gateway.core.event import Event
from gateway.core.verdict import Trigger
from gateway.policy.alerts import AlertEntry, stands_for
from gateway.policy.policy import Policy

QUIET = 2.0
"""Seconds without a repeat that end a burst."""
BURST_RATE = 10
"""The repeats a second that make a burst. An alert does not wait for a slower run to end."""
MAX_NAMES = 10
_MAX_POLICIES = 16
_COUNTED = ("apps", "models", "categories", "digests", "users", "conversations", "trace_ids")


class RuleInfo(NamedTuple):
    """A rule's trigger, and its scorer's name if that is known."""

    trigger: Trigger
    scorer: str | None


class RuleHistory:
    """Recent policies' rules, since an event names only the rule and may predate a reload."""

    def __init__(self) -> None:
        self._policies = FIFOCache[str, dict[str, RuleInfo]](_MAX_POLICIES)
        self._current: dict[str, RuleInfo] = {}

    def add(self, policy: Policy) -> None:
        self._current = {r.name: RuleInfo(r.trigger, r.scorer.name) for r in policy.rules}
        self._policies[policy.hash] = self._current

    def find(self, rule: str, change: EventChange) -> RuleInfo:
        event, _, report = change
        for trigger in report.fired if report else ():
            if report and trigger.rule == rule:
                return RuleInfo(trigger, report.scorer)
        if info := self._policies.get(event.policy, {}).get(rule):
            return info
        # Another process's policy. What was done to the exchange is the best evidence.
        trigger = Trigger(rule, event.action, 0.5, enforced=event.enforced)
        return RuleInfo(trigger, self._current[rule].scorer if rule in self._current else None)


class _Key(NamedTuple):
    """What firings must have in common to be reported in one alert."""

    rule: str
    action: str
    shadow: bool
    app: str | None


@dataclass(slots=True)
class _Repeats:
    """The firings that are being gathered into one alert."""

    began: float
    latest: float
    first_time: str
    last_time: str
    count: int = 0
    late: int = 0
    escaped: int = 0
    escaped_chars: int = 0
    pseudonymized: int = 0
    events: list[str] = field(default_factory=list)
    names: dict[str, Counter[str]] = field(default_factory=lambda: {k: Counter() for k in _COUNTED})
    """The counts under each of `_COUNTED`."""

    def add(self, event: Event, info: RuleInfo, late: bool, now: float) -> None:
        self.latest = now
        self.first_time = min(self.first_time, event.time)
        self.last_time = max(self.last_time, event.time)
        self.count += 1
        self.late += late
        self.escaped += event.escaped
        self.escaped_chars += event.escaped_chars
        self.pseudonymized += event.pseudonymized > 0
        if len(self.events) < MAX_NAMES:
            self.events.append(event.id)
        _count(self.names["apps"], event.app)
        _count(self.names["models"], event.model)
        # Ids are bounded already, and cutting one would keep a filter from finding it.
        _count(self.names["users"], event.user, cut=False)
        _count(self.names["conversations"], event.conversation, cut=False)
        _count(self.names["trace_ids"], event.trace_id, cut=False)
        scores = [
            score
            for score in event.scores
            if score.scorer == info.scorer and info.trigger.fires(score.category, score.least)
        ]
        for category in {score.category for score in scores}:
            _count(self.names["categories"], category)
        for digest in {span.digest for score in scores for span in score.spans}:
            _count(self.names["digests"], digest)


_SAVED = TypeAdapter(tuple[list[tuple[_Key, _Repeats]], list[tuple[_Key, float]]])


class RuleMonitor:
    """Raises alerts for one policy entry that names rules."""

    def __init__(self, entry: AlertEntry, history: RuleHistory, live_state: LiveState) -> None:
        self._entry, self._history, self._live_state = entry, history, live_state
        self._waiting: dict[_Key, _Repeats] = {}
        self._silent_until: dict[_Key, float] = {}

    def observe(self, changes: Sequence[EventChange], now: float) -> None:
        for change in changes:
            event = change.event
            for rule, late in change.new_rules(self._live_state.policy) if event.rules else ():
                if not any(stands_for(name, rule) for name in self._entry.rules or ()):
                    continue
                info = self._history.find(rule, change)
                app = event.app if self._entry.per_app else None
                key = _Key(rule, info.trigger.action, not info.trigger.enforced, app)
                if key not in self._waiting:
                    self._waiting[key] = _Repeats(now, now, event.time, event.time)
                self._waiting[key].add(event, info, late, now)

    def due(self, now: float, flush: bool) -> Iterator[Alert]:
        self._silent_until = {key: end for key, end in self._silent_until.items() if end > now}
        for key, repeats in list(self._waiting.items()):
            wait = min(QUIET + repeats.count / BURST_RATE, self._entry.gather)
            gathered = now >= min(repeats.latest + QUIET, repeats.began + wait)
            if flush or (gathered and key not in self._silent_until):
                del self._waiting[key]
                self._silent_until[key] = now + self._entry.cooldown
                yield self._alert(key, repeats)

    def save(self) -> str:
        """What has been counted, as JSON for another console to `restore`."""
        return _SAVED.dump_json(([*self._waiting.items()], [*self._silent_until.items()])).decode()

    def restore(self, saved: str) -> None:
        waiting, silent_until = _SAVED.validate_json(saved)
        self._waiting, self._silent_until = dict(waiting), dict(silent_until)

    def _alert(self, key: _Key, repeats: _Repeats) -> Alert:
        times = "once" if repeats.count == 1 else f"{repeats.count:,} times"
        outcome = f"shadow, would {key.action}" if key.shadow else key.action
        if repeats.late == repeats.count and not key.shadow:
            outcome = "judged after the reply had left"
        return Alert(
            "rule.fired",
            self._entry.name,
            f"Rule {key.rule} fired {times}{in_app(key.app)} ({outcome})",
            key._asdict()
            | {
                "count": repeats.count,
                "late": repeats.late,
                "escaped": repeats.escaped,
                "escaped_chars": repeats.escaped_chars,
                "pseudonymized": repeats.pseudonymized,
                "first_time": repeats.first_time,
                "last_time": repeats.last_time,
                "events": repeats.events,
                **{kind: dict(repeats.names[kind].most_common()) for kind in _COUNTED},
            },
        )


def _count(counts: Counter[str], name: str | None, cut: bool = True) -> None:
    if name:
        name = short(name) if cut and name not in counts else name
        counts[name if name in counts or len(counts) < MAX_NAMES else OTHER] += 1
