"""Alerts on a rate or a queue's age, which stand until they are resolved."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from gateway.bus.transport import DEAD, Backlog
from gateway.console.alerts.messages import Alert, duration, in_app
from gateway.console.live_state import LiveState
from gateway.console.store import EventChange
from gateway.core.event import Event
from gateway.policy.alerts import AlertEntry

_BUCKETS = 60
"""A window moves on in this many steps."""

_COUNTS: dict[str | None, Callable[[Event], bool]] = {
    "refusals": lambda event: event.refusal,
    "unscanned": lambda event: not event.scanned,
    "leaks": lambda event: event.leak,
    "blocks": lambda event: event.applied == "block",
    "markers_returned": lambda event: event.markers_returned > 0,
}


@dataclass(slots=True)
class _Alarm:
    """An on-off state, raised at most once per cooldown so that a hovering value is no flood."""

    cooldown: float
    raised: bool = False
    silent_until: float = 0

    def update(self, high: bool, enough: bool, now: float) -> str | None:
        if self.raised and not high:
            self.raised = False
            return "resolved"
        if not self.raised and high and enough and now >= self.silent_until:
            self.raised, self.silent_until = True, now + self.cooldown
            return "high"
        return None


@dataclass(slots=True)
class _Bucket:
    """The exchanges in one step of a sliding window, and how many of them count."""

    number: int
    count: int = 0
    total: int = 0


_SAVED_RATES = TypeAdapter(list[tuple[str | None, tuple[deque[_Bucket], _Alarm]]])
_SAVED_QUEUES = TypeAdapter(dict[str, _Alarm])


class RateMonitor:
    """Raises and resolves alerts on the share of exchanges that have some outcome."""

    def __init__(self, entry: AlertEntry) -> None:
        self._entry, self._counts = entry, _COUNTS[entry.rate]
        self._step = entry.window / _BUCKETS
        self._windows: dict[str | None, tuple[deque[_Bucket], _Alarm]] = {}

    def save(self) -> str:
        """What has been counted, as JSON for another console to `restore`."""
        return _SAVED_RATES.dump_json([*self._windows.items()]).decode()

    def restore(self, saved: str) -> None:
        self._windows = dict(_SAVED_RATES.validate_json(saved))

    def observe(self, changes: Sequence[EventChange], now: float) -> None:
        entry, number = self._entry, int(now / self._step)
        for event, before, _ in changes:
            app = event.app if entry.per_app else None
            if app not in self._windows:
                self._windows[app] = (deque(), _Alarm(entry.cooldown))
            buckets = self._windows[app][0]
            if not buckets or buckets[-1].number != number:
                buckets.append(_Bucket(number))
            buckets[-1].total += before is None
            buckets[-1].count += self._counts(event) and not (before and self._counts(before))

    def due(self, now: float, flush: bool) -> Iterator[Alert]:
        entry, oldest = self._entry, int(now / self._step) - _BUCKETS
        for app, (buckets, alarm) in self._windows.items():
            while buckets and buckets[0].number < oldest:
                buckets.popleft()
            total = sum(bucket.total for bucket in buckets)
            # A late verdict can outlast its exchange in the window.
            count = min(total, sum(bucket.count for bucket in buckets))
            value = count / total if total else 0.0
            if state_change := alarm.update(value > entry.above, total >= entry.min_count, now):
                state = "is above" if state_change == "high" else "is no longer above"
                yield Alert(
                    f"rate.{state_change}",
                    entry.name,
                    f"The rate of {entry.rate}{in_app(app)} {state} {entry.above * 100:g}%: "
                    f"{count:,} of {total:,} exchanges in {duration(entry.window)}",
                    {
                        "rate": entry.rate,
                        "app": app,
                        "value": value,
                        "above": entry.above,
                        "count": count,
                        "total": total,
                        "window": entry.window,
                    },
                )


class QueueMonitor:
    """Raises and resolves alerts on the age of each queue's oldest message."""

    def __init__(self, entry: AlertEntry, live_state: LiveState) -> None:
        self._entry, self._live_state = entry, live_state
        self._alarms: dict[str, _Alarm] = {}

    def save(self) -> str:
        """The alarms, as JSON for another console to `restore`."""
        return _SAVED_QUEUES.dump_json(self._alarms).decode()

    def restore(self, saved: str) -> None:
        self._alarms = _SAVED_QUEUES.validate_json(saved)

    def observe(self, changes: Sequence[EventChange], now: float) -> None:
        """Events say nothing of queues."""

    def due(self, now: float, flush: bool) -> Iterator[Alert]:
        if self._live_state.bus_error:  # The ages are stale, so they neither raise nor resolve.
            return
        backlog, limit = self._live_state.backlog, self._entry.queue_age or 0
        for queue in backlog.keys() - self._alarms.keys() - {DEAD}:
            self._alarms[queue] = _Alarm(self._entry.cooldown)
        for queue, alarm in self._alarms.items():
            messages, age = backlog.get(queue, Backlog(0, 0))
            if state_change := alarm.update(age > limit, True, now):
                state = f"is {duration(age)} behind" if state_change == "high" else "has caught up"
                yield Alert(
                    f"queue.{state_change}",
                    self._entry.name,
                    f"The queue {queue} {state}, with {messages:,} waiting",
                    {"queue": queue, "age": round(age, 1), "above": limit, "messages": messages},
                )
