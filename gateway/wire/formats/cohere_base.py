"""What the two versions of Cohere's chat API share."""

from typing import Any

from gateway.core.reply import Channel
from gateway.wire.content import DerivedField, FrameContent, Source
from gateway.wire.document import Object, Path, child, children, string
from gateway.wire.formats.base import Format
from gateway.wire.request import OPAQUE, Request
from gateway.wire.unknown_fields import UnknownFieldJoiner

ECHO = Source("echo", kind="echo")
FOUND = Source("documents", "tool_result", kind="extra")


class Cohere(Format):
    name = "cohere"
    request_opaque = OPAQUE | {"tool_call_id", "conversation_id", "name", "detail"}
    opaque = frozenset(
        {"id", "type", "event_type", "role", "finish_reason", "api_version"}
        | {"generation_id", "response_id", "document_ids"}
    )

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._open: dict[str, Source] = {}
        self._tools: dict[int, str] = {}
        self._strays = UnknownFieldJoiner(Source("delta"), self.opaque)

    @classmethod
    def error_body(cls, status: int, code: str, message: str) -> Object:
        return {"message": message}

    @staticmethod
    def _new_request(body: Object) -> Request:
        return Request(
            model=string(body, "model") or None,
            stream=bool(body.get("stream")),
            structured=string(child(body, "response_format"), "type").startswith("json"),
        )

    def _source(self, key: str, channel: Channel, **traits: Any) -> Source:
        return self._open.get(key) or self._open.setdefault(key, Source(key, channel, **traits))

    def _answer(self) -> Source:
        return self._source("text", "text", json=self.request.structured)

    def _read_call(self, number: int, call: Object, at: Path, key: str, out: FrameContent) -> None:
        """A whole call or a fragment of one, with its arguments under `key`."""
        if name := string(call, "name"):
            self._tools[number] = name
        traits: Object = {"tool": self._tools.get(number), "call": f"tool_calls.{number}"}
        label = Source(f"tool_calls.{number}.name", "tool_call", **traits)
        out.take(call, at, "name", label, whole=True)
        arguments = self._source(f"tool_calls.{number}", "tool_call", json=True, **traits)
        out.touch(arguments)
        out.take(call, at, key, arguments)
        out.take_object(call, at, key, arguments)

    def _end(self, out: FrameContent, *keys: str) -> None:
        for key in keys:
            if source := self._open.pop(key, None):
                out.end(source)

    def _finish(self, reason: str, out: FrameContent) -> None:
        if reason == "ERROR_TOXIC":
            self.refused.add(0)
        if self.streams and reason in ("ERROR", "TIMEOUT"):
            self.errored = True
            return
        self.finished = True
        self._end(out, *self._open)
        self._strays.end(out)

    def _read_citation(
        self, citation: Object, at: Path, channel: Channel, out: FrameContent
    ) -> None:
        """A citation may quote part of a value, which no scorer would know, so it is emptied."""
        for key, blank in (("text", ""), ("start", 0), ("end", 0)):
            if citation.get(key):
                out.derived.append(DerivedField((*at, key), blank))
        out.take(citation, at, "text", Source("citation", channel, kind="extra"), whole=True)
        for cited, cited_at in children(citation, at, "sources"):
            for key in ("document", "tool_output"):
                out.take_object(cited, cited_at, key, FOUND)
