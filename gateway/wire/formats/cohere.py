"""Cohere's chat API, versions 1 and 2."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gateway.core.conversation import Role
from gateway.core.limits import Limits
from gateway.core.reply import Channel
from gateway.wire.answer import after_text
from gateway.wire.content import DerivedField, FrameContent, Source, Text, extra_if
from gateway.wire.document import Object, Path, child, children, index, numbers_only, string
from gateway.wire.formats.base import (
    Format,
    Route,
    named_event,
    names_json,
    new_request,
    one_or_many,
)
from gateway.wire.formats.openai_logprobs import LogprobReader
from gateway.wire.framing.base import Framing, Message
from gateway.wire.framing.ndjson import Ndjson
from gateway.wire.framing.sse import Sse
from gateway.wire.request import OPAQUE, Request

_ECHO = Source("echo", kind="echo")
_DOCUMENTS = Source("documents", "tool_result", kind="extra")

_V1_ROLES: dict[str, Role] = {"SYSTEM": "system", "CHATBOT": "assistant", "TOOL": "tool"}
_SEARCH = Source("search", "tool_call")

_V2_ROLES: dict[str, Role] = {"system": "system", "assistant": "assistant", "tool": "tool"}


type _V1Summary = tuple[str, str]
"""An event's type and its text."""
type _V2Summary = tuple[str, int, bool]
"""An event's type, its block's index, and whether it has text."""


class _Cohere(Format):
    """What the two versions share: tool calls, citations and finish reasons."""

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
        self._call_keys: dict[int, str] = {}
        self._reused = 0

    @classmethod
    def error_body(cls, status: int, code: str, message: str) -> Object:
        return {"message": message}

    def _source(self, key: str, channel: Channel, **traits: Any) -> Source:
        return self._open.get(key) or self._open.setdefault(key, Source(key, channel, **traits))

    def _answer(self) -> Source:
        return self._source("text", "text", json=self.request.structured)

    def _read_call(self, number: int, call: Object, at: Path, key: str, out: FrameContent) -> None:
        """Read a whole tool call or a fragment of one, with its arguments under `key`."""
        own = self._call_keys.setdefault(number, f"tool_calls.{number}")
        if name := string(call, "name"):
            if self._tools.get(number, name) != name:  # Another call at the same index.
                self._end(out, own)
                self._reused += 1
                own = self._call_keys[number] = f"tool_calls.{number}_{self._reused}"
            self._tools[number] = name
        self._end(out, "plan", "tool_plan", "thinking", "text")
        traits: Object = {"tool": self._tools.get(number), "call": own}
        label = Source(f"{own}.name", "tool_call", **traits)
        out.take(call, at, "name", label, whole=True)
        arguments = self._source(own, "tool_call", json=True, **traits)
        out.touch(arguments)
        out.take(call, at, key, arguments)
        out.take_object(call, at, key, arguments)

    def _end(self, out: FrameContent, *keys: str) -> None:
        for key in keys:
            if source := self._open.pop(key, None):
                out.end(source, certain=source.call is not None)

    def _finish(self, reason: str, out: FrameContent) -> None:
        if reason == "ERROR_TOXIC":
            self.refused.add(0)
        if self.streams and reason in ("ERROR", "TIMEOUT"):
            self.errored = True
            return
        self.finished = True
        if not self.finish_in_doubt:
            for source in self._open.values():
                out.end(source)
            self.unknown_fields.pause(out)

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
                out.take_object(cited, cited_at, key, _DOCUMENTS)


