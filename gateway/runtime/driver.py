"""The one loop that runs the engine, for the proxy and for every other user of it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Protocol

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.core.work import Stop
from gateway.engine.events import Input, Output, Record, ScoreRequest, ScoreResult, Transfer
from gateway.engine.offline import OfflineScan
from gateway.policy.policy import Policy, Rule
from gateway.scorers.base import Failure
from gateway.scorers.running import run

type Scoring = asyncio.Future[Sequence[Score]]


class Engine(Protocol):
    """An `Exchange`, or an `OfflineScan`."""

    def receive(self, event: Input) -> None: ...
    def next_output(self) -> Output | Stop: ...


class Driver:
    """Carries out the outputs that need no connection, and hands on those that do."""

    def __init__(
        self,
        engine: Engine,
        score: Callable[[ScoreRequest], Awaitable[Sequence[Score]]],
        record: Callable[[Record], None] = lambda record: None,
    ) -> None:
        self._engine, self._score, self._record = engine, score, record
        self.stop = Stop.PAUSE
        """Why `transfers` last ended."""
        self.scoring: set[Scoring] = set()
        """The score requests under way. Call `transfers` again when one is done."""

    def transfers(self) -> Iterator[Transfer]:
        """Run the engine until it stops, and yield what it has for the client or the upstream."""
        while not isinstance(output := self._engine.next_output(), Stop):
            if isinstance(output, Record):
                self._record(output)
            elif isinstance(output, ScoreRequest):
                self.scoring.add(task := asyncio.ensure_future(self._score(output)))
                task.add_done_callback(partial(self._answer, output))
            else:
                yield output
        self.stop = output

    async def finish(self) -> None:
        """Run an engine that has no connection, or no longer has one, to its end."""
        while True:
            for _ in self.transfers():
                pass
            if self.stop is Stop.DONE:
                return
            if self.stop is Stop.INPUT and self.scoring:
                await asyncio.wait(self.scoring, return_when=asyncio.FIRST_COMPLETED)
            else:
                await asyncio.sleep(0)

    def cancel_scoring(self) -> None:
        """Fail the score requests under way, so that the engine can finish."""
        for task in self.scoring:
            task.cancel()

    def _answer(self, request: ScoreRequest, task: Scoring) -> None:
        self.scoring.discard(task)
        error = Failure("the gateway shut down") if task.cancelled() else task.exception()
        scores = [request.configured.failure(error)] if error else task.result()
        self._engine.receive(ScoreResult(request, scores))


async def scan_reply(
    policy: Policy, reply: Reply, rules: Sequence[Rule] | None = None
) -> OfflineScan:
    """Score a reply with no proxy and no bus.

    By default every rule on replies sees it, whatever its `sample`, `apps`, `models` and `wait`.
    """
    if rules is None:
        rules = [rule for rule in policy.rules if rule.on_reply]
    scan = OfflineScan(policy, rules, reply)
    driver = Driver(scan, lambda request: run(request.configured, request.reply))
    try:
        await driver.finish()
    finally:
        driver.cancel_scoring()
    return scan
