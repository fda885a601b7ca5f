"""One thread for each model, which loads it once and batches the inputs of every job."""

import asyncio
import heapq
import itertools
import threading
import time
from collections.abc import Callable, Hashable, Sequence, Sized
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol

from gateway.scorers.base import Failure
from gateway.scorers.quota import urgent

BATCH_INPUTS = 16
BATCH_TOKENS = 1024
"""Tokens in a batch, padding included. This bounds an urgent job's wait for the running batch."""
_MOST_PADDING = 48
"""The most padding tokens in a batch. On a CPU, padding costs as much as text."""
_RETRY_SECONDS = 30.0
"""The pause after a failed load, so that a backlog of jobs is not a flood of downloads."""


class BatchModel(Protocol):
    """What a `Runner` runs."""

    def infer(self, batch: Sequence[Any]) -> Sequence[Any]:
        """One output for each input."""


class _QueuedInput(NamedTuple):
    """An input that waits for a batch. Urgent ones sort first, and then the oldest."""

    background: bool
    ticket: int
    input: Sized | None
    """None asks for the model itself."""
    result: Future[Any]


class Runner[M: BatchModel]:
    """Runs one model for any event loop, in a daemon thread, so a download never delays exit."""

    def __init__(self, name: str, load: Callable[[], M]) -> None:
        self._name = name
        self._load = load
        self._model: M | None = None
        self._failed: tuple[float, str] | None = None
        self._waiting: list[_QueuedInput] = []
        self._tickets = itertools.count()
        self._arrived = threading.Condition()
        self._thread: threading.Thread | None = None

    async def model(self) -> M:
        """Return the model, loaded and warm. Raises `Failure`."""
        return self._model or (await self.infer([None]))[0]

    async def infer(self, inputs: Sequence[Sized | None]) -> list[Any]:
        """Return an output for each input. Cancelling drops the inputs that have not started."""
        return await asyncio.gather(*map(asyncio.wrap_future, self.submit(inputs)))

    def submit(self, inputs: Sequence[Sized | None]) -> list[Future[Any]]:
        """Queue inputs from any thread. The result for None is the model itself."""
        results: list[Future[Any]] = [Future() for _ in inputs]
        with self._arrived:
            for item, result in zip(inputs, results, strict=True):
                waiting = _QueuedInput(not urgent.get(), next(self._tickets), item, result)
                heapq.heappush(self._waiting, waiting)
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
                self._thread.start()
            self._arrived.notify()
        return results

    def _serve(self) -> None:
        while True:
            self._run(self._next_batch())

    def _run(self, batch: list[_QueuedInput]) -> None:
        try:
            model = self._loaded()
            inputs = [item.input for item in batch if item.input is not None]
            outputs = iter(model.infer(inputs) if inputs else ())
            results = [model if item.input is None else next(outputs) for item in batch]
        except Exception as error:
            reason = f"{self._name} raised {type(error).__name__}"
            for item in batch:
                item.result.set_exception(error if isinstance(error, Failure) else Failure(reason))
        else:
            for item, result in zip(batch, results, strict=True):
                item.result.set_result(result)

    def _next_batch(self) -> list[_QueuedInput]:
        batch: list[_QueuedInput] = []
        longest = used = 0
        with self._arrived:
            while not batch or (self._waiting and len(batch) < BATCH_INPUTS):
                self._arrived.wait_for(lambda: self._waiting)
                item = self._waiting[0]
                size = 0 if item.input is None else len(item.input)
                width = max(longest, size)
                area = width * (len(batch) + 1)
                full = area > BATCH_TOKENS or area - used - size > _MOST_PADDING
                if batch and (full or item.background != batch[0].background):
                    break
                if heapq.heappop(self._waiting).result.set_running_or_notify_cancel():
                    batch.append(item)
                    longest, used = width, used + size
        return batch

    def _loaded(self) -> M:
        if self._model is None:
            if self._failed and time.monotonic() < self._failed[0]:
                raise Failure(self._failed[1])
            try:
                self._model = self._load()
            except Exception as error:
                # No scored text has reached the model yet, so its message is safe to keep.
                detail = f"{type(error).__name__}: {str(error).strip().partition('\n')[0]:.200}"
                reason = f"cannot load {self._name} ({detail})"
                reason = str(error) if isinstance(error, Failure) else reason
                self._failed = (time.monotonic() + _RETRY_SECONDS, reason)
                raise Failure(reason) from None
        return self._model


_runners: dict[Hashable, Runner[Any]] = {}


def shared[M: BatchModel](name: str, model: Callable[..., M], *arguments: Hashable) -> Runner[M]:
    """The process's one runner of `model(*arguments)`, which outlasts a reload of the policy."""
    return _runners.setdefault((model, arguments), Runner(name, lambda: model(*arguments)))
