"""OpenTelemetry export: a span for each exchange, and a log event for each score that fired.

A console exports what it has itself just added to the store. The store takes each event and each
report once, so neither a repeated message nor a second console exports anything twice.
"""

import time
from collections.abc import Sequence

from gateway.console.live_state import LiveState
from gateway.console.store import EventChange
from gateway.console.telemetry.batching import Batcher
from gateway.console.telemetry.records import Evaluation, ExchangeSpan, evaluations_of, span_of
from gateway.policy.otlp import OtlpSettings

FLUSH_TIMEOUT = 1.0
"""Seconds that a stop waits for the collector."""


class Telemetry:
    """Turns stored events into spans and log events, and queues them for the collector."""

    def __init__(self, live_state: LiveState) -> None:
        self._live_state, counts = live_state, live_state.otlp
        self._spans = Batcher[ExchangeSpan](
            "traces", lambda exporter, batch: exporter.send_spans(batch), self._settings, counts
        )
        self._evaluations = Batcher[Evaluation](
            "logs", lambda exporter, batch: exporter.send_evaluations(batch), self._settings, counts
        )
        live_state.on_stored.append(self._on_stored)

    def close(self) -> None:
        """Export what is waiting, for at most `FLUSH_TIMEOUT`."""
        deadline = time.monotonic() + FLUSH_TIMEOUT
        self._spans.finish()
        self._evaluations.finish()
        self._spans.join(deadline)
        self._evaluations.join(deadline)

    def _settings(self) -> OtlpSettings | None:
        return self._live_state.policy.otlp

    def _on_stored(self, changes: Sequence[EventChange]) -> None:
        if (policy := self._live_state.policy).otlp:
            self._spans.put([span_of(change.event) for change in changes if not change.before])
            self._evaluations.put([e for change in changes for e in evaluations_of(change, policy)])
