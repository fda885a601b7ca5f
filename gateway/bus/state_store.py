"""What both backends of the shared state offer, and the backend in the data folder.

A store keeps the latest write to each field. Every write that it takes gets the next position in
its table, so a process that remembers one position per table can ask for all that it has missed.
"""

import json
import secrets
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from gateway.bus.database import Database, statements
from gateway.core.state import SIZES, Entry, Table

FILE_NAME = "state.sqlite3"
MIGRATIONS = (
    statements(
        """CREATE TABLE entries (
            name TEXT, position INTEGER, id TEXT NOT NULL,
            written REAL NOT NULL, expires REAL NOT NULL, body BLOB NOT NULL,
            PRIMARY KEY (name, position), UNIQUE (name, id))""",
        "CREATE INDEX entries_by_expiry ON entries (name, expires)",
        """CREATE TABLE heads (
            name TEXT PRIMARY KEY, epoch TEXT NOT NULL, position INTEGER NOT NULL
        ) WITHOUT ROWID""",
    ),
)


class Head(NamedTuple):
    """How far the writes to one table have got."""

    epoch: str = ""
    """Random, and new each time that the table starts from nothing."""
    position: int = 0


class StateStore(Protocol):
    """A backend. Every coroutine but `close` raises `BusError` or `StoreError` when it fails."""

    async def write(self, table: Table, entries: Sequence[Entry]) -> None:
        """Keep the entries that are newer than those stored, then apply expiry and size bound."""

    async def heads(self) -> dict[str, Head]:
        """The head of each table that has been written to."""

    async def read(self, table: Table, after: int, count: int) -> list[tuple[int, bytes]]:
        """Up to `count` encoded entries past a position, in order, each with its own position."""

    async def close(self) -> None: ...


def field_id(entry: Entry) -> str:
    return json.dumps([entry.key, entry.field])


def encode(entry: Entry) -> bytes:
    return json.dumps(entry, separators=(",", ":")).encode()


class FileStateStore:
    """The `StateStore` that needs no server. The processes of one machine share its file."""

    def __init__(self, data_dir: Path) -> None:
        self._db = Database(data_dir / FILE_NAME, MIGRATIONS)

    async def write(self, table: Table, entries: Sequence[Entry]) -> None:
        await self._db.write(lambda db: _write(db, table, entries))

    async def heads(self) -> dict[str, Head]:
        rows = await self._db.query("SELECT name, epoch, position FROM heads")
        return {name: Head(epoch, position) for name, epoch, position in rows}

    async def read(self, table: Table, after: int, count: int) -> list[tuple[int, bytes]]:
        query = """SELECT position, CAST(body AS BLOB) FROM entries
            WHERE name = ? AND position > ? ORDER BY position LIMIT ?"""
        return await self._db.query(query, table, after, count)

    async def close(self) -> None:
        self._db.close()


def _write(db: sqlite3.Connection, table: Table, entries: Sequence[Entry]) -> None:
    [(last,)] = db.execute(
        """INSERT INTO heads VALUES (?, ?, ?) ON CONFLICT (name)
        DO UPDATE SET position = position + excluded.position RETURNING position""",
        (table, secrets.token_hex(8), len(entries)),
    )
    db.executemany(
        """INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (name, id)
        DO UPDATE SET position = excluded.position, written = excluded.written,
            expires = excluded.expires, body = excluded.body
        WHERE excluded.written > written""",
        (
            (table, position, field_id(entry), entry.written, entry.expires, encode(entry))
            for position, entry in enumerate(entries, last - len(entries) + 1)
        ),
    )
    db.execute("DELETE FROM entries WHERE name = ? AND expires <= ?", (table, time.time()))
    db.execute(
        """DELETE FROM entries WHERE name = :table AND position <= (
            SELECT position FROM entries WHERE name = :table
            ORDER BY position DESC LIMIT 1 OFFSET :size)""",
        {"table": table, "size": SIZES[table]},
    )
