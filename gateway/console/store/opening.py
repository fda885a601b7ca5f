"""Chooses the backend: PostgreSQL if the policy has a `store_url`, and otherwise SQLite."""

from pathlib import Path
from typing import TYPE_CHECKING

from gateway.bus.database import StoreError
from gateway.console.store import EventStore
from gateway.console.store.sqlite import SqliteStore
from gateway.scorers.extras import install_command

if TYPE_CHECKING:
    from gateway.console.store.postgres import PostgresStore


def open_store(data_dir: Path, store_url: str | None) -> EventStore:
    """A PostgreSQL store connects on first use, so it opens even while its server is away."""
    return _postgres(store_url) if store_url else SqliteStore(data_dir)


def _postgres(url: str) -> "PostgresStore":
    try:
        from gateway.console.store.postgres import PostgresStore
    except ImportError:
        raise StoreError(
            f"store_url needs the postgres extra: {install_command('postgres')}"
        ) from None
    return PostgresStore(url)
