"""The queries behind the search box. Each reads one range of an index."""

from collections.abc import Collection, Mapping
from typing import Any

from gateway.console.store import Match
from gateway.console.store.sql import Connection, marks

_BY_PREFIX = (
    "SELECT 'event', id, (SELECT nullif(app, '') FROM kinds WHERE kind = events.kind), 1, time "
    "FROM events WHERE id >= ? AND id < ? ORDER BY id LIMIT ?",
    "SELECT 'digest', digest, NULL, count, last "
    "FROM digests WHERE digest >= ? AND digest < ? ORDER BY digest LIMIT ?",
)
_AFTER_HEX = "g"


def starting_with(db: Connection, prefixes: Collection[str], limit: int) -> list[Match]:
    matches: list[Match] = []
    for query in _BY_PREFIX:
        rows: list[Any] = []
        for prefix in prefixes:
            rows += db.execute(query, (prefix, prefix + _AFTER_HEX, limit)).fetchall()
        matches += list(dict.fromkeys(Match(*row) for row in rows))[:limit]
    return matches


def named(db: Connection, ids: Mapping[str, Collection[str]], limit: int) -> list[Match]:
    matches: list[Match] = []
    for field, forms in ids.items():
        rows = db.execute(
            f"SELECT '{field}', name, nullif(app, ''), CAST(sum(n) AS bigint), max(last) FROM ("
            f'SELECT "{field}" AS name, kind, count(*) AS n, max(time) AS last FROM identities '
            f'WHERE "{field}" IN ({marks(forms)}) GROUP BY 1, 2'
            ") AS own JOIN kinds USING (kind) GROUP BY name, app ORDER BY 5 DESC LIMIT ?",
            (*forms, limit),
        )
        matches += (Match(*row) for row in rows.fetchall())
    return matches
