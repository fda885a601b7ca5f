import asyncio
import sqlite3
import time
from contextlib import closing

from gateway.console.role import GRACE, sweep
from gateway.console.store.sqlite.schema import FILE_NAME
from gateway.core.event import Check, KeptPiece, Report
from gateway.core.status import PolicyRecord
from gateway.policy.schema import Retention
from tests.bus.helpers import report
from tests.console.serving import finding, recent

FULL = {
    "app": "a",
    "user": "u",
    "conversation": "c",
    "rules": ("secrets",),
    "scores": (finding("d"),),
    "checks": (Check("secrets", 1),),
    "timings": {"added_ms": 1},
    "pieces": (KeptPiece(key="0", text="words " * 2000),),
}


def filled_tables(folder):
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name for (name,) in names if db.execute(f"SELECT 1 FROM {name}").fetchall()}


async def test_age_takes_events_out_of_every_count_and_at_last_every_table(
    on_sqlite, monkeypatch, tmp_path
):
    record = PolicyRecord(hash="h", name="n", enforced=True, text="")
    await on_sqlite.add(
        record, recent("e1", 7200, **FULL), recent("new", policy="h", **FULL), report()
    )
    await on_sqlite.add(Report(job_id="j", event_id="never", scorer="s", scores=()))
    for id in ("e1", "new"):
        await on_sqlite.label(id, "correct", rule="secrets")
    await sweep(on_sqlite.store, Retention(days=1 / 24), (), asyncio.Event())
    assert (
        await on_sqlite.ids()
        == await on_sqlite.ids("digest=d")
        == await on_sqlite.ids("user=u")
        == ["new"]
    )
    view, (rule,) = (
        await on_sqlite.get("/api/overview"),
        (await on_sqlite.get("/api/rules"))["rules"],
    )
    assert view["totals"]["total"] == view["added_ms"]["count"] == view["digests"][0]["count"] == 1
    assert rule["fired"] == rule["labels"]["correct"] == 1
    assert len(filled_tables(tmp_path)) == 15

    later = time.time() + GRACE + 60
    monkeypatch.setattr(time, "time", lambda: later)
    await sweep(on_sqlite.store, Retention(days=1), (), asyncio.Event())
    assert filled_tables(tmp_path) == set()


async def test_size_deletes_the_oldest_and_gives_the_space_back(on_sqlite, tmp_path):
    def on_disk():
        return sum(file.stat().st_size for file in tmp_path.glob(f"{FILE_NAME}*"))

    await on_sqlite.add(*(recent(str(n), 500 - n, **FULL) for n in range(500)))
    await sweep(on_sqlite.store, Retention(days=None, size=None), (), asyncio.Event())
    assert on_disk() > 6_000_000
    await sweep(on_sqlite.store, Retention(days=None, size=1 << 20), (), asyncio.Event())
    left = await on_sqlite.ids("limit=1000")
    assert left == [str(n) for n in range(499, 499 - len(left), -1)]
    assert 900_000 < on_disk() < 1_150_000
