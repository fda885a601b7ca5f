"""Exchanges whose response is over, and whose scoring is still to finish."""

import asyncio

from gateway.runtime.driver import Driver

_POLL_SECONDS = 0.01
_LAST_SECONDS = 1


class Background:
    """Runs each such exchange to its event."""

    def __init__(self) -> None:
        self._finishing: dict[asyncio.Task[None], Driver] = {}

    def finish(self, driver: Driver) -> None:
        task = asyncio.create_task(driver.finish())
        self._finishing[task] = driver
        task.add_done_callback(self._finishing.pop)

    async def wind_down(self, seconds: float) -> None:
        """Scorers that are still running after `seconds` fail, so that their events are kept."""
        if self._finishing:
            await asyncio.wait(self._finishing, timeout=seconds)
        while scoring := [driver for driver in self._finishing.values() if driver.scoring]:
            for driver in scoring:
                driver.cancel_scoring()
            await asyncio.sleep(_POLL_SECONDS)
        if self._finishing:
            await asyncio.wait(self._finishing, timeout=_LAST_SECONDS)
