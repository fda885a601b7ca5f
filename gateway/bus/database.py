"""A private, versioned SQLite file that is used from an event loop without blocking it."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

LOCK_TIMEOUT = 2.0
"""Seconds to wait for another process's write."""

type Migration = Callable[[sqlite3.Connection], None]


class StoreError(ValueError):
    """A file in the data folder cannot be used. The message is safe to show."""


def statements(*sql: str) -> Migration:
    def migrate(db: sqlite3.Connection) -> None:
        for statement in sql:
            db.execute(statement)

    return migrate


class Database:
    """One connection, on its own thread. Migration N takes the file from version N to N + 1."""

    def __init__(
        self,
        path: Path,
        migrations: Sequence[Migration],
        large: bool = False,
        error_type: type[Exception] = StoreError,
    ) -> None:
        """A `large` file gets more cache, and can shrink. A failed query raises `error_type`."""
        self._path, self._error_type = path, error_type
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite gives its side files this mode too. An existing file is not opened here, because
        # closing it would release the locks that this process holds on it.
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
        try:
            self._db = _open(path, migrations, large)
        except sqlite3.Error as error:
            raise StoreError(f"cannot use {path}: {error}") from None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=f"scoregate-{path.stem}")

    async def read[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work, self._db)
        except sqlite3.Error as error:
            raise self._error_type(f"cannot use {self._path}: {error}") from None

    async def write[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` as one transaction."""

        def transact(db: sqlite3.Connection) -> T:
            with db:
                db.execute("BEGIN IMMEDIATE")
                return work(db)

        return await self.read(transact)

    async def query(self, sql: str, *values: object) -> list[Any]:
        """Run one statement, and return all its rows."""
        return await self.read(lambda db: db.execute(sql, values).fetchall())

    async def truncate_log(self) -> None:
        """Empty the write-ahead log, which until then still holds what was deleted."""
        await self.query("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._db.close()


def _open(path: Path, migrations: Sequence[Migration], large: bool) -> sqlite3.Connection:
    db = sqlite3.connect(path, LOCK_TIMEOUT, isolation_level=None, check_same_thread=False)
    try:
        with db:
            db.execute("BEGIN IMMEDIATE")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > len(migrations):
                raise StoreError(
                    f"{path} has format version {version}, and this Scoregate reads up to "
                    f"{len(migrations)}: upgrade Scoregate, or use another data folder"
                )
            for reached, migrate in enumerate(migrations[version:], version + 1):
                migrate(db)
                db.execute(f"PRAGMA user_version = {reached}")
        if large and db.execute("PRAGMA auto_vacuum").fetchone() == (0,):
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.execute("VACUUM")  # The setting takes effect only once the file is rewritten.
        _use_wal(db)
        if large:
            db.execute("PRAGMA cache_size = -32768")  # KiB
            db.execute("PRAGMA wal_autocheckpoint = 4000")  # Pages: busy ones are copied less.
            db.execute(f"PRAGMA journal_size_limit = {32 << 20}")
    except BaseException:
        db.close()
        raise
    return db


def _use_wal(db: sqlite3.Connection) -> None:
    # This pragma can skip the busy timeout when processes open a new file together.
    deadline = time.monotonic() + LOCK_TIMEOUT
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    # A commit survives a crash of the process, with no fsync for each batch.
    db.execute("PRAGMA synchronous = NORMAL")
    # What is deleted can be a raw job's text.
    db.execute("PRAGMA secure_delete = ON")
