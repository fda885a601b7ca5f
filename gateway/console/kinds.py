"""Events that no filter can tell apart share a kind.

Kinds are few, so any mix of filters is settled on them, and events need only one index for all.
"""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from gateway.core.event import Event
from gateway.core.score import Score

FLAGGED = 0.5
"""The least score that the `scorer` and `category` filters count."""
MAX_NAMES = 50
"""Apps, and models, that the overview tells apart. Clients choose models' names."""
OTHER = "(other)"
_SEPARATOR = "\x1f"


class Facets(NamedTuple):
    """Named as the filters are. The last three are sets, written by `members`."""

    app: str
    model: str
    upstream: str
    policy: str
    action: str
    leak: bool
    escaped: bool
    refusal: bool
    scanned: bool
    enforced: bool
    rule: str
    scorer: str
    category: str


class Kind(NamedTuple):
    id: int
    app: str
    """As the overview counts it. It never changes, so an event is taken from where it was added."""
    model: str


_FIND = "SELECT kind, app_group, model_group FROM kinds WHERE " + " AND ".join(
    f"{name} = ?" for name in Facets._fields
)


def members(names: Iterable[str]) -> str:
    """A set as text, in which `members([name])` occurs if the name is in it."""
    return _SEPARATOR.join(("", *sorted(set(names)), ""))


def facets(event: Event) -> Facets:
    flagged = [score for score in event.scores if (score.least or 0) >= FLAGGED]
    return Facets(
        event.app or "",
        event.model or "",
        event.upstream,
        event.policy,
        event.action,
        event.leak,
        event.escaped,
        event.refusal,
        event.scanned,
        event.enforced,
        members(event.rules) if event.rules else "",
        members(score.scorer for score in flagged) if flagged else "",
        members(score.category for score in flagged if score.category) if flagged else "",
    )


def digests(event: Event) -> dict[str, Score]:
    return {span.digest: score for score in event.scores for span in score.spans if span.digest}


def kind_of(db: sqlite3.Connection, of: Facets) -> Kind:
    if row := db.execute(_FIND, of).fetchone():
        return Kind(*row)
    groups = _group(db, "app", of.app), _group(db, "model", of.model)
    values = (*of, *groups)
    added = db.execute(f"INSERT INTO kinds VALUES (NULL{', ?' * len(values)})", values)
    return Kind(added.lastrowid or 0, *groups)


def _group(db: sqlite3.Connection, field: str, name: str) -> str:
    count, known = db.execute(
        "SELECT count(*), max(name = ?) FROM names WHERE field = ?", (name, field)
    ).fetchone()
    if name and not known:
        if count >= MAX_NAMES:
            return OTHER
        db.execute("INSERT INTO names VALUES (?, ?)", (field, name))
    return name
