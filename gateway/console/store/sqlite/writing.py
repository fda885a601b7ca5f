"""Every change to the SQLite store. Each keeps the counts and sightings in step with the events.

Events that no filter can tell apart share a *kind*. Kinds are few, so any mix of filters is settled
on the table of kinds, and events need only one index for all filters. The ids of users,
conversations and traces have no bound, so they are kept apart, in `identities`.
"""

import sqlite3
import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from gateway.bus.dead import RETRIED
from gateway.bus.messages import parse_json, to_json
from gateway.console.bodies import listed, parse, text_of, timestamp
from gateway.console.filters import Facets, digests, facets
from gateway.console.store import EventChange, Label
from gateway.console.store.join import join, reopened
from gateway.console.store.rollups import GRAINS, KEYS, Rollups
from gateway.core.event import Event, Report
from gateway.core.status import PolicyRecord

MAX_NAMES = 50
"""Apps, and models, that the overview tells apart. Clients choose models' names."""
OTHER = "(other)"
_DELETE_BATCH = 200
_FIND_KIND = "SELECT kind, app_group, model_group FROM kinds WHERE " + " AND ".join(
    f"{name} = ?" for name in Facets._fields
)


class _Kind(NamedTuple):
    """A kind's row, with the app and model under which the overview always counts its events."""

    id: int
    app: str
    model: str


def add(
    db: sqlite3.Connection, items: Iterable[Event | Report | PolicyRecord]
) -> list[EventChange]:
    batch = _Batch(db)
    for item in items:
        batch.add(item)
    batch.write_counts()
    return batch.changes


def set_label(db: sqlite3.Connection, event_id: str, label: Label) -> bool:
    if not (row := db.execute("SELECT seq FROM events WHERE id = ?", (event_id,)).fetchone()):
        return False
    db.execute(
        "DELETE FROM labels WHERE event = ? AND rule = ? AND (rule != '' OR scorer = ?)",
        (*row, label.rule, label.scorer),
    )
    if label.label:
        db.execute("INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?)", (*row, *label))
    return True


def delete_oldest(db: sqlite3.Connection, before: str, max_bytes: int | None) -> bool:
    _prune_buckets(db)  # First, so that no event is deleted for the room that they take.
    query = "SELECT seq, time, body FROM events ORDER BY time LIMIT ?"
    batch, deleted = _Batch(db), False
    for seq, when, body in db.execute(query, (_DELETE_BATCH,)).fetchall():
        if when >= before and not (max_bytes and used_bytes(db) > max_bytes):
            break
        batch.remove(seq, body)
        deleted = True
    batch.write_counts()
    _shrink_file(db)
    return deleted


def tidy(db: sqlite3.Connection, before: float, policies: Collection[str]) -> None:
    db.execute("DELETE FROM reports WHERE body IS NOT NULL AND received < ?", (before,))
    unused = "NOT EXISTS (SELECT 1 FROM events WHERE events.kind = kinds.kind)"
    if db.execute(f"DELETE FROM kinds WHERE {unused}").rowcount:
        for field in ("app", "model"):
            in_use = f"SELECT {field}_group FROM kinds"
            db.execute(f"DELETE FROM names WHERE field = ? AND name NOT IN ({in_use})", (field,))
    db.execute(
        "DELETE FROM policies WHERE loaded < ? AND hash NOT IN (SELECT policy FROM kinds) "
        f"AND hash NOT IN ({', '.join('?' * len(policies))})",
        (timestamp(before), *policies),
    )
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


def _prune_buckets(db: sqlite3.Connection) -> None:
    """Drop the fine buckets that no window reads any more."""
    now = time.time()
    for table in KEYS:
        db.executemany(
            f"DELETE FROM {table} WHERE grain = ? AND bucket <= ?",
            [(grain, now - kept - grain) for grain, kept in GRAINS.items()],
        )


