"""How both backends answer `min_score`, without reading every score of the rule.

`rule_scores` lists a rule's scores by time, which finds common matches at once. If the newest
scores do not fill the page, matches are rare or old. A positive `min_score` then reads its matches
from the index by value, and a zero goes by kind, as if it were not there. `score_peaks` has each
rule's highest score ever in each kind, so that kinds with no match are not read at all.
"""

from gateway.console.store.sql import Connection

RECENT_PER_MATCH = 50
"""A filter that matches one recent event in this many is answered in order of time."""
KINDS_THAT_REACH = "kind IN (SELECT kind FROM score_peaks WHERE rule = ? AND value >= ?)"
HAS_SCORE = (
    "EXISTS (SELECT 1 FROM rule_scores "
    "WHERE rule = ? AND value >= ? AND time = found.time AND seq = found.seq LIMIT 1 OFFSET 0)"
)
"""OFFSET 0 keeps PostgreSQL from reading all of the rule's scores into a hash table first."""


def recent_start(db: Connection, rule: str, since: str, until: str, matches: int) -> str | None:
    """When the rule's recent scores in a period begin. None if all of them count as recent."""
    query = "SELECT time FROM rule_scores WHERE rule = ? AND time >= ? AND time <= ? "
    query += "ORDER BY time DESC LIMIT 1 OFFSET ?"
    rows = db.execute(query, (rule, since, until, matches * RECENT_PER_MATCH)).fetchall()
    return rows[0][0] if rows else None
