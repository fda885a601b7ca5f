"""Prometheus metrics. Counts are kept in plain dicts, since a client's child costs a lock each."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, product
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from gateway.bus.transport import DEAD, EVENTS, Backlog
from gateway.console.cardinality import BoundedNames
from gateway.console.live_state import LiveState
from gateway.console.store import EventChange
from gateway.core.event import Event
from gateway.core.status import REDIS_PROBLEMS, Status
from gateway.policy.policy import Policy

MAX_VALUES = 50
"""The most values that a label takes, besides the policy's own names."""
BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

_COUNTERS = {
    "exchanges": ("Exchanges recorded.", "app", "upstream", "action", "enforced"),
    "model_exchanges": ("Exchanges recorded, by the model that was asked for.", "model"),
    "leaks": ("Exchanges in which a rule fired on a span.", "app"),
    "escaped_exchanges": ("Exchanges in which some of a flagged value reached its reader.", "app"),
    "refusals": ("Exchanges in which the model refused.", "app"),
    "unscanned": ("Exchanges that could not be read in full.", "app"),
    "escaped_characters": ("Flagged characters that reached their reader.", "app"),
    "pseudonymized_values": ("Values for which the provider got a stand-in.", "app"),
    "restored_values": ("Values that were put back in a reply.", "app"),
    "returned_markers": ("Redaction markers that came back in tool calls.", "app"),
    "rule_firings": ("Exchanges on which a rule fired.", "rule", "app", "late"),
    "scorer_errors": ("Scores that are errors.", "scorer"),
    "judge_calls": ("Calls to judges and hosted scorers.", "scorer"),
    "judge_tokens": ("Tokens that judges reported.", "scorer", "kind"),
    "dropped_messages": ("Events and jobs that were given up.",),
    "refused_requests": ("Requests that were turned away with no event.", "code"),
    "unread_connections": ("Connections that were passed on unread.", "host"),
    "policy_reloads": ("Changes of the policy file.", "result"),
}
_RAISED_LATE: dict[str, Callable[[Event], bool]] = {
    "leaks": lambda event: event.leak,
    "escaped_exchanges": lambda event: event.escaped,
    "refusals": lambda event: event.refusal,
}
"""The counters whose condition a late score can make true."""
_SUMMED: dict[str, Callable[[Event], int]] = {
    "unscanned": lambda event: not event.scanned,
    "escaped_characters": lambda event: event.escaped_chars,
    "pseudonymized_values": lambda event: event.pseudonymized,
    "restored_values": lambda event: event.restored,
    "returned_markers": lambda event: event.markers_returned,
}
"""The counters to which each exchange adds once, by its app."""
_HISTOGRAMS = {
    "added_ms": ("added_latency_seconds", "Time that Scoregate added to an exchange."),
    "inspection_ms": ("inspection_seconds", "Time that the engine worked on an exchange."),
}

type Samples = Mapping[tuple[str, ...], float]


class _Histogram:
    """Counts of durations, by the buckets in `BOUNDS`."""

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)
        self.sum = 0.0

    def family(self, name: str, meaning: str) -> Metric:
        buckets = zip([*map(str, map(float, BOUNDS)), "+Inf"], accumulate(self.counts), strict=True)
        return HistogramMetricFamily(f"scoregate_{name}", meaning, list(buckets), self.sum)


