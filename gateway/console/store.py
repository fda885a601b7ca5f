"""The event store. Events and reports may arrive in any order, and more than once."""

import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path

from gateway.bus.database import LOCK_TIMEOUT, Database, StoreError
from gateway.console.bodies import parse, time_of
from gateway.console.filters import BadRequest, Filter, moment
from gateway.console.live_state import Stored
from gateway.console.paging import Cursor, Page, Row, page
from gateway.console.schema import FILE_NAME, MIGRATIONS
from gateway.console.writing import Batch
from gateway.core.event import Event, Report
from gateway.core.status import PolicyRecord

_WALK = 200
"""Events read at once on a walk through all of them. Each can have 400,000 characters of text."""


class EventStore:
    def __init__(self, data_dir: Path) -> None:
        self.writer = Database(data_dir / FILE_NAME, MIGRATIONS, large=True)
        # Its own connection and thread, so that a query and a batch never wait for each other.
        self.reader = Database(data_dir / FILE_NAME, MIGRATIONS)

    async def add(self, items: Sequence[Event | Report | PolicyRecord]) -> list[Stored]:
        """All or nothing. An event that a report changed is given without its text."""

        def add_all(db: sqlite3.Connection) -> list[Stored]:
            with Batch(db) as batch:
                for item in items:
                    batch.add(item)
            return batch.changes

        return await self.writer.write(add_all) if items else []

    async def page(
        self, wanted: Filter, after: Cursor | None, limit: int, text: bool = False
    ) -> Page:
        return await self.reader.read(lambda db: page(db, wanted, after, limit, text))

    async def walk(self, wanted: Filter, text: bool) -> AsyncIterator[list[Row]]:
        rows, after = await self.page(wanted, None, _WALK, text)
        yield rows
        while after:
            rows, after = await self.page(wanted, after, _WALK, text)
            yield rows

    async def get(self, event_id: str) -> Row | None:
        return await self.reader.read(partial(find, event_id=event_id))

    def close(self) -> None:
        self.reader.close()
        self.writer.close()


def find(db: sqlite3.Connection, event_id: str) -> Row | None:
    row = db.execute(
        "SELECT seq, events.body, texts.body FROM events LEFT JOIN texts ON event = seq "
        "WHERE id = ?",
        (event_id,),
    ).fetchone()
    return Row(*row) if row else None


def recorded(
    data_dir: Path,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    app: str | None = None,
    limit: int | None = None,
) -> Iterator[Event]:
    """Stored events with their text, newest first. It changes nothing, and a gateway may run."""
    path = Path(data_dir) / FILE_NAME
    try:
        times = {
            name: time_of(value) if isinstance(value, datetime) else moment(name, value)
            for name, value in (("since", since), ("until", until))
            if value is not None
        }
        wanted = Filter({} if app is None else {"app": app}, {}, **times)
        if not path.is_file():
            raise StoreError(
                f"there are no recorded events in {data_dir}: it has no {FILE_NAME}. "
                "Give the console's data folder with --data-dir"
            )
        yield from islice(_walk(path, wanted), limit)
    except (sqlite3.Error, OSError, BadRequest) as error:
        raise StoreError(f"cannot read {path}: {error}") from None


def _walk(path: Path, wanted: Filter) -> Iterator[Event]:
    uri = f"{path.resolve().as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, LOCK_TIMEOUT, isolation_level=None, uri=True)) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version != len(MIGRATIONS):
            older = version < len(MIGRATIONS)
            cure = "start `scoregate run` on it once" if older else "upgrade Scoregate"
            raise StoreError(f"{path} has format version {version}, not {len(MIGRATIONS)}: {cure}")
        after = None
        while True:
            rows, after = page(db, wanted, after, _WALK, text=True)
            yield from (parse(row.body, row.text) for row in rows)
            if after is None:
                return
