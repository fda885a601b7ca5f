"""Signals that shut a process down, gracefully or at once."""

import asyncio
import signal
from collections.abc import Awaitable


class Shutdown:
    """A first SIGTERM sets `requested`. A second, or SIGINT, sets `forced` as well."""

    def __init__(self) -> None:
        self.requested = asyncio.Event()
        self.forced = asyncio.Event()
        self._terminated = False
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self.force)
        loop.add_signal_handler(signal.SIGTERM, self._terminate)

    def force(self) -> None:
        self.requested.set()
        self.forced.set()

    def _terminate(self) -> None:
        # Counted apart from `requested`, since systemd signals a parent and its children alike.
        if self._terminated:
            self.forced.set()
        self._terminated = True
        self.requested.set()


async def first_of(*awaitables: Awaitable[object]) -> None:
    """Wait for the first of these to finish, and cancel the others."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        task.result()
