"""Chooses the backend: PostgreSQL if the policy has a `store_url`, and otherwise SQLite."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.bus.database import StoreError
from gateway.console.filters import Filter, moment
from gateway.console.store import EventStore, sqlite
from gateway.core.event import Event
from gateway.scorers.extras import install_command

if TYPE_CHECKING:
    from gateway.console.store.postgres import PostgresStore


def open_store(data_dir: Path, store_url: str | None) -> EventStore:
    """A PostgreSQL store connects on first use, so it opens even while its server is away."""
    return open_postgres(store_url) if store_url else sqlite.SqliteStore(data_dir)


def open_postgres(url: str, read_only: bool = False) -> "PostgresStore":
    try:
        from gateway.console.store.postgres import PostgresStore
    except ImportError:
        raise StoreError(
            f"store_url needs the postgres extra: {install_command('postgres')}"
        ) from None
    return PostgresStore(url, read_only)


def recorded(
    data_dir: Path,
    store_url: str | None,
    since: str | None = None,
    app: str | None = None,
    limit: int | None = None,
) -> Iterator[Event]:
    """Stored events with their text, newest first. This only reads, so a gateway may be running."""
    if not store_url:
        yield from sqlite.recorded(data_dir, since=since, app=app, limit=limit)
        return
    times = {"since": moment("since", since)} if since else {}
    wanted = Filter({} if app is None else {"app": app}, {}, ids={}, min_score=None, **times)
    with closing(open_postgres(store_url, read_only=True)) as store:
        yield from islice(store.walk(wanted), limit)