class Metrics(Collector):
    """Counts stored events and processes' statuses, and renders them for a scrape."""

    CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self, live_state: LiveState) -> None:
        self._live_state = live_state
        self._policy: Policy | None = None
        self._names: dict[str, BoundedNames] = defaultdict(lambda: BoundedNames(MAX_VALUES))
        self._counts = {name: defaultdict[tuple[str, ...], int](int) for name in _COUNTERS}
        self._counts["dropped_messages"][()] = 0
        self._counts["policy_reloads"].update({("ok",): 0, ("failed",): 0})
        self._histograms = {timing: _Histogram() for timing in _HISTOGRAMS}
        self._queues = {EVENTS}
        live_state.on_changed.append(self._on_stored)
        live_state.on_status.append(self._on_status)

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        processes = self._live_state.processes()
        yield from _of_processes(processes)
        # Any other process knows none of this, and a zero would say that all is well.
        if any("console" in status.roles for status in processes):
            self._follow_policy()
            for timing, (name, meaning) in _HISTOGRAMS.items():
                yield self._histograms[timing].family(name, meaning)
            yield from self._of_queues()
            yield from self._of_store()
            yield from self._of_alerts()
            yield from self._of_otlp()
            yield self._of_lockouts()
        for name, (meaning, *labels) in _COUNTERS.items():
            yield _family(CounterMetricFamily, name, meaning, labels, self._counts[name])

    def _follow_policy(self) -> None:
        if (policy := self._live_state.policy) is self._policy:
            return
        self._policy, names = policy, self._names
        names["app"].admit(policy.apps.values())
        names["rule"].admit(rule.name for rule in policy.rules)
        names["scorer"].admit(policy.scorers)
        # Prometheus sees no increase in a series that begins at 1, and so would miss a first leak.
        for app in set(policy.apps.values()) or (None,):
            label = names["app"][app]
            for name in (*_RAISED_LATE, *_SUMMED):
                self._counts[name][label,] += 0
            for rule in policy.rules_for(app):
                late = _flag(rule.scorer.slow and not rule.wait)
                self._counts["rule_firings"][names["rule"][rule.name], label, late] += 0

    def _on_stored(self, changes: Sequence[EventChange]) -> None:
        self._follow_policy()
        counts, names = self._counts, self._names
        for change in changes:
            event, before, _ = change
            app = names["app"][event.app]
            if before is None:
                self._count_exchange(event, app)
            for rule, late in change.new_rules(self._live_state.policy) if event.rules else ():
                counts["rule_firings"][names["rule"][rule], app, _flag(late)] += 1
            for name, holds in _RAISED_LATE.items():
                counts[name][app,] += holds(event) and not (before and holds(before))
            for score in event.scores[len(before.scores) if before else 0 :]:
                if score.error:
                    counts["scorer_errors"][names["scorer"][score.scorer],] += 1
                if score.metadata:
                    self._count_usage(score.scorer, score.metadata)

    def _count_exchange(self, event: Event, app: str) -> None:
        counts, names = self._counts, self._names
        upstream = names["upstream"][event.upstream]
        counts["exchanges"][app, upstream, event.action, _flag(event.enforced)] += 1
        counts["model_exchanges"][names["model"][event.model],] += 1
        for name, amount in _SUMMED.items():
            counts[name][app,] += amount(event)
        for timing, histogram in self._histograms.items():
            if (milliseconds := event.timings.get(timing)) is not None:
                histogram.counts[bisect_left(BOUNDS, milliseconds / 1000)] += 1
                histogram.sum += milliseconds / 1000

    def _count_usage(self, scorer: str, metadata: Any) -> None:
        """Users' scorers write metadata too, so it can have any shape."""
        if not isinstance(metadata, dict):
            return
        if isinstance(usage := metadata.get("usage"), dict):
            name = self._names["scorer"][scorer]
            self._counts["judge_calls"][name,] += _whole(usage.get("calls"))
            for kind in ("input", "output"):
                self._counts["judge_tokens"][name, kind] += _whole(usage.get(f"{kind}_tokens"))
        if isinstance(parts := metadata.get("part_metadata"), dict):
            for part in parts.values():
                self._count_usage(scorer, part)

    def _on_status(self, before: Status | None, status: Status) -> None:
        """Differences are added, so that a total keeps what a process counted after it has gone."""
        before = before or Status(process=status.process, time=0)
        counts = self._counts
        counts["policy_reloads"]["ok",] += max(0, status.reloads - before.reloads)
        counts["policy_reloads"]["failed",] += max(0, status.failed_reloads - before.failed_reloads)
        counts["dropped_messages"][()] += sum(n for _, n in _growth(before.dropped, status.dropped))
        for code, more in _growth(before.refused, status.refused):
            counts["refused_requests"][self._names["code"][code],] += more
        for host, more in _growth(before.unread_hosts, status.unread_hosts):
            counts["unread_connections"][self._names["host"][host],] += more

    def _of_queues(self) -> Iterator[Metric]:
        backlog, empty = self._live_state.backlog, Backlog(0, 0)
        self._queues |= backlog.keys() - {DEAD}  # One that has emptied stays, at zero.
        depths: dict[tuple[str, ...], float] = defaultdict(float)
        ages: dict[tuple[str, ...], float] = defaultdict(float)
        for queue in sorted(self._queues):
            key, (messages, age) = (self._names["queue"][queue],), backlog.get(queue, empty)
            depths[key] += messages
            ages[key] = max(ages[key], age)
        yield _gauges("queue_messages", "Messages that are waiting.", "queue", depths)
        yield _gauges("queue_age_seconds", "The age of the oldest message.", "queue", ages)
        yield _gauge(
            "queue_stale", "1 if the queues cannot be read.", bool(self._live_state.bus_error)
        )
        dead = backlog.get(DEAD, empty).messages
        yield _gauge("dead_letters", "Messages that were set aside.", dead)

    def _of_store(self) -> Iterator[Metric]:
        away, split = bool(self._live_state.store_error), bool(self._live_state.split_from)
        yield _gauge("store_away", "1 if this console cannot use its store.", away)
        yield _gauge("consoles_split", "1 if a console on this bus has another store.", split)

    def _of_lockouts(self) -> Metric:
        samples: dict[tuple[str, ...], float] = {
            (per, enforced): 0 for per in ("user", "conversation") for enforced in ("true", "false")
        }
        for lockout in self._live_state.lockouts.active():
            samples[lockout.per, _flag(lockout.enforced)] += 1
        labels = ["per", "enforced"]
        return _family(GaugeMetricFamily, "lockouts", "Lockouts in force.", labels, samples)

    def _of_otlp(self) -> Iterator[Metric]:
        counts, signals = self._live_state.otlp, ("traces", "logs")
        exported: Samples = {(signal,): counts.exported[signal] for signal in signals}
        meaning = "Spans and log events that the collector took."
        yield _family(CounterMetricFamily, "otlp_exported", meaning, ["signal"], exported)
        keys = product(signals, ("queue_full", "failed", "rejected"))
        dropped: Samples = {key: counts.dropped[key] for key in keys}
        meaning = "Spans and log events that were given up."
        yield _family(CounterMetricFamily, "otlp_dropped", meaning, ["signal", "reason"], dropped)

    def _of_alerts(self) -> Iterator[Metric]:
        alerts = self._live_state.alerts
        yield _gauge("alert_sender", "1 on the console that sends the alerts.", alerts.sending)
        for name, meaning, counts in (
            ("alerts_sent", "Alerts that were delivered.", alerts.sent),
            ("alerts_failed", "Alerts that were given up.", alerts.failed),
        ):
            samples: Samples = {(kind,): counts[kind] for kind in ("webhook", "slack")}
            yield _family(CounterMetricFamily, name, meaning, ["destination"], samples)


