"""Every change to stored events. Each keeps the counts and the sightings in step with them."""

import sqlite3
import time
from dataclasses import replace
from typing import Self

from pydantic import TypeAdapter

from gateway.bus.dead import RETRIED
from gateway.bus.messages import to_json
from gateway.console.bodies import listed, parse, text_of, timestamp
from gateway.console.join import join, reopened
from gateway.console.kinds import Facets, Kind, digests, facets, kind_of
from gateway.console.live_state import Stored
from gateway.console.rollups import Rollups
from gateway.core.event import Event, Report
from gateway.core.status import PolicyRecord

_REPORT = TypeAdapter(Report)


class Batch:
    """Used as a context, inside one transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.changes: list[Stored] = []
        self._db = db
        self._rollups = Rollups()
        self._kinds: dict[Facets, Kind] = {}
        self._reports_wait = bool(
            db.execute("SELECT 1 FROM reports WHERE body IS NOT NULL LIMIT 1").fetchone()
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            self._rollups.write(self._db)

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
        kind = self._kind(event)
        added = self._db.execute(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
            (event.id, event.time, kind.id, listed(event)),
        )
        if not (added.rowcount and (seq := added.lastrowid)):
            return
        if text := text_of(event):
            self._db.execute("INSERT INTO texts VALUES (?, ?)", (seq, text))
        self._count(seq, event, kind)
        self.changes.append(Stored(event))

    def _with_early_reports(self, event: Event) -> Event:
        query = "SELECT received, body FROM reports WHERE event_id = ? AND body IS NOT NULL"
        if early := self._db.execute(query, (event.id,)).fetchall():
            self._db.execute("UPDATE reports SET body = NULL WHERE event_id = ?", (event.id,))
        for _, body in sorted(early):
            report = _REPORT.validate_json(body)
            if opened := reopened(event, report):
                event = join(opened, report)
        return event

    def _add_report(self, report: Report) -> None:
        if report.job_id.endswith(RETRIED):
            first = report.job_id.removesuffix(RETRIED)
            query = "SELECT 1 FROM reports WHERE event_id = ? AND job_id = ?"
            if not self._db.execute(query, (report.event_id, first)).fetchone():
                # It has overtaken the failure, which will now count as a repeat.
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
        kind = self._kind(event)
        self._db.execute(
            "UPDATE events SET kind = ?, body = ? WHERE seq = ?", (kind.id, listed(event), seq)
        )
        self._uncount(seq, before)
        self._count(seq, event, kind)
        self.changes.append(Stored(event, opened, report))

    def _kind(self, event: Event) -> Kind:
        of = facets(event)
        if of not in self._kinds:
            self._kinds[of] = kind_of(self._db, of)
        return self._kinds[of]

    def _count(self, seq: int, event: Event, kind: Kind) -> None:
        self._rollups.count(event, kind, 1)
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
        self._rollups.count(event, self._kind(event), -1)
        for digest in digests(event):
            self._db.execute(
                "DELETE FROM sightings WHERE digest = ? AND time = ? AND seq = ?",
                (digest, event.time, seq),
            )
            self._db.execute("DELETE FROM digests WHERE digest = ? AND count = 1", (digest,))
            self._db.execute("UPDATE digests SET count = count - 1 WHERE digest = ?", (digest,))
