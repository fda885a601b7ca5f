"""Encodes and sends records with the OpenTelemetry SDK. Only this module needs the `otlp` extra.

Spans are built when their exchange is over, with ids and times that are already fixed, so they go
straight to the SDK's exporters. Its batch processors are not used, since they report no drops.
"""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import requests
from google.protobuf.message import DecodeError
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.logs.export import LogRecordExportResult
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import (
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    Status,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from gateway.console.telemetry.batching import THREAD_NAME, ExportResult
from gateway.console.telemetry.records import Evaluation, ExchangeSpan
from gateway.policy.otlp import OtlpSettings

_SCOPE = InstrumentationScope("scoregate", version("scoregate"))


def _from_another_thread(record: logging.LogRecord) -> bool:
    return not threading.current_thread().name.startswith(THREAD_NAME)


# The exporters' own log lines quote the URL and the collector's answer.
logging.getLogger(OTLPSpanExporter.__module__).addFilter(_from_another_thread)
logging.getLogger(OTLPLogExporter.__module__).addFilter(_from_another_thread)


class _Session(requests.Session):
    """An HTTP session that keeps the last response, which the SDK's exporters do not return."""

    def __init__(self) -> None:
        super().__init__()
        self.trust_env = False  # Proxy variables may well point at Scoregate itself.
        self.last: requests.Response | None = None
        self.untrusted = False
        """The last request failed because of the collector's certificate."""

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        self.last, self.untrusted = None, False
        options["allow_redirects"] = False
        try:
            self.last = super().send(request, **options)
        except requests.exceptions.SSLError as error:
            self.untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            raise
        return self.last


class Exporter:
    """Sends batches to one collector. Each call blocks, and retries for up to `timeout` seconds."""

    def __init__(self, settings: OtlpSettings, timeout: float) -> None:
        self.settings, self._session = settings, _Session()
        base = settings.endpoint.get_secret_value()
        options: dict[str, Any] = {
            "headers": {name: value.get_secret_value() for name, value in settings.headers},
            "timeout": timeout,
            "session": self._session,
        }
        self._spans = OTLPSpanExporter(f"{base}/v1/traces", **options)
        self._logs = OTLPLogExporter(f"{base}/v1/logs", **options)
        service = {"service.name": "scoregate", "service.version": version("scoregate")}
        self._resource = Resource.create(service).merge(OTELResourceDetector().detect())

    def send_spans(self, spans: Sequence[ExchangeSpan]) -> ExportResult:
        result = self._spans.export([self._span(span) for span in spans])
        answer = ExportTraceServiceResponse()
        failure = self._failure(result is SpanExportResult.SUCCESS, answer)
        return ExportResult(failure, answer.partial_success.rejected_spans)

    def send_evaluations(self, evaluations: Sequence[Evaluation]) -> ExportResult:
        result = self._logs.export([self._log(evaluation) for evaluation in evaluations])
        answer = ExportLogsServiceResponse()
        failure = self._failure(result is LogRecordExportResult.SUCCESS, answer)
        return ExportResult(failure, answer.partial_success.rejected_log_records)

    def close(self) -> None:
        self._spans.shutdown()
        self._logs.shutdown()

    def _failure(
        self, sent: bool, answer: ExportTraceServiceResponse | ExportLogsServiceResponse
    ) -> str | None:
        """Why the last export failed. If it did not, the collector's reply fills `answer`."""
        response, self._session.last = self._session.last, None
        if self._session.untrusted:
            return "has an untrusted certificate: give its CA in OTEL_EXPORTER_OTLP_CERTIFICATE"
        if response is None:
            return "could not be reached, or did not answer in time"
        if not sent or response.status_code >= 300:  # The SDK takes a redirect for a success.
            return f"answered HTTP {response.status_code}"
        with suppress(DecodeError):  # Some collectors answer in JSON.
            answer.ParseFromString(response.content)
        return None

    def _span(self, span: ExchangeSpan) -> ReadableSpan:
        trace, own, parent = span.ids
        failed = "error.type" in span.attributes
        return ReadableSpan(
            span.name,
            context=_span_context(trace, own),
            parent=_span_context(trace, parent, remote=True) if parent else None,
            resource=self._resource,
            attributes=span.attributes,
            kind=SpanKind.CLIENT,
            status=Status(StatusCode.ERROR if failed else StatusCode.UNSET),
            start_time=span.start,
            end_time=span.end,
            instrumentation_scope=_SCOPE,
        )

    def _log(self, evaluation: Evaluation) -> ReadableLogRecord:
        span = NonRecordingSpan(_span_context(evaluation.ids.trace, evaluation.ids.span))
        record = LogRecord(
            event_name="gen_ai.evaluation.result",
            timestamp=evaluation.time,
            context=set_span_in_context(span, Context()),
            severity_number=SeverityNumber.WARN,
            severity_text="WARN",
            attributes=evaluation.attributes,
        )
        return ReadableLogRecord(record, self._resource, _SCOPE)


def _span_context(trace: int, span: int, remote: bool = False) -> SpanContext:
    return SpanContext(trace, span, remote, TraceFlags(TraceFlags.SAMPLED))
