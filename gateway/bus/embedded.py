"""The bus in a SQLite file, which any number of processes on one machine can share."""

import asyncio
import sqlite3
import time
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from gateway.bus.damage import newest_rows
from gateway.bus.database import Database, statements
from gateway.bus.retrying import pause
from gateway.bus.transport import (
    LEFTOVER_SECONDS,
    MAX_MEDIA_BYTES,
    REPLIES,
    WAITING,
    Backlog,
    BusDelivery,
    BusError,
    BusMessage,
    Priority,
)
from gateway.core.limits import Limits

POLL = 0.25
"""Seconds between looks for other processes' messages. This process's own wake a reader at once."""
URGENT_POLL = 0.03
MAX_CARRIED = 100_000
"""The most messages that move from a damaged file to its replacement."""

MIGRATIONS = (
    statements(
        # AUTOINCREMENT: if ids were reused, a late second ack would delete a new message.
        """CREATE TABLE messages (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            stream TEXT NOT NULL,
            attempts INTEGER NOT NULL DEFAULT 0,
            leased_until REAL NOT NULL DEFAULT 0,
            sent REAL NOT NULL,
            body BLOB NOT NULL)""",
        "CREATE INDEX messages_by_stream ON messages (stream)",
        """CREATE TABLE streams (
            name TEXT PRIMARY KEY, messages INTEGER NOT NULL, bytes INTEGER NOT NULL
        ) WITHOUT ROWID""",
        """CREATE TRIGGER count_deletion AFTER DELETE ON messages BEGIN
            UPDATE streams SET messages = messages - 1, bytes = bytes - length(OLD.body)
            WHERE name = OLD.stream;
        END""",
    ),
    statements(
        "CREATE TABLE media (reference TEXT PRIMARY KEY, expires REAL NOT NULL, data BLOB)",
        "CREATE TABLE shared (name TEXT PRIMARY KEY, expires REAL, value) WITHOUT ROWID",
    ),
    statements(
        # The tickets of `lease_slots`.
        """CREATE TABLE turns (
            name TEXT, ticket TEXT, rank INTEGER, since REAL, expires REAL,
            PRIMARY KEY (name, ticket)) WITHOUT ROWID"""
    ),
)

_FREE = "SELECT id FROM messages WHERE stream = ? AND leased_until <= ? ORDER BY id LIMIT ?"


