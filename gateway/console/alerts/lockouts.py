"""Alerts and log lines for new lockouts."""

from collections.abc import Iterator
from datetime import UTC, datetime

import structlog

from gateway.console.alerts.messages import Alert, in_app
from gateway.console.live_state import LiveState
from gateway.console.lockouts import shown
from gateway.policy.alerts import AlertEntry, stands_for
from gateway.policy.lockouts import Lockout

log = structlog.get_logger()


class LockoutMonitor:
    """Announces each lockout once. It notes that in the shared state, which outlives a restart."""

    def __init__(self, live_state: LiveState) -> None:
        self._live_state = live_state
        self._noticed: set[tuple[str, bool]] = set()
        self._last_read: object = None

    def poll(self) -> list[tuple[AlertEntry, Alert]]:
        """Look for new lockouts. This reads whole tables, so call it off the event loop."""
        reading = self._live_state.lockouts.revision
        if reading == self._last_read and not self._noticed:
            return []
        self._last_read = reading
        lockouts, alerts = self._live_state.lockouts, list[tuple[AlertEntry, Alert]]()
        lockouts.settle()
        found = {(lockout.id, lockout.enforced): lockout for lockout in lockouts.unannounced()}
        # A lockout waits for one more poll: after a restart, its mark may be still to load.
        for key in found.keys() & self._noticed:
            lockouts.mark_announced(lockout := found.pop(key))
            log.warning("locked out", **shown(lockout))
            alerts += self._alerts(lockout)
        self._noticed = set(found)
        return alerts

    def _alerts(self, lockout: Lockout) -> Iterator[tuple[AlertEntry, Alert]]:
        for entry in self._live_state.policy.alerts:
            if any(stands_for(name, rule) for name in entry.rules or () for rule in lockout.rules):
                yield entry, Alert("lockout.started", entry.name, _summary(lockout), shown(lockout))


def _summary(lockout: Lockout) -> str:
    who = f"{lockout.per.title()} {lockout.subject}{in_app(lockout.app)}"
    until = f"{datetime.fromtimestamp(lockout.until, UTC):%Y-%m-%d %H:%M:%S} UTC"
    times = "once" if lockout.strikes == 1 else f"{lockout.strikes} times"
    why = f"after firing {', '.join(lockout.rules)} {times}"
    if lockout.enforced:
        return f"{who} is locked out until {until}, {why}"
    return f"{who} would be locked out until {until}, {why} (shadow)"
