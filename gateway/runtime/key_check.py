"""Proxies compare fingerprints of their hash keys, since keyed state is shared only under one."""

import time

import structlog

from gateway.core.ids import keyed
from gateway.core.state import SharedState
from gateway.core.status import HEARTBEAT

REMINDER = 300.0
"""Seconds between log lines while the keys differ."""

log = structlog.get_logger()


class HashKeyCheck:
    """Announces one proxy's fingerprint in the shared state, and watches those of the others."""

    def __init__(self, state: SharedState, process: str, hash_key: bytes) -> None:
        self.fingerprint = keyed(hash_key, "fingerprint")[:12]
        self.mismatch = False
        self._state, self._process = state, process
        self._started = time.time()
        self._next_announcement = self._next_reminder = 0.0

    def poll(self) -> None:
        # An announcement from before the start can be that of the proxy which this one replaces.
        others = {
            entry.key: entry.value
            for entry in self._state.entries("proxies")
            if entry.value not in ("", self.fingerprint) and entry.written > self._started
        }
        changed, self.mismatch, now = bool(others) != self.mismatch, bool(others), time.monotonic()
        if changed or now > self._next_announcement:
            self._next_announcement = now + HEARTBEAT
            self._state.put("proxies", self._process, self.fingerprint, 3 * HEARTBEAT)
        if others and (changed or now > self._next_reminder):
            self._next_reminder = now + REMINDER
            log.error(
                "proxies disagree on the hash key",
                effect="they share no strikes, lockouts or conversations",
                fix="give every proxy the same SCOREGATE_HASH_KEY",
                fingerprint=self.fingerprint,
                others=sorted(set(others.values())),
            )
        elif changed:
            log.info("proxies agree on the hash key again")

    def withdraw(self) -> None:
        self._state.put("proxies", self._process, "", 3 * HEARTBEAT)
