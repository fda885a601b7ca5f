"""The event store in PostgreSQL, which any number of consoles can share.

Writes take turns on one lock, as they do in SQLite. That is what keeps an event and its report
together, and the counts exact, whichever consoles they reach. Reads never wait for it.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from gateway.console.bodies import parse
from gateway.console.filters import Filter
from gateway.console.store import WALK_PAGE, Cursor, EventChange, Page
from gateway.console.store.postgres import pages
from gateway.console.store.postgres.coordinator import PostgresCoordinator, log_changes
from gateway.console.store.postgres.database import DEADLINE, Database, Transaction
from gateway.console.store.sql import merging, writing
from gateway.console.store.sql.store import SqlStore
from gateway.core.event import Event, Report
from gateway.core.status import PolicyRecord


class PostgresStore(SqlStore[Transaction]):
    """An `EventStore`. A `read_only` one never creates or migrates the schema."""

    _reader: Database

    def __init__(self, url: str, read_only: bool = False, deadline: float = DEADLINE) -> None:
        self._writer = Database(url, read_only, deadline)
        self._reader = Database(url, read_only, deadline)
        self.coordinator = PostgresCoordinator(Database(url, read_only, deadline), self._writer)

    async def add(self, items: Sequence[Event | Report | PolicyRecord]) -> list[EventChange]:
        return await self._writer.write(lambda db: _add(db, items)) if items else []

    async def page(
        self, wanted: Filter, after: Cursor | None, limit: int, text: bool = False
    ) -> Page:
        return await self._reader.read(lambda db: pages.page(db, wanted, after, limit, text))

    def walk(self, wanted: Filter) -> Iterator[Event]:
        """Every matching event with its text, newest first. This blocks the calling thread."""
        after = None
        while True:
            read = partial(pages.page, wanted=wanted, after=after, limit=WALK_PAGE, text=True)
            rows, after = self._reader.run(read)
            yield from (parse(row.body, row.text) for row in rows)
            if after is None:
                return

    async def merge(self, events: Sequence[merging.StoredEvent]) -> merging.Merged:
        """Take in another store's events. They are not news, so they raise no alert."""
        return await self._writer.write(lambda db: _merge(db, events))

    async def merge_policies(self, rows: Sequence[tuple[str, str, str]]) -> int:
        return await self._writer.write(lambda db: merging.merge_policies(db, rows))

    async def extent(self) -> tuple[str | None, int]:
        query = "SELECT (SELECT min(time) FROM events), bytes FROM store"
        ((oldest, used),) = await self._reader.query(query)
        return oldest, used

    async def delete_oldest(self, before: str, max_bytes: int | None) -> bool:
        return await self._writer.write(lambda db: _delete_oldest(db, before, max_bytes))

    async def tidy(self, before: float, policies: Collection[str], compact: bool) -> None:
        await self._writer.write(lambda db: writing.tidy(db, before, policies))

    def close(self) -> None:
        self.coordinator.close()
        super().close()


def _add(db: Transaction, items: Sequence[Event | Report | PolicyRecord]) -> list[EventChange]:
    batch = writing.Batch(db)
    changes = batch.add(items)
    log_changes(db, changes)
    _record_growth(db, batch)
    return changes


def _merge(db: Transaction, events: Sequence[merging.StoredEvent]) -> merging.Merged:
    batch = writing.Batch(db)
    merged = merging.merge(db, batch, events)
    _record_growth(db, batch)
    return merged


def _delete_oldest(db: Transaction, before: str, max_bytes: int | None) -> bool:
    writing.prune_buckets(db)
    ((used,),) = db.execute("SELECT bytes FROM store")
    batch = writing.Batch(db)
    deleted = batch.delete_oldest(
        before, too_big=lambda: bool(max_bytes and used + batch.growth > max_bytes)
    )
    _record_growth(db, batch)
    return deleted


def _record_growth(db: Transaction, batch: writing.Batch) -> None:
    # PostgreSQL's files keep their size when rows go, so retention by that would delete them all.
    if batch.growth:
        db.execute("UPDATE store SET bytes = bytes + ?", (batch.growth,))
