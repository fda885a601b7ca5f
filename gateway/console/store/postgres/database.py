"""A connection to PostgreSQL that is used from an event loop without blocking it.

It connects on first use, and again after any failure. Every call has a deadline. No error quotes
any part of the URL, or any value from a statement.
"""

import asyncio
import logging
import os
import re
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict

from gateway.bus.database import StoreError
from gateway.console.store.postgres import schema
from gateway.console.store.sql import Rows
from gateway.core.text import well_formed

DEADLINE = 10.0
"""Seconds for one call, which includes waiting for its turn and for other consoles' writes."""
_DEFAULTS = {"connect_timeout": "3", "application_name": "scoregate"}
_MIGRATION_LOCK = int.from_bytes(b"scoregat")
_TOO_SLOW = "it did not answer in time"
_CAUSES = {
    "password|authentication|role .* does not exist": "the user or the password was refused",
    "pg_hba": "its pg_hba.conf does not admit this client",
    "database .* does not exist": "the database does not exist",
    "starting up|shutting down|recovery|not yet accepting": "it is starting or stopping",
    "too many|connection slots": "it has no free connection",
    "resolve|translate host": "its host name is not known",
    "timeout|timed out": _TOO_SLOW,
    "refused|no such file|unreachable|no route": "it cannot be reached",
    "invalid .*value": "an option in store_url has a value that is not valid",
    "closed|terminat|lost|eof": "the connection was lost",
    "ssl|certificate": "TLS failed: check sslmode and sslrootcert in store_url",
}
"""What to say for each of libpq's messages, which themselves quote parts of the URL."""

# psycopg warns of each failed clean-up on a lost connection, and names the host and the user.
logging.getLogger("psycopg").setLevel(logging.ERROR)


class _TextDumper(Dumper):
    """PostgreSQL's text cannot hold NUL. It is written as U+0001 "0", and U+0001 as U+0001 "1"."""

    def dump(self, obj: str) -> bytes:
        return well_formed(obj).replace("\1", "\x011").replace("\0", "\x010").encode()


class _TextLoader(Loader):
    """Undoes `_TextDumper`."""

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").replace("\x010", "\0").replace("\x011", "\1")


class _SumLoader(Loader):
    """Reads the sum of a `bigint` column as an int, where psycopg would give a Decimal."""

    def load(self, data: Buffer) -> int:
        return int(bytes(data))


