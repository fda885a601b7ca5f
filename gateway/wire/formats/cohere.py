"""Cohere chat, version 2."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from gateway.core.conversation import Role
from gateway.wire.answer import after_text
from gateway.wire.content import FrameContent, Source
from gateway.wire.document import Object, Path, child, children, index, numbers_only, string
from gateway.wire.formats.base import Route
from gateway.wire.formats.cohere_base import ECHO, Cohere
from gateway.wire.formats.openai_logprobs import Tokens
from gateway.wire.framing.base import Message
from gateway.wire.request import Request

_ROLES: dict[str, Role] = {"system": "system", "assistant": "assistant", "tool": "tool"}


class _Step(NamedTuple):
    kind: str
    position: int
    has_text: bool


class CohereV2(Cohere):
    routes: ClassVar[tuple[Route, ...]] = (Route("/v2/chat"),)

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._tokens = Tokens(Source("text", json=request.structured))
        self._id = ""
        self._usage: Object = {}
        self._kinds_sent: set[str] = set()
        self._text_sent = False
        self._open_block: int | None = None
        self._next_block = 0

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request = cls._new_request(body)
        opaque = cls.request_opaque
        tools: dict[str, str] = {}
        for message, at in children(body, (), "messages"):
            role = _ROLES.get(string(message, "role"), "user")
            tool = tools.get(string(message, "tool_call_id"))
            request.content(role, message, at, "tool_plan", opaque, channel="reasoning")
            for block, block_at in children(message, at, "content"):
                request.content(role, block, block_at, "thinking", opaque, channel="reasoning")
                if document := child(block, "document"):
                    document_at = (*block_at, "document")
                    request.data(role, document, document_at, "data", "tool_result", tool)
            for call, call_at in children(message, at, "tool_calls"):
                function = child(call, "function")
                name = tools[string(call, "id")] = string(function, "name")
                request.data(role, function, (*call_at, "function"), "arguments", "tool_call", name)
            request.sweep(role, message, at, opaque, tool=tool if role == "tool" else None)
        request.data("tool", body, (), "documents", "tool_result", None)
        return request

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        self._id = self._id or string(data, "id")
        node, at = (child(data, "delta"), ("delta",)) if self.streams else (data, ())
        kind, position = string(data, "type") or event, index(data, "index", 0)
        self._usage = numbers_only(node.get("usage")) or self._usage
        self._read_message(child(node, "message"), (*at, "message"), position, out)
        if entries := [entry for entry, _ in _objects(data, (), "logprobs")]:
            del data["logprobs"]
            spelled = "".join(string(entry, "text") for entry in entries)
            self._tokens.read(spelled, (), ("logprobs",), out)
        if kind == "debug":
            out.take(data, (), "prompt", ECHO, whole=True)
        if self.streams:
            self._strays.read(data, (), out)
        # Text outlasts its block, because a client joins the next block onto it.
        if kind == "content-end":
            self._end(out, "thinking")
        elif kind == "content-start":
            self._end(out, "tool_plan")
        elif kind == "tool-call-start":
            self._end(out, "tool_plan", "thinking", "text")
            self._tokens.end(out)
        elif kind == "tool-call-end":
            self._end(out, f"tool_calls.{position}")
        elif kind == "message-end" or not self.streams:
            self._finish(string(node, "finish_reason"), out)
            if self.finished:
                self._tokens.end(out)

    def _read_message(self, message: Object, at: Path, position: int, out: FrameContent) -> None:
        if message.get("tool_plan"):
            out.take(message, at, "tool_plan", self._source("tool_plan", "reasoning"))
        for block, block_at in _objects(message, at, "content"):
            if block.get("thinking"):
                out.take(block, block_at, "thinking", self._source("thinking", "reasoning"))
            if block.get("text"):
                out.take(block, block_at, "text", self._answer())
        for offset, (call, call_at) in enumerate(_objects(message, at, "tool_calls")):
            function = child(call, "function")
            number = position + offset
            self._read_call(number, function, (*call_at, "function"), "arguments", out)
        for citation, citation_at in _objects(message, at, "citations"):
            of_reasoning = citation.get("type") in ("PLAN", "THINKING_CONTENT")
            self._read_citation(citation, citation_at, "reasoning" if of_reasoning else "text", out)

    def summarise(self, data: Object, event: str | None) -> _Step:
        block = child(child(child(data, "delta"), "message"), "content")
        kind = string(data, "type") or event or ""
        return _Step(kind, index(data, "index", 0), bool(block.get("text")))

    def sent(self, summary: _Step) -> None:
        self._kinds_sent.add(summary.kind)
        self._text_sent |= summary.has_text
        if summary.kind.startswith("content-"):
            self._open_block = None if summary.kind == "content-end" else summary.position
            self._next_block = max(self._next_block, summary.position + 1)

    def filtered(self, notice: str) -> Sequence[Message]:
        if not self.streams:
            message = {"role": "assistant", "content": [{"type": "text", "text": notice}]}
            reply = {"id": self._id or "scoregate", "message": message, "finish_reason": "ERROR"}
            return [Message(reply | {"usage": self._usage})]
        position, text = self._next_block, after_text(notice, self._text_sent)
        opening = {"message": {"content": {"type": "text", "text": ""}}}
        block = [
            _event("content-start", index=position, delta=opening),
            _event("content-delta", index=position, delta={"message": {"content": {"text": text}}}),
            _event("content-end", index=position),
        ]
        return self._ending(block if notice else [], notice)

    def failed(self, code: str, message: str) -> Sequence[Message]:
        return self._ending([], message)

    def _ending(self, block: list[Message], error: str) -> list[Message]:
        if "message-end" in self._kinds_sent:
            return [Message(last=True)]
        events = []
        if "message-start" not in self._kinds_sent:
            opening = {"message": {"role": "assistant"}}
            events.append(_event("message-start", id=self._id or "scoregate", delta=opening))
        if self._open_block is not None:
            events.append(_event("content-end", index=self._open_block))
        closing = {"finish_reason": "ERROR", "error": error, "usage": self._usage}
        return [*events, *block, _event("message-end", delta=closing), Message(last=True)]


def _objects(node: Object, at: Path, key: str) -> list[tuple[Object, Path]]:
    """Where a buffered reply has a list, an event has one of its members."""
    single = child(node, key)
    return [(single, (*at, key))] if single else list(children(node, at, key))


def _event(kind: str, **fields: object) -> Message:
    return Message({"type": kind, **fields}, kind)
