"""The overview: traffic and its outcomes over a window, read from the rollups."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from gateway.console.bodies import timestamp
from gateway.console.rollups import DAY, GRAINS, HOUR, LATENCY_RATIO, MINUTE, TRAFFIC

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
_COUNTS = ("total", *TRAFFIC)
_TOP_DIGESTS = 10


class Window(NamedTuple):
    name: str
    since: int
    until: int
    step: int

    @property
    def buckets(self) -> str:
        grain = max(grain for grain in GRAINS if self.step % grain == 0)
        return f"grain = {grain} AND bucket >= {self.since} AND bucket < {self.until}"

    def described(self) -> dict[str, Any]:
        return {"window": self.name, "since": timestamp(self.since), "until": timestamp(self.until)}


def window_of(db: sqlite3.Connection, name: str) -> Window:
    now = int(time.time())
    if name in _STEPS:
        step, steps = _STEPS[name]
    else:
        query = "SELECT min(bucket) FROM traffic WHERE grain = ?"
        (first,) = db.execute(query, (max(GRAINS),)).fetchone()
        first = now if first is None else min(first, now)
        step = DAY * (1 + (now - first) // (DAY * _MOST_STEPS))
        steps = now // step - first // step + 1
    until = now - now % step + step
    return Window(name, until - step * steps, until, step)


def overview(name: str, only: Mapping[str, str], db: sqlite3.Connection) -> dict[str, Any]:
    """`only` can have an app and a model."""
    window = window_of(db, name)
    times = range(window.since, window.until, window.step)
    by_app, by_model = (_groups(db, window, field, only) for field in ("app", "model"))
    return {
        **window.described(),
        "step": window.step,
        "totals": {count: sum(group[count] for group in by_app) for count in _COUNTS},
        "series": [
            {"time": timestamp(start)}
            | {count: sum(group["series"][count][i] for group in by_app) for count in _COUNTS}
            for i, start in enumerate(times)
        ],
        "by_app": by_app,
        "by_model": by_model,
        "added_ms": _latency(db, window),
        "digests": _digests(db, window),
    }


def _groups(
    db: sqlite3.Connection, window: Window, field: str, only: Mapping[str, str]
) -> list[dict[str, Any]]:
    steps = (window.until - window.since) // window.step
    series: dict[str, dict[str, list[int]]] = defaultdict(lambda: {c: [0] * steps for c in _COUNTS})
    sums = "".join(f", sum(n * (outcome >> {bit} & 1))" for bit in range(len(TRAFFIC)))
    for name, i, *counts in db.execute(
        f"SELECT {field}, (bucket - {window.since}) / {window.step}, sum(n){sums} FROM traffic "
        f"WHERE {window.buckets}{''.join(f' AND {key} = ?' for key in only)} GROUP BY 1, 2",
        tuple(only.values()),
    ):
        for count, n in zip(_COUNTS, counts, strict=True):
            series[name][count][i] = n
    return [
        {"name": name or None, **{count: sum(own[count]) for count in _COUNTS}, "series": own}
        for name, own in sorted(series.items(), key=lambda item: -sum(item[1]["total"]))
    ]


def _latency(db: sqlite3.Connection, window: Window) -> dict[str, float | None]:
    query = f"SELECT bin, sum(n) FROM latency WHERE {window.buckets} GROUP BY bin ORDER BY bin"
    bins = dict(db.execute(query))
    total = sum(bins.values())

    def percentile(percent: int) -> float | None:
        for step, reached in zip(bins, accumulate(bins.values()), strict=True):
            if reached * 100 >= percent * total:
                return float(f"{LATENCY_RATIO ** (step + 0.5):.4g}")
        return None

    return {"count": total, "p50": percentile(50), "p99": percentile(99)}


def _digests(db: sqlite3.Connection, window: Window) -> list[dict[str, Any]]:
    columns = ("digest", "count", "scorer", "category", "last")
    rows = db.execute(
        f"SELECT {', '.join(columns)} FROM digests WHERE last >= ? "
        "ORDER BY count DESC, last DESC LIMIT ?",
        (timestamp(window.since), _TOP_DIGESTS),
    )
    return [dict(zip(columns, row, strict=True)) for row in rows]
