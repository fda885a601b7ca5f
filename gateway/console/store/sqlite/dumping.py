"""Reads the whole of a SQLite store, of any format version so far, without changing the file."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from gateway.bus import damage
from gateway.bus.database import LOCK_TIMEOUT, StoreError
from gateway.bus.messages import parse_json
from gateway.console.bodies import parse
from gateway.console.store import Label
from gateway.console.store.packing import unpack
from gateway.console.store.sql.merging import StoredEvent
from gateway.console.store.sqlite.schema import FILE_NAME, MIGRATIONS
from gateway.core.event import Report

BATCH = 200
MAX_BATCH_CHARS = 4_000_000
"""A batch of long events ends early, once it has this much text."""
_DAMAGED = ValueError, TypeError, KeyError


class Dump:
    """A context manager, which turns SQLite's errors in its block into `StoreError`."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / FILE_NAME
        if not self._path.is_file():
            raise StoreError(
                f"there are no recorded events in {data_dir}: it has no {FILE_NAME}. "
                "Give the console's data folder with --data-dir"
            )

    def __enter__(self) -> Self:
        uri = f"{self._path.resolve().as_uri()}?mode=ro"
        try:
            self._db = sqlite3.connect(uri, LOCK_TIMEOUT, isolation_level=None, uri=True)
        except sqlite3.Error as error:
            raise self._failure(error) from None
        try:
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if not version:
                raise self._failure("it is not an event store")
            if version > len(MIGRATIONS):
                raise self._failure(f"it has format version {version}: upgrade Scoregate")
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        self._first_format = version == 1
        """Version 1 has no tables of texts, labels or policies."""
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.Error):
            # Python's own errors have no code, and can quote a row.
            coded = hasattr(error, "sqlite_errorcode")
            raise self._failure(error if coded else "it is damaged") from None

    def policies(self) -> list[tuple[str, str, str]]:
        query = "SELECT hash, loaded, body FROM policies"
        return [] if self._first_format else self._db.execute(query).fetchall()

    def events(self, unreadable: Callable[[str], None]) -> Iterator[list[StoredEvent]]:
        """Batches, in the order of storing. `unreadable` gets the id of each damaged event."""
        text = "NULL" if self._first_format else "(SELECT body FROM texts WHERE event = seq)"
        # As bytes, since sqlite3 ends the whole query at one text that is not UTF-8.
        columns = ", ".join(f"CAST({column} AS BLOB)" for column in ("id", "body", text))
        query = f"SELECT seq, {columns} FROM events WHERE seq > ? ORDER BY seq LIMIT {BATCH}"
        last = 0
        while True:
            batch, chars = [], 0
            with self._db:
                self._db.execute("BEGIN")  # So that no report joins between the reads of an event.
                for seq, event_id, body, kept in self._db.execute(query, (last,)):
                    last, chars = seq, chars + 1 + len(body) + len(kept or b"")
                    try:
                        batch.append(self._stored(seq, body, kept))
                    except _DAMAGED:
                        unreadable(event_id.decode(errors="replace"))
                    if chars > MAX_BATCH_CHARS:
                        break
            if not chars:
                return
            yield batch

    def waiting_reports(self) -> Iterator[list[Report]]:
        """Batches of the reports whose events have not come."""
        query = "SELECT CAST(body AS BLOB) FROM reports WHERE body IS NOT NULL ORDER BY received"
        rows = self._db.execute(query)
        while some := rows.fetchmany(BATCH):
            reports = []
            for (body,) in some:
                with suppress(*_DAMAGED):
                    reports.append(parse_json(Report, body))
            yield reports

    def _stored(self, seq: int, body: bytes, text: bytes | None) -> StoredEvent:
        event = parse(unpack(body), text.decode() if text else None)
        query = "SELECT rule, scorer, label, time, flagged FROM labels WHERE event = ?"
        rows = [] if self._first_format else self._db.execute(query, (seq,)).fetchall()
        labels = [Label(*row)._replace(flagged=bool(row[-1])) for row in rows]
        query = "SELECT job_id, received FROM reports WHERE event_id = ? AND body IS NULL"
        return StoredEvent(event, labels, dict(self._db.execute(query, (event.id,))))

    def _failure(self, cause: object) -> StoreError:
        remedy = damage.remedy(cause) if isinstance(cause, Exception) else ""
        return StoreError(f"cannot read {self._path}: {cause}{remedy}")
