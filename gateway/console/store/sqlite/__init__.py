"""The event store in a SQLite file in the data folder."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from itertools import islice
from pathlib import Path

from gateway.bus import damage
from gateway.bus.database import LOCK_TIMEOUT, Database, StoreError
from gateway.console.bodies import current, parse, time_of
from gateway.console.filters import IDS, LABELS, BadRequest, Filter, moment
from gateway.console.store import WALK_PAGE, Cursor, EventChange, EventRow, Page
from gateway.console.store.packing import unpack
from gateway.console.store.sql import scores
from gateway.console.store.sql.store import SqlStore
from gateway.console.store.sqlite import writing
from gateway.console.store.sqlite.salvage import carry_over
from gateway.console.store.sqlite.schema import FILE_NAME, MIGRATIONS, OLDEST_READABLE
from gateway.core.event import Event, Report
from gateway.core.status import PolicyRecord

# SQLite's name for the table's primary key.
_SCORES_BY_TIME = "rule_scores INDEXED BY sqlite_autoindex_rule_scores_1"


class SqliteStore(SqlStore[sqlite3.Connection]):
    """An `EventStore` for one console."""

    _writer: Database
    _LEAKS = "identities INDEXED BY identities_leaking"

    coordinator = None

    def __init__(self, data_dir: Path) -> None:
        path = data_dir / FILE_NAME
        self._writer = Database(path, MIGRATIONS, large=True, carry_over=carry_over)
        self._reader = Database(path, MIGRATIONS, large=True, carry_over=carry_over)

    async def add(self, items: Sequence[Event | Report | PolicyRecord]) -> list[EventChange]:
        return await self._writer.write(lambda db: writing.add(db, items)) if items else []

    async def page(
        self, wanted: Filter, after: Cursor | None, limit: int, text: bool = False
    ) -> Page:
        return await self._reader.read(lambda db: _page(db, wanted, after, limit, text))

    async def extent(self) -> tuple[str | None, int]:
        ((oldest,),) = await self._reader.query("SELECT min(time) FROM events")
        return oldest, await self._reader.read(writing.used_bytes)

    async def delete_oldest(self, before: str, max_bytes: int | None) -> bool:
        return await self._writer.write(lambda db: writing.delete_oldest(db, before, max_bytes))

    async def tidy(self, before: float, policies: Collection[str], compact: bool) -> None:
        await self._writer.write(lambda db: writing.tidy(db, before, policies))
        if compact:
            await self._writer.truncate_log()


def recorded(
    data_dir: Path,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    app: str | None = None,
    limit: int | None = None,
) -> Iterator[Event]:
    """Stored events with their text, newest first. This only reads, so a gateway may be running."""
    path = Path(data_dir) / FILE_NAME
    try:
        times = {
            name: time_of(value) if isinstance(value, datetime) else moment(name, value)
            for name, value in (("since", since), ("until", until))
            if value is not None
        }
        wanted = Filter({} if app is None else {"app": app}, {}, ids={}, min_score=None, **times)
        if not path.is_file():
            raise StoreError(
                f"there are no recorded events in {data_dir}: it has no {FILE_NAME}. "
                "Give the console's data folder with --data-dir, or its database with --store-url"
            )
        yield from islice(_walk(path, wanted), limit)
    except (sqlite3.Error, OSError, BadRequest) as error:
        raise StoreError(f"cannot read {path}: {error}{damage.remedy(error)}") from None


def _walk(path: Path, wanted: Filter) -> Iterator[Event]:
    uri = f"{path.resolve().as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, LOCK_TIMEOUT, isolation_level=None, uri=True)) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if not OLDEST_READABLE <= version <= len(MIGRATIONS):
            older = version < len(MIGRATIONS)
            remedy = "start `scoregate run` on it once" if older else "upgrade Scoregate"
            raise StoreError(
                f"{path} has format version {version}, not {len(MIGRATIONS)}: {remedy}"
            )
        after = None
        while True:
            rows, after = _page(db, wanted, after, WALK_PAGE, text=True)
            yield from (parse(row.body, row.text) for row in rows)
            if after is None:
                return


def _page(
    db: sqlite3.Connection, wanted: Filter, after: Cursor | None, limit: int, text: bool
) -> Page:
    with db:
        db.execute("BEGIN")  # So that retention cannot take an event between the two steps.
        found = _find(db, wanted, after, limit + 1)
        column = "(SELECT body FROM texts WHERE event = seq)" if text else "NULL"
        rows = db.execute(
            f"SELECT events.id, body, {column} FROM json_each(?) AS item "
            "CROSS JOIN events ON seq = item.value ORDER BY item.key",
            (str([cursor.seq for cursor in found[:limit]]),),
        ).fetchall()
    events = [EventRow(event_id, current(unpack(body)), kept) for event_id, body, kept in rows]
    return events, found[limit - 1] if len(found) > limit else None


def _find(db: sqlite3.Connection, wanted: Filter, after: Cursor | None, n: int) -> list[Cursor]:
    end = min(Cursor(wanted.until, 0), after or Cursor(wanted.until, 0))
    terms = ["time >= ?", "time <= ?", "(time < ? OR seq < ?)"]
    values: list[object] = [wanted.since, end.time, *end]
    labelled = wanted.label not in (None, "none")
    scored = wanted.min_score
    # The narrowest source leads. Left to itself, SQLite would walk all of time for a rare match.
    if wanted.ids:
        narrowest = next(name for name in reversed(IDS) if name in wanted.ids)
        source = f"identities AS found INDEXED BY identities_by_{narrowest}"
        for name, forms in wanted.ids.items():
            terms.append(f"{name} IN ({', '.join('?' * len(forms))})")
            values += forms
        if wanted.digest:
            terms.append(
                "EXISTS (SELECT 1 FROM sightings "
                "WHERE digest = ? AND time = found.time AND seq = found.seq)"
            )
            values.append(wanted.digest)
    elif wanted.digest:
        source = "sightings AS found"
        terms.append("digest = ?")
        values.append(wanted.digest)
    elif labelled:
        source = "events AS found NOT INDEXED"
    elif scored:
        source = _SCORES_BY_TIME
    elif wanted.equal or wanted.within:
        source = "events INDEXED BY events_by_kind"
    else:
        source = "events INDEXED BY events_by_time"
    if wanted.equal or wanted.within or scored:
        tests = [f"{name} = ?" for name in wanted.equal]
        tests += [f"instr({name}, ?)" for name in wanted.within]
        tests += [scores.KINDS_THAT_REACH] if scored else []
        terms.append(f"kind IN (SELECT kind FROM kinds WHERE {' AND '.join(tests)})")
        values += [*wanted.equal.values(), *wanted.within.values(), *(scored or ())]
    if wanted.label in LABELS:
        terms.append("seq IN (SELECT event FROM labels WHERE label = ?)")
        values.append(wanted.label)
    elif wanted.label:
        terms.append(f"seq {'IN' if labelled else 'NOT IN'} (SELECT event FROM labels)")

    def newest(source: str, test: str = "1", *more: object) -> list[Cursor]:
        query = f"SELECT time, seq FROM {source} WHERE {' AND '.join(terms)} AND {test}"
        found = db.execute(f"{query} ORDER BY time DESC, seq DESC LIMIT ?", (*values, *more, n))
        return [Cursor(*row) for row in found]

    if not scored:
        return newest(source)
    if source != _SCORES_BY_TIME:
        return newest(source, scores.HAS_SCORE, *scored)
    start = scores.recent_start(db, scored.rule, wanted.since, end.time, n)
    values[0] = start or wanted.since
    if len(found := newest(source, "rule = ? AND value >= ?", *scored)) == n or not start:
        return found
    values[0] = wanted.since
    if not scored.value:
        return newest("events AS found INDEXED BY events_by_kind", scores.HAS_SCORE, *scored)
    source = "rule_scores INDEXED BY rule_scores_by_value"
    return newest(source, "rule = ? AND value >= ? AND value > 0", *scored)
