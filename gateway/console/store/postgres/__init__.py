"""The event store in PostgreSQL, which any number of consoles can share.

Writes take turns on one lock, as they do in SQLite. That is what keeps an event and its report
together, and the counts exact, whichever consoles they reach. Reads never wait for it.
"""

from collections.abc import Collection, Sequence

from gateway.console.filters import Filter
from gateway.console.store import Cursor, EventChange, Page
from gateway.console.store.postgres import pages
from gateway.console.store.postgres.database import DEADLINE, Database, Transaction
from gateway.console.store.sql import writing
from gateway.console.store.sql.store import SqlStore
from gateway.core.event import Event, Report
from gateway.core.status import PolicyRecord


class PostgresStore(SqlStore[Transaction]):
    """An `EventStore`. A `read_only` one never creates or migrates the schema."""

    def __init__(self, url: str, read_only: bool = False, deadline: float = DEADLINE) -> None:
        self._writer = Database(url, read_only, deadline)
        self._reader = Database(url, read_only, deadline)

    async def add(self, items: Sequence[Event | Report | PolicyRecord]) -> list[EventChange]:
        return await self._writer.write(lambda db: _add(db, items)) if items else []

    async def page(
        self, wanted: Filter, after: Cursor | None, limit: int, text: bool = False
    ) -> Page:
        return await self._reader.read(lambda db: pages.page(db, wanted, after, limit, text))

    async def extent(self) -> tuple[str | None, int]:
        query = "SELECT (SELECT min(time) FROM events), bytes FROM store"
        ((oldest, used),) = await self._reader.query(query)
        return oldest, used

    async def delete_oldest(self, before: str, max_bytes: int | None) -> bool:
        return await self._writer.write(lambda db: _delete_oldest(db, before, max_bytes))

    async def tidy(self, before: float, policies: Collection[str], compact: bool) -> None:
        await self._writer.write(lambda db: writing.tidy(db, before, policies))


def _add(db: Transaction, items: Sequence[Event | Report | PolicyRecord]) -> list[EventChange]:
    batch = writing.Batch(db)
    changes = batch.add(items)
    _record_growth(db, batch)
    return changes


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
