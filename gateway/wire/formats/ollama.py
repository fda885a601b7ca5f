"""Ollama's own API: chat and generate."""

import re
from abc import abstractmethod
from collections.abc import Sequence

from gateway.core.conversation import Role
from gateway.core.limits import Limits
from gateway.wire.answer import Answer, after_text, part_of, take_any
from gateway.wire.content import DerivedField, FrameContent
from gateway.wire.document import REMOVE, Object, Path, child, children, string
from gateway.wire.formats.base import (
    Format,
    Route,
    new_request,
)
from gateway.wire.framing.base import Framing, Message
from gateway.wire.framing.ndjson import Ndjson
from gateway.wire.framing.whole import Whole
from gateway.wire.media import listed
from gateway.wire.request import OPAQUE, MessageReader, Request

_ROLES: dict[str, Role] = {"system": "system", "assistant": "assistant", "tool": "tool"}


class _Ollama(Format):
    """The base of the two routes, which differ only in where the answer stands."""

    name = "ollama"
    opaque = frozenset(
        {"id", "type", "role", "model", "created_at", "done_reason", "remote_model", "remote_host"}
        | {"image", "images"}
    )
    history_key = "messages"
    request_opaque = OPAQUE | {"images", "name", "tool_name", "tool_call_id", "keep_alive"}
    line_mark = re.compile(rb'"done":\s*false')

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._answer = Answer(0, request.structured)
        self._envelope: Object = {"model": request.model or ""}
        self._text_sent = False

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request = new_request(body, structured=bool(body.get("format")))
        if body.get("context"):
            request.hidden_prompt = "it may be among the token ids in context"
            request.hidden_text = "it holds token ids"
        request.content("system", body, (), "system", cls.request_opaque)
        request.messages(body, (), "messages", cls._read_sent)
        for key in ("prompt", "suffix", "input"):
            request.content("user", body, (), key, cls.request_opaque)
        return request

    @classmethod
    def message_reader(cls, settings: Object, path: str) -> MessageReader | None:
        return cls._read_sent

    @classmethod
    def _read_sent(cls, request: Request, message: Object, at: Path) -> None:
        tools = request.tool_names
        role = _ROLES.get(string(message, "role").lower(), "user")
        for call, call_at in children(message, at, "tool_calls"):
            function, function_at = child(call, "function"), (*call_at, "function")
            # A result that names no call belongs to the last one.
            name = tools[string(call, "id")] = tools[""] = string(function, "name")
            request.data(role, function, function_at, "arguments", "tool_call", name)
        request.content(role, message, at, "thinking", cls.request_opaque, channel="reasoning")
        tool = string(message, "tool_name") or tools.get(string(message, "tool_call_id"))
        tool = tool if role == "tool" else None
        request.sweep(role, message, at, cls.request_opaque, tool=tool)

    @classmethod
    def error_body(cls, status: int, code: str, message: str) -> Object:
        return {"error": message}

    @classmethod
    def framing(cls, request: Request, content_type: str, limits: Limits) -> Framing:
        # A request that does not say gets a stream, which only the content type reveals.
        if request.stream or "ndjson" in content_type:
            return Ndjson(limits)
        return Whole(limits)

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        answer = self._answer
        self._envelope |= {key: data[key] for key in ("model", "created_at") if string(data, key)}
        for node, at, key in (
            (child(data, "message"), ("message",), "content"),
            (data, (), "response"),
        ):
            out.take(node, at, "thinking", answer.source("thinking", "reasoning"))
            out.take(node, at, key, answer.text())
            for image in listed(node.get("images")) + listed(node.get("image")):
                out.attach(None, "image", "", image)
            for entry, entry_at in children(node, at, "tool_calls"):
                answer.pause(out, "thinking", "text")
                function = child(entry, "function")
                call = answer.new_call(string(function, "name"))
                for field in ("name", "arguments"):
                    source = part_of(call, field, json=field == "arguments")
                    take_any(out, function, (*entry_at, "function"), field, source)
        answer.tokens.read_entries(data, (), out)
        if data.get("context"):  # The token ids of the prompt and the answer.
            out.derived.append(DerivedField(("context",), REMOVE))
        if data.get("error"):
            self.errored = True
        elif self.streams:
            self.unknown_fields.read(data, (), out, answer.like)
            answer.end_frame(out, 0, bool(data.get("done")), alone=True)
        if data.get("done_reason") == "content_filter":
            self.refused.add(0)
        self.finished = bool(data.get("done")) and not self.errored

    def summarise(self, data: Object, event: str | None) -> bool:
        return bool(child(data, "message").get("content") or data.get("response"))

    def sent(self, summary: bool) -> None:
        self._text_sent |= summary

    def filtered(self, notice: str) -> Sequence[Message]:
        said = self._saying(after_text(notice, self._text_sent))
        return [Message(self._envelope | said | {"done": True, "done_reason": "content_filter"})]

    @abstractmethod
    def _saying(self, text: str) -> Object: ...


class OllamaChat(_Ollama):
    """The answer is in `message.content`."""

    routes = (Route("/api/chat"),)

    def _saying(self, text: str) -> Object:
        return {"message": {"role": "assistant", "content": text}}


class OllamaGenerate(_Ollama):
    """The answer is in `response`."""

    routes = (
        Route("/api/generate"),
        Route("/api/embed(?:dings)?", reads_reply=False),
    )

    def _saying(self, text: str) -> Object:
        return {"response": text}
