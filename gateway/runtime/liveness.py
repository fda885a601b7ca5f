"""Tells whether the event loop that carries traffic still runs, for `/livez`."""

import asyncio
import time
from contextlib import suppress

STUCK_AFTER = 30.0
"""Seconds without an answer after which a loop counts as stuck, and not as busy."""


class LoopWatchdog:
    """Pings an event loop from another thread, with one ping under way at a time."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._pinged: float | None = None

    @property
    def stuck(self) -> bool:
        pinged = self._pinged
        return pinged is not None and time.monotonic() - pinged > STUCK_AFTER

    def watch_running_loop(self) -> None:
        """Watch the caller's loop, if it has one."""
        with suppress(RuntimeError):
            self._loop = asyncio.get_running_loop()

    def ping(self) -> None:
        if self._loop and self._pinged is None:
            self._pinged = time.monotonic()
            try:
                self._loop.call_soon_threadsafe(self._answer)
            except RuntimeError:  # The loop has closed, so the process is on its way out.
                self._answer()

    def _answer(self) -> None:
        self._pinged = None
