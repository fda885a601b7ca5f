"""Cohere chat, version 1."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

from gateway.core.conversation import Role
from gateway.core.limits import Limits
from gateway.wire.answer import after_text
from gateway.wire.content import FrameContent, Source, Text, extra_if
from gateway.wire.document import Object, Path, child, children, index, numbers_only, string
from gateway.wire.formats.base import Route
from gateway.wire.formats.cohere_base import ECHO, FOUND, Cohere
from gateway.wire.framing.base import Framing, Message
from gateway.wire.framing.ndjson import Ndjson
from gateway.wire.framing.sse import Sse
from gateway.wire.request import Request

_ROLES: dict[str, Role] = {"SYSTEM": "system", "CHATBOT": "assistant", "TOOL": "tool"}
_SEARCH = Source("search", "tool_call")


class _Step(NamedTuple):
    kind: str
    text: str


class CohereV1(Cohere):
    routes: ClassVar[tuple[Route, ...]] = (Route("/v1/chat"),)

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._deltas: dict[str, list[str]] = {"text": [], "plan": []}
        self._told: set[str] = set()
        self._envelope: Object = {"generation_id": "scoregate"}
        self._kinds_sent: set[str] = set()
        self._text_sent: list[str] = []

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request, opaque = cls._new_request(body), cls.request_opaque
        if body.get("conversation_id"):
            request.hidden_prompt = "the prompt is stored at the provider"
        request.content("system", body, (), "preamble", opaque)
        for turn, at in children(body, (), "chat_history"):
            role = _ROLES.get(string(turn, "role").upper(), "user")
            for call, call_at in children(turn, at, "tool_calls"):
                request.data(role, call, call_at, "parameters", "tool_call", string(call, "name"))
            _read_tool_results(request, turn, at)
            request.sweep(role, turn, at, opaque)
        _read_tool_results(request, body, ())
        request.data("tool", body, (), "documents", "tool_result", None)
        request.content("user", body, (), "message", opaque)
        return request

    @classmethod
    def framing(cls, request: Request, content_type: str, limits: Limits) -> Framing:
        if "event-stream" in content_type:
            return Sse(limits)
        in_lines = "stream+json" in content_type or "ndjson" in content_type
        if in_lines or (request.stream and "json" not in content_type):
            return Ndjson(limits)
        return super().framing(request, content_type, limits)

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        kind = string(data, "event_type") if self.streams else ""
        self._keep_envelope(data)
        if kind == "text-generation":
            self._end(out, *(key for key in self._open if key != "text"))
            self._read_delta(data, (), self._answer(), out)
        elif kind == "tool-calls-chunk":
            self._read_chunk(data, out)
        elif kind == "debug":
            out.take(data, (), "prompt", ECHO, whole=True)
        elif kind == "stream-end":
            self._finish(string(data, "finish_reason"), out)
            self._keep_envelope(child(data, "response"))
            self._read_state(child(data, "response"), ("response",), out)
            return
        else:
            if kind == "tool-calls-generation":
                self._end(out, *self._open)
            self._read_state(data, (), out)
        if self.streams:
            self._strays.read(data, (), out)
        else:
            self._finish(string(data, "finish_reason"), out)

    def _keep_envelope(self, node: Object) -> None:
        for key in ("generation_id", "response_id"):
            if string(node, key):
                self._envelope[key] = node[key]
        if billed := numbers_only(child(node, "meta").get("billed_units")):
            self._envelope["meta"] = {"billed_units": billed}

    def _read_delta(self, node: Object, at: Path, source: Source, out: FrameContent) -> None:
        self._deltas[source.key].append(string(node, "text"))
        out.take(node, at, "text", source)

    def _read_chunk(self, data: Object, out: FrameContent) -> None:
        delta, at = child(data, "tool_call_delta"), ("tool_call_delta",)
        for node, node_at in ((data, ()), (delta, at)):
            if node.get("text"):  # The plan is a buffered reply's `text`, so it has that channel.
                plan = self._source("plan", "text", json=self.request.structured)
                self._read_delta(node, node_at, plan, out)
        if delta.get("name") or delta.get("parameters"):
            self._end(out, "plan")
            if type(delta.get("index")) is float and delta["index"].is_integer():
                delta["index"] = int(delta["index"])
            self._read_call(index(delta, "index", 0), delta, at, "parameters", out)

    def _read_state(self, node: Object, at: Path, out: FrameContent) -> None:
        """A buffered reply, or an event that has some of its fields, each of them whole."""
        if text := string(node, "text"):
            self._told.update(map("".join, self._deltas.values()))
            self._read_whole_text(node, at, "text", text in self._told, out)
            self._told.add(text)
        self._read_whole_calls(node, at, out, in_history=False)
        for citation, citation_at in children(node, at, "citations"):
            self._read_citation(citation, citation_at, "text", out)
        for query, query_at in children(node, at, "search_queries"):
            text = string(query, "text")
            out.take(
                query, query_at, "text", replace(_SEARCH, kind=extra_if(text in self._told)), True
            )
            self._told.add(text)
        for result, result_at in children(node, at, "search_results"):
            out.sweep(result, result_at, self.opaque, _SEARCH)
        out.take_object(node, at, "documents", FOUND)
        if node.get("chat_history"):
            self._read_history(node, at, out)

    def _read_whole_text(
        self, node: Object, at: Path, key: str, is_copy: bool, out: FrameContent
    ) -> None:
        source = Source("response.text", json=self.request.structured, kind=extra_if(is_copy))
        out.take(node, at, key, source, whole=True)

    def _read_whole_calls(
        self, node: Object, at: Path, out: FrameContent, in_history: bool
    ) -> None:
        for number, (call, call_at) in enumerate(children(node, at, "tool_calls")):
            name = string(call, "name")
            is_copy = in_history or self._tools.get(number) == name
            if not in_history:
                self._tools[number] = name
            key = f"response.tool_calls.{number}"
            source = Source(key, "tool_call", tool=name or None, call=key, kind=extra_if(is_copy))
            out.take(call, call_at, "name", source, whole=True)
            out.take_object(call, call_at, "parameters", source)

    def _read_history(self, node: Object, at: Path, out: FrameContent) -> None:
        """Earlier turns are echoes if the app sent them. Stored ones are not."""
        sent = {text.text for said in self.request.said for text in said.texts}
        earlier = FrameContent()
        turns = list(children(node, at, "chat_history"))
        for turn, turn_at in turns:
            if string(turn, "role").upper() in ("USER", "SYSTEM"):
                out.sweep(turn, turn_at, self.opaque, ECHO)
                continue
            into = out if turn is turns[-1][0] else earlier
            self._read_whole_text(turn, turn_at, "message", True, into)
            self._read_whole_calls(turn, turn_at, into, in_history=True)
            for result, result_at in children(turn, turn_at, "tool_results"):
                call = child(result, "call")
                found = replace(FOUND, tool=string(call, "name") or None)
                asked = replace(found, channel="tool_call")
                earlier.take_object(call, (*result_at, "call"), "parameters", asked)
                earlier.take_object(result, result_at, "outputs", found)
        for item in earlier.items:
            assert type(item) is Text
            echo = replace(ECHO, json=item.source.json)
            out.items.append(item._replace(source=echo) if item.text in sent else item)

    def summarise(self, data: Object, event: str | None) -> _Step:
        return _Step(string(data, "event_type"), string(data, "text"))

    def sent(self, summary: _Step) -> None:
        self._kinds_sent.add(summary.kind)
        if summary.kind == "text-generation":
            self._text_sent.append(summary.text)

    def filtered(self, notice: str) -> Sequence[Message]:
        return self._ending("ERROR_TOXIC", notice)

    def failed(self, code: str, message: str) -> Sequence[Message]:
        return self._ending("ERROR", message)

    def _ending(self, reason: str, notice: str) -> list[Message]:
        released = "".join(self._text_sent)
        notice = after_text(notice, bool(released))
        response = self._envelope | {"text": released + notice, "finish_reason": reason}
        if not self.streams:
            return [Message(response)]
        if "stream-end" in self._kinds_sent:
            return []
        opening = _event("stream-start", generation_id=self._envelope["generation_id"])
        return [
            *([] if "stream-start" in self._kinds_sent else [opening]),
            _event("text-generation", text=notice),
            _event("stream-end", finish_reason=reason, response=response),
        ]


def _read_tool_results(request: Request, node: Object, at: Path) -> None:
    results = list(children(node, at, "tool_results"))
    # Every call comes before any result, so that each result counts as new.
    for result, result_at in results:
        call = child(result, "call")
        name = string(call, "name")
        request.data("assistant", call, (*result_at, "call"), "parameters", "tool_call", name)
    for result, result_at in results:
        name = string(child(result, "call"), "name")
        request.data("tool", result, result_at, "outputs", "tool_result", name)


def _event(kind: str, **fields: object) -> Message:
    return Message({"is_finished": kind == "stream-end", "event_type": kind, **fields})
