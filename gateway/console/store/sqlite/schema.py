"""The event store's tables, and how older files become current ones."""

import sqlite3

from gateway.bus.database import statements
from gateway.console.bodies import parse
from gateway.console.filters import rule_scores
from gateway.console.store.packing import unpack
from gateway.console.store.sqlite import writing

FILE_NAME = "events.sqlite3"

_VERSION_1 = statements(
    """CREATE TABLE events (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            time TEXT NOT NULL,
            app TEXT,
            upstream TEXT NOT NULL,
            model TEXT,
            format TEXT,
            status INTEGER,
            scanned INTEGER NOT NULL,
            policy TEXT NOT NULL,
            action TEXT NOT NULL,
            applied TEXT NOT NULL,
            enforced INTEGER NOT NULL,
            body TEXT NOT NULL)""",
    "CREATE INDEX events_by_time ON events (time)",
    "CREATE INDEX events_by_app ON events (app, time)",
    "CREATE INDEX events_by_model ON events (model, time)",
    "CREATE INDEX events_by_action ON events (action, time)",
    "CREATE INDEX events_unscanned ON events (time) WHERE NOT scanned",
    """CREATE TABLE scores (
            event INTEGER NOT NULL,
            position INTEGER NOT NULL,
            time TEXT NOT NULL,
            scorer TEXT NOT NULL,
            category TEXT,
            value REAL,
            PRIMARY KEY (event, position)) WITHOUT ROWID""",
    "CREATE INDEX scores_by_scorer ON scores (scorer, time, category, value)",
    """CREATE TABLE fired (
            event INTEGER NOT NULL,
            rule TEXT NOT NULL,
            time TEXT NOT NULL,
            PRIMARY KEY (event, rule)) WITHOUT ROWID""",
    "CREATE INDEX fired_by_rule ON fired (rule, time)",
    # Every report seen, so that a repeat is known. `body` is kept only until its event comes.
    """CREATE TABLE reports (
            event_id TEXT NOT NULL,
            job_id TEXT NOT NULL,
            received REAL NOT NULL,
            body TEXT,
            PRIMARY KEY (event_id, job_id)) WITHOUT ROWID""",
)

_VERSION_2 = statements(
    """CREATE TABLE events (
        seq INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        time TEXT NOT NULL,
        kind INTEGER NOT NULL,
        body TEXT NOT NULL)""",
    "CREATE INDEX events_by_time ON events (time)",
    "CREATE INDEX events_by_kind ON events (kind, time)",
    "CREATE TABLE texts (event INTEGER PRIMARY KEY, body TEXT NOT NULL)",
    """CREATE TABLE kinds (
        kind INTEGER PRIMARY KEY,
        app TEXT NOT NULL, model TEXT NOT NULL, upstream TEXT NOT NULL, policy TEXT NOT NULL,
        action TEXT NOT NULL, leak INTEGER NOT NULL, escaped INTEGER NOT NULL,
        refusal INTEGER NOT NULL, scanned INTEGER NOT NULL, enforced INTEGER NOT NULL,
        rule TEXT NOT NULL, scorer TEXT NOT NULL, category TEXT NOT NULL,
        app_group TEXT NOT NULL, model_group TEXT NOT NULL,
        UNIQUE (app, model, upstream, policy, action, leak, escaped, refusal, scanned, enforced,
            rule, scorer, category))""",
    "CREATE TABLE names (field TEXT, name TEXT, PRIMARY KEY (field, name)) WITHOUT ROWID",
    """CREATE TABLE sightings (
        digest TEXT, time TEXT, seq INTEGER, kind INTEGER NOT NULL,
        PRIMARY KEY (digest, time, seq)) WITHOUT ROWID""",
    """CREATE TABLE digests (
        digest TEXT PRIMARY KEY, count INTEGER NOT NULL, scorer TEXT NOT NULL, category TEXT,
        last TEXT NOT NULL) WITHOUT ROWID""",
    """CREATE TABLE traffic (
        grain INTEGER, bucket INTEGER, app TEXT, model TEXT, outcome INTEGER, n INTEGER NOT NULL,
        PRIMARY KEY (grain, bucket, app, model, outcome)) WITHOUT ROWID""",
    """CREATE TABLE latency (
        grain INTEGER, bucket INTEGER, bin INTEGER, n INTEGER NOT NULL,
        PRIMARY KEY (grain, bucket, bin)) WITHOUT ROWID""",
    """CREATE TABLE checks (
        grain INTEGER, bucket INTEGER, rule TEXT, bin INTEGER, outcome INTEGER, n INTEGER NOT NULL,
        PRIMARY KEY (grain, bucket, rule, bin, outcome)) WITHOUT ROWID""",
    # A scorer's own label has '' as its rule.
    """CREATE TABLE labels (
        event INTEGER, rule TEXT, scorer TEXT, label TEXT NOT NULL, time TEXT NOT NULL,
        flagged INTEGER NOT NULL,
        PRIMARY KEY (event, rule, scorer)) WITHOUT ROWID""",
    "CREATE TABLE policies (hash TEXT PRIMARY KEY, loaded TEXT NOT NULL, body TEXT NOT NULL)",
    "CREATE INDEX reports_waiting ON reports (received) WHERE body IS NOT NULL",
)


