"""Finding exchanges through the API: by a piece of text, and by what a rule scored."""

import random
import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import batched, product
from urllib.parse import urlencode

from gateway.console.filters import Filter
from gateway.console.store.sql import scores
from gateway.console.store.sqlite.schema import FILE_NAME, MIGRATIONS
from gateway.core.event import Check, Report
from gateway.core.ids import hidden_id
from gateway.policy.schema import DEFAULT_NOTICE
from gateway.runtime.policy_record import record_of
from tests.console.serving import HASH_KEY, READER, RULE, finding, recent, serving
from tests.support.engine import policy

ID = "9f3c41d07be2486aa15c03de77b1f2c8"
TWIN = "9f3c0000000000000000000000000000"
DIGEST = "5d1c09e7ab42aa01"


async def search(served, text):
    answer = await served.get(f"/api/search?{urlencode({'q': text})}", READER)
    return [(m["kind"], m["id"], m["app"], m["exchanges"]) for m in answer["matches"]]


async def test_an_event_is_found_however_its_id_was_pasted(served):
    await served.add(recent(ID, app="shop"), recent(TWIN))
    notice = DEFAULT_NOTICE.format(id=ID)
    for text in (
        *(ID, ID.upper(), f' "{ID}". ', ID[:5], f"{ID[:8]}…", f"{ID[:3]} {ID[3:9]}-{ID[9:]}"),
        *(notice, notice.replace(ID, f"{ID[:5]}\n{ID[5:]}"), notice[:-14], f"Sorry: ref{ID}a"),
        f'{{"error": {{"message": "{notice}"}}}}',
    ):
        assert await search(served, text) == [("event", ID, "shop", 1)], text
    assert [found[1] for found in await search(served, "9F3C")] == [TWIN, ID]
    for text in ("9f3", "%", "\0", ID[:-1] + "0", "no such thing"):
        assert await search(served, text) == [], text


async def test_users_conversations_traces_and_digests_are_found(served):
    hidden = hidden_id(HASH_KEY, "kim@example.com")
    await served.add(
        recent("a", 3, app="shop", user="u-1", conversation="c-1", scores=(finding(DIGEST),)),
        recent("b", 2, app="shop", user="u-1", leak=True, scores=(finding(DIGEST),)),
        recent("c", 1, user="u-1", trace_id=ID),
        recent("d", app="shop", user=hidden),
    )
    assert await search(served, "u-1") == [("user", "u-1", None, 1), ("user", "u-1", "shop", 2)]
    assert await search(served, '"c-1",') == [("conversation", "c-1", "shop", 1)]
    assert await search(served, "<kim@example.com>") == [("user", hidden, "shop", 1)]
    assert await search(served, ID.upper()) == [("trace_id", ID, None, 1)]
    assert await search(served, DIGEST[:8]) == [("digest", DIGEST, None, 2)]


async def test_a_search_is_bounded(served):
    await served.add(*(recent(f"abcd{n:028x}") for n in range(21)))
    answer = await served.get("/api/search?q=abcd")
    assert (len(answer["matches"]), answer["more"]) == (20, True)
    for query in ("", "q=+", f"q={'a' * 801}"):
        assert (await served.call(f"/api/search?{query}")).status == 400


def scored(id, ago, value, **fields):
    return recent(id, ago, checks=(Check("secrets", value), Check("other", 1)), **fields)


async def test_min_score_keeps_what_a_rule_scored_whether_or_not_it_fired(served):
    await served.add(
        scored("fired", 1, 0.9, rules=("secrets",), user="u", scores=(finding(DIGEST),)),
        scored("edge", 2, 0.4, policy="old"),
        scored("low", 3, 0.39, user="u", scores=(finding(DIGEST),)),
        scored("zero", 4, 0),
        scored("late", 600, None),
    )
    for id in ("fired", "low"):
        await served.label(id, "correct", scorer="secrets")
    assert await served.ids("rule=secrets&min_score=0") == ["fired", "edge", "low", "zero"]
    late = Report(job_id="j", event_id="late", scorer="s", scores=(), checks=(Check("secrets", 1),))
    await served.add(late)
    for more, ids in {
        "": ["fired", "edge", "late"],
        "since=5m": ["fired", "edge"],
        "policy=old": ["edge"],
        "user=u": ["fired"],
        f"digest={DIGEST}": ["fired"],
        "label=correct": ["fired"],
        "label=none": ["edge", "late"],
    }.items():
        assert await served.ids(f"rule=secrets&min_score=0.4&{more}") == ids, more
    while await served.store.delete_oldest("9999", None):
        pass
    await served.add(recent("reuses a deleted row's number", 1))
    assert await served.ids("rule=secrets&min_score=0") == []


async def test_min_score_lists_what_the_slider_counts_at_every_threshold(served):
    values = (0, 0.004, 0.07, 0.1 + 0.2, 0.29, 0.57, 0.58, 0.999, 1, None)
    now = served.live_state.policy.hash
    await served.add(
        replace(record_of(policy(RULE | {"scorer": "pii"})), hash="old"),
        scored("another version", 600, 1, policy="old"),
        *(scored(f"e{n}", 599 - 30 * n, value, policy=now) for n, value in enumerate(values)),
    )
    version = (await served.get("/api/rules?window=1h"))["rules"][0]["this_version"]
    assert version["scored"] == 9
    for step in range(101):
        link = {"rule": "secrets", "min_score": step / 100, "since": version["since"]}
        assert len(await served.ids(urlencode(link))) == sum(version["histogram"][step:]), step


async def test_min_score_finds_the_same_by_time_by_value_and_by_kind(served, monkeypatch):
    rng = random.Random(3)
    values = (None, 0, 0, 0, 0.004, 0.3, 0.31, 0.9)
    events = [
        scored(f"e{n}", n, rng.choice(values), app=rng.choice("aaab"), policy=f"p{n // 40}")
        for n in range(120)
    ]
    for some in batched(rng.sample(events, len(events)), 50):
        await served.add(*some)
    others = ({}, {"app": "b"}, {"app": "none"}, {"policy": "p2"}, {"label": "none"})
    for recent_rows, least, more in product((1, 50), ("0", "0.004", "0.305", "1"), others):
        monkeypatch.setattr(scores, "RECENT_PER_MATCH", recent_rows)
        wanted = Filter.parse({"rule": "secrets", "min_score": least, **more}, b"")
        rows, after = await served.store.page(wanted, None, 9)
        while after:
            page, after = await served.store.page(wanted, after, 9)
            rows += page
        assert [row.id for row in rows] == [e.id for e in events if wanted.matches(e)], wanted


async def test_a_bad_min_score_is_refused(on_sqlite):
    for query in ("min_score=0.4", *(f"rule=r&min_score={v}" for v in ("", "nan", "1.1", "-1"))):
        answer = await on_sqlite.call(f"/api/events?{query}")
        assert answer.status == 400 and "min_score" in await answer.text()


async def test_an_older_files_scores_are_indexed(tmp_path):
    async with serving(tmp_path) as served:
        await served.add(scored("high", 1, 0.7), scored("low", 2, 0.1))
    version = [getattr(step, "__name__", "") for step in MIGRATIONS].index("_add_rule_scores")
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        db.executescript("DROP TABLE rule_scores; DROP TABLE score_peaks")
        db.execute(f"PRAGMA user_version = {version}")
    async with serving(tmp_path) as served:
        assert await served.ids("rule=secrets&min_score=0.7") == ["high"]
