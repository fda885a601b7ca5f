"""python -m benchmarks.store DATA_DIR|POSTGRESQL_URL [EVENTS [COPIES]]

Fills a store with a million events, unless it has some, and times the API over HTTP.
With COPIES, only that fraction of the events is stored one by one, and the rest are copies.
Give it a store of its own: it adds made-up events and labels.
"""

import asyncio
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp

from benchmarks.store_traffic import (
    BUSY_CONVERSATION,
    BUSY_USER,
    COMMON_DIGEST,
    COPY,
    DAYS,
    traffic,
)
from gateway.bus.bus import Bus
from gateway.console.access import Access
from gateway.console.bodies import timestamp
from gateway.console.filters import IDS
from gateway.console.live_state import LiveState
from gateway.console.overview import WINDOWS
from gateway.console.role import Console
from gateway.console.server import application, listen, serve
from gateway.console.store.opening import open_store
from gateway.console.store.packing import pack, unpack
from gateway.console.store.rollups import KEYS
from gateway.console.store.sqlite.schema import FILE_NAME
from gateway.runtime.policy_file import read_policy

LIMIT_MS = 300
RUNS = 3
LABELS = 1000
_COPY_BATCH = 5000
FILTERS = (
    *("app=support", "app=rare", "app=absent", "model=claude", "upstream=openai", "action=pass"),
    *("action=block", "rule=judge", "scorer=pii", "category=iban", "leak=true", "leak=false"),
    *("refusal=true", "scanned=true", "scanned=false", "enforced=false", "label=none"),
    *("label=false_alarm", f"digest={COMMON_DIGEST}", "policy=policy0", "since=7d", "until=20d"),
)


class Place(NamedTuple):
    """Where the store is: in PostgreSQL if there is a `url`, and otherwise in `folder`."""

    folder: Path
    url: str | None

    @contextmanager
    def connect(self) -> Iterator[Any]:
        if self.url:
            import psycopg

            with psycopg.connect(self.url, autocommit=True) as server:
                server.execute("SET search_path = scoregate")
                yield server
        else:
            with closing(sqlite3.connect(self.folder / FILE_NAME)) as db, db:
                yield db


async def fill(place: Place, count: int, batch: int, days: float) -> float:
    """Microseconds of CPU for each event, late reports included, and its making left out."""
    spent = 0.0
    with closing(open_store(*place)) as store:
        for items in traffic(count, batch, days):
            began = time.process_time()
            await store.add(items)
            spent += time.process_time() - began
    return spent / count * 1e6


def multiply(place: Place, copies: int) -> None:
    """Repeat every event at its own time, under new ids but for the busy user and conversation."""
    user, conversation, trace = (
        f"replace({column}, '{COPY}', prefix)" for column in ('"user"', "conversation", "trace_id")
    )
    columns = {
        "identities": f"seq + shift, time, kind, leak, {user}, {conversation}, {trace}, inferred",
        "sightings": "digest, time, seq + shift, kind",
        "rule_scores": "rule, time, seq + shift, kind, value",
    }
    with place.connect() as db:
        if not place.url:
            for setting in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -500000"):
                db.execute(f"PRAGMA {setting}")
        (last,) = db.execute("SELECT max(seq) FROM events").fetchone()
        for n in range(1, copies):
            _copy_events(db, last, n, "%s" if place.url else "?")
            copy = f"(SELECT {n * last} AS shift, 'copy{n}-' AS prefix) AS this_copy"
            for table, copied in columns.items():
                db.execute(
                    f"INSERT INTO {table} SELECT {copied} FROM {table}, {copy} WHERE seq <= {last}"
                )
        for table in KEYS:
            db.execute(f"UPDATE {table} SET n = n * {copies}")
        db.execute(f"UPDATE digests SET count = count * {copies}")
        if place.url:
            db.execute(f"UPDATE store SET bytes = bytes * {copies}")
            # Autovacuum does this as events arrive, but it has not kept up with a bulk load.
            db.execute("VACUUM ANALYZE")


def _copy_events(db: Any, last: int, n: int, mark: str) -> None:
    """Bodies are compressed, so SQL cannot change the ids in them."""
    prefix, insert = f"copy{n}-", f"INSERT INTO events VALUES ({', '.join([mark] * 5)})"
    for first in range(0, last, _COPY_BATCH):
        query = f"SELECT * FROM events WHERE seq > {first} AND seq <= {last} ORDER BY seq"
        rows = []
        for seq, event_id, when, kind, body in db.execute(
            f"{query} LIMIT {_COPY_BATCH}"
        ).fetchall():
            body = unpack(body).replace(COPY, prefix).replace(event_id, prefix + event_id)
            rows.append((seq + n * last, prefix + event_id, when, kind, pack(body)))
        db.cursor().executemany(insert, rows)