def _to_version_2(db: sqlite3.Connection) -> None:
    statements(
        "DROP TABLE scores",
        "DROP TABLE fired",
        "DROP INDEX events_by_time",
        "ALTER TABLE events RENAME TO old_events",
    )(db)
    _VERSION_2(db)
    _VERSION_4(db)  # `writing` needs the current `kinds`. Widening it a second time is harmless.
    _RULE_SCORES(db)
    old = db.execute("SELECT body FROM old_events ORDER BY seq")
    while rows := old.fetchmany(1000):
        writing.add(db, (parse(body) for (body,) in rows))
    db.execute("DROP TABLE old_events")


# No older event has ids, so none is read or rewritten. Each of the first two indexes holds all that
# its pages test, since one user or conversation can have a large share of the events.
_VERSION_3 = statements(
    """CREATE TABLE identities (
        seq INTEGER PRIMARY KEY, time TEXT NOT NULL, kind INTEGER NOT NULL, leak INTEGER NOT NULL,
        user TEXT, conversation TEXT, trace_id TEXT, inferred INTEGER NOT NULL)""",
    "CREATE INDEX identities_by_user ON identities (user, time, seq, kind) WHERE user IS NOT NULL",
    """CREATE INDEX identities_by_conversation ON identities (conversation, time, seq, kind, user)
        WHERE conversation IS NOT NULL""",
    "CREATE INDEX identities_by_trace_id ON identities (trace_id, time) WHERE trace_id IS NOT NULL",
    """CREATE INDEX identities_leaking
        ON identities (time, kind, user, conversation, inferred, leak) WHERE leak""",
)

# `kinds` gains two facets, which are false for every older event. SQLite cannot widen a UNIQUE
# constraint, so the table is copied. Kinds keep their numbers, so no event is rewritten.
_VERSION_4 = statements(
    "ALTER TABLE kinds RENAME TO old_kinds",
    """CREATE TABLE kinds (
        kind INTEGER PRIMARY KEY,
        app TEXT NOT NULL, model TEXT NOT NULL, upstream TEXT NOT NULL, policy TEXT NOT NULL,
        action TEXT NOT NULL, leak INTEGER NOT NULL, escaped INTEGER NOT NULL,
        refusal INTEGER NOT NULL, scanned INTEGER NOT NULL, enforced INTEGER NOT NULL,
        pseudonymized INTEGER NOT NULL, markers_returned INTEGER NOT NULL,
        rule TEXT NOT NULL, scorer TEXT NOT NULL, category TEXT NOT NULL,
        app_group TEXT NOT NULL, model_group TEXT NOT NULL,
        UNIQUE (app, model, upstream, policy, action, leak, escaped, refusal, scanned, enforced,
            pseudonymized, markers_returned, rule, scorer, category))""",
    """INSERT INTO kinds SELECT kind, app, model, upstream, policy, action, leak, escaped, refusal,
        scanned, enforced, 0, 0, rule, scorer, category, app_group, model_group FROM old_kinds""",
    "DROP TABLE old_kinds",
)

_RULE_SCORES = statements(
    """CREATE TABLE IF NOT EXISTS rule_scores (
        rule TEXT, time TEXT, seq INTEGER, kind INTEGER NOT NULL, value REAL NOT NULL,
        PRIMARY KEY (rule, time, seq)) WITHOUT ROWID""",
    """CREATE INDEX IF NOT EXISTS rule_scores_by_value ON rule_scores (rule, kind, value)
        WHERE value > 0""",
    """CREATE TABLE IF NOT EXISTS score_peaks (
        rule TEXT, kind INTEGER, value REAL NOT NULL, PRIMARY KEY (rule, kind)) WITHOUT ROWID""",
)


def _add_rule_scores(db: sqlite3.Connection) -> None:
    """Index what each rule scored in each event, for the `min_score` filter."""
    _RULE_SCORES(db)
    rows = (
        (rule, time, seq, kind, value)
        for seq, time, kind, body in db.execute("SELECT seq, time, kind, body FROM events")
        for rule, value in rule_scores(parse(unpack(body))).items()
    )
    db.executemany("INSERT OR IGNORE INTO rule_scores VALUES (?, ?, ?, ?, ?)", rows)
    db.execute(
        "REPLACE INTO score_peaks SELECT rule, kind, max(value) FROM rule_scores GROUP BY 1, 2"
    )


# From version 5, the body of a new event is a BLOB that `packing` reads. Older ones stay text.
MIGRATIONS = (_VERSION_1, _to_version_2, _VERSION_3, _VERSION_4, _add_rule_scores)
OLDEST_READABLE = 2
"""The first version whose events can be read without a migration."""
