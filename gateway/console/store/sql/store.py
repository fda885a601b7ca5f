"""The methods of an `EventStore` that are the same in every SQL backend."""

import json
from collections.abc import Collection, Mapping
from itertools import batched
from typing import Any

from gateway.console.bodies import timestamp
from gateway.console.store import EventRow, Label, Match, Ranking, TimeWindow
from gateway.console.store.packing import unpack
from gateway.console.store.rollups import GRAINS, TRAFFIC
from gateway.console.store.sql import Connection, Database, marks, searching, writing

_MOST_VALUES = 10_000
"""Values in one statement. Each backend has a limit, above this."""
_DIGEST_COLUMNS = ("digest", "count", "scorer", "category", "last")


class SqlStore[C: Connection]:
    """A backend's base. It has two connections, so that reads and writes never wait in line."""

    _reader: Database[C]
    _writer: Database[C]
    _LEAKS = "identities"
    """The table to read leaks from, with any hint that the backend's planner needs."""

    async def get(self, event_id: str) -> EventRow | None:
        return await self._reader.read(lambda db: _get(db, event_id))

    async def starting_with(self, prefixes: Collection[str], limit: int) -> list[Match]:
        return await self._reader.read(lambda db: searching.starting_with(db, prefixes, limit))

    async def named(self, ids: Mapping[str, Collection[str]], limit: int) -> list[Match]:
        return await self._reader.read(lambda db: searching.named(db, ids, limit))

    async def labels(self, event_id: str) -> list[Label]:
        query = f"SELECT {', '.join(Label._fields)} FROM labels"
        query += " WHERE event = (SELECT seq FROM events WHERE id = ?) ORDER BY rule, scorer"
        return [Label(*row) for row in await self._reader.query(query, event_id)]

    async def set_label(self, event_id: str, label: Label) -> bool:
        return await self._writer.write(lambda db: writing.set_label(db, event_id, label))

    async def label_counts(self) -> list[tuple[str, str, int]]:
        return await self._reader.query("SELECT rule, label, count(*) FROM labels GROUP BY 1, 2")

    async def digest_counts(self, digests: Collection[str]) -> dict[str, int]:
        counts: dict[str, int] = {}
        for some in batched(digests, _MOST_VALUES):
            query = f"SELECT digest, count FROM digests WHERE digest IN ({marks(some)})"
            counts.update(await self._reader.query(query, *some))
        return counts

    async def top_digests(self, since: int, limit: int) -> list[dict[str, Any]]:
        query = f"SELECT {', '.join(_DIGEST_COLUMNS)} FROM digests WHERE last >= ?"
        query += " ORDER BY count DESC, last DESC LIMIT ?"
        rows = await self._reader.query(query, timestamp(since), limit)
        return [dict(zip(_DIGEST_COLUMNS, row, strict=True)) for row in rows]

    async def repeated_digests(
        self, window: TimeWindow, only: Mapping[str, str], limit: int
    ) -> list[dict[str, Any]]:
        since, until = timestamp(window.since), timestamp(window.until)
        # Sightings are indexed by digest, so only those of recent, repeated values are read.
        rows = await self._reader.query(
            "SELECT digests.digest, count(*), scorer, category, max(time) "
            "FROM digests CROSS JOIN sightings WHERE digests.count > 1 AND last >= ? "
            f"AND sightings.digest = digests.digest AND time >= ? AND time < ?{_in_scope(only)} "
            "GROUP BY digests.digest HAVING count(*) > 1 ORDER BY 2 DESC, 5 DESC LIMIT ?",
            *(since, since, until, *only.values(), limit),
        )
        return [dict(zip(_DIGEST_COLUMNS, row, strict=True)) for row in rows]

    async def group_names(self, by: str) -> list[str]:
        rows = await self._reader.query(f"SELECT DISTINCT {by}_group FROM kinds ORDER BY 1")
        return [name for (name,) in rows]

    async def top_ids(
        self, window: TimeWindow, only: Mapping[str, str], limit: int, most_leaks: int
    ) -> Ranking:
        return await self._reader.read(
            lambda db: _top_ids(db, self._LEAKS, window, only, limit, most_leaks)
        )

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

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


def _get(db: Connection, event_id: str) -> EventRow | None:
    query = "SELECT events.body, texts.body FROM events LEFT JOIN texts ON event = seq WHERE id = ?"
    rows = db.execute(query, (event_id,)).fetchall()
    return EventRow(event_id, unpack(rows[0][0]), rows[0][1]) if rows else None


def _buckets(window: TimeWindow) -> str:
    grain = max(grain for grain in GRAINS if window.step % grain == 0)
    return f"grain = {grain} AND bucket >= {window.since} AND bucket < {window.until}"


def _in_scope(only: Mapping[str, str]) -> str:
    """A further condition on a row's `kind`, with a `?` for each value of `only`."""
    scope = " AND ".join(f"{name}_group = ?" for name in only)
    # IS TRUE keeps PostgreSQL from a join, after which it would sort all of the window's rows.
    return f" AND (kind IN (SELECT kind FROM kinds WHERE {scope})) IS TRUE" if only else ""


def _top_ids(
    db: Connection,
    source: str,
    window: TimeWindow,
    only: Mapping[str, str],
    limit: int,
    most_leaks: int,
) -> Ranking:
    leaks = f"{source} WHERE leak AND time >= ? AND time < ?"
    leaks += ' AND coalesce("user", conversation) IS NOT NULL'
    leaks += _in_scope(only)
    newest = f'SELECT time, kind, "user", conversation, inferred FROM {leaks} ORDER BY time DESC'
    values = (timestamp(window.since), timestamp(window.until), *only.values(), most_leaks)

    def ranked(field: str) -> list[dict[str, Any]]:
        rows = db.execute(
            f'SELECT app, "{field}", count(*), sum(CAST(escaped AS integer)), max(time), '
            f"max(CAST(inferred AS integer)) FROM ({newest} LIMIT ?) AS newest CROSS JOIN kinds "
            f'WHERE kinds.kind = newest.kind AND "{field}" IS NOT NULL '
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
