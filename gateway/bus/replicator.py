"""Keeps a process's copy of the shared state in step with Redis, or with the data folder."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path

import structlog
from pydantic import ConfigDict, TypeAdapter

from gateway.bus.retrying import RETRY_PAUSE, Outage, pause
from gateway.bus.state_store import FileStateStore, Head, StateStore
from gateway.core.state import SIZES, UNSENT, Entry, SharedState, Table

INTERVAL = 0.15
"""Seconds between rounds. A write takes one round to go out, and another to be heard."""
BATCH = 250
"""The entries in one call to the store."""
TIDY_INTERVAL = 60.0
FLUSH_TIMEOUT = 1.0
MAX_LAG = 60.0
"""The seconds of writes that are sent again after an outage, in case a replica lacked them."""

_RESTORED: tuple[Table, ...] = ("lockouts", "strikes")
"""The tables that a process sends again whole when the store may have lost them."""
# Lockouts go first. Strikes that were read without their lifted lockout would make it again.
_TABLES = sorted(SIZES, key=lambda table: table != "lockouts")
_ENTRY = TypeAdapter(Entry, config=ConfigDict(allow_inf_nan=False))

log = structlog.get_logger()


def open_store(data_dir: Path, redis_url: str | None) -> StateStore:
    if not redis_url:
        return FileStateStore(data_dir)
    # Importing redis is a noticeable part of start-up.
    from gateway.bus.redis_state import RedisStateStore

    return RedisStateStore(redis_url)


class Replicator:
    """Sends a `SharedState`'s writes to a store, and merges in those of other processes."""

    def __init__(
        self,
        state: SharedState,
        store: StateStore,
        checks: Mapping[Table, Callable[[Entry], object]] | None = None,
    ) -> None:
        """A table's check raises `ValueError` for an entry that is to be skipped as damaged."""
        self._state, self._store, self._checks = state, store, checks or {}
        # A queue for each table, so that in an outage a flood of one kind drops no other.
        self._pending = {
            table: deque[Entry](maxlen=max(UNSENT, SIZES[table] if table in _RESTORED else 0))
            for table in _TABLES
        }
        self._cursors = dict.fromkeys(_TABLES, Head())
        self._last_round = time.time()
        self._outage = Outage("sharing state; this process goes on with what it knows")
        self.settled = asyncio.Event()
        """Set once the stored state is loaded, or the first try at that has failed."""

    async def run(self, stopping: asyncio.Event) -> None:
        next_tidy = time.monotonic() + TIDY_INTERVAL
        while not stopping.is_set():
            try:
                if await self.sync():
                    continue
                if time.monotonic() > next_tidy:
                    next_tidy = time.monotonic() + TIDY_INTERVAL
                    for table in _TABLES:
                        await self._store.write(table, [])
            except Exception as error:
                self._outage.begin(error)
            self.settled.set()
            await pause(RETRY_PAUSE if self._outage.ongoing else INTERVAL, stopping)

    async def sync(self) -> bool:
        """Do one round, both ways. Returns True if there is more to do at once."""
        self._collect()
        heads = await self._store.heads()
        # After an outage, the store can be an old snapshot that others have since written to.
        interrupted = self._outage.ongoing
        more = False
        for table in _TABLES:
            head, cursor = heads.get(table, Head()), self._cursors[table]
            lost = cursor.epoch and (head.epoch != cursor.epoch or head.position < cursor.position)
            if lost or not cursor.epoch:
                self._cursors[table] = Head(head.epoch)
            if table in _RESTORED and (lost or (interrupted and table == "lockouts")):
                self._pending[table].clear()
                self._pending[table].extend(self._state.entries(table))
            elif lost or interrupted:
                self._requeue_recent(table)
            # Other tables take turns by the batch, so that a flood in one holds up no lockout.
            while (behind := await self._exchange(table, head)) and table == "lockouts":
                pass
            more |= behind
        self._outage.end()
        self._last_round = time.time()
        return more

    async def close(self) -> None:
        """Send the last writes, once `run` has ended. A store that is away is not waited for."""
        self._collect()
        try:
            async with asyncio.timeout(FLUSH_TIMEOUT):
                for table in _TABLES:
                    while self._pending[table]:
                        await self._send(table)
        except Exception:
            log.warning("shared state not saved", writes=sum(map(len, self._pending.values())))
        await self._store.close()

    def _collect(self) -> None:
        for _ in range(len(self._state.unsent)):
            entry = self._state.unsent.popleft()
            self._pending[entry.table].append(entry)

    def _requeue_recent(self, table: Table) -> None:
        """Queue the writes that the store may have forgotten. It ignores those that it has."""
        pending, since = self._pending[table], self._last_round - MAX_LAG
        waiting = set(pending)
        recent = [e for e in self._state.entries(table) if e.written > since and e not in waiting]
        # If they do not all fit, the writes that were never sent are kept.
        self._pending[table] = deque([*recent, *pending], pending.maxlen)

    async def _exchange(self, table: Table, head: Head) -> bool:
        """Send a batch and read a batch. Returns True if either left some over."""
        await self._send(table)
        if self._cursors[table].position < head.position:
            await self._receive(table, head)
        return bool(self._pending[table]) or self._cursors[table].position < head.position

    async def _send(self, table: Table) -> None:
        pending = self._pending[table]
        if batch := list(islice(pending, BATCH)):
            await self._store.write(table, batch)
            for _ in batch:
                pending.popleft()
            if not self._cursors[table].epoch:
                # Without the epoch of a table that this write began, its loss would go unseen.
                self._cursors[table] = Head((await self._store.heads()).get(table, Head()).epoch)

    async def _receive(self, table: Table, head: Head) -> None:
        rows = await self._store.read(table, self._cursors[table].position, BATCH)
        skipped = 0
        for _, body in rows:
            try:
                entry = _ENTRY.validate_json(body)
                if check := self._checks.get(entry.table):
                    check(entry)
            except ValueError:
                skipped += 1
            else:
                self._state.merge(entry)
        if skipped:
            log.warning("unreadable entries of shared state skipped", table=table, count=skipped)
        reached = rows[-1][0] if rows else 0
        if len(rows) < BATCH:
            reached = max(reached, head.position)
        self._cursors[table] = Head(head.epoch, reached)