class _Batch:
    """The changes of one transaction. `write_counts` has to follow the last of them."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.changes: list[EventChange] = []
        self._db = db
        self._rollups = Rollups()
        self._kind = cache(partial(_kind_of, db))
        self._reports_wait = bool(
            db.execute("SELECT 1 FROM reports WHERE body IS NOT NULL LIMIT 1").fetchone()
        )

    def write_counts(self) -> None:
        for table, keys in KEYS.items():
            sums, columns = self._rollups.sums(table), ("grain", "bucket", *keys)
            self._db.executemany(
                f"INSERT INTO {table} VALUES ({'?, ' * len(columns)}?) "
                "ON CONFLICT DO UPDATE SET n = n + excluded.n",
                [(*key, n) for key, n in sums.items() if n],
            )
            if lowered := [key for key, n in sums.items() if n < 0]:
                same = " AND ".join(f"{column} = ?" for column in columns)
                self._db.executemany(f"DELETE FROM {table} WHERE {same} AND n <= 0", lowered)

    def add(self, item: Event | Report | PolicyRecord) -> None:
        if isinstance(item, Event):
            self._add_event(item)
        elif isinstance(item, Report):
            self._add_report(item)
        else:
            self._db.execute(
                "INSERT OR REPLACE INTO policies VALUES (?, ?, ?)",
                (item.hash, timestamp(time.time()), to_json(item).decode()),
            )

    def remove(self, seq: int, body: str) -> None:
        event = parse(body)
        self._uncount(seq, event)
        self._db.execute("DELETE FROM events WHERE seq = ?", (seq,))
        self._db.execute("DELETE FROM texts WHERE event = ?", (seq,))
        self._db.execute("DELETE FROM labels WHERE event = ?", (seq,))
        self._db.execute("DELETE FROM reports WHERE event_id = ?", (event.id,))

    def _add_event(self, event: Event) -> None:
        if self._reports_wait:
            event = self._with_early_reports(event)
        kind = self._kind(facets(event))
        added = self._db.execute(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
            (event.id, event.time, kind.id, listed(event)),
        )
        if not (added.rowcount and (seq := added.lastrowid)):
            return
        if text := text_of(event):
            self._db.execute("INSERT INTO texts VALUES (?, ?)", (seq, text))
        self._count(seq, event, kind)
        self.changes.append(EventChange(event))

    def _with_early_reports(self, event: Event) -> Event:
        query = "SELECT received, body FROM reports WHERE event_id = ? AND body IS NOT NULL"
        if early := self._db.execute(query, (event.id,)).fetchall():
            self._db.execute("UPDATE reports SET body = NULL WHERE event_id = ?", (event.id,))
        for _, body in sorted(early):
            report = parse_json(Report, body)
            if opened := reopened(event, report):
                event = join(opened, report)
        return event

    def _add_report(self, report: Report) -> None:
        if report.job_id.endswith(RETRIED):
            first = report.job_id.removesuffix(RETRIED)
            query = "SELECT 1 FROM reports WHERE event_id = ? AND job_id = ?"
            if not self._db.execute(query, (report.event_id, first)).fetchone():
                # The retry has overtaken the failure's report, which will now count as a repeat.
                report = replace(report, job_id=first)
        query = "SELECT seq, body FROM events WHERE id = ?"
        row = self._db.execute(query, (report.event_id,)).fetchone()
        waiting = None if row else to_json(report).decode()
        added = self._db.execute(
            "INSERT OR IGNORE INTO reports VALUES (?, ?, ?, ?)",
            (report.event_id, report.job_id, time.time(), waiting),
        )
        self._reports_wait |= not row
        if not (added.rowcount and row):
            return
        seq, before = row[0], parse(row[1])
        if not (opened := reopened(before, report)):
            return
        event = join(opened, report)
        kind = self._kind(facets(event))
        self._db.execute(
            "UPDATE events SET kind = ?, body = ? WHERE seq = ?", (kind.id, listed(event), seq)
        )
        self._uncount(seq, before)
        self._count(seq, event, kind)
        self.changes.append(EventChange(event, opened, report))

    def _count(self, seq: int, event: Event, kind: _Kind) -> None:
        self._rollups.count(event, kind.app, kind.model, 1)
        ids = event.user, event.conversation, event.trace_id
        if any(ids):
            self._db.execute(
                "INSERT INTO identities VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (seq, event.time, kind.id, event.leak, *ids, event.conversation_inferred),
            )
        for digest, score in digests(event).items():
            self._db.execute(
                "INSERT INTO sightings VALUES (?, ?, ?, ?)", (digest, event.time, seq, kind.id)
            )
            self._db.execute(
                "INSERT INTO digests VALUES (?, 1, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET count = count + 1, last = max(last, excluded.last)",
                (digest, score.scorer, score.category, event.time),
            )

    def _uncount(self, seq: int, event: Event) -> None:
        kind = self._kind(facets(event))
        self._rollups.count(event, kind.app, kind.model, -1)
        self._db.execute("DELETE FROM identities WHERE seq = ?", (seq,))
        for digest in digests(event):
            self._db.execute(
                "DELETE FROM sightings WHERE digest = ? AND time = ? AND seq = ?",
                (digest, event.time, seq),
            )
            self._db.execute("DELETE FROM digests WHERE digest = ? AND count = 1", (digest,))
            self._db.execute("UPDATE digests SET count = count - 1 WHERE digest = ?", (digest,))


def _kind_of(db: sqlite3.Connection, of: Facets) -> _Kind:
    if row := db.execute(_FIND_KIND, of).fetchone():
        return _Kind(*row)
    groups = _group(db, "app", of.app), _group(db, "model", of.model)
    values = (*of, *groups)
    added = db.execute(f"INSERT INTO kinds VALUES (NULL{', ?' * len(values)})", values)
    return _Kind(added.lastrowid or 0, *groups)


def _group(db: sqlite3.Connection, field: str, name: str) -> str:
    count, known = db.execute(
        "SELECT count(*), max(name = ?) FROM names WHERE field = ?", (name, field)
    ).fetchone()
    if name and not known:
        if count >= MAX_NAMES:
            return OTHER
        db.execute("INSERT INTO names VALUES (?, ?)", (field, name))
    return name
