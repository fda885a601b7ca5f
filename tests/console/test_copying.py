"""`scoregate store copy`, and `scoregate replay` on what it copied."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from gateway.bus.database import Database
from gateway.console.store import Label
from gateway.console.store.copying import copy
from gateway.console.store.opening import open_postgres, recorded
from gateway.console.store.sqlite import dumping
from gateway.console.store.sqlite.schema import FILE_NAME, MIGRATIONS
from gateway.core.event import KeptPiece, Report
from gateway.core.verdict import Trigger
from tests.bus.helpers import report
from tests.compatibility import probes
from tests.compatibility.test_releases import assert_kept
from tests.console.serving import finding, recent, serving
from tests.support.postgres import PASSWORD
from tests.support.running import Running, free_port, scoregate

RELEASE = Path(probes.__file__).parent / "b6014e9"


async def copied(folder, url, progress=lambda counts: None):
    with closing(open_postgres(url)) as target:
        return await copy(folder, target, progress)


@pytest.fixture
async def target(tmp_path, postgres_url):
    async with serving(tmp_path / "unused", store_url=postgres_url) as console:
        yield console


def test_a_released_store_is_served_and_replayed_as_it_was(tmp_path, postgres_url):
    shutil.copytree(RELEASE / "data", tmp_path / "data")
    before = (tmp_path / "data" / FILE_NAME).read_bytes()
    (tmp_path / "scoregate.yaml").write_text(
        'store_url: "${STORE}"\nredis_url: "${UNSET}"\nrules: [{scorer: pii, action: block}]'
    )
    (tmp_path / "local.yaml").write_text("rules: [{scorer: pii, action: block}]")

    def run(*arguments):
        return json.loads(probes.output(*arguments, "--json", cwd=tmp_path, STORE=postgres_url))

    first, again = (run("store", "copy", "--data-dir", "data") for _ in range(2))
    assert first["copied"] == again["already_there"] == 8 and first["labels"] > 0
    assert again["copied"] == again["labels"] == again["policies"] == 0
    assert (tmp_path / "data" / FILE_NAME).read_bytes() == before

    from_file = run("replay", "local.yaml", "--data-dir", "data")
    assert from_file["events"] == 8 and from_file["examples"]
    assert run("replay", "local.yaml", "--store-url", postgres_url) == from_file
    assert run("replay") == from_file | {"policy": "scoregate.yaml"}
    assert run("replay", "--limit", "2")["events"] == 2
    assert run("replay", "--app", "absent")["events"] == 0
    assert run("replay", "--since", "2999-01-01")["events"] == 0

    # The event that the release left on its bus reaches PostgreSQL once a console runs.
    policy = probes.read(RELEASE / "gateway.json") | {"store_url": postgres_url}
    unused = dict.fromkeys(("PROVIDER_URL", "JUDGE_URL"), f"http://127.0.0.1:{free_port()}")
    with Running(tmp_path, policy, "--roles", "console", **unused) as gateway:
        gateway.event(probes.read(RELEASE / "events.json")["on the bus"])
        for path, then in probes.read(RELEASE / "served.json").items():
            if not path.startswith("/api/policies/"):
                assert_kept(probes.stored(gateway, path), then, path)
        old = probes.stored(gateway, "/api/policies/0fc93702a6eb0d39")
        assert old["text"] == then["text"]


async def test_a_copy_that_was_stopped_is_finished_by_the_next(
    on_sqlite, target, tmp_path, postgres_url, monkeypatch
):
    monkeypatch.setattr(dumping, "MAX_BATCH_CHARS", 20_000)
    full = {"scores": (finding("d"),), "user": "u", "pieces": (KeptPiece(key="0", text="a\0b"),)}
    events = [recent(str(n), n, **full) for n in range(250)]
    await on_sqlite.add(*events)

    def stop(counts):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        await copied(tmp_path, postgres_url, stop)
    counts = await copied(tmp_path, postgres_url)
    assert 0 < counts.already_there < dumping.BATCH and counts.read == 250
    assert list(recorded(None, postgres_url)) == events
    for path in ("/api/overview?window=all", "/api/events?user=u&digest=d&limit=1000"):
        theirs, ours = await on_sqlite.get(path), await target.get(path)
        for key in {"totals", "digests", "events"} & theirs.keys():
            assert ours[key] == theirs[key]


async def test_late_scores_join_once_whichever_store_they_reached(
    on_sqlite, target, tmp_path, postgres_url
):
    late = report("j2", fired=(Trigger("late", "log", 0.5),))
    early = Report(job_id="j", event_id="e2", scorer="s", scores=(finding("d"),))
    await on_sqlite.add(recent("e1", pending=("misinfo",) * 2), report("j1"), early)
    await target.add(report("j1"))
    await copied(tmp_path, postgres_url)
    await on_sqlite.add(late)
    assert (await copied(tmp_path, postgres_url)).updated == 1
    await target.add(report("j1"), late, recent("e2"))
    assert await target.get("/api/events/e1") == await on_sqlite.get("/api/events/e1")
    assert await target.ids("rule=late") == ["e1"] and await target.ids("digest=d") == ["e2"]
    assert (await target.get("/api/overview"))["totals"]["total"] == 2

    await target.add(report("j3"))
    assert (await copied(tmp_path, postgres_url)).updated == 0
    assert len((await target.get("/api/events/e1"))["scores"]) == 3


async def test_the_later_label_stays(on_sqlite, target, tmp_path, postgres_url):
    def label(rule, verdict, day):
        return Label(rule, "s", verdict, f"2030-01-0{day}T00:00:00.000000+00:00", True)

    for console, verdict, days in ((on_sqlite, "correct", (1, 3)), (target, "false_alarm", (2, 2))):
        await console.add(recent("e1"))
        for rule, day in zip("ab", days, strict=True):
            await console.store.set_label("e1", label(rule, verdict, day))
    assert (await copied(tmp_path, postgres_url)).labels == 1
    assert await target.store.labels("e1") == [
        label("a", "false_alarm", 2),
        label("b", "correct", 3),
    ]


@pytest.mark.parametrize("damage", ["'{'", "'[]'", "CAST(x'7bff' AS TEXT)"])
async def test_an_event_that_cannot_be_copied_is_named_and_holds_up_no_other(
    on_sqlite, target, tmp_path, postgres_url, damage
):
    too_long = recent("refused", user=random.Random(1).randbytes(5000).hex())
    await on_sqlite.add(recent("a", 2), recent("damaged"), too_long, recent("b", 1))
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db, db:
        db.execute(f"UPDATE events SET body = {damage} WHERE id = 'damaged'")
    done = scoregate("store", "copy", "--data-dir", tmp_path, "--store-url", postgres_url)
    assert done.returncode == 1 and "2 copied" in done.stdout
    assert "'damaged', 'refused'" in done.stdout
    assert await target.ids() == ["b", "a"]


async def test_the_first_format_is_copied_without_a_migration(target, tmp_path, postgres_url):
    Database(tmp_path / FILE_NAME, MIGRATIONS[:1]).close()
    old = {"id": "old", "time": recent("").time, "action": "block", "rules": ["r"]}
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db, db:
        row = "7, 'old', ?, 'a', '', NULL, NULL, 200, 1, '', 'block', 'pass', 0, ?"
        db.execute(f"INSERT INTO events VALUES ({row})", (old["time"], json.dumps(old)))
    await copied(tmp_path, postgres_url)
    assert await target.ids("rule=r") == ["old"]


def test_a_mistake_is_named(tmp_path, postgres_url):
    (tmp_path / "junk").mkdir()
    (tmp_path / "junk" / FILE_NAME).write_text("not a database, " * 100)
    there = "--store-url", postgres_url
    for arguments, message in (
        (("store", "copy"), "set store_url in the policy, or pass --store-url"),
        (("store", "copy", *there), "there are no recorded events in"),
        (("store", "copy", *there, "--data-dir", "junk"), "file is not a database"),
        (("store", "copy", "--store-url", f"password={PASSWORD}"), "store_url is not valid"),
        (("replay", *there), "no console has used it yet"),
    ):
        done = scoregate(*arguments, cwd=tmp_path)
        assert done.returncode == 2 and message in done.stderr, done.stderr
        assert PASSWORD not in done.stderr
