"""A bounded queue of one signal's records, and the thread that exports it in batches."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import structlog

from gateway.console.live_state import ExportCounts
from gateway.policy.otlp import OtlpSettings

if TYPE_CHECKING:
    from gateway.console.telemetry.sdk import Exporter

MAX_QUEUED = 10_000
BATCH = 500
LINGER = 0.5
"""Seconds for which a batch that is not full waits for more records."""
TIMEOUT = 10.0
"""Seconds for one batch, its retries included."""
THREAD_NAME = "scoregate-otlp"

log = structlog.get_logger()


class ExportResult(NamedTuple):
    """Why a whole batch failed, or else how many of its records the collector rejected."""

    failure: str | None
    rejected: int = 0


class Batcher[T]:
    """Queues records and exports them in order. Each ends up counted as exported or dropped."""

    def __init__(
        self,
        signal: str,
        send: Callable[["Exporter", Sequence[T]], ExportResult],
        settings: Callable[[], OtlpSettings | None],
        counts: ExportCounts,
    ) -> None:
        """`settings` is asked before each batch, so that waiting records follow a reload."""
        self._signal, self._send, self._settings, self._counts = signal, send, settings, counts
        self._changed = threading.Condition()
        self._queue: deque[T] = deque()
        self._in_flight = 0
        self._finishing = False
        self._exporter: Exporter | None = None
        self._last_cause: str | None = None
        # A daemon, so that a request to a collector that hangs cannot keep the process alive.
        self._thread = threading.Thread(
            target=self._run, name=f"{THREAD_NAME}-{signal}", daemon=True
        )

    def put(self, records: Iterable[T]) -> None:
        """Queue records without waiting. Those for which there is no room are dropped."""
        with self._changed:
            for record in records:
                if len(self._queue) < MAX_QUEUED:
                    self._queue.append(record)
                else:
                    self._counts.dropped[self._signal, "queue_full"] += 1
            self._changed.notify()
        if self._thread.ident is None:
            self._thread.start()

    def finish(self) -> None:
        """Have the thread export what is waiting without lingering, and end."""
        with self._changed:
            self._finishing = True
            self._changed.notify()

    def join(self, deadline: float) -> None:
        """Wait for `finish` until this time on the monotonic clock, and give up what is left."""
        if self._thread.is_alive():
            self._thread.join(max(0, deadline - time.monotonic()))
        with self._changed:
            left = len(self._queue) + self._in_flight
            self._queue.clear()
        if left:
            cause = "the collector had not answered when Scoregate stopped"
            log.error("telemetry dropped", signal=self._signal, count=left, cause=cause)

    def _run(self) -> None:
        while batch := self._next_batch():
            try:
                result = self._export(batch)
            except Exception as error:  # Its message could quote the URL or a header.
                result = ExportResult(f"was not called, because of {type(error).__name__}")
            self._count(len(batch), result)
        if self._exporter:
            self._exporter.close()

    def _next_batch(self) -> list[T]:
        """Wait for records. An empty batch means that the queue has finished."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._finishing)
            self._changed.wait_for(lambda: len(self._queue) >= BATCH or self._finishing, LINGER)
            self._in_flight = min(BATCH, len(self._queue))
            return [self._queue.popleft() for _ in range(self._in_flight)]

    def _export(self, batch: Sequence[T]) -> ExportResult:
        if (settings := self._settings()) is None:
            return ExportResult("was removed from the policy")
        if self._exporter is None or self._exporter.settings != settings:
            from gateway.console.telemetry.sdk import Exporter

            old, self._exporter = self._exporter, Exporter(settings, TIMEOUT)
            if old:
                old.close()
        return self._send(self._exporter, batch)

    def _count(self, size: int, result: ExportResult) -> None:
        lost = size if result.failure else min(size, max(0, result.rejected))
        with self._changed:
            self._in_flight = 0
            self._counts.exported[self._signal] += size - lost
            self._counts.dropped[self._signal, "failed" if result.failure else "rejected"] += lost
        cause = f"the collector {result.failure or 'rejected some records'}" if lost else None
        if cause and cause != self._last_cause:
            log.error("telemetry dropped", signal=self._signal, count=lost, cause=cause)
        elif self._last_cause and not cause:
            log.info("resumed", task=f"exporting {self._signal}")
        self._last_cause = cause
