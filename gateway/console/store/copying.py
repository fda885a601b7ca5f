"""Copies a SQLite store into PostgreSQL. It can be stopped and run again, and doubles nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.bus.database import StoreError
from gateway.console.store.sql.merging import StoredEvent
from gateway.console.store.sqlite.dumping import Dump

if TYPE_CHECKING:
    from gateway.console.store.postgres import PostgresStore

MAX_NAMED = 20


@dataclass(slots=True)
class CopyCounts:
    """What a copy has done so far. Each event that was read is in one of the first four."""

    copied: int = 0
    updated: int = 0
    """Events that were there, and have had a late score in SQLite since."""
    already_there: int = 0
    failed: int = 0
    labels: int = 0
    policies: int = 0
    failed_ids: list[str] = field(default_factory=list)
    """The first `MAX_NAMED` events that are damaged, or that PostgreSQL refused."""

    @property
    def read(self) -> int:
        return self.copied + self.updated + self.already_there + self.failed

    def fail(self, event_id: str) -> None:
        self.failed += 1
        if len(self.failed_ids) < MAX_NAMED:
            self.failed_ids.append(event_id)


async def copy(
    data_dir: Path, target: "PostgresStore", progress: Callable[[CopyCounts], None]
) -> CopyCounts:
    """The file is only read, so its console may be running. Raises `StoreError`."""
    counts = CopyCounts()
    with Dump(data_dir) as dump:
        counts.policies = await target.merge_policies(dump.policies())
        for events in dump.events(unreadable=counts.fail):
            await _merge(target, events, counts)
            progress(counts)
        for reports in dump.waiting_reports():
            await target.add(reports)
    return counts


async def _merge(
    target: "PostgresStore", events: Sequence[StoredEvent], counts: CopyCounts
) -> None:
    try:
        merged = await target.merge(events)
    except StoreError:
        raise
    except ValueError:  # The fault is in one event. Find it, so that it holds up no others.
        if len(events) == 1:
            counts.fail(events[0].event.id)
        else:
            for one in events:
                await _merge(target, [one], counts)
    else:
        counts.copied += merged.added
        counts.updated += merged.updated
        counts.already_there += len(events) - merged.added - merged.updated
        counts.labels += merged.labels