class Transaction:
    """A `sql.Connection`. Statements are pipelined: only reading a result waits for the server."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection

    def execute(self, sql: str, values: Sequence[Any] = (), /) -> Rows:
        return self._connection.execute(sql.replace("?", "%s"), values)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        self._connection.cursor().executemany(sql.replace("?", "%s"), rows)


class Database:
    """A `sql.Database`. Unless it is `read_only`, it creates or migrates the schema."""

    def __init__(self, url: str, read_only: bool = False, deadline: float = DEADLINE) -> None:
        self._options, self._read_only, self._deadline = _options(url), read_only, deadline
        self._connection: psycopg.Connection[Any] | None = None
        self._socket: socket.socket | None = None
        self._closed = False
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="scoregate-postgres")

    async def read[T](self, work: Callable[[Transaction], T]) -> T:
        """Run `work` on one snapshot of the store."""
        return await self._submit(work, write=False)

    async def write[T](self, work: Callable[[Transaction], T]) -> T:
        """Run `work` as one transaction, while no other console writes."""
        return await self._submit(work, write=True)

    async def query(self, sql: str, *values: object) -> list[Any]:
        return await self.read(lambda db: db.execute(sql, values).fetchall())

    def run[T](self, work: Callable[[Transaction], T], write: bool = False) -> T:
        """As `read` or `write`, but on the caller's thread, for commands with no event loop."""
        expired = threading.Event()
        try:
            with self._cut_off_at_deadline(expired):
                connection = self._begin(write, expired)
                with connection.pipeline():
                    result = work(Transaction(connection))
                connection.execute("COMMIT")
                return result
        except BaseException as error:
            self._disconnect()  # The server then rolls back.
            if not isinstance(error, psycopg.Error):
                raise
            if isinstance(error, psycopg.DataError | psycopg.errors.ProgramLimitExceeded):
                # The fault is in a value, so a retry would hold up every later event.
                raise ValueError(f"PostgreSQL refused a value ({type(error).__name__})") from None
            raise _failure(_TOO_SLOW if expired.is_set() else _cause(error)) from None

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._cut_off()
            self._thread.submit(self._disconnect)
            self._thread.shutdown(wait=False)

    async def _submit[T](self, work: Callable[[Transaction], T], write: bool) -> T:
        try:
            async with asyncio.timeout(self._deadline):
                loop = asyncio.get_running_loop()
                return await loop.run_in_executor(self._thread, self.run, work, write)
        except TimeoutError:
            raise _failure(_TOO_SLOW) from None

    @contextmanager
    def _cut_off_at_deadline(self, expired: threading.Event) -> Iterator[None]:
        """Free the thread from a server that has frozen, which no timeout of the server's can."""

        def expire() -> None:
            expired.set()
            self._cut_off()

        timer = threading.Timer(self._deadline, expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _cut_off(self) -> None:
        if held := self._socket:
            with suppress(OSError):
                held.shutdown(socket.SHUT_RDWR)

    def _disconnect(self) -> None:
        for held in (self._connection, self._socket):
            if held:
                held.close()
        self._connection = self._socket = None

    def _begin(self, write: bool, expired: threading.Event) -> psycopg.Connection[Any]:
        if connection := self._connection:
            try:
                return self._start_transaction(connection, write)
            except psycopg.Error:
                if not connection.broken or expired.is_set():
                    raise
                self._disconnect()  # The server went away while this connection was idle.
        connection = self._connect()
        if expired.is_set() or self._closed:
            raise _failure(_TOO_SLOW)
        if write:
            self._end_overdue_writers(connection)
        self._migrate(connection)
        return self._start_transaction(connection, write)

    def _connect(self) -> psycopg.Connection[Any]:
        if self._closed:
            raise _failure("the store is closed")
        # Without prepared statements, each plan fits the size that its tables have now.
        self._connection = connection = psycopg.connect(
            autocommit=True, prepare_threshold=None, **self._options
        )
        self._socket = socket.socket(fileno=os.dup(connection.fileno()))
        if connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
            raise _failure("the database's encoding has to be UTF8")
        connection.adapters.register_dumper(str, _TextDumper)
        connection.adapters.register_loader("text", _TextLoader)
        connection.adapters.register_loader("numeric", _SumLoader)
        return connection

    def _end_overdue_writers(self, connection: psycopg.Connection[Any]) -> None:
        """Take the write lock from a console that froze, or was cut off, in mid-transaction.

        No timeout of the server's runs while it waits for the rest of a pipeline. A write that has
        waited in vain reconnects, and so comes here. The other console's own deadline has passed,
        so it takes its write for failed either way.
        """
        connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND usename = session_user "
            "AND application_name = current_setting('application_name') "
            "AND wait_event_type = 'Client' AND xact_start < now() - make_interval(secs => %s) "
            "AND pid IN (SELECT pid FROM pg_locks WHERE mode = 'RowShareLock' "
            "AND relation = to_regclass(%s))",
            (self._deadline, f"{schema.SCHEMA}.store"),
        )

    def _start(self, mode: str) -> str:
        """The statements that open a transaction. No setting outlasts it."""
        milliseconds = round(self._deadline * 1000)
        settings = {
            "search_path": schema.SCHEMA,
            "statement_timeout": milliseconds,
            # A console that freezes or is cut off must not keep the write lock.
            "idle_in_transaction_session_timeout": milliseconds,
            # Each of these costs a page more than it can save.
            "jit": "off",
            "enable_bitmapscan": "off",
            "max_parallel_workers_per_gather": 0,
            "work_mem": "'32MB'",
        }
        local = "".join(f"SET LOCAL {name} = {value}; " for name, value in settings.items())
        return f"BEGIN ISOLATION LEVEL {mode}; {local}"

    def _start_transaction(
        self, connection: psycopg.Connection[Any], write: bool
    ) -> psycopg.Connection[Any]:
        start = self._start("READ COMMITTED" if write else "REPEATABLE READ READ ONLY")
        cursor = connection.execute(f"{start}SELECT version FROM store{' FOR UPDATE' * write}")
        while cursor.nextset():
            pass
        ((version,),) = cursor
        # Checked each time, since a newer console may have migrated the store.
        if version != len(schema.MIGRATIONS):
            older = version < len(schema.MIGRATIONS)
            remedy = "start a console on it once" if older else "upgrade Scoregate"
            raise _failure(
                f"the store has format version {version}, not {len(schema.MIGRATIONS)}: {remedy}"
            )
        return connection

    def _migrate(self, connection: psycopg.Connection[Any]) -> None:
        connection.execute(self._start("READ COMMITTED"))
        version = _version(connection)
        if self._read_only and not version:
            raise _failure("the database has no recorded events: no console has used it yet")
        if not self._read_only and version < len(schema.MIGRATIONS):
            connection.execute(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            # Looked up first, since even IF NOT EXISTS takes the right to create schemas.
            query = "SELECT 1 FROM pg_namespace WHERE nspname = %s"
            if not connection.execute(query, (schema.SCHEMA,)).fetchone():
                connection.execute(f"CREATE SCHEMA {schema.SCHEMA}")
            version = _version(connection, lock=True)
            for reached, migration in enumerate(schema.MIGRATIONS[version:], version + 1):
                connection.execute(migration)
                connection.execute(f"UPDATE store SET version = {reached}")
        connection.execute("COMMIT")


def _version(connection: psycopg.Connection[Any], lock: bool = False) -> int:
    query = "SELECT 1 FROM pg_tables WHERE schemaname = %s AND tablename = 'store'"
    if not connection.execute(query, (schema.SCHEMA,)).fetchone():
        return 0
    query = f"SELECT version FROM {schema.SCHEMA}.store{' FOR UPDATE' * lock}"
    ((version,),) = connection.execute(query)
    return int(version)


def _options(url: str) -> dict[str, Any]:
    try:
        given = conninfo_to_dict(url)
        ports = str(given.get("port", ""))
        # An unescaped @ or / in the password ends up in the host or the port.
        split_well = "@" not in str(given.get("host", "")) and re.fullmatch("[0-9,]*", ports)
        if split_well and url.startswith(("postgresql://", "postgres://")):
            return _DEFAULTS | given | {"client_encoding": "UTF8"}
    except (psycopg.Error, ValueError):
        pass
    raise StoreError(
        "store_url is not valid: write it as postgresql://[user[:password]@]host[:port]/database, "
        "with only libpq's options after a ?, and percent-encode any @ : / ? % in the password"
    )


def _cause(error: psycopg.Error) -> str:
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        return f"the user has to own the database, or a schema in it named {schema.SCHEMA}"
    if isinstance(error, psycopg.errors.QueryCanceled):
        return _TOO_SLOW
    if error.sqlstate:
        return f"it reported {type(error).__name__} (SQLSTATE {error.sqlstate})"
    message = re.sub(r'"[^"]*"', "NAME", str(error).lower())
    known = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, message))
    return next(known, "the connection failed")


def _failure(cause: str) -> StoreError:
    return StoreError(f"cannot use PostgreSQL: {cause}")