def requests(ordinary: dict[str, str]) -> dict[str, list[str]]:
    """`ordinary` is an event whose ids are like most."""
    ids = [f"{name}={value}" for name in IDS for value in (ordinary[name], "absent")]
    ids += [f"user={BUSY_USER}", f"conversation={BUSY_CONVERSATION}"]
    id_pairs = [
        f"{a}&{b}" for a, b in combinations(ids, 2) if a.partition("=")[0] != b.partition("=")[0]
    ]
    pairs = [
        f"{a}&{b}"
        for a, b in combinations(FILTERS, 2)
        if a.partition("=")[0] != b.partition("=")[0] and (a, b) != ("since=7d", "until=20d")
    ]
    deep = f"cursor={quote(timestamp(time.time() - 29 * 86400))}_1"
    nothing = "app=support&model=claude&leak=false&scanned=true&action=pass&label=none"
    rules = ("secrets", "refusal", "judge", "absent")
    scored = [f"rule={rule}&min_score={least}" for rule in rules for least in (0, 0.01, 0.4, 1)]
    others: tuple[str, ...] = ("", "app=absent", "app=rare", "model=claude", "policy=policy0", deep)
    others += ("leak=false", "label=any", f"user={BUSY_USER}", f"digest={COMMON_DIGEST}")
    sought = (*(ordinary[name] for name in IDS), BUSY_USER, BUSY_CONVERSATION, "abcd", "a" * 70)
    return {
        "min_score": [f"events?{a}&{b}" for a in scored for b in others],
        "search": [f"search?q={quote(text)}" for text in sought],
        "overview": [f"overview?window={w}{app}" for w in WINDOWS for app in ("", "&app=support")],
        "rules": [f"rules?window={window}" for window in WINDOWS],
        "one filter": [f"events?{query}" for query in ("", *FILTERS)],
        "two filters": [f"events?{query}" for query in (*pairs, nothing)],
        "ids": [f"events?{query}" for query in (*ids, *id_pairs)],
        "id and filter": [f"events?{a}&{b}" for a in ids for b in (*FILTERS, nothing)],
        "29 days deep": [f"events?{query}&{deep}" for query in (*FILTERS, *ids)],
        "pages of 1,000": [f"events?{query}&limit=1000" for query in (*FILTERS, *ids)],
        "status": ["status"],
    }


async def measure(client: aiohttp.ClientSession) -> float:
    async with client.get(f"events?rule=secrets&limit={LABELS}") as response:
        flagged = (await response.json())["events"]
    for event in flagged:
        label = {"rule": "secrets", "label": "false_alarm"}
        (await client.post(f"events/{event['id']}/labels", json=label)).release()
    ordinary = next(e for e in flagged if all(e[name].startswith("copy") for name in IDS))
    worst = 0.0
    for group, paths in requests(ordinary).items():
        times = []
        for path in paths * RUNS:
            began = time.perf_counter()
            async with client.get(path) as response:
                await response.read()
            times.append(((time.perf_counter() - began) * 1000, path))
        median, (slowest, path) = statistics.median(ms for ms, _ in times), max(times)
        print(f"{group:15} {len(paths):3}  median {median:6.1f}  worst {slowest:6.1f} ms  {path}")
        worst = max(worst, slowest)
    return worst


def describe(place: Place) -> None:
    with place.connect() as db:
        query = "SELECT (SELECT count(*) FROM events), count(*) FROM kinds"
        events, kinds = db.execute(query).fetchone()
        distinct = 'SELECT count(DISTINCT "{0}") FROM identities WHERE "{0}" IS NOT NULL'
        for name in IDS:
            print(f"{db.execute(distinct.format(name)).fetchone()[0]:,} values of {name}")
        if place.url:
            (size,) = db.execute("SELECT pg_database_size(current_database())").fetchone()
        else:
            size = (place.folder / FILE_NAME).stat().st_size
    print(f"{events:,} events of {kinds:,} kinds, in {size / 1e9:.2f} GB")


async def main(place: Place, count: int = 1_000_000, copies: int = 1) -> bool:
    with closing(open_store(*place)) as store:
        oldest, _ = await store.extent()
    if oldest is None:
        await fill(place, count // copies, 500 if place.url else 5000, DAYS)
        multiply(place, copies)
    for batch in (200, 10, 1):
        began = time.perf_counter()
        cost = await fill(place, 2000, batch, 10 / 86400)
        print(
            f"Storing more, in batches of {batch}: {cost:.0f} µs of CPU an event, "
            f"and {2000 / (time.perf_counter() - began):,.0f} made and stored a second"
        )
    describe(place)
    folder, policy = place.folder, replace(read_policy(None), store_url=place.url)
    live_state, bus = LiveState(policy), Bus(folder, None)
    with closing(Console(folder, bus, live_state)) as console, listen("127.0.0.1", 0) as listener:
        server = await serve(
            application(lambda: True, live_state, console, Access("bench")), listener
        )
        async with aiohttp.ClientSession(
            f"http://127.0.0.1:{listener.getsockname()[1]}/api/",
            headers={"Authorization": "Bearer bench"},
            raise_for_status=True,
        ) as client:
            worst = await measure(client)
        await server.cleanup()
    await bus.close()
    print(f"The slowest answer took {worst:.0f} ms, against a limit of {LIMIT_MS}.")
    return worst < LIMIT_MS


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4 or not all(map(str.isdecimal, sys.argv[2:])):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        where = sys.argv[1]
        chosen = Place(Path(scratch), where) if "://" in where else Place(Path(where), None)
        sys.exit(not asyncio.run(main(chosen, *map(int, sys.argv[2:]))))
