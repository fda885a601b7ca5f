"""An OTLP receiver on loopback, which decodes what it gets with `opentelemetry-proto`."""

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.webhook import Receiver


def attributes(record):
    return {pair.key: _value(pair.value) for pair in record.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(each) for each in value.array_value.values]
    return getattr(value, kind)


class Collector(Receiver):
    def _bodies(self, path):
        return [got.body for got in list(self.requests) if got.path == path]

    @property
    def resource_spans(self):
        exports = map(ExportTraceServiceRequest.FromString, self._bodies("/v1/traces"))
        return [resource for export in exports for resource in export.resource_spans]

    @property
    def spans(self):
        return [s for r in self.resource_spans for scope in r.scope_spans for s in scope.spans]

    @property
    def logs(self):
        exports = map(ExportLogsServiceRequest.FromString, self._bodies("/v1/logs"))
        resources = (resource for export in exports for resource in export.resource_logs)
        return [log for r in resources for scope in r.scope_logs for log in scope.log_records]
