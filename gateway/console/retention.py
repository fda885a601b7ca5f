"""Deletes the oldest events, a few at a time so that new ones never wait long."""

import asyncio
import sqlite3
import time
from collections.abc import Collection
from functools import partial

from gateway.bus.retrying import Outage, pause
from gateway.console import rollups
from gateway.console.bodies import timestamp
from gateway.console.live_state import LiveState
from gateway.console.store import EventStore
from gateway.console.writing import Batch
from gateway.policy.schema import Retention

INTERVAL = 60.0
GRACE = rollups.DAY
"""Seconds for which a report, or a policy, waits for an event."""
_BATCH = 200


async def retain(store: EventStore, live_state: LiveState, stopping: asyncio.Event) -> None:
    outage = Outage("deleting old events")
    while not stopping.is_set():
        async with outage.attempt(stopping):
            running = {
                live_state.policy.hash,
                *(status.policy for status in live_state.processes()),
            }
            await sweep(store, live_state.policy.retention, running, stopping)
        await pause(INTERVAL, stopping)


async def sweep(
    store: EventStore, retention: Retention, policies: Collection[str], stopping: asyncio.Event
) -> None:
    """`policies` are in force, so they stay even if no event refers to them."""
    deleted = False
    await store.writer.write(rollups.prune)
    while not stopping.is_set() and await store.writer.write(partial(_delete_some, retention)):
        deleted = True
    await store.writer.write(partial(_tidy, policies))
    if deleted:
        # Until then the file keeps its length, and the log still holds what was deleted.
        await store.writer.read(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())


def used_bytes(db: sqlite3.Connection) -> int:
    (used,) = db.execute(
        "SELECT (page_count - freelist_count) * page_size "
        "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    ).fetchone()
    return int(used)


def _delete_some(retention: Retention, db: sqlite3.Connection) -> bool:
    cutoff = timestamp(time.time() - retention.days * rollups.DAY) if retention.days else ""
    oldest = db.execute("SELECT seq, time, body FROM events ORDER BY time LIMIT ?", (_BATCH,))
    deleted = False
    with Batch(db) as batch:
        for seq, when, body in oldest.fetchall():
            if when >= cutoff and not (retention.size and used_bytes(db) > retention.size):
                break
            batch.remove(seq, body)
            deleted = True
    _give_back(db)
    return deleted


def _tidy(policies: Collection[str], db: sqlite3.Connection) -> None:
    old = time.time() - GRACE
    db.execute("DELETE FROM reports WHERE body IS NOT NULL AND received < ?", (old,))
    unused = "NOT EXISTS (SELECT 1 FROM events WHERE events.kind = kinds.kind)"
    if db.execute(f"DELETE FROM kinds WHERE {unused}").rowcount:
        for field in ("app", "model"):
            in_use = f"SELECT {field}_group FROM kinds"
            db.execute(f"DELETE FROM names WHERE field = ? AND name NOT IN ({in_use})", (field,))
    db.execute(
        "DELETE FROM policies WHERE loaded < ? AND hash NOT IN (SELECT policy FROM kinds) "
        f"AND hash NOT IN ({', '.join('?' * len(policies))})",
        (timestamp(old), *policies),
    )
    _give_back(db)


def _give_back(db: sqlite3.Connection) -> None:
    # Python steps a statement with no columns only once, and each step frees one page.
    (free,) = db.execute("PRAGMA freelist_count").fetchone()
    for _ in range(free):
        db.execute("PRAGMA incremental_vacuum(1)").close()
