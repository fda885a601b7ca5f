"""The event store. Events and reports may arrive in any order, and more than once.

`events.body` is the record, in the API's form. The other columns and the tables `scores` and
`fired` repeat parts of it, so that filters and counts need not parse it.
"""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import TypeAdapter

from gateway.bus.database import Database, statements
from gateway.bus.messages import to_json
from gateway.console.board import Stored
from gateway.console.join import join
from gateway.core.event import Event, Report
from gateway.core.score import Score
from gateway.core.status import PolicyRecord

FILE_NAME = "events.sqlite3"

MIGRATIONS = (
    statements(
        """CREATE TABLE events (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            time TEXT NOT NULL,
            app TEXT,
            upstream TEXT NOT NULL,
            model TEXT,
            format TEXT,
            status INTEGER,
            scanned INTEGER NOT NULL,
            policy TEXT NOT NULL,
            action TEXT NOT NULL,
            applied TEXT NOT NULL,
            enforced INTEGER NOT NULL,
            body TEXT NOT NULL)""",
        "CREATE INDEX events_by_time ON events (time)",
        "CREATE INDEX events_by_app ON events (app, time)",
        "CREATE INDEX events_by_model ON events (model, time)",
        "CREATE INDEX events_by_action ON events (action, time)",
        "CREATE INDEX events_unscanned ON events (time) WHERE NOT scanned",
        """CREATE TABLE scores (
            event INTEGER NOT NULL,
            position INTEGER NOT NULL,
            time TEXT NOT NULL,
            scorer TEXT NOT NULL,
            category TEXT,
            value REAL,
            PRIMARY KEY (event, position)) WITHOUT ROWID""",
        "CREATE INDEX scores_by_scorer ON scores (scorer, time, category, value)",
        """CREATE TABLE fired (
            event INTEGER NOT NULL,
            rule TEXT NOT NULL,
            time TEXT NOT NULL,
            PRIMARY KEY (event, rule)) WITHOUT ROWID""",
        "CREATE INDEX fired_by_rule ON fired (rule, time)",
        # Every report seen, so that a repeat is known. `body` is kept only until its event comes.
        """CREATE TABLE reports (
            event_id TEXT NOT NULL,
            job_id TEXT NOT NULL,
            received REAL NOT NULL,
            body TEXT,
            PRIMARY KEY (event_id, job_id)) WITHOUT ROWID""",
    ),
)

_EVENT = TypeAdapter(Event)
_REPORT = TypeAdapter(Report)


class EventStore:
    def __init__(self, data_dir: Path) -> None:
        self._writer = Database(data_dir / FILE_NAME, MIGRATIONS)
        # Its own connection and thread, so that a query and a batch never wait for each other.
        self._reader = Database(data_dir / FILE_NAME, MIGRATIONS)

    async def add(self, items: Sequence[Event | Report | PolicyRecord]) -> list[Stored]:
        """All or nothing."""

        def add_all(db: sqlite3.Connection) -> None:
            for item in items:
                if isinstance(item, Event):
                    _add_event(db, item)
                elif isinstance(item, Report):
                    _add_report(db, item)

        await self._writer.write(add_all)
        return []

    async def newest(self, limit: int) -> list[str]:
        """Events as JSON, by the time of their request."""
        return await self._bodies("ORDER BY time DESC, seq DESC LIMIT ?", limit)

    async def get(self, event_id: str) -> str | None:
        return next(iter(await self._bodies("WHERE id = ?", event_id)), None)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    async def _bodies(self, clause: str, *values: object) -> list[str]:
        query = f"SELECT body FROM events {clause}"
        return await self._reader.read(lambda db: [body for (body,) in db.execute(query, values)])


def _add_event(db: sqlite3.Connection, event: Event) -> None:
    early = db.execute(
        "SELECT body FROM reports WHERE event_id = ? AND body IS NOT NULL ORDER BY received",
        (event.id,),
    ).fetchall()
    for (body,) in early:
        event = join(event, _REPORT.validate_json(body))
    if early:
        db.execute("UPDATE reports SET body = NULL WHERE event_id = ?", (event.id,))
    facts = (event.id, event.time, event.app, event.upstream, event.model, event.format)
    added = db.execute(
        "INSERT INTO events (id, time, app, upstream, model, format, status, scanned, policy, "
        "action, applied, enforced, body) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (id) DO NOTHING",
        (*facts, event.status, event.scanned, event.policy, *_outcome(event)),
    )
    if added.rowcount:
        _index(db, added.lastrowid, event, enumerate(event.scores))


def _add_report(db: sqlite3.Connection, report: Report) -> None:
    row = db.execute("SELECT seq, body FROM events WHERE id = ?", (report.event_id,)).fetchone()
    added = db.execute(
        "INSERT OR IGNORE INTO reports VALUES (?, ?, ?, ?)",
        (report.event_id, report.job_id, time.time(), None if row else to_json(report).decode()),
    )
    if not (added.rowcount and row):
        return
    seq, before = row[0], _EVENT.validate_json(row[1])
    event = join(before, report)
    db.execute(
        "UPDATE events SET action = ?, applied = ?, enforced = ?, body = ? WHERE seq = ?",
        (*_outcome(event), seq),
    )
    _index(db, seq, event, enumerate(report.scores, len(before.scores)))


def _outcome(event: Event) -> tuple[str, str, bool, str]:
    """The columns that a report can change."""
    return event.action, event.applied, event.enforced, to_json(event).decode()


def _index(
    db: sqlite3.Connection, seq: int | None, event: Event, scores: Iterable[tuple[int, Score]]
) -> None:
    db.executemany(
        "INSERT INTO scores VALUES (?, ?, ?, ?, ?, ?)",
        [(seq, position, event.time, s.scorer, s.category, s.value) for position, s in scores],
    )
    db.executemany(
        "INSERT OR IGNORE INTO fired VALUES (?, ?, ?)",
        [(seq, rule, event.time) for rule in event.rules],
    )
