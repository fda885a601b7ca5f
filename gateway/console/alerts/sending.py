"""Delivery to one destination, in order. No error quotes its URL or what it answered."""

import asyncio
import time
from collections import deque
from typing import NamedTuple

import aiohttp
import structlog

from gateway.bus.retrying import pause
from gateway.console.alerts.messages import Alert, Destination
from gateway.console.live_state import AlertCounts
from gateway.core.backoff import backoff, retry_after

MAX_BACKLOG = 1000
TIMEOUT = 15.0
BACKOFF = 1.0
MAX_BACKOFF = 300.0
PATIENCE = 3600.0
"""Seconds after which an alert that fails again is given up."""
REFUSALS = 3
"""Attempts at an alert that the receiver objects to, since others wait behind it."""

log = structlog.get_logger()


class _FailedAttempt(NamedTuple):
    """Why a delivery failed, and the seconds that the receiver asked to wait."""

    reason: str
    status: int | None = None
    wait: float = 0

    @property
    def refused(self) -> bool:
        return self.status is not None and self.status < 500 and self.status not in (408, 429)


class Sender:
    """Queues the alerts for one destination, and retries each with backoff."""

    def __init__(self, destination: Destination, counts: AlertCounts, index: int) -> None:
        """Logs name the entry by its `index` in the policy, since the URL can be a credential."""
        self._label = f"alerts[{index}].{destination.kind}"
        self._destination, self._counts = destination, counts
        self._backlog: deque[tuple[Alert, float]] = deque()
        self._current: Alert | None = None
        self._wake, self._finishing = asyncio.Event(), asyncio.Event()

    def put(self, alert: Alert) -> None:
        self._backlog.append((alert, time.monotonic() + PATIENCE))
        if len(self._backlog) > MAX_BACKLOG:
            self._give_up(self._backlog.popleft()[0], "has too many alerts waiting")
        self._wake.set()

    def finish(self) -> None:
        """Try each waiting alert once more, and end."""
        self._finishing.set()
        self._wake.set()

    def unsent(self) -> list[Alert]:
        """The alerts that are neither delivered nor given up, oldest first."""
        return [*filter(None, [self._current]), *(alert for alert, _ in self._backlog)]

    def abandon(self) -> None:
        """Forget the unsent alerts before `run` is cancelled, since another console has them."""
        self._current = None
        self._backlog.clear()

    async def run(self) -> None:
        try:
            # Proxy variables are ignored: they may well point at Scoregate itself.
            async with aiohttp.ClientSession(
                trust_env=False, cookie_jar=aiohttp.DummyCookieJar()
            ) as session:
                while self._backlog or not self._finishing.is_set():
                    if self._backlog:
                        self._current, deadline = self._backlog.popleft()
                        await self._deliver(session, self._current, deadline)
                        self._current = None
                    else:
                        self._wake.clear()
                        await self._wake.wait()
        finally:
            for unsent in self.unsent():
                self._give_up(unsent, "had not answered when Scoregate stopped")

    async def _deliver(self, session: aiohttp.ClientSession, alert: Alert, deadline: float) -> None:
        delays, attempts, refusals = backoff(BACKOFF, MAX_BACKOFF, jitter=0.25), 0, 0
        while failure := await self._attempt(session, alert):
            refusals += failure.refused
            hopeless = failure.status == 410 or refusals == REFUSALS
            if hopeless or self._finishing.is_set() or time.monotonic() > deadline:
                self._give_up(alert, failure.reason)
                return
            cause = self._note_error(failure.reason)
            if (attempts := attempts + 1) == 1:
                log.warning("alert delayed, will retry", id=alert.id, cause=cause)
            await pause(max(next(delays), min(failure.wait, PATIENCE)), self._finishing)
        self._counts.sent[self._destination.kind] += 1
        self._counts.errors.pop(self._destination, None)

    async def _attempt(self, session: aiohttp.ClientSession, alert: Alert) -> _FailedAttempt | None:
        body, headers = self._destination.request(alert)
        url = self._destination.url.get_secret_value()
        try:
            async with (
                asyncio.timeout(TIMEOUT),
                session.post(url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                status, wait = response.status, response.headers.get("Retry-After", "")
        except TimeoutError:
            return _FailedAttempt(f"gave no answer in {TIMEOUT:g} s")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return _FailedAttempt(f"could not be reached: {type(error).__name__}")
        if 200 <= status < 300:
            return None
        hint = ", and redirects are not followed" if 300 <= status < 400 else ""
        return _FailedAttempt(f"answered HTTP {status}{hint}", status, retry_after(wait))

    def _give_up(self, alert: Alert, reason: str) -> None:
        self._counts.failed[self._destination.kind] += 1
        cause = self._note_error(reason)
        log.error("alert not delivered", id=alert.id, type=alert.type, cause=cause)

    def _note_error(self, reason: str) -> str:
        """Keep the reason for the status, and return its wording for the log."""
        self._counts.errors.pop(self._destination, None)
        self._counts.errors[self._destination] = reason
        return f"{self._label} {reason}"
