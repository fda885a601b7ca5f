"""Pages of events, newest first. A page costs the same however deep it is."""

import re
import sqlite3
from typing import NamedTuple, Self

from gateway.console.filters import LABELS, BadRequest, Filter


class Cursor(NamedTuple):
    time: str
    seq: int

    def __str__(self) -> str:
        return f"{self.time}_{self.seq}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := re.fullmatch(r"([0-9]{4}-[0-9TZ:.+-]{5,40})_([0-9]{1,18})", text)):
            raise BadRequest("cursor must be the 'next' of an earlier page")
        return cls(found[1], int(found[2]))


class Row(NamedTuple):
    seq: int
    body: str
    text: str | None


class Page(NamedTuple):
    rows: list[Row]
    next: Cursor | None


def page(
    db: sqlite3.Connection, wanted: Filter, after: Cursor | None, limit: int, text: bool = False
) -> Page:
    with db:
        db.execute("BEGIN")  # So that retention cannot take an event between the two steps.
        places = _places(db, wanted, after, limit + 1)
        column = "(SELECT body FROM texts WHERE event = seq)" if text else "NULL"
        rows = db.execute(
            f"SELECT seq, body, {column} FROM json_each(?) AS place "
            "CROSS JOIN events ON seq = place.value ORDER BY place.key",
            (str([place.seq for place in places[:limit]]),),
        ).fetchall()
    return Page([Row(*row) for row in rows], places[limit - 1] if len(places) > limit else None)


def _places(db: sqlite3.Connection, wanted: Filter, after: Cursor | None, n: int) -> list[Cursor]:
    end = min(Cursor(wanted.until, 0), after or Cursor(wanted.until, 0))
    terms = ["time >= ?", "time <= ?", "(time < ? OR seq < ?)"]
    values: list[object] = [wanted.since, end.time, *end]
    labelled = wanted.label not in (None, "none")
    # The narrowest source leads. Left to itself, SQLite would walk all of time for a rare match.
    if wanted.digest:
        source = "sightings"
        terms.append("digest = ?")
        values.append(wanted.digest)
    elif labelled:
        source = "events NOT INDEXED"
    elif wanted.equal or wanted.within:
        source = "events INDEXED BY events_by_kind"
    else:
        source = "events INDEXED BY events_by_time"
    if wanted.equal or wanted.within:
        tests = [f"{name} = ?" for name in wanted.equal]
        tests += [f"instr({name}, ?)" for name in wanted.within]
        terms.append(f"kind IN (SELECT kind FROM kinds WHERE {' AND '.join(tests)})")
        values += [*wanted.equal.values(), *wanted.within.values()]
    if wanted.label in LABELS:
        terms.append("seq IN (SELECT event FROM labels WHERE label = ?)")
        values.append(wanted.label)
    elif wanted.label:
        terms.append(f"seq {'IN' if labelled else 'NOT IN'} (SELECT event FROM labels)")
    query = f"SELECT time, seq FROM {source} WHERE {' AND '.join(terms)}"
    found = db.execute(f"{query} ORDER BY time DESC, seq DESC LIMIT ?", (*values, n))
    return [Cursor(*row) for row in found]
