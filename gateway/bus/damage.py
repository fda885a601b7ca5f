"""Recognises a damaged SQLite file, sets it aside, and reads what is left of it.

Several processes can have one file open. They open, close and move it only under `locked`, so that
one damage makes one copy, and no process pairs the old file with the new one's write-ahead log.
"""

import fcntl
import os
import sqlite3
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import structlog

MAX_COPIES = 20
"""The most damaged copies of one file in a folder, so that a failing disk does not fill itself."""
MAX_CHECKED_BYTES = 16 << 20
"""A larger file takes too long to check whole. Its damage is found by the query that meets it."""
SMALLEST_FILE = 512
"""The bytes in SQLite's smallest page."""
SIDE_FILES = ("-wal", "-shm", "-journal")
_LOCK_TIMEOUT = 30.0
_PREFIX = "damaged-"

log = structlog.get_logger()


class Damaged(sqlite3.DatabaseError):
    """Damage that a check has found, as opposed to a failed query."""


class DamagedRow(Damaged, ValueError):
    """Damage inside one row. A caller that skips the rows it cannot parse skips this one too."""


def cause(error: Exception) -> str | None:
    """Say what the damage is. Returns None for any other failure, such as a lock or a full disk."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if isinstance(error, Damaged) or code == sqlite3.SQLITE_NOTADB:
        return str(error)
    # The messages of the next two can quote the file's content.
    if code == sqlite3.SQLITE_CORRUPT or str(error) == "unsupported file format":
        return "database disk image is malformed"
    if isinstance(error, sqlite3.OperationalError) and str(error).startswith("Could not decode"):
        return "it holds text that is not UTF-8"
    return None


def remedy(error: Exception) -> str:
    """What to add to the message of a command that only reads. It is empty for other errors."""
    advice = ". `scoregate run` sets a damaged file aside, and copies out what can be read"
    return advice if cause(error) else ""


def check_size(size: int) -> None:
    """SQLite would take an emptied file for a new one, and delete its write-ahead log."""
    if size < SMALLEST_FILE:
        raise Damaged(f"it is only {size} bytes long")


def check_json(text: str) -> None:
    """SQLite reads a lost sector, or the missing end of a page, as zeros. JSON never holds one."""
    if "\0" in text:
        raise DamagedRow("a part of a row is missing")


def check_schema(db: sqlite3.Connection) -> None:
    try:
        db.execute("SELECT count(*) FROM sqlite_master").fetchall()
    except UnicodeDecodeError:  # SQLite's own message quoted the damaged bytes.
        raise Damaged("its schema is malformed") from None


def check_pages(db: sqlite3.Connection, size: int) -> None:
    if size <= MAX_CHECKED_BYTES:
        [(finding,)] = db.execute("PRAGMA quick_check(1)").fetchall()
        if finding.startswith("***"):  # Other findings are about constraints.
            raise Damaged("some of its pages are malformed")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclude other threads and processes, by a lock on an empty file beside `path`."""
    descriptor = os.open(f"{path}-lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise TimeoutError("another process is still opening it") from None
                time.sleep(0.005)
        yield
    finally:
        os.close(descriptor)


def copies(folder: Path) -> tuple[str, ...]:
    """The names of the files that have been set aside in a folder, oldest first."""
    return tuple(sorted(path.name for path in folder.glob(f"{_PREFIX}*.sqlite3")))


def set_aside(path: Path, why: str) -> Path:
    """Rename a file and its side files, under `locked`. Returns the new path."""
    if sum(name.endswith(f"-{path.name}") for name in copies(path.parent)) >= MAX_COPIES:
        raise OSError(
            f"it is damaged ({why}), and {MAX_COPIES} copies of it are already set aside: "
            f"check the disk, and move the {_PREFIX}* files out of {path.parent}"
        )
    copy = path.with_name(f"{_PREFIX}{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{path.name}")
    # The log goes first. After a crash here, SQLite would delete a log that it found alone.
    for suffix in (*SIDE_FILES, ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{copy}{suffix}")
    log.error("damaged file set aside", file=str(path), kept_as=copy.name, cause=why)
    return copy


def readable(db: sqlite3.Connection, query: str, *values: object) -> list[Any]:
    """The rows of a query on a damaged file, or none if it fails."""
    try:
        return db.execute(query, values).fetchall()
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return []


def _last_readable_rowid(db: sqlite3.Connection, table: str) -> int:
    """A truncated file has lost the table's last pages, so their edge is found by bisection."""
    if rows := readable(db, f"SELECT rowid FROM {table} ORDER BY rowid DESC LIMIT 1"):
        return int(rows[0][0])
    query = f"SELECT rowid FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    return bisect_left(range(1, 1 << 62), True, key=lambda rowid: not readable(db, query, rowid))


def newest_rows(db: sqlite3.Connection, table: str, limit: int) -> Iterator[Any]:
    """Those of a damaged table's last `limit` rows that can be read, oldest first."""
    found: list[int] = []
    at = _last_readable_rowid(db, table)
    query = f"SELECT rowid FROM {table} WHERE rowid <= ? ORDER BY rowid DESC LIMIT 1"
    while at > 0 and (limit := limit - 1) >= 0:
        # A damaged page is crossed one rowid at a time.
        if rows := readable(db, query, at):
            at = min(at, rows[0][0])
            found.append(at)
        at -= 1
    for rowid in reversed(found):
        yield from readable(db, f"SELECT * FROM {table} WHERE rowid = ?", rowid)
