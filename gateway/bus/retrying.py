"""For loops that have to outlive whatever they talk to."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog

from gateway.bus.database import StoreError
from gateway.bus.transport import BusError

RETRY_PAUSE = 0.5

log = structlog.get_logger()


async def pause(seconds: float, unless: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await unless.wait()


def describe(error: Exception) -> str:
    """Name a failure safely. The message of any other kind of exception could quote traffic."""
    return str(error) if isinstance(error, BusError | StoreError) else type(error).__name__


class Outage:
    """Logs a run of failures briefly: each cause once, and then its end."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._causes: set[str] = set()
        self.error: Exception | None = None
        """The latest failure of the current run."""

    @property
    def ongoing(self) -> bool:
        return bool(self._causes)

    def begin(self, error: Exception) -> None:
        self.error, cause = error, describe(error)
        if cause not in self._causes:
            log.warning("interrupted, will retry", task=self._task, cause=cause)
        self._causes.add(cause)

    def end(self) -> None:
        if self.ongoing:
            log.info("resumed", task=self._task)
        self._causes.clear()
        self.error = None

    @asynccontextmanager
    async def attempt(self, stopping: asyncio.Event) -> AsyncIterator[None]:
        """Swallow a failure of the block, and pause before the caller's next try."""
        try:
            yield
        except Exception as error:
            self.begin(error)
            await pause(RETRY_PAUSE, stopping)
        else:
            self.end()
