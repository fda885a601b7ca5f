"""What a store offers when several consoles use it at once, and the values that it passes."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from gateway.console.store import EventChange
from gateway.core.status import Status

MAX_SIGN_OUTS = 10_000
"""Sessions that were ended before they expired. One more ends every session."""


class ChangePage(NamedTuple):
    """A stretch of the change log, which numbers every change in the order of its commit."""

    changes: list[EventChange]
    position: int
    """The number of the last change here, from which to read on."""
    missed: int = 0
    """Changes before these that had been deleted from the log."""
    more: bool = False


class SignIns(NamedTuple):
    """What consoles have to agree on to accept each other's session cookies."""

    store_id: str
    secret: str
    revision: int
    ended: dict[str, int] | None
    """The digest of each ended session, with its expiry. None if `revision` was known."""


class AlertLease(NamedTuple):
    """The console that sends alerts, or "" if none does. It raises `beat` while it lives."""

    holder: str
    beat: int


class AlertCheckpoint(NamedTuple):
    """All that a console needs to carry on another's alerts. The texts are JSON."""

    position: int
    """The last change that the monitors have seen."""
    monitors: str
    unsent: str


class Coordinator(Protocol):
    """The consoles' meeting place in a shared store. Coroutines raise `StoreError` on failure."""

    async def changes(self, after: int | None) -> ChangePage:
        """The next changes, whichever console stored them. None gives only the newest position."""

    async def trim_changes(self, position: int, seconds: float) -> None:
        """Delete the changes up to `position` that are older than `seconds`."""

    async def put_statuses(self, statuses: Sequence[Status]) -> None:
        """Keep the latest status of each process."""

    async def statuses(self, seconds: float) -> Collection[Status]:
        """The statuses that arrived in the last `seconds`."""

    async def sign_ins(self, ended: Mapping[str, int], known_revision: int | None) -> SignIns:
        """Add these ended sessions, and read what all consoles have."""

    async def alert_lease(self) -> AlertLease: ...

    async def take_alert_lease(self, holder: str, seen: AlertLease) -> AlertCheckpoint | None:
        """Take the lease if it is still as `seen`, and return the last checkpoint."""

    async def save_alerts(self, holder: str, checkpoint: AlertCheckpoint) -> bool:
        """Save a checkpoint, which renews the lease. False if `holder` has lost it."""

    async def release_alert_lease(self, holder: str) -> None: ...
