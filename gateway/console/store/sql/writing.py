"""Every change to a store. Each keeps the counts and sightings in step with the events.

Events that no filter can tell apart share a *kind*. Kinds are few, so any mix of filters is settled
on the table of kinds, and events need only one index for all filters. The ids of users,
conversations and traces have no bound, so they are kept apart, in `identities`.

The caller holds the store's write lock, so nothing changes between a read here and a write.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import batched, chain
from typing import NamedTuple

from gateway.bus.dead import RETRIED
from gateway.bus.messages import parse_json, to_json
from gateway.console.bodies import listed, parse, text_of, timestamp
from gateway.console.filters import Facets, digests, facets, rule_scores
from gateway.console.store import EventChange, Label
from gateway.console.store.join import join, reopened
from gateway.console.store.packing import pack, unpack
from gateway.console.store.rollups import GRAINS, KEYS, Rollups
from gateway.console.store.sql import Connection, marks
from gateway.core.event import Event, Report
from gateway.core.status import PolicyRecord

MAX_NAMES = 50
"""Apps, and models, that the overview tells apart. Clients choose models' names."""
OTHER = "(other)"
_DELETE_BATCH = 200
_LOOKUP_BATCH = 500
_INSERT_BATCH = 100
"""Rows in one statement. SQLite keeps a compiled statement for each length, so they are few."""
_INDEX_BYTES = 600
"""About what an event takes beyond its body and text, in row headers, indexes and `identities`."""
_SCORE_BYTES = 200
"""About what a row of `rule_scores` takes, with its index."""
_FIND_KIND = "SELECT kind, app_group, model_group FROM kinds WHERE " + " AND ".join(
    f"{name} = ?" for name in Facets._fields
)


class _Kind(NamedTuple):
    """A kind's row, with the app and model under which the overview always counts its events."""

    id: int
    app: str
    model: str


def set_label(db: Connection, event_id: str, label: Label) -> bool:
    if not (row := db.execute("SELECT seq FROM events WHERE id = ?", (event_id,)).fetchone()):
        return False
    db.execute(
        "DELETE FROM labels WHERE event = ? AND rule = ? AND (rule != '' OR scorer = ?)",
        (*row, label.rule, label.scorer),
    )
    if label.label:
        db.execute("INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?)", (*row, *label))
    return True


def tidy(db: Connection, before: float, policies: Collection[str]) -> None:
    db.execute("DELETE FROM reports WHERE body IS NOT NULL AND received < ?", (before,))
    unused = "NOT EXISTS (SELECT 1 FROM events WHERE events.kind = kinds.kind)"
    db.execute(f"DELETE FROM kinds WHERE {unused}")
    db.execute("DELETE FROM score_peaks WHERE kind NOT IN (SELECT kind FROM kinds)")
    for field in ("app", "model"):
        in_use = f"SELECT DISTINCT {field}_group FROM kinds"
        db.execute(f"DELETE FROM names WHERE field = ? AND name NOT IN ({in_use})", (field,))
    db.execute(
        "DELETE FROM policies WHERE loaded < ? AND hash NOT IN (SELECT DISTINCT policy FROM kinds) "
        f"AND hash NOT IN ({marks(('', *policies))})",
        (timestamp(before), "", *policies),
    )


def prune_buckets(db: Connection) -> None:
    """Drop the fine buckets that no window reads any more."""
    now = time.time()
    ends = [(grain, int(now - kept - grain)) for grain, kept in GRAINS.items() if kept < math.inf]
    for table in KEYS:
        db.executemany(f"DELETE FROM {table} WHERE grain = ? AND bucket <= ?", ends)


