"""Being asked to stop: gently at first, or at once."""

import asyncio
import signal
from collections.abc import Awaitable


class Stopping:
    def __init__(self) -> None:
        self.asked = asyncio.Event()
        self.hurried = asyncio.Event()
        self._terminated = False
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self.hurry)
        loop.add_signal_handler(signal.SIGTERM, self._terminate)

    def hurry(self) -> None:
        self.asked.set()
        self.hurried.set()

    def _terminate(self) -> None:
        # Signals are counted apart from `asked`: systemd signals a parent and its children alike.
        if self._terminated:
            self.hurried.set()
        self._terminated = True
        self.asked.set()


async def first_of(*awaitables: Awaitable[object]) -> None:
    """The others are cancelled."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        task.result()