class CohereV1(_Cohere):
    """Version 1, whose last event repeats the whole reply and the chat history."""

    routes = (Route("/v1/chat"),)
    line_mark = re.compile(rb'"event_type"\s*:')

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._deltas: dict[str, list[str]] = {"text": [], "plan": []}
        self._finished_texts: set[str] = set()
        self._envelope: Object = {"generation_id": "scoregate"}
        self._kinds_sent: set[str] = set()
        self._text_sent: list[str] = []

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request, opaque = new_request(body, names_json(body, "response_format")), cls.request_opaque
        if body.get("conversation_id"):
            request.hidden_prompt = "the prompt is stored at the provider"
        request.content("system", body, (), "preamble", opaque)
        for turn, at in children(body, (), "chat_history"):
            role = _V1_ROLES.get(string(turn, "role").upper(), "user")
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
            out.take(data, (), "prompt", _ECHO, whole=True)
        elif kind == "stream-end":
            out.one_off = True
            self._finish(string(data, "finish_reason"), out)
            self._keep_envelope(child(data, "response"))
            self._read_state(child(data, "response"), ("response",), out)
            return
        else:
            if kind == "tool-calls-generation":
                self._end(out, *self._open)
            if self.streams and not kind and not data.get("finish_reason"):
                return  # Not a Cohere event, so its strings are joined as unknown ones.
            self._read_state(data, (), out)
        if not kind and (not self.streams or data.get("finish_reason")):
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
            self._read_call(index(delta, "index", 0), delta, at, "parameters", out)

    def _read_state(self, node: Object, at: Path, out: FrameContent) -> None:
        """Read a buffered reply, or an event that has some of its fields, each of them whole."""
        if text := string(node, "text"):
            self._finished_texts.update(map("".join, self._deltas.values()))
            self._read_whole_text(node, at, "text", text in self._finished_texts, out)
            self._finished_texts.add(text)
        self._read_whole_calls(node, at, out, in_history=False)
        for citation, citation_at in children(node, at, "citations"):
            self._read_citation(citation, citation_at, "text", out)
        for query, query_at in children(node, at, "search_queries"):
            text = string(query, "text")
            source = replace(_SEARCH, kind=extra_if(text in self._finished_texts))
            out.take(query, query_at, "text", source, whole=True)
            self._finished_texts.add(text)
        for result, result_at in children(node, at, "search_results"):
            out.sweep(result, result_at, self.opaque, _SEARCH)
        out.take_object(node, at, "documents", _DOCUMENTS)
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
        """Read `chat_history`. A turn that the app sent is an echo; a stored one is not."""
        sent = {text.text for said in self.request.said for text in said.texts}
        earlier = FrameContent()
        turns = list(children(node, at, "chat_history"))
        for turn, turn_at in turns:
            if string(turn, "role").upper() in ("USER", "SYSTEM"):
                out.sweep(turn, turn_at, self.opaque, _ECHO)
                continue
            into = out if turn is turns[-1][0] else earlier
            self._read_whole_text(turn, turn_at, "message", True, into)
            self._read_whole_calls(turn, turn_at, into, in_history=True)
            for result, result_at in children(turn, turn_at, "tool_results"):
                call = child(result, "call")
                found = replace(_DOCUMENTS, tool=string(call, "name") or None)
                asked = replace(found, channel="tool_call")
                earlier.take_object(call, (*result_at, "call"), "parameters", asked)
                earlier.take_object(result, result_at, "outputs", found)
        for item in earlier.items:
            assert type(item) is Text
            echo = replace(_ECHO, json=item.source.json)
            out.items.append(item._replace(source=echo) if item.text in sent else item)

    def summarise(self, data: Object, event: str | None) -> _V1Summary:
        return string(data, "event_type"), string(data, "text")

    def sent(self, summary: _V1Summary) -> None:
        kind, text = summary
        self._kinds_sent.add(kind)
        if kind == "text-generation":
            self._text_sent.append(text)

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
        if "stream-end" in self._kinds_sent and not self.finish_in_doubt:
            return []
        opening = _v1_event("stream-start", generation_id=self._envelope["generation_id"])
        return [
            *([] if "stream-start" in self._kinds_sent else [opening]),
            _v1_event("text-generation", text=notice),
            _v1_event("stream-end", finish_reason=reason, response=response),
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


def _v1_event(kind: str, **fields: object) -> Message:
    return Message({"is_finished": kind == "stream-end", "event_type": kind, **fields})


class CohereV2(_Cohere):
    """Version 2, which streams content blocks."""

    routes = (Route("/v2/chat"),)

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._tokens = LogprobReader(Source("text", json=request.structured))
        self._id = ""
        self._usage: Object = {}
        self._kinds_sent: set[str] = set()
        self._text_sent = False
        self._open_block: int | None = None
        self._next_block = 0

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request = new_request(body, names_json(body, "response_format"))
        opaque = cls.request_opaque
        tools: dict[str, str] = {}
        for message, at in children(body, (), "messages"):
            role = _V2_ROLES.get(string(message, "role"), "user")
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
        if entries := [entry for entry, _ in one_or_many(data, (), "logprobs")]:
            del data["logprobs"]
            spelled = "".join(string(entry, "text") for entry in entries)
            self._tokens.read(spelled, (), ("logprobs",), out)
        if kind == "debug":
            out.take(data, (), "prompt", _ECHO, whole=True)
        out.one_off = kind in ("message-start", "citation-start", "message-end")
        # Text outlasts its block, because a client joins the next block onto it.
        if kind == "content-end":
            self._end(out, "thinking")
        elif kind == "content-start":
            self._end(out, "tool_plan")
        elif kind == "tool-call-start":
            self._tokens.end(out)
        elif kind == "tool-call-end":
            self._end(out, self._call_keys.get(position, ""))
        elif kind == "message-end" or not self.streams:
            self._finish(string(node, "finish_reason"), out)
            if self.finished and not self.finish_in_doubt:
                self._tokens.end(out)

    def _read_message(self, message: Object, at: Path, position: int, out: FrameContent) -> None:
        if message.get("tool_plan"):
            self._end(out, "text")
            out.take(message, at, "tool_plan", self._source("tool_plan", "reasoning"))
        for block, block_at in one_or_many(message, at, "content"):
            if block.get("text"):
                self._end(out, "tool_plan", "thinking")
            elif block.get("thinking") or block.get("type", "text") != "text":
                self._end(out, "text")
            if block.get("thinking"):
                out.take(block, block_at, "thinking", self._source("thinking", "reasoning"))
            if block.get("text"):
                out.take(block, block_at, "text", self._answer())
        for offset, (call, call_at) in enumerate(one_or_many(message, at, "tool_calls")):
            function = child(call, "function")
            number = position + offset
            self._read_call(number, function, (*call_at, "function"), "arguments", out)
        for citation, citation_at in one_or_many(message, at, "citations"):
            of_reasoning = citation.get("type") in ("PLAN", "THINKING_CONTENT")
            self._read_citation(citation, citation_at, "reasoning" if of_reasoning else "text", out)

    def summarise(self, data: Object, event: str | None) -> _V2Summary:
        block = child(child(child(data, "delta"), "message"), "content")
        kind = string(data, "type") or event or ""
        return kind, index(data, "index", 0), bool(block.get("text"))

    def sent(self, summary: _V2Summary) -> None:
        kind, position, has_text = summary
        self._kinds_sent.add(kind)
        self._text_sent |= has_text
        if kind.startswith("content-"):
            self._open_block = None if kind == "content-end" else position
            self._next_block = max(self._next_block, position + 1)

    def filtered(self, notice: str) -> Sequence[Message]:
        if not self.streams:
            message = {"role": "assistant", "content": [{"type": "text", "text": notice}]}
            reply = {"id": self._id or "scoregate", "message": message, "finish_reason": "ERROR"}
            return [Message(reply | {"usage": self._usage})]
        position, text = self._next_block, after_text(notice, self._text_sent)
        opening = {"message": {"content": {"type": "text", "text": ""}}}
        delta = {"message": {"content": {"text": text}}}
        block = [
            named_event("content-start", index=position, delta=opening),
            named_event("content-delta", index=position, delta=delta),
            named_event("content-end", index=position),
        ]
        return self._ending(block if notice else [], notice)

    def failed(self, code: str, message: str) -> Sequence[Message]:
        return self._ending([], message)

    def _ending(self, block: list[Message], error: str) -> list[Message]:
        if "message-end" in self._kinds_sent and not self.finish_in_doubt:
            return [Message(last=True)]
        events = []
        if "message-start" not in self._kinds_sent:
            opening = {"message": {"role": "assistant"}}
            events.append(named_event("message-start", id=self._id or "scoregate", delta=opening))
        if self._open_block is not None:
            events.append(named_event("content-end", index=self._open_block))
        closing = {"finish_reason": "ERROR", "error": error, "usage": self._usage}
        return [*events, *block, named_event("message-end", delta=closing), Message(last=True)]
