"""Copies the newest events of a damaged store to its replacement.

Damage can go unnoticed for a while, and the events stored meanwhile would otherwise go with it.
"""

import sqlite3
from contextlib import suppress

import structlog

from gateway.bus.damage import newest_rows, readable
from gateway.console.bodies import parse
from gateway.console.store import Label
from gateway.console.store.packing import unpack
from gateway.console.store.sql.writing import set_label
from gateway.console.store.sqlite import writing
from gateway.core.event import Event

MAX_CARRIED = 10_000
"""The most events that are copied. New events wait on the bus meanwhile."""
_BATCH = 200

log = structlog.get_logger()


def carry_over(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    """Copy events with their text and labels, and the policies that explain them."""
    events: dict[int, Event] = {}
    for seq, *_, body in newest_rows(old, "events", MAX_CARRIED):
        text = readable(old, "SELECT body FROM texts WHERE event = ?", seq)
        with suppress(ValueError, TypeError, KeyError):  # The row's own bytes are damaged.
            events[seq] = parse(unpack(body), text[0][0] if text else None)
        if len(events) == _BATCH:
            _add(old, new, events)
            events.clear()
    _add(old, new, events)
    for row in newest_rows(old, "policies", MAX_CARRIED):
        new.execute("INSERT OR IGNORE INTO policies SELECT ?1, ?2, ?3 WHERE json_valid(?3)", row)
    [(count,)] = new.execute("SELECT count(*) FROM events").fetchall()
    log.warning("events copied out of the damaged store", count=count)


def _add(old: sqlite3.Connection, new: sqlite3.Connection, events: dict[int, Event]) -> None:
    new.execute("SAVEPOINT batch")
    try:
        writing.add(new, events.values())
    except sqlite3.OperationalError:
        raise
    except Exception:  # An event can parse and still be damaged. It must hold up no others.
        new.execute("ROLLBACK TO batch")
        if len(events) > 1:
            for seq, event in events.items():
                _add(old, new, {seq: event})
    new.execute("RELEASE batch")
    query = f"SELECT {', '.join(Label._fields)} FROM labels WHERE event = ?"
    for seq, event in events.items():
        for row in readable(old, query, seq):
            with suppress(sqlite3.IntegrityError):
                set_label(new, event.id, Label(*row))