def _of_processes(processes: Sequence[Status]) -> Iterator[Metric]:
    roles: Samples = {
        (role,): sum(role in status.roles for status in processes)
        for role in ("proxy", "worker", "console")
    }
    yield _gauges("processes", "Running processes that have this role.", "role", roles)
    policies: Samples = {(status.policy,): 1 for status in processes}
    yield _gauges("policy_info", "1 for each policy that a process runs.", "hash", policies)
    broken = any(status.policy_error for status in processes)
    yield _gauge("policy_reload_failed", "1 if any process's last reload failed.", broken)
    away = any(status.spooling for status in processes)
    yield _gauge("redis_away", "1 if a process cannot reach Redis.", away)
    problems: Samples = {
        (cause,): any(cause in status.redis_problems for status in processes)
        for cause in REDIS_PROBLEMS
    }
    yield _gauges("redis_problem", "1 if Redis has this problem.", "cause", problems)
    mismatch = any(status.key_mismatch for status in processes)
    yield _gauge("hash_key_mismatch", "1 if proxies disagree on the hash key.", mismatch)
    damaged = {name for status in processes for name in status.damaged_files}
    yield _gauge("damaged_files", "Damaged files that lie set aside in data folders.", len(damaged))
    yield _gauge("open_exchanges", "Exchanges in flight.", sum(s.open_exchanges for s in processes))
    held = sum(status.buffered_bytes for status in processes)
    yield _gauge("buffered_bytes", "Traffic that is held in memory.", held)


def _family(
    kind: type[CounterMetricFamily] | type[GaugeMetricFamily],
    name: str,
    meaning: str,
    labels: Sequence[str],
    samples: Samples,
) -> Metric:
    family = kind(f"scoregate_{name}", meaning, labels=labels)
    for values, value in samples.items():
        family.add_metric(values, value)
    return family


def _gauges(name: str, meaning: str, label: str, samples: Samples) -> Metric:
    return _family(GaugeMetricFamily, name, meaning, [label], samples)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"scoregate_{name}", meaning, value)


def _growth(before: Mapping[str, int], now: Mapping[str, int]) -> Iterable[tuple[str, int]]:
    return ((key, more) for key, count in now.items() if (more := count - before.get(key, 0)) > 0)


def _flag(value: object) -> str:
    return "true" if value else "false"


def _whole(count: object) -> int:
    return count if type(count) is int and 0 <= count < 2**53 else 0
