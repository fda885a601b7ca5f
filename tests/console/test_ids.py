"""Users, conversations and traces in the store and the API."""

import csv
import io
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import pytest

from gateway.console import overview
from gateway.console.store.sqlite import SqliteStore, recorded
from gateway.console.store.sqlite.schema import FILE_NAME
from gateway.core.ids import bounded_id, hidden_id
from gateway.core.verdict import Trigger
from tests.bus.helpers import report
from tests.console.serving import ADMIN, HASH_KEY, finding, recent, serving

RELEASED = Path(__file__).parents[1] / "compatibility/b6014e9/data" / FILE_NAME
EMAIL = "someone@example.com"


def tables(folder):
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name: db.execute(f"SELECT * FROM {name}").fetchall() for (name,) in names}


def ranked(view, key):
    return [(entry["app"], entry["id"], entry["leaks"]) for entry in view[key]]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("user=u", "abd"),
        ("user=u&app=shop", "ab"),
        ("user=u&app=", "d"),
        ("conversation=c", "ac"),
        ("conversation=c&user=v", "c"),
        ("trace_id=t", "bc"),
        ("trace_id=t&user=u", "b"),
        ("trace_id=t&conversation=c&user=u", ""),
        ("user=u&digest=d", "b"),
        ("user=u&leak=false&label=none", "ad"),
        ("user=u&label=correct", "b"),
        ("user=u&since=90s", "ab"),
        ("user=c", ""),
    ],
)
async def test_ids_combine_with_every_filter(served, query, found):
    leak = {"leak": True, "scores": (finding("d"),), "rules": ("secrets",)}
    await served.add(
        recent("a", 1, app="shop", user="u", conversation="c"),
        recent("b", 2, app="shop", user="u", trace_id="t", **leak),
        recent("c", 3, app="shop", user="v", conversation="c", trace_id="t", **leak),
        recent("d", 400, app=None, user="u"),
        recent("e", 5, app="shop"),
    )
    await served.label("b", "correct", rule="secrets")
    assert await served.ids(query) == list(found)
    assert [line["id"] for line in await served.lines(f"/api/export?{query}")] == list(found)


@pytest.mark.parametrize("name", ["user", "conversation", "trace_id"])
async def test_an_empty_id_is_refused(served, name):
    response = await served.call(f"/api/events?{name}=+")
    assert (response.status, await response.json()) == (400, {"error": f"{name} must not be empty"})


@pytest.mark.parametrize(
    ("plain", "store"), [(EMAIL, hidden_id), ("x" * 500, bounded_id), ("a\x00'%&b", bounded_id)]
)
async def test_a_filter_takes_an_id_plain_or_as_stored(served, plain, store):
    stored = store(HASH_KEY, plain)
    await served.add(recent("a", user=stored), recent("b", user=store(HASH_KEY, f"{plain}2")))
    for given in (plain, stored):
        assert await served.ids(urlencode({"user": given})) == ["a"]


async def test_pages_keep_their_order_across_both_forms_of_an_id(served):
    forms = ("u", hidden_id(HASH_KEY, "u"))
    await served.add(*(recent(str(n), n, user=forms[n % 2]) for n in range(450)))
    lines = await served.lines("/api/export?user=u")
    assert [line["id"] for line in lines] == [str(n) for n in range(450)]


async def test_the_live_feed_takes_a_plain_id(served):
    async with served.client.get("/api/live", params={"user": EMAIL}, headers=ADMIN) as feed:
        await feed.content.readuntil(b"\n\n")
        await served.add(recent("a"), recent("b", user=hidden_id(HASH_KEY, EMAIL)))
        frame = await feed.content.readuntil(b"\n\n")
    assert json.loads(frame.partition(b"data: ")[2])["id"] == "b"


