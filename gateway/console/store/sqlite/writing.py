"""The changes to a SQLite store, which also give the room that they free back to the disk."""

import sqlite3
from collections.abc import Collection, Iterable

from gateway.console.store import EventChange
from gateway.console.store.sql import writing
from gateway.core.event import Event, Report
from gateway.core.status import PolicyRecord


def add(
    db: sqlite3.Connection, items: Iterable[Event | Report | PolicyRecord]
) -> list[EventChange]:
    return writing.Batch(db).add(items)


def delete_oldest(db: sqlite3.Connection, before: str, max_bytes: int | None) -> bool:
    writing.prune_buckets(db)  # First, so that no event is deleted for the room that they take.
    deleted = writing.Batch(db).delete_oldest(
        before, too_big=lambda: bool(max_bytes and used_bytes(db) > max_bytes)
    )
    _shrink_file(db)
    return deleted


def tidy(db: sqlite3.Connection, before: float, policies: Collection[str]) -> None:
    writing.tidy(db, before, policies)
    _shrink_file(db)


def used_bytes(db: sqlite3.Connection) -> int:
    (used,) = db.execute(
        "SELECT (page_count - freelist_count) * page_size "
        "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    ).fetchone()
    return int(used)


def _shrink_file(db: sqlite3.Connection) -> None:
    # Python steps a statement with no columns only once, and each step frees one page.
    (free,) = db.execute("PRAGMA freelist_count").fetchone()
    for _ in range(free):
        db.execute("PRAGMA incremental_vacuum(1)").close()
