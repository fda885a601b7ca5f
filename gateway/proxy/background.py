"""Work that an exchange has going on outside its stream."""

import asyncio
from collections.abc import Callable, Coroutine

from gateway.engine.events import Record, ScoreRequest, Stop
from gateway.engine.exchange import Exchange
from gateway.runtime.gateway import Gateway


class Background:
    def __init__(self, gateway: Gateway, record: Callable[[Record], None]) -> None:
        self._gateway, self._record = gateway, record
        self._errands: dict[str, set[asyncio.Task[None]]] = {}
        self._finishing: set[asyncio.Task[None]] = set()

    def start(self, exchange: Exchange, errand: ScoreRequest) -> asyncio.Task[None]:
        own = self._errands.setdefault(exchange.id, set())
        task = _spawn(self._gateway.run_errand(errand), own)
        task.add_done_callback(lambda _: own or self._errands.pop(exchange.id, None))
        return task

    def finish_later(self, exchange: Exchange) -> None:
        """Score what is left of an exchange whose reply is over."""
        _spawn(self._finish(exchange), self._finishing)

    async def wind_down(self, seconds: float) -> None:
        """Errands that are still running after `seconds` fail, so that their events are kept."""
        if self._finishing:
            await asyncio.wait(self._finishing, timeout=seconds)
        while self._errands:
            for task in [task for own in self._errands.values() for task in own]:
                task.cancel()
            await asyncio.sleep(0.01)
        if self._finishing:
            await asyncio.wait(self._finishing, timeout=1)

    async def _finish(self, exchange: Exchange) -> None:
        stop = Stop.PAUSE
        while stop is not Stop.DONE:
            stop = exchange.advance()
            while exchange.steps:
                match exchange.steps.popleft():
                    case Record() as record:
                        self._record(record)
                    case ScoreRequest() as errand:
                        self.start(exchange, errand)
            if stop is Stop.INPUT and (errands := self._errands.get(exchange.id)):
                await asyncio.wait(errands, return_when=asyncio.FIRST_COMPLETED)
            elif stop is not Stop.DONE:
                await asyncio.sleep(0)


def _spawn(work: Coroutine[None, None, None], kept: set[asyncio.Task[None]]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    kept.add(task)
    task.add_done_callback(kept.discard)
    return task
