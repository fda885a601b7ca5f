"""What consoles share through PostgreSQL: the change log, statuses, sign-ins and the alert lease.

Every write holds the store's write lock. So changes are numbered in the order of their commits,
with no holes, and a reader that goes by position can never pass one that is still to commit.
"""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from secrets import token_hex

from gateway.bus.messages import parse_json, to_json
from gateway.console.bodies import listed, parse
from gateway.console.store import EventChange
from gateway.console.store.postgres.database import Database, Transaction
from gateway.console.store.shared import (
    MAX_SIGN_OUTS,
    AlertCheckpoint,
    AlertLease,
    ChangePage,
    SignIns,
)
from gateway.core.event import Report
from gateway.core.status import Status

MAX_CHANGES = 100_000
"""Changes in the log. Past this the oldest go, whether or not every console has read them."""
MAX_STATUSES = 1000
"""Processes whose status is kept. Past this, the one that was heard from longest ago goes."""
_PAGE = 200
_SECONDS_AGO = "now() - make_interval(secs => ?)"


class PostgresCoordinator:
    """A `Coordinator`. Its `reader` is its own, so that no slow page holds up the live feed."""

    def __init__(self, reader: Database, writer: Database) -> None:
        self._reader, self._writer = reader, writer

    async def changes(self, after: int | None) -> ChangePage:
        return await self._reader.read(lambda db: _read_changes(db, after))

    async def trim_changes(self, position: int, seconds: float) -> None:
        # The log loses only its start, even if the server's clock has stepped back.
        old = f"SELECT max(position) FROM changes WHERE position <= ? AND written < {_SECONDS_AGO}"
        await self._execute(f"DELETE FROM changes WHERE position <= ({old})", position, seconds)

    async def put_statuses(self, statuses: Sequence[Status]) -> None:
        await self._writer.write(lambda db: _put_statuses(db, statuses))

    async def statuses(self, seconds: float) -> Collection[Status]:
        query = f"SELECT body FROM statuses WHERE received > {_SECONDS_AGO}"
        return [parse_json(Status, body) for (body,) in await self._reader.query(query, seconds)]

    async def sign_ins(self, ended: Mapping[str, int], known_revision: int | None) -> SignIns:
        if ended:
            await self._writer.write(lambda db: _add_sign_outs(db, ended))
        return await self._reader.read(lambda db: _read_sign_ins(db, known_revision))

    async def alert_lease(self) -> AlertLease:
        (row,) = await self._reader.query("SELECT holder, beat FROM alert_lease")
        return AlertLease(*row)

    async def take_alert_lease(self, holder: str, seen: AlertLease) -> AlertCheckpoint | None:
        statement = (
            "UPDATE alert_lease SET holder = ?, beat = beat + 1 WHERE holder = ? AND beat = ? "
            "RETURNING position, monitors, unsent"
        )
        row = await self._writer.write(lambda db: db.execute(statement, (holder, *seen)).fetchone())
        return AlertCheckpoint(*row) if row else None

    async def save_alerts(self, holder: str, checkpoint: AlertCheckpoint) -> bool:
        statement = (
            "UPDATE alert_lease SET position = ?, monitors = ?, unsent = ?, beat = beat + 1 "
            "WHERE holder = ? RETURNING beat"
        )
        values = (*checkpoint, holder)
        return bool(await self._writer.write(lambda db: db.execute(statement, values).fetchone()))

    async def release_alert_lease(self, holder: str) -> None:
        await self._execute("UPDATE alert_lease SET holder = '' WHERE holder = ?", holder)

    def close(self) -> None:
        self._reader.close()

    async def _execute(self, statement: str, *values: object) -> None:
        await self._writer.write(lambda db: db.execute(statement, values))


def log_changes(db: Transaction, changes: Sequence[EventChange]) -> None:
    """Append to the change log, in the transaction that made the changes."""
    if not changes:
        return
    ((last,),) = db.execute("UPDATE change_count SET n = n + ? RETURNING n", (len(changes),))
    numbered = enumerate(changes, last - len(changes) + 1)
    db.executemany(
        "INSERT INTO changes (position, event, before, report) VALUES (?, ?, ?, ?)",
        [(position, *_row(change)) for position, change in numbered],
    )
    db.execute("DELETE FROM changes WHERE position <= ?", (last - MAX_CHANGES,))


def _row(change: EventChange) -> tuple[str, str | None, str | None]:
    event, before, report = change
    # The event has the report's scores already, less any words that its `record` does not keep.
    verdict = to_json(replace(report, scores=())).decode() if report else None
    return listed(event), listed(before) if before else None, verdict


def _read_changes(db: Transaction, after: int | None) -> ChangePage:
    ((last,),) = db.execute("SELECT n FROM change_count")
    if after is None or after >= last:  # It is past the end after a restore from a backup.
        return ChangePage([], last)
    query = "SELECT position, event, before, report FROM changes WHERE position > ?"
    rows = db.execute(f"{query} ORDER BY position LIMIT ?", (after, _PAGE)).fetchall()
    changes = [
        EventChange(parse(event), before and parse(before), report and parse_json(Report, report))
        for _, event, before, report in rows
    ]
    position = rows[-1][0] if rows else last
    return ChangePage(changes, position, position - after - len(rows), more=position < last)


def _put_statuses(db: Transaction, statuses: Sequence[Status]) -> None:
    db.executemany(
        "INSERT INTO statuses VALUES (?, ?, now(), ?) ON CONFLICT (process) DO UPDATE "
        "SET time = excluded.time, received = excluded.received, body = excluded.body "
        "WHERE excluded.time > statuses.time",
        [(status.process, status.time, to_json(status).decode()) for status in statuses],
    )
    oldest = "SELECT process FROM statuses ORDER BY received DESC OFFSET ?"
    db.execute(f"DELETE FROM statuses WHERE process IN ({oldest})", (MAX_STATUSES,))


def _add_sign_outs(db: Transaction, ended: Mapping[str, int]) -> None:
    db.executemany("INSERT INTO sign_outs VALUES (?, ?) ON CONFLICT DO NOTHING", [*ended.items()])
    db.execute("DELETE FROM sign_outs WHERE expires <= ?", (int(time.time()),))
    db.execute("UPDATE sign_ins SET revision = revision + 1")
    ((count,),) = db.execute("SELECT count(*) FROM sign_outs")
    if count > MAX_SIGN_OUTS:  # Forgetting one would revive its session, so end them all.
        db.execute("DELETE FROM sign_outs")
        db.execute("UPDATE sign_ins SET secret = ?", (token_hex(32),))


def _read_sign_ins(db: Transaction, known_revision: int | None) -> SignIns:
    ((store_id, secret, revision),) = db.execute("SELECT store_id, secret, revision FROM sign_ins")
    if revision == known_revision:
        return SignIns(store_id, secret, revision, None)
    ended = dict(db.execute("SELECT digest, expires FROM sign_outs").fetchall())
    return SignIns(store_id, secret, revision, ended)