class Batch:
    """The changes of one transaction.

    It reads what it needs for many items at once, and asks for the result of no write. A backend
    can then send its writes to a server without waiting for each. New rows are written many to a
    statement, since each statement takes Python's global lock from the thread that carries traffic.
    """

    def __init__(self, db: Connection) -> None:
        self.changes: list[EventChange] = []
        self.growth = 0
        """The bytes of events added, less those removed, for a backend that cannot measure them."""
        self._db = db
        self._rollups = Rollups()
        self._kind = cache(partial(_kind_of, db))
        self._last_seq = 0
        self._new_rows: defaultdict[str, list[tuple[object, ...]]] = defaultdict(list)
        """By table. `_write_rows` has to run before a stored event is read or changed."""
        self._peaks: dict[tuple[str, int], float] = {}
        self._stored: set[str] = set()
        self._reports: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        """By event and job, in order of arrival. A report has a body until its event comes."""

    def add(self, items: Iterable[Event | Report | PolicyRecord]) -> list[EventChange]:
        ((self._last_seq,),) = self._db.execute("SELECT coalesce(max(seq), 0) FROM events")
        for some in batched(items, _LOOKUP_BATCH):
            self._look_up(some)
            for item in some:
                if isinstance(item, Event):
                    self._add_event(item)
                elif isinstance(item, Report):
                    self._add_report(item)
                else:
                    self._add_policy(item)
            self._write_rows()
        self._write_counts()
        return self.changes

    def replace(self, event: Event) -> None:
        """Put a later state of a stored event in its place. `add` then writes the counts."""
        seq, body = self._stored_body(event.id)
        self._rewrite(seq, body, parse(unpack(body)), event)

    def delete_oldest(self, before: str, too_big: Callable[[], bool]) -> bool:
        query = "SELECT seq, time, body FROM events ORDER BY time LIMIT ?"
        deleted = False
        for seq, when, body in self._db.execute(query, (_DELETE_BATCH,)).fetchall():
            if when >= before and not too_big():
                break
            self._remove(seq, body)
            deleted = True
        self._write_counts()
        return deleted

    def _insert(self, table: str, rows: Iterable[tuple[object, ...]], clause: str = "") -> None:
        for some in batched(rows, _INSERT_BATCH):
            values = ", ".join([f"({marks(some[0])})"] * len(some))
            self._db.execute(f"INSERT INTO {table} VALUES {values} {clause}", [*chain(*some)])

    def _write_rows(self) -> None:
        for table, rows in self._new_rows.items():
            self._insert(table, rows)
        self._new_rows.clear()

    def _stored_body(self, event_id: str) -> tuple[int, str | bytes]:
        self._write_rows()
        ((seq, body),) = self._db.execute("SELECT seq, body FROM events WHERE id = ?", (event_id,))
        return seq, body

    def _write_counts(self) -> None:
        self._write_rows()
        self._insert(
            "score_peaks",
            ((*key, value) for key, value in self._peaks.items()),
            "ON CONFLICT (rule, kind) DO UPDATE SET value = excluded.value "
            "WHERE excluded.value > score_peaks.value",
        )
        for table, keys in KEYS.items():
            sums, columns = self._rollups.sums(table), ("grain", "bucket", *keys)
            self._insert(
                table,
                ((*key, n) for key, n in sums.items() if n),
                f"ON CONFLICT ({', '.join(columns)}) DO UPDATE SET n = {table}.n + excluded.n",
            )
            if lowered := [key for key, n in sums.items() if n < 0]:
                same = " AND ".join(f"{column} = ?" for column in columns)
                self._db.executemany(f"DELETE FROM {table} WHERE {same} AND n <= 0", lowered)

    def _look_up(self, items: Sequence[Event | Report | PolicyRecord]) -> None:
        """Read which of the items' events are stored, and which of their reports."""
        ids = [item.id for item in items if isinstance(item, Event)]
        ids += [item.event_id for item in items if isinstance(item, Report)]
        self._reports.clear()
        query = f"SELECT id FROM events WHERE id IN ({marks(ids)})"
        self._stored = {event_id for (event_id,) in self._db.execute(query, ids)}
        query = f"SELECT event_id, job_id, body FROM reports WHERE event_id IN ({marks(ids)})"
        for event_id, job_id, body in self._db.execute(f"{query} ORDER BY received, body", ids):
            self._reports[event_id][job_id] = body

    def _remove(self, seq: int, body: str | bytes) -> None:
        event = parse(unpack(body))
        self._uncount(seq, event)
        self._db.execute("DELETE FROM events WHERE seq = ?", (seq,))
        query = "SELECT body FROM texts WHERE event = ?"
        texts = [text for (text,) in self._db.execute(query, (seq,))]
        self.growth -= _INDEX_BYTES + _bytes(body, *texts)
        self._db.execute("DELETE FROM texts WHERE event = ?", (seq,))
        self._db.execute("DELETE FROM labels WHERE event = ?", (seq,))
        self._db.execute("DELETE FROM reports WHERE event_id = ?", (event.id,))

    def _add_policy(self, record: PolicyRecord) -> None:
        self._db.execute(
            "INSERT INTO policies VALUES (?, ?, ?) "
            "ON CONFLICT (hash) DO UPDATE SET loaded = excluded.loaded, body = excluded.body",
            (record.hash, timestamp(time.time()), to_json(record).decode()),
        )

    def _add_event(self, event: Event) -> None:
        if event.id in self._stored:
            return
        self._stored.add(event.id)
        event = self._with_early_reports(event)
        kind, body, text = self._kind(facets(event)), pack(listed(event)), text_of(event)
        seq = self._last_seq = self._last_seq + 1
        self._new_rows["events"].append((seq, event.id, event.time, kind.id, body))
        if text:
            self._db.execute("INSERT INTO texts VALUES (?, ?)", (seq, text))
        self.growth += _INDEX_BYTES + _bytes(body, text or "")
        self._count(seq, event, kind)
        self.changes.append(EventChange(event))

    def _with_early_reports(self, event: Event) -> Event:
        if early := [body for body in self._reports[event.id].values() if body]:
            self._db.execute("UPDATE reports SET body = NULL WHERE event_id = ?", (event.id,))
        for body in early:
            report = parse_json(Report, body)
            if opened := reopened(event, report):
                event = join(opened, report)
        return event

    def _add_report(self, report: Report) -> None:
        seen = self._reports[report.event_id]
        if (first := report.job_id.removesuffix(RETRIED)) not in seen:
            # If a retry has overtaken the failure's report, that one will now count as a repeat.
            report = replace(report, job_id=first)
        if report.job_id in seen:
            return
        waiting = None if report.event_id in self._stored else to_json(report).decode()
        seen[report.job_id] = waiting
        self._db.execute(
            "INSERT INTO reports VALUES (?, ?, ?, ?)",
            (report.event_id, report.job_id, time.time(), waiting),
        )
        if waiting:
            return
        seq, old_body = self._stored_body(report.event_id)
        before = parse(unpack(old_body))
        if not (opened := reopened(before, report)):
            return
        event = join(opened, report)
        self._rewrite(seq, old_body, before, event)
        self.changes.append(EventChange(event, opened, report))

    def _rewrite(self, seq: int, old_body: str | bytes, before: Event, event: Event) -> None:
        kind, body = self._kind(facets(event)), pack(listed(event))
        self._db.execute("UPDATE events SET kind = ?, body = ? WHERE seq = ?", (kind.id, body, seq))
        self.growth += _bytes(body) - _bytes(old_body)
        self._uncount(seq, before)
        self._count(seq, event, kind)

    def _count(self, seq: int, event: Event, kind: _Kind) -> None:
        self._rollups.count(event, kind.app, kind.model, 1)
        ids = event.user, event.conversation, event.trace_id
        if any(ids):
            row = (seq, event.time, kind.id, event.leak, *ids, event.conversation_inferred)
            self._new_rows["identities"].append(row)
        for rule, value in rule_scores(event).items():
            self._new_rows["rule_scores"].append((rule, event.time, seq, kind.id, value))
            self._peaks[rule, kind.id] = max(value, self._peaks.get((rule, kind.id), value))
            self.growth += _SCORE_BYTES
        for digest, score in digests(event).items():
            self._new_rows["sightings"].append((digest, event.time, seq, kind.id))
            self._db.execute(
                "INSERT INTO digests VALUES (?, 1, ?, ?, ?) "
                "ON CONFLICT (digest) DO UPDATE SET count = digests.count + 1, last = CASE "
                "WHEN excluded.last > digests.last THEN excluded.last ELSE digests.last END",
                (digest, score.scorer, score.category, event.time),
            )

    def _uncount(self, seq: int, event: Event) -> None:
        kind = self._kind(facets(event))
        self._rollups.count(event, kind.app, kind.model, -1)
        self._db.execute("DELETE FROM identities WHERE seq = ?", (seq,))
        if rules := rule_scores(event):
            self._db.execute(
                f"DELETE FROM rule_scores WHERE rule IN ({marks(rules)}) AND time = ? AND seq = ?",
                (*rules, event.time, seq),
            )
            self.growth -= _SCORE_BYTES * len(rules)
        for digest in digests(event):
            self._db.execute(
                "DELETE FROM sightings WHERE digest = ? AND time = ? AND seq = ?",
                (digest, event.time, seq),
            )
            self._db.execute("DELETE FROM digests WHERE digest = ? AND count = 1", (digest,))
            self._db.execute("UPDATE digests SET count = count - 1 WHERE digest = ?", (digest,))


def _bytes(*values: str | bytes) -> int:
    return sum(len(value.encode() if isinstance(value, str) else value) for value in values)


def _kind_of(db: Connection, of: Facets) -> _Kind:
    if row := db.execute(_FIND_KIND, of).fetchone():
        return _Kind(*row)
    groups = _group(db, "app", of.app), _group(db, "model", of.model)
    ((number,),) = db.execute("SELECT coalesce(max(kind), 0) + 1 FROM kinds")
    values = (number, *of, *groups)
    db.execute(f"INSERT INTO kinds VALUES ({marks(values)})", values)
    return _Kind(number, *groups)


def _group(db: Connection, field: str, name: str) -> str:
    count, known = db.execute(
        "SELECT count(*), count(CASE WHEN name = ? THEN 1 END) FROM names WHERE field = ?",
        (name, field),
    ).fetchone()
    if name and not known:
        if count >= MAX_NAMES:
            return OTHER
        db.execute("INSERT INTO names VALUES (?, ?)", (field, name))
    return name