class EmbeddedTransport:
    """The `Transport` that needs no server. It is also the spool while Redis is away."""

    def __init__(self, path: Path, limits: Limits, recover: bool = True) -> None:
        """Without `recover`, a damaged file raises an error and stays where it is."""
        self._db = Database(
            path, MIGRATIONS, error_type=BusError, carry_over=_carry_over, recover=recover
        )
        self._limits = limits
        self._arrived: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def send(self, messages: Sequence[BusMessage]) -> list[BusMessage]:
        refused = await self._db.write(lambda db: self._append(db, messages))
        for stream in {message.stream for message in messages}:
            self._arrived[stream].set()
        return refused

    async def receive(self, stream: str, count: int, *, wait: bool = True) -> list[BusDelivery]:
        arrived = self._arrived[stream]
        arrived.clear()
        # Look before taking the write lock, so that idle readers delay no writer.
        if await self._db.query(_FREE, stream, time.time(), 1):
            return await self._db.write(lambda db: self._lease(db, stream, count))
        if wait:
            urgent = stream.startswith((REPLIES, WAITING))
            await pause(URGENT_POLL if urgent else POLL, arrived)
            if arrived.is_set():
                return await self.receive(stream, count, wait=False)
        return []

    async def ack(self, deliveries: Sequence[BusDelivery]) -> None:
        await self._for_each("DELETE FROM messages WHERE id = ?", [(d.id,) for d in deliveries])

    async def renew(self, deliveries: Sequence[BusDelivery]) -> None:
        until = time.time() + self._limits.lease_seconds
        await self._for_each(
            "UPDATE messages SET leased_until = ? WHERE id = ?", [(until, d.id) for d in deliveries]
        )

    async def release(self, deliveries: Sequence[BusDelivery]) -> None:
        await self._for_each(
            "UPDATE messages SET leased_until = 0, attempts = ? WHERE id = ?",
            [(d.attempt - 1, d.id) for d in deliveries],
        )

    async def peek(self, stream: str, after: str, count: int) -> list[BusDelivery]:
        query = "SELECT id, body FROM messages WHERE stream = ? AND id > ? ORDER BY id LIMIT ?"
        rows = await self._db.query(query, stream, int(after), count)
        return [BusDelivery(stream, str(id_), body, 0) for id_, body in rows]

    async def trim(self, stream: str, keep: int, seconds: float) -> int:
        def trim(db: sqlite3.Connection) -> int:
            query = "SELECT total(messages) FROM streams WHERE name = ?"
            excess, since = db.execute(query, (stream,)).fetchone()[0] - keep, time.time() - seconds
            doomed: list[tuple[int]] = []
            query = "SELECT id, sent FROM messages WHERE stream = ? ORDER BY id"
            with closing(db.execute(query, (stream,))) as oldest_first:
                for id_, sent in oldest_first:
                    if len(doomed) >= excess and sent >= since:
                        break
                    doomed.append((id_,))
            db.executemany("DELETE FROM messages WHERE id = ?", doomed)
            return len(doomed)

        return await self._db.write(trim)

    async def backlog(self) -> dict[str, Backlog]:
        query = """SELECT name, messages,
            (SELECT sent FROM messages WHERE stream = name ORDER BY id LIMIT 1)
            FROM streams WHERE messages > 0"""
        rows = await self._db.query(query)
        return {name: Backlog(count, max(0, time.time() - sent)) for name, count, sent in rows}

    async def put_media(self, data: bytes) -> str | None:
        def put(db: sqlite3.Connection) -> str | None:
            (used,) = db.execute("SELECT total(length(data)) FROM media").fetchone()
            if used + len(data) > MAX_MEDIA_BYTES:
                return None
            row = (uuid.uuid4().hex, time.time() + LEFTOVER_SECONDS, data)
            db.execute("INSERT INTO media VALUES (?, ?, ?)", row)
            return row[0]

        return await self._db.write(put)

    async def get_media(self, reference: str) -> bytes | None:
        query = "SELECT data FROM media WHERE reference = ? AND expires > ?"
        rows = await self._db.query(query, reference, time.time())
        return rows[0][0] if rows else None

    async def drop_media(self, references: Sequence[str]) -> None:
        await self._for_each("DELETE FROM media WHERE reference = ?", [(r,) for r in references])

    async def count(self, name: str, seconds: float) -> int:
        return int(await self._share(name, time.time() + seconds, 1, "value + 1"))

    async def lease_slots(
        self, name: str, owner: str, tickets: Mapping[str, Priority], limit: int
    ) -> list[str]:
        def enqueue(db: sqlite3.Connection) -> list[str]:
            now = time.time()
            db.execute("UPDATE turns SET expires = 0 WHERE ticket GLOB ?", (f"{owner}*",))
            db.executemany(
                "INSERT INTO turns VALUES (?, ?, ?, ?, ?) ON CONFLICT "
                "DO UPDATE SET rank = min(rank, excluded.rank), expires = excluded.expires",
                [
                    (name, *ticket, now, now + self._limits.lease_seconds)
                    for ticket in tickets.items()
                ],
            )
            db.execute("DELETE FROM turns WHERE expires < ?", (now,))
            query = "SELECT ticket FROM turns WHERE name = ? ORDER BY rank, since, ticket LIMIT ?"
            held = [ticket for (ticket,) in db.execute(query, (name, limit)) if ticket in tickets]
            rows = [(Priority.HELD, name, ticket) for ticket in held]
            db.executemany("UPDATE turns SET rank = ? WHERE name = ? AND ticket = ?", rows)
            return held

        return await self._db.write(enqueue)

    async def set_default(self, name: str, proposal: bytes) -> bytes:
        return bytes(await self._share(name, None, proposal, "value"))

    async def tidy(self) -> None:
        """Delete what has expired, and wipe deleted jobs from the write-ahead log."""

        def expire(db: sqlite3.Connection) -> None:
            now = time.time()
            db.execute("DELETE FROM media WHERE expires < ?", (now,))
            db.execute("DELETE FROM shared WHERE expires < ?", (now,))
            old = (f"{REPLIES}*", now - LEFTOVER_SECONDS)
            db.execute("DELETE FROM messages WHERE stream GLOB ? AND sent < ?", old)
            db.execute("DELETE FROM streams WHERE messages = 0")

        await self._db.write(expire)
        await self._db.truncate_log()

    async def close(self) -> None:
        self._db.close()

    async def _share(self, name: str, expires: float | None, first: object, later: str) -> Any:
        query = (
            "INSERT INTO shared VALUES (?, ?, ?) "
            f"ON CONFLICT DO UPDATE SET value = {later} RETURNING value"
        )
        row = (name, expires, first)
        return await self._db.write(lambda db: db.execute(query, row).fetchall()[0][0])

    async def _for_each(self, sql: str, rows: Sequence[tuple[object, ...]]) -> None:
        if rows:
            await self._db.write(lambda db: db.executemany(sql, rows).close())

    def _append(self, db: sqlite3.Connection, messages: Sequence[BusMessage]) -> list[BusMessage]:
        used = {name: (count, size) for name, count, size in db.execute("SELECT * FROM streams")}
        now = time.time()
        rows, refused = [], []
        for message in messages:
            count, size = used.get(message.stream, (0, 0))
            count, size = count + 1, size + len(message.body)
            if count > self._limits.queue_messages or size > self._limits.queue_bytes:
                refused.append(message)
            else:
                used[message.stream] = (count, size)
                rows.append((message.stream, now, message.body))
        db.executemany("INSERT INTO messages (stream, sent, body) VALUES (?, ?, ?)", rows)
        db.executemany(
            "REPLACE INTO streams VALUES (?, ?, ?)", [(name, *use) for name, use in used.items()]
        )
        return refused

    def _lease(self, db: sqlite3.Connection, stream: str, count: int) -> list[BusDelivery]:
        now = time.time()
        rows = db.execute(
            "UPDATE messages SET attempts = attempts + 1, leased_until = ? "
            f"WHERE id IN ({_FREE}) RETURNING id, body, attempts",
            (now + self._limits.lease_seconds, stream, now, count),
        )
        return [BusDelivery(stream, str(id_), body, attempt) for id_, body, attempt in sorted(rows)]


def _carry_over(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    """Messages keep their ids and leases, so that their consumers can still ack them."""
    # New ids start above all earlier ones, or a late ack would delete a new message.
    new.execute("INSERT INTO sqlite_sequence VALUES ('messages', ?)", (time.time_ns() // 1000,))
    for table, types in (
        ("messages", (int, str, int, float, float, bytes)),
        ("media", (str, float, bytes)),
    ):
        new.executemany(
            f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(types))})",
            (row for row in newest_rows(old, table, MAX_CARRIED) if tuple(map(type, row)) == types),
        )
    new.execute(
        "INSERT INTO streams SELECT stream, count(*), sum(length(body)) FROM messages GROUP BY 1"
    )
