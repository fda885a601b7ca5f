"""How things stand now, as /api/status gives it."""

import sqlite3
import time
from collections import Counter
from dataclasses import asdict
from typing import Any

from gateway.bus.transport import DEAD, EVENTS
from gateway.console.bodies import timestamp
from gateway.console.retention import used_bytes
from gateway.console.role import Console


async def status(console: Console) -> dict[str, Any]:
    oldest, size = await console.store.reader.read(_extent)
    live_state = console.live_state
    policy, processes = live_state.policy, [asdict(process) for process in live_state.processes()]
    jobs = [
        backlog for stream, backlog in live_state.backlog.items() if stream not in (EVENTS, DEAD)
    ]
    return {
        "time": timestamp(time.time()),
        "has_events": oldest is not None,
        "paste": live_state.paste,
        "policy": {key: getattr(policy, key) for key in ("hash", "name", "enforced", "record")},
        "policy_errors": [
            {"process": process["process"], "error": process["policy_error"]}
            for process in processes
            if process["policy_error"]
        ],
        "backlog": {stream: backlog._asdict() for stream, backlog in live_state.backlog.items()},
        "queue": {
            "depth": sum(backlog.messages for backlog in jobs),
            "age": max((backlog.age for backlog in jobs), default=0.0),
        },
        "bus_error": live_state.bus_error,
        **{
            key: sum((Counter(process[key]) for process in processes), Counter[str]())
            for key in ("unread_hosts", "dropped", "refused")
        },
        "processes": processes,
        "store": {"bytes": size, "oldest": oldest, "retention": policy.retention.model_dump()},
        "alerts": console.alerts.summary(),
    }


def _extent(db: sqlite3.Connection) -> tuple[str | None, int]:
    return db.execute("SELECT min(time) FROM events").fetchone()[0], used_bytes(db)