async def test_csv_has_the_ids_and_they_are_inert(served):
    await served.add(recent("a", user="=1+1", conversation="a;@b", trace_id="t", lockout="l"))
    data = await (await served.call("/api/export?format=csv")).text("utf-8-sig")
    names, row = csv.reader(io.StringIO(data))
    assert names[22:27] == ["user", "conversation", "conversation_inferred", "trace_id", "lockout"]
    assert row[22:27] == ["'=1+1", "a;'@b", "false", "t", "l"]


async def test_ids_add_no_kinds_and_no_metric_labels(on_sqlite, tmp_path):
    ids = (dict.fromkeys(("user", "conversation", "trace_id"), f"unbounded{n}") for n in range(50))
    await on_sqlite.add(*(recent(own["user"], **own) for own in ids))
    assert len(tables(tmp_path)["kinds"]) == 1
    assert "unbounded" not in (await (await on_sqlite.call("/metrics")).text())


async def test_the_overview_ranks_within_its_window_and_scope(served, monkeypatch):
    def leak(id, ago, app, user, **fields):
        return recent(id, ago, app=app, user=user, leak=True, **fields)

    await served.add(
        leak("1", 1, "shop", "u", conversation="c", applied="block"),
        leak("2", 2, "shop", "u", conversation="c", model="other"),
        leak("3", 3, "desk", "u"),
        leak("4", 4, None, None, conversation="i", conversation_inferred=True),
        leak("5", 7200, "shop", "old"),
        recent("6", app="shop", user="clean", conversation="c"),
    )
    view = await served.get("/api/overview?window=1h")
    assert ranked(view, "users") == [("shop", "u", 2), ("desk", "u", 1)]
    assert ranked(view, "conversations") == [("shop", "c", 2), (None, "i", 1)]
    assert [(c["escaped"], c["inferred"]) for c in view["conversations"]] == [(1, False), (1, True)]
    assert ranked(await served.get("/api/overview?app=desk"), "users") == [("desk", "u", 1)]
    assert ranked(await served.get("/api/overview?model=other"), "users") == [("shop", "u", 1)]
    for most, complete, users in ((5, True, 3), (4, False, 2), (2, False, 1)):
        monkeypatch.setattr(overview, "RANKED_LEAKS", most)
        view = await served.get("/api/overview")
        assert (view["ranking"]["complete"], len(view["users"])) == (complete, users)


async def test_a_late_leak_counts_against_its_user_once(served):
    await served.add(recent("e1", user="u", pending=("misinfo",)))
    assert (await served.get("/api/overview"))["users"] == []
    late = replace(report(fired=(Trigger("late", "log", 0.5),)), scores=(finding("d", "misinfo"),))
    await served.add(late, late)
    assert [user["leaks"] for user in (await served.get("/api/overview"))["users"]] == [1]
    assert await served.ids("user=u&rule=late") == await served.ids("user=u") == ["e1"]


async def test_a_version_2_file_migrates_whole_with_no_event_rewritten(tmp_path):
    shutil.copy(RELEASED, tmp_path)
    before, events = tables(tmp_path), list(recorded(tmp_path))
    assert events and "identities" not in before
    SqliteStore(tmp_path).close()
    kinds = [(*kind[:11], 0, 0, *kind[11:]) for kind in before["kinds"]]
    after = tables(tmp_path)
    scores = [(c.rule, e.time, c.value) for e in events for c in e.checks if c.value is not None]
    assert sorted((*row[:2], row[-1]) for row in after.pop("rule_scores")) == sorted(scores)
    assert {row[0] for row in after.pop("score_peaks")} == {rule for rule, *_ in scores}
    assert after == before | {"identities": [], "kinds": kinds}
    assert list(recorded(tmp_path)) == events
    async with serving(tmp_path) as served:
        old = (await served.get("/api/events"))["events"]
        assert [(e["id"], e["user"], e["lockout"]) for e in old] == [
            (event.id, None, None) for event in events
        ]
        await served.add(recent("new", user="u"))
        assert await served.ids("user=u") == ["new"]
