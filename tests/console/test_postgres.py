"""What only the PostgreSQL store has to get right. The other files here run on both backends."""

import asyncio
import json
import random
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import pytest

from gateway.bus.bus import Bus
from gateway.bus.database import StoreError
from gateway.bus.messages import encode
from gateway.console.ingest import ingest
from gateway.console.live_state import LiveState
from gateway.console.role import sweep
from gateway.console.store.opening import open_postgres, open_store, recorded
from gateway.core.event import KeptPiece
from gateway.policy.schema import Retention
from tests.bus.helpers import event, eventually, report
from tests.console.serving import RULE, finding, recent, serving
from tests.support.engine import policy
from tests.support.postgres import PASSWORD
from tests.support.running import environment, free_port, scoregate

psycopg = pytest.importorskip("psycopg", reason="needs the postgres extra")


def sql(url, statement):
    with psycopg.connect(url, autocommit=True, options="-c search_path=scoregate") as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture
def stores(postgres_url):
    """Four consoles' stores on an empty database."""
    with ExitStack() as stack:
        yield [stack.enter_context(closing(open_postgres(postgres_url))) for _ in range(4)]


async def test_consoles_that_start_together_migrate_once_and_store_each_item_once(
    stores, postgres_url
):
    items = [event(pending=("misinfo",)), report(), *(event(str(n)) for n in range(50))]
    shuffled = (random.Random(n).sample(items, len(items)) for n in range(4))
    changes = await asyncio.gather(*map(lambda store, own: store.add(own), stores, shuffled))
    assert sum(change.before is None for own in changes for change in own) == 51
    assert sql(postgres_url, "SELECT count(*) FROM store") == [(1,)]
    (joined,) = (stored for stored in recorded(None, postgres_url) if stored.id == "e1")
    assert (len(joined.scores), joined.pending) == (1, ())


async def test_retention_on_every_console_at_once_keeps_the_counts_exact(
    stores, postgres_url, tmp_path
):
    await stores[0].add([recent(f"old{n}", 7200 + n, scores=(finding("d"),)) for n in range(500)])
    new = [recent(f"new{n}", n, scores=(finding("d"),)) for n in range(40)]
    await asyncio.gather(
        *(sweep(store, Retention(days=1 / 24), (), asyncio.Event()) for store in stores),
        *(store.add(new[n::4]) for n, store in enumerate(stores)),
    )
    async with serving(tmp_path, store_url=postgres_url) as served:
        assert await served.ids() == [stored.id for stored in new]
        view = await served.get("/api/overview")
        assert view["totals"]["total"] == view["digests"][0]["count"] == 40


async def test_size_deletes_only_the_oldest_although_the_files_do_not_shrink(stores, postgres_url):
    store, pieces = stores[0], (KeptPiece(key="0", text="words " * 2000),)
    await store.add([recent(str(n), 500 - n, pieces=pieces) for n in range(300)])
    await sweep(store, Retention(days=None, size=1 << 20), (), asyncio.Event())
    left = [stored.id for stored in recorded(None, postgres_url)]
    assert left == [str(n) for n in range(299, 299 - len(left), -1)]
    assert 1_000_000 < (await store.extent())[1] <= 1 << 20
    await sweep(store, Retention(days=1e-9), (), asyncio.Event())
    assert await store.extent() == (None, 0)
    for table in ("events", "texts", "kinds", "traffic", "names"):
        assert sql(postgres_url, f"SELECT count(*) FROM {table}") == [(0,)]


async def test_a_newer_format_is_left_alone(stores, postgres_url):
    await stores[0].add([event()])
    sql(postgres_url, "UPDATE store SET version = 99")
    for store in stores[:2]:  # One is connected already.
        with pytest.raises(StoreError, match=r"format version 99.*upgrade Scoregate"):
            await store.add([event("e2")])


async def test_a_call_ends_at_its_deadline_and_the_next_one_works(postgres_url):
    from gateway.console.store.postgres import PostgresStore

    with closing(open_postgres(postgres_url)) as patient:
        await patient.add([event()])
    with closing(PostgresStore(postgres_url, deadline=1)) as store:
        with psycopg.connect(postgres_url) as other:
            other.execute("SELECT 1 FROM scoregate.store FOR UPDATE")
            with pytest.raises(StoreError, match="did not answer in time"):
                await store.add([event("e2")])
        for _ in range(30):
            try:
                await store.add([event("e2")])
                break
            except StoreError:  # A loaded machine can miss so short a deadline.
                continue
    assert {stored.id for stored in recorded(None, postgres_url)} == {"e1", "e2"}


