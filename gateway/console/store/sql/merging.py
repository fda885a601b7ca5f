"""Takes in events from another store, with their labels and the record of their reports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gateway.console.store import Label
from gateway.console.store.sql import Connection, marks, writing
from gateway.core.event import Event


class StoredEvent(NamedTuple):
    """An event, and all else that a store keeps about it."""

    event: Event
    labels: list[Label]
    joined: dict[str, float]
    """The job of each report that has joined the event, and when the report came."""


class Merged(NamedTuple):
    """How many events were added and updated, and how many labels were written."""

    added: int
    updated: int
    labels: int


def merge(db: Connection, batch: writing.Batch, events: Sequence[StoredEvent]) -> Merged:
    """An event that is here is replaced only by one that has all of its reports, and more."""
    ids = [stored.event.id for stored in events]
    here = {id_ for (id_,) in db.execute(f"SELECT id FROM events WHERE id IN ({marks(ids)})", ids)}
    jobs: defaultdict[str, set[str]] = defaultdict(set)
    query = f"SELECT event_id, job_id FROM reports WHERE event_id IN ({marks(ids)})"
    for event_id, job_id in db.execute(query, ids):
        jobs[event_id].add(job_id)
    new = [s for s in events if s.event.id not in here]
    ahead = [s for s in events if s.event.id in here and jobs[s.event.id] < s.joined.keys()]
    # First, so that a report which the bus also delivered here does not join a second time.
    db.executemany(
        "INSERT INTO reports VALUES (?, ?, ?, NULL) "
        "ON CONFLICT (event_id, job_id) DO UPDATE SET body = NULL",
        [(s.event.id, *report) for s in (*new, *ahead) for report in s.joined.items()],
    )
    for stored in ahead:
        batch.replace(stored.event)
    batch.add(stored.event for stored in new)
    labels = sum(_merge_label(db, s.event.id, label) for s in events for label in s.labels)
    return Merged(len(new), len(ahead), labels)


def merge_policies(db: Connection, rows: Iterable[tuple[str, str, str]]) -> int:
    """Returns how many were new. Each keeps the time at which it was loaded."""
    query = "INSERT INTO policies VALUES (?, ?, ?) ON CONFLICT (hash) DO NOTHING RETURNING 1"
    return sum(len(db.execute(query, row).fetchall()) for row in rows)


def _merge_label(db: Connection, event_id: str, label: Label) -> bool:
    """Of two labels on the same rule or scorer, the later one stays."""
    later = db.execute(
        "SELECT 1 FROM labels WHERE event = (SELECT seq FROM events WHERE id = ?) "
        "AND rule = ? AND (rule != '' OR scorer = ?) AND time >= ?",
        (event_id, label.rule, label.scorer, label.time),
    ).fetchone()
    return not later and writing.set_label(db, event_id, label)
