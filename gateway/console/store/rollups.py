"""Counts by stretch of time, kept as events are stored, so that no view has to read events."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from gateway.core.event import Event

MINUTE, HOUR, DAY = 60, 3600, 86400
GRAINS = {MINUTE: 7 * HOUR, 30 * MINUTE: 25 * HOUR, 6 * HOUR: math.inf}
"""Each length of bucket, and for how long a window can still read it."""

TRAFFIC = (
    *("leaks", "refusals", "blocks", "would_block", "unscanned", "escaped"),
    *("pseudonymized", "would_pseudonymize", "markers_returned", "leaks_pseudonymized"),
)
CHECKS = ("sampled", "queued", "fired")
"""The bits of each table's `outcome`, lowest first."""
UNSCORED = -1
LATENCY_RATIO = 1.1
"""The ratio between a latency bin's edges. Its middle is then within 5% of every value in it."""

KEYS = {
    "traffic": ("app", "model", "outcome"),
    "latency": ("bin",),
    "checks": ("rule", "bin", "outcome"),
}
_LEAST_MS = 0.001


def score_bin(value: float) -> int:
    """The greatest `i` with `value >= i / 100`, by the same comparison that fires a rule."""
    if value <= 0:
        return 0
    nearest = round(min(value, 1) * 100)
    return nearest - 1 if value < nearest / 100 else nearest


def check_keys(event: Event) -> Iterator[tuple[str, int, int]]:
    """For each rule that matched the event: its name, its score's bin, and the bits of `CHECKS`."""
    for check in event.checks:
        step = UNSCORED if check.value is None else score_bin(check.value)
        yield check.rule, step, check.sampled | check.queued << 1 | (check.rule in event.rules) << 2


class Rollups:
    """One transaction's changes to the counts, summed before they are written."""

    def __init__(self) -> None:
        self._changes: dict[str, dict[tuple[int, tuple[object, ...]], int]] = {
            table: defaultdict(int) for table in KEYS
        }
        self._now = time.time()

    def count(self, event: Event, app: str, model: str, sign: int) -> None:
        """Add the event to the counts, or with a `sign` of -1 take it out."""
        minute = int(datetime.fromisoformat(event.time).timestamp()) // MINUTE * MINUTE
        block = event.action == "block"
        outcome = (
            event.leak
            | event.refusal << 1
            | (block and event.enforced) << 2
            | (block and not event.enforced) << 3
            | (not event.scanned) << 4
            | event.escaped << 5
            | (event.pseudonymized > 0) << 6
            | (event.action == "pseudonymize" and not event.enforced) << 7
            | (event.markers_returned > 0) << 8
            | (event.leak and event.applied == "pseudonymize" and not event.escaped) << 9
        )
        self._changes["traffic"][minute, (app, model, outcome)] += sign
        if (added := event.timings.get("added_ms")) is not None:
            step = math.floor(math.log(max(added, _LEAST_MS), LATENCY_RATIO))
            self._changes["latency"][minute, (step,)] += sign
        for key in check_keys(event):
            self._changes["checks"][minute, key] += sign

    def sums(self, table: str) -> dict[tuple[object, ...], int]:
        """The change to each row of a table, keyed by its grain, its bucket and its `KEYS`."""
        sums: dict[tuple[object, ...], int] = defaultdict(int)
        for (minute, key), n in self._changes[table].items():
            for grain, kept in GRAINS.items():
                if minute + grain > self._now - kept:
                    sums[grain, minute - minute % grain, *key] += n
        return sums