async def test_a_backlog_drains_although_a_whole_batch_would_miss_the_deadline(
    stores, postgres_url, tmp_path
):
    from gateway.console.store.postgres import PostgresStore

    await stores[0].extent()
    sql(
        postgres_url,
        "CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql "
        "AS 'BEGIN PERFORM pg_sleep(0.02); RETURN NEW; END'; "
        "CREATE TRIGGER slowly BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION slowly()",
    )
    bus, stopping = Bus(tmp_path, None), asyncio.Event()
    await bus.transport.send([encode(event(str(n))) for n in range(120)])
    with closing(PostgresStore(postgres_url, deadline=2)) as store:
        task = asyncio.create_task(ingest(bus, store, LiveState(policy(RULE)), stopping))
        try:
            await eventually(lambda: sql(postgres_url, "SELECT count(*) FROM events") == [(120,)])
        finally:
            stopping.set()
            await task
            await bus.close()


_FREEZES_IN_A_WRITE = """
import os, signal, sys
from gateway.console.store.postgres.database import Database

def work(db):
    db.execute("UPDATE store SET bytes = -1 RETURNING 1").fetchall()
    print("locked", flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)

Database(sys.argv[1]).run(work, write=True)
"""


async def test_a_console_that_freezes_in_a_write_does_not_keep_the_lock(postgres_url):
    from gateway.console.store.postgres import PostgresStore

    command = [sys.executable, "-c", _FREEZES_IN_A_WRITE, postgres_url]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as frozen,
        closing(PostgresStore(postgres_url, deadline=1)) as store,
    ):
        try:
            assert frozen.stdout.readline() == "locked\n"
            for _ in range(30):
                with suppress(StoreError):
                    await store.add([event()])
                    break
        finally:
            frozen.kill()
    assert sql(postgres_url, "SELECT id, bytes > 0 FROM events, store") == [("e1", True)]


async def test_another_programs_long_transaction_is_never_ended(postgres_url):
    from gateway.console.store.postgres import PostgresStore

    with closing(open_postgres(postgres_url)) as patient:
        await patient.add([event()])
    with (
        closing(PostgresStore(postgres_url, deadline=0.5)) as store,
        psycopg.connect(postgres_url) as other,
    ):
        other.execute("SELECT 1 FROM scoregate.store FOR UPDATE")
        for _ in range(4):
            with pytest.raises(StoreError, match="did not answer in time"):
                await store.add([event("e2")])
        assert other.execute("SELECT count(*) FROM scoregate.events").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda url: url.replace(PASSWORD, f"{PASSWORD}x"), "the user or the password was refused"),
        (lambda url: f"{url}-absent", "the database does not exist"),
        (lambda url: f"{url}?port={free_port()}", "it cannot be reached"),
        (lambda url: f"{url}?sslmode=require", "TLS failed"),
        (lambda url: f"{url}?sslmode={PASSWORD}", "has a value that is not valid"),
        (lambda url: f"{url}?{PASSWORD}=1", "store_url is not valid"),
        (lambda url: url.replace(PASSWORD, f"a@{PASSWORD}"), "percent-encode"),
        (lambda url: url.replace(PASSWORD, f"%zz{PASSWORD}"), "percent-encode"),
    ],
)
async def test_a_failure_names_its_cause_and_never_the_password(postgres, change, cause):
    url = change(postgres.url)
    with pytest.raises(StoreError, match=cause) as raised, closing(open_store(None, url)) as store:
        await store.extent()
    assert PASSWORD not in str(raised.value)


async def test_a_user_needs_only_a_schema_of_its_own(postgres_url):
    sql(postgres_url, f"CREATE USER tenant PASSWORD '{PASSWORD}'")
    with closing(open_postgres(postgres_url.replace("//gate:", "//tenant:"))) as store:
        with pytest.raises(StoreError, match="has to own the database, or a schema"):
            await store.add([event()])
        sql(postgres_url, "CREATE SCHEMA scoregate AUTHORIZATION tenant")
        assert len(await store.add([event()])) == 1


@pytest.mark.parametrize("command", [("run", "--port=0", "--console-port=0"), ("replay",)])
def test_a_missing_extra_gives_the_install_command(tmp_path, command):
    url = f"postgresql://gate:{PASSWORD}@127.0.0.1:{free_port()}/events"
    (tmp_path / "scoregate.yaml").write_text(json.dumps({"store_url": url, "rules": []}))
    program = (
        "import sys; sys.modules['psycopg'] = None; from gateway.cli import main; exit(main())"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *command],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 2, done.stderr
    assert "needs the postgres extra" in done.stderr and "[postgres]" in done.stderr
    assert PASSWORD not in done.stderr and "Traceback" not in done.stderr


def test_a_url_of_another_kind_is_refused_without_being_quoted(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text(f"rules: []\nstore_url: mysql://gate:{PASSWORD}@127.0.0.1/events")
    for command in (("check",), ("replay",), ("store", "copy")):
        done = scoregate(*command, "--config", path)
        assert "policy.yaml:2: store_url: should start with postgresql://" in done.stderr
        assert done.returncode == 2 and PASSWORD not in done.stderr
