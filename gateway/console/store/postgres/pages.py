"""Finds a page of events in PostgreSQL.

The planner cannot tell a rare value from a common one here, and would walk all of time for a rare
match. So each query has one source that an index gives in order, and every other condition is
wrapped in `IS TRUE`, which keeps it a test on that source's rows and out of any join.
"""

from gateway.console.bodies import current
from gateway.console.filters import IDS, LABELS, Filter
from gateway.console.store import Cursor, EventRow, Page
from gateway.console.store.packing import unpack
from gateway.console.store.sql import Connection, marks, scores

_NEWEST = "ORDER BY time DESC, seq DESC LIMIT ?"

type _Sql = tuple[str, list[object]]


def page(db: Connection, wanted: Filter, after: Cursor | None, limit: int, text: bool) -> Page:
    found = _find(db, wanted, after, limit + 1)
    column = "(SELECT body FROM texts WHERE event = seq)" if text else "NULL"
    rows = db.execute(
        f"SELECT id, body, {column} FROM events WHERE seq = ANY(?::bigint[]) {_NEWEST}",
        ([cursor.seq for cursor in found[:limit]], limit),
    ).fetchall()
    events = [EventRow(event_id, current(unpack(body)), kept) for event_id, body, kept in rows]
    return events, found[limit - 1] if len(found) > limit else None


def _find(db: Connection, wanted: Filter, after: Cursor | None, n: int) -> list[Cursor]:
    end = min(Cursor(wanted.until, 0), after or Cursor(wanted.until, 0))
    period: _Sql = "time >= ? AND (time, seq) < (?, ?)", [wanted.since, *end]
    kinds = _kinds(wanted)
    tests = [period, *_label_tests(wanted)]
    of_kind = [(f"(kind IN ({kinds[0]})) IS TRUE", kinds[1])] if kinds else []

    def run(query: _Sql) -> list[Cursor]:
        return [Cursor(*row) for row in db.execute(*query).fetchall()]

    def newest(source: _Sql, *more: _Sql) -> _Sql:
        where, values = _all([*tests, *more])
        return f"SELECT time, seq FROM {source[0]} WHERE {where} {_NEWEST}", [
            *source[1],
            *values,
            n,
        ]

    labelled = wanted.label not in (None, "none")
    if kinds and (scored := wanted.min_score):
        if not (wanted.ids or wanted.digest or labelled):
            start = scores.recent_start(db, scored.rule, wanted.since, end.time, n)
            recent_scores: _Sql = "rule = ? AND time >= ?", [scored.rule, start or ""]
            high: _Sql = "(value >= ?) IS TRUE", [scored.value]
            found = run(newest(("rule_scores AS found", []), recent_scores, high, *of_kind))
            if len(found) == n or not start:
                return found
            if scored.value:
                # OFFSET 0 keeps time out of the inner query, which then has one index to go by.
                source = f"({kinds[0]}) AS chosen, LATERAL (SELECT time, seq FROM rule_scores "
                source += "WHERE rule = ? AND value >= ? AND value > 0 AND kind = chosen.kind "
                return run(newest((f"{source} OFFSET 0) AS found", [*kinds[1], *scored])))
        # CASE tests the kind first, which saves most look-ups of a score.
        test = f"CASE WHEN {of_kind[0][0]} THEN {scores.HAS_SCORE} END"
        tests.append((test, [*kinds[1], *scored]))
    if wanted.ids:
        narrowest, *others = (name for name in reversed(IDS) if name in wanted.ids)
        for name in others:
            forms = wanted.ids[name]
            tests.append((f'("{name}" IN ({marks(forms)})) IS TRUE', [*forms]))
        if wanted.digest:
            seen = "SELECT 1 FROM sightings WHERE digest = ? "
            seen += "AND time = found.time AND seq = found.seq"
            tests.append((f"EXISTS ({seen}) IS TRUE", [wanted.digest]))
        each_form = (
            run(newest(("identities AS found", []), (f'"{narrowest}" = ?', [form]), *of_kind))
            for form in wanted.ids[narrowest]
        )
        return sorted((cursor for some in each_form for cursor in some), reverse=True)[:n]
    if wanted.digest:
        return run(newest(("sightings AS found", []), ("digest = ?", [wanted.digest]), *of_kind))
    if labelled:
        # OFFSET 0 makes the planner look each labelled event up.
        source = "(SELECT one.* FROM (SELECT DISTINCT event FROM labels) AS labelled, LATERAL "
        source += "(SELECT time, seq, kind FROM events WHERE seq = event OFFSET 0) AS one) AS found"
        return run(newest((source, []), *of_kind))
    if not kinds:
        return run(newest(("events AS found", [])))
    recent = f"(SELECT time, seq, kind FROM events WHERE {period[0]} {_NEWEST}) AS found"
    if (
        len(found := run(newest((recent, [*period[1], n * scores.RECENT_PER_MATCH]), *of_kind)))
        == n
    ):
        return found
    each_kind, values = newest(("events AS found", []), ("kind = chosen.kind", []))
    query = f"SELECT time, seq FROM ({kinds[0]}) AS chosen, LATERAL ({each_kind}) AS own {_NEWEST}"
    return run((query, [*kinds[1], *values, n]))


def _kinds(wanted: Filter) -> _Sql | None:
    """The query for the kinds that match, or None if all do."""
    tests: list[_Sql] = [(f"{name} = ?", [value]) for name, value in wanted.equal.items()]
    tests += [(f"strpos({name}, ?) > 0", [member]) for name, member in wanted.within.items()]
    if wanted.min_score:
        tests.append((scores.KINDS_THAT_REACH, [*wanted.min_score]))
    where, values = _all(tests)
    return (f"SELECT kind FROM kinds WHERE {where}", values) if tests else None


def _label_tests(wanted: Filter) -> list[_Sql]:
    labels = "SELECT 1 FROM labels WHERE event = found.seq"
    if wanted.label in LABELS:
        return [(f"EXISTS ({labels} AND label = ?) IS TRUE", [wanted.label])]
    return [(f"EXISTS ({labels}) IS {wanted.label == 'any'}", [])] if wanted.label else []


def _all(tests: list[_Sql]) -> _Sql:
    return " AND ".join(sql for sql, _ in tests), [v for _, values in tests for v in values]
