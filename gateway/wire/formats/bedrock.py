"""What Bedrock's two APIs share: paths, errors and guardrail traces."""

import re
from collections.abc import Sequence

from gateway.wire.content import DerivedField, FrameContent, Source
from gateway.wire.document import REMOVE, Object, Path, child
from gateway.wire.formats.base import Format
from gateway.wire.framing.base import Message
from gateway.wire.framing.eventstream import EXCEPTION

TRACE_OPAQUE = frozenset({"type", "action", "confidence", "regex", "appliedGuardrailDetails"})

_MODEL = re.compile(r"/model/(.+)/[\w-]+$")
_ERROR_TYPES = {
    400: "ValidationException",
    403: "AccessDeniedException",
    413: "ValidationException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


class Bedrock(Format):
    """The base of Bedrock's formats, which gives errors their shape."""

    @classmethod
    def error_body(cls, status: int, code: str, message: str) -> Object:
        return {"message": message, "__type": _ERROR_TYPES.get(status, "InternalServerException")}

    def failed(self, code: str, message: str) -> Sequence[Message]:
        # A stream has no event for denied access, and its other errors invite a retry.
        return [Message({"message": message}, f"{EXCEPTION}validationException")]


def model_in(path: str) -> str | None:
    """The model id in a path. It can be an ARN, slashes included."""
    found = _MODEL.search(path)
    return found[1] if found else None


def is_error(event: str | None) -> bool:
    return event is not None and (event.startswith(EXCEPTION) or event.endswith("Exception"))


def read_trace(node: Object, at: Path, key: str, out: FrameContent) -> None:
    """Read a guardrail's trace, which holds the answer as it was before being masked."""
    trace, path = child(child(node, key), "guardrail"), (*at, key, "guardrail")
    if not trace:
        return
    # It quotes the answer in stretches that can part a value, so no edit could be complete.
    out.derived.append(DerivedField(path, REMOVE))
    inputs = {name: trace.pop(name) for name in ("input", "inputAssessment") if name in trace}
    out.sweep(inputs, path, TRACE_OPAQUE, Source("", kind="echo"))
    stretches = trace.get("modelOutput")
    if type(stretches) is list and stretches and all(type(text) is str for text in stretches):
        trace["modelOutput"] = ["".join(stretches)]
    out.sweep(trace, path, TRACE_OPAQUE)
    del node[key]["guardrail"]
