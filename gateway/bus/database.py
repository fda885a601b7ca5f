"""A private, versioned SQLite file that is used from an event loop without blocking it.

A damaged file is set aside, and the work that met the damage runs again on a new file. Every other
connection, in any process, sees at its next query that the path names a new file, and follows.
"""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Any

from gateway.bus import damage

LOCK_TIMEOUT = 2.0
"""Seconds to wait for another process's write."""

type Migration = Callable[[sqlite3.Connection], None]
type CarryOver = Callable[[sqlite3.Connection, sqlite3.Connection], None]
"""Copies what it can from a damaged file (the first) to its replacement, in one transaction."""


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
        carry_over: CarryOver | None = None,
        recover: bool = True,
    ) -> None:
        """A `large` file gets more cache, and can shrink. A failed query raises `error_type`.

        Without `recover`, damage is a failure like any other, and the file is never moved.
        """
        self._path, self._migrations, self._large = path, migrations, large
        self._error_type, self._carry_over, self._recover = error_type, carry_over, recover
        self._db: sqlite3.Connection
        self._seen: os.stat_result
        """The open file as it was when last checked."""
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with damage.locked(path) if recover else nullcontext():
                self._connect(None)
        except (sqlite3.Error, OSError) as error:
            raise StoreError(self._failure(error)) from None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=f"scoregate-{path.stem}")

    async def read[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work`. It runs again if the file has to be replaced."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._run, work)
        except (sqlite3.Error, OSError) as error:
            raise self._error_type(self._failure(error)) from None
        except StoreError as error:
            raise self._error_type(str(error)) from None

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
        with suppress(OSError), damage.locked(self._path) if self._recover else nullcontext():
            if not self._replaced():
                self._db.close()
                return
        _abandon(self._db)

    def _failure(self, error: Exception) -> str:
        if why := damage.cause(error):
            return f"{self._path} is damaged ({why}): `scoregate run` sets such a file aside"
        return f"cannot use {self._path}: {error}"

    def _run[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        if not self._recover:
            return work(self._db)
        why = None
        try:
            if self._still_current():
                result = work(self._db)
                # A write that ended after the file was set aside may not have been carried over.
                if not self._replaced():
                    return result
        except sqlite3.Error as error:
            if not (why := damage.cause(error)):
                raise
        with damage.locked(self._path):
            if why and not self._replaced():
                damage.set_aside(self._path, why)
            old = self._db
            self._connect(old)
            _abandon(old)
        return self._run(work)

    def _replaced(self) -> bool:
        now = _stat(self._path)
        return not (now and os.path.samestat(now, self._seen))

    def _still_current(self) -> bool:
        """Whether the path still names the open file. Raises if a change to it was damage."""
        now, before = _stat(self._path), self._seen
        if not (now and os.path.samestat(now, before)):
            return False
        # Only a checkpoint or damage changes the main file. The cache would hide the damage.
        if (now.st_mtime_ns, now.st_size) != (before.st_mtime_ns, before.st_size):
            damage.check_size(now.st_size)
            self._db.execute("PRAGMA shrink_memory")
            damage.check_schema(self._db)
            if now.st_size < before.st_size:
                damage.check_pages(self._db, now.st_size)
            self._seen = now
        return True

    def _connect(self, old: sqlite3.Connection | None) -> None:
        """Open the file at the path, or else make one that starts with what is left in `old`."""
        if not (found := _stat(self._path)):
            self._create(old)
            return
        try:
            damage.check_size(found.st_size)
            self._db = _open(self._path, self._migrations, self._large)
            self._seen = found
        except sqlite3.Error as error:
            if not (self._recover and (why := damage.cause(error))):
                raise
            copy = damage.set_aside(self._path, why)
            has_pages = found.st_size >= damage.SMALLEST_FILE
            uri = f"{copy.resolve().as_uri()}?mode=ro" if has_pages else ":memory:"
            with closing(sqlite3.connect(uri, LOCK_TIMEOUT, uri=True)) as remains:
                self._create(remains)

    def _create(self, old: sqlite3.Connection | None) -> None:
        for suffix in damage.SIDE_FILES:  # These are left if someone has deleted the file.
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        self._path.touch(mode=0o600)  # SQLite gives its side files this mode too.
        db = None
        try:
            db = _open(self._path, self._migrations, self._large)
            if old and self._carry_over:
                # With this, SQLite reads a file that is shorter than its header says.
                damage.readable(old, "PRAGMA writable_schema = ON")
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    self._carry_over(old, db)
        except BaseException:
            if db:
                db.close()
            self._path.unlink()  # Or the next try would take what a full disk left for damage.
            raise
        self._db, self._seen = db, self._path.stat()


def _stat(path: Path) -> os.stat_result | None:
    # The file is never opened here: closing it would release the locks that this process holds.
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _abandon(db: sqlite3.Connection) -> None:
    """Close with no checkpoint, which would write to the file and delete the log at its path."""
    with suppress(sqlite3.ProgrammingError):  # It is closed already.
        db.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
    db.close()


def _open(path: Path, migrations: Sequence[Migration], large: bool) -> sqlite3.Connection:
    db = sqlite3.connect(path, LOCK_TIMEOUT, isolation_level=None, check_same_thread=False)
    try:
        # A newer format can have a schema that this SQLite cannot parse, which is not damage.
        if db.execute("PRAGMA user_version").fetchone()[0] <= len(migrations):
            damage.check_schema(db)
            damage.check_pages(db, path.stat().st_size)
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
        damage.check_schema(db)  # This read opens the log, which stays open if the file is moved.
    except sqlite3.Error:
        _abandon(db)
        raise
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
