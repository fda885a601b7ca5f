"""The event store in a SQLite file in the data folder."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from gateway.bus.database import LOCK_TIMEOUT, Database, StoreError
from gateway.console.bodies import current, parse, time_of, timestamp
from gateway.console.filters import IDS, LABELS, BadRequest, Filter, moment
from gateway.console.store import (
    WALK_PAGE,
    Cursor,
    EventChange,
    EventRow,
    Label,
    Page,
    Ranking,
    TimeWindow,
)
from gateway.console.store.rollups import GRAINS, TRAFFIC
from gateway.console.store.sqlite import writing
from gateway.console.store.sqlite.salvage import carry_over
from gateway.console.store.sqlite.schema import FILE_NAME, MIGRATIONS, OLDEST_READABLE
from gateway.core.event import Event, Report
from gateway.core.status import PolicyRecord


class SqliteStore:
    """An `EventStore`. It has two connections, so that reads and writes never wait in line."""

    def __init__(self, data_dir: Path) -> None:
        path = data_dir / FILE_NAME
        self._writer = Database(path, MIGRATIONS, large=True, carry_over=carry_over)
        self._reader = Database(path, MIGRATIONS, large=True, carry_over=carry_over)

    async def add(self, items: Sequence[Event | Report | PolicyRecord]) -> list[EventChange]:
        return await self._writer.write(lambda db: writing.add(db, items)) if items else []

    async def get(self, event_id: str) -> EventRow | None:
        query = "SELECT id, events.body, texts.body FROM events LEFT JOIN texts ON event = seq"
        rows = await self._reader.query(f"{query} WHERE id = ?", event_id)
        return EventRow(*rows[0]) if rows else None

    async def page(
        self, wanted: Filter, after: Cursor | None, limit: int, text: bool = False
    ) -> Page:
        return await self._reader.read(lambda db: _page(db, wanted, after, limit, text))

    async def labels(self, event_id: str) -> list[Label]:
        query = f"SELECT {', '.join(Label._fields)} FROM labels"
        query += " WHERE event = (SELECT seq FROM events WHERE id = ?)"
        return [Label(*row) for row in await self._reader.query(query, event_id)]

    async def set_label(self, event_id: str, label: Label) -> bool:
        return await self._writer.write(lambda db: writing.set_label(db, event_id, label))

    async def label_counts(self) -> list[tuple[str, str, int]]:
        return await self._reader.query("SELECT rule, label, count(*) FROM labels GROUP BY 1, 2")

    async def digest_counts(self, digests: Collection[str]) -> dict[str, int]:
        query = "SELECT digest, count FROM digests WHERE digest IN (SELECT value FROM json_each(?))"
        return dict(await self._reader.query(query, json.dumps(list(digests))))

    async def top_digests(self, since: int, limit: int) -> list[dict[str, Any]]:
        columns = ("digest", "count", "scorer", "category", "last")
        query = f"SELECT {', '.join(columns)} FROM digests WHERE last >= ?"
        query += " ORDER BY count DESC, last DESC LIMIT ?"
        rows = await self._reader.query(query, timestamp(since), limit)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    async def top_ids(
        self, window: TimeWindow, only: Mapping[str, str], limit: int, most_leaks: int
    ) -> Ranking:
        return await self._reader.read(lambda db: _top_ids(db, window, only, limit, most_leaks))

    async def traffic_counts(
        self, window: TimeWindow, by: str, only: Mapping[str, str]
    ) -> list[tuple[str, int, *tuple[int, ...]]]:
        sums = "".join(f", sum(n * (outcome >> {bit} & 1))" for bit in range(len(TRAFFIC)))
        return await self._reader.query(
            f"SELECT {by}, (bucket - {window.since}) / {window.step}, sum(n){sums} FROM traffic "
            f"WHERE {_buckets(window)}{''.join(f' AND {key} = ?' for key in only)} GROUP BY 1, 2",
            *only.values(),
        )

    async def latency_counts(self, window: TimeWindow) -> list[tuple[int, int]]:
        query = f"SELECT bin, sum(n) FROM latency WHERE {_buckets(window)}"
        return await self._reader.query(f"{query} GROUP BY bin ORDER BY bin")

    async def check_counts(self, window: TimeWindow) -> list[tuple[str, int, int, int]]:
        query = f"SELECT rule, bin, outcome, sum(n) FROM checks WHERE {_buckets(window)}"
        return await self._reader.query(f"{query} GROUP BY 1, 2, 3")

    async def first_counted(self) -> int | None:
        query = "SELECT min(bucket) FROM traffic WHERE grain = ?"
        first: int | None = (await self._reader.query(query, max(GRAINS)))[0][0]
        return first

    async def policies(self, only_hash: str | None = None) -> list[dict[str, Any]]:
        query = "SELECT loaded, body FROM policies WHERE hash = coalesce(?, hash)"
        rows = await self._reader.query(f"{query} ORDER BY loaded DESC", only_hash)
        return [json.loads(body) | {"loaded": loaded} for loaded, body in rows]

    async def extent(self) -> tuple[str | None, int]:
        ((oldest,),) = await self._reader.query("SELECT min(time) FROM events")
        return oldest, await self._reader.read(writing.used_bytes)

    async def delete_oldest(self, before: str, max_bytes: int | None) -> bool:
        return await self._writer.write(lambda db: writing.delete_oldest(db, before, max_bytes))

    async def tidy(self, before: float, policies: Collection[str], compact: bool) -> None:
        await self._writer.write(lambda db: writing.tidy(db, before, policies))
        if compact:
            await self._writer.truncate_log()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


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
        wanted = Filter({} if app is None else {"app": app}, {}, ids={}, **times)
        if not path.is_file():
            raise StoreError(
                f"there are no recorded events in {data_dir}: it has no {FILE_NAME}. "
                "Give the console's data folder with --data-dir"
            )
        yield from islice(_walk(path, wanted), limit)
    except (sqlite3.Error, OSError, BadRequest) as error:
        raise StoreError(f"cannot read {path}: {error}") from None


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


def _buckets(window: TimeWindow) -> str:
    grain = max(grain for grain in GRAINS if window.step % grain == 0)
    return f"grain = {grain} AND bucket >= {window.since} AND bucket < {window.until}"


def _top_ids(
    db: sqlite3.Connection, window: TimeWindow, only: Mapping[str, str], limit: int, most_leaks: int
) -> Ranking:
    leaks = "identities INDEXED BY identities_leaking WHERE leak AND time >= ? AND time < ?"
    leaks += " AND coalesce(user, conversation) IS NOT NULL"
    if only:
        scope = " AND ".join(f"{name}_group = ?" for name in only)
        leaks += f" AND kind IN (SELECT kind FROM kinds WHERE {scope})"
    newest = f"SELECT time, kind, user, conversation, inferred FROM {leaks} ORDER BY time DESC"
    values = (timestamp(window.since), timestamp(window.until), *only.values(), most_leaks)

    def ranked(field: str) -> list[dict[str, Any]]:
        rows = db.execute(
            f"SELECT app, {field}, count(*), sum(escaped), max(time), max(inferred) "
            f"FROM ({newest} LIMIT ?) CROSS JOIN kinds USING (kind) WHERE {field} IS NOT NULL "
            "GROUP BY 2, 1 ORDER BY 3 DESC, 4 DESC, 5 DESC LIMIT ?",
            (*values, limit),
        )
        return [
            {"app": app or None, "id": name, "leaks": n, "escaped": escaped, "last": last}
            | ({"inferred": bool(inferred)} if field == "conversation" else {})
            for app, name, n, escaped, last, inferred in rows
        ]

    uncounted = db.execute(f"{newest} LIMIT 1 OFFSET ?", values).fetchall()
    return Ranking(ranked("user"), ranked("conversation"), complete=not uncounted)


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
    events = [EventRow(event_id, current(body), kept) for event_id, body, kept in rows]
    return events, found[limit - 1] if len(found) > limit else None


def _find(db: sqlite3.Connection, wanted: Filter, after: Cursor | None, n: int) -> list[Cursor]:
    end = min(Cursor(wanted.until, 0), after or Cursor(wanted.until, 0))
    terms = ["time >= ?", "time <= ?", "(time < ? OR seq < ?)"]
    values: list[object] = [wanted.since, end.time, *end]
    labelled = wanted.label not in (None, "none")
    # The narrowest source leads. Left to itself, SQLite would walk all of time for a rare match.
    if wanted.ids:
        narrowest = next(name for name in reversed(IDS) if name in wanted.ids)
        source = f"identities INDEXED BY identities_by_{narrowest}"
        for name, forms in wanted.ids.items():
            terms.append(f"{name} IN ({', '.join('?' * len(forms))})")
            values += forms
        if wanted.digest:
            terms.append(
                "EXISTS (SELECT 1 FROM sightings "
                "WHERE digest = ? AND time = identities.time AND seq = identities.seq)"
            )
            values.append(wanted.digest)
    elif wanted.digest:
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
