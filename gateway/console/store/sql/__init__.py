"""What the SQLite and PostgreSQL backends share: the same tables, and most of the SQL on them.

Statements here are valid in both, and mark their values with `?`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, Protocol


class Rows(Protocol):
    """The result of a statement."""

    def __iter__(self) -> Iterator[Any]: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    """The part of `sqlite3.Connection` that shared code uses."""

    def execute(self, sql: str, values: Sequence[Any] = ..., /) -> Rows: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...


class Database[C: Connection](Protocol):
    """A connection on its own thread. Only one `write` runs at a time, in all processes."""

    async def read[T](self, work: Callable[[C], T]) -> T: ...

    async def write[T](self, work: Callable[[C], T]) -> T: ...

    async def query(self, sql: str, *values: object) -> list[Any]: ...

    def close(self) -> None: ...


def marks(values: Sized) -> str:
    """A `?` for each value. With no values, `IN` the result holds for no row."""
    return ", ".join("?" * len(values)) or "NULL"
