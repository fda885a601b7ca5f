"""Anthropic Messages, which Vertex and Bedrock carry too."""

import re
from collections.abc import Sequence

from gateway.core.conversation import Role
from gateway.core.reply import Channel
from gateway.wire import media as media_in
from gateway.wire.answer import after_text
from gateway.wire.content import FrameContent, Source
from gateway.wire.document import Object, Path, child, children, index, numbers_only, string
from gateway.wire.formats.base import (
    Format,
    Route,
    named_event,
    new_request,
    one_or_many,
)
from gateway.wire.framing.base import Message
from gateway.wire.request import OPAQUE, MessageReader, Remnant, Request

_ROLES: dict[str, Role] = {"system": "system", "assistant": "assistant"}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):")

type _Summary = tuple[str, int, str]
"""An event's type, its block's index, and the type of its block or delta."""
_COMPACTION_KEYS = ("signature", "encrypted_content", "content")


class Anthropic(Format):
    """A reply is a list of content blocks, each of which streams as start, deltas and stop."""

    name = "anthropic"
    routes = (
        Route("/v1/messages"),
        Route(r"/publishers/anthropic/models/[^/]+:(?:stream)?rawPredict"),
        Route(
            r"/messages/count_tokens|/v1[^/]*/.*/anthropic/models/count-tokens:rawPredict",
            reads_reply=False,
        ),
    )
    repeatable = True
    opaque = frozenset(
        {"id", "type", "role", "model", "stop_reason", "signature", "tool_use_id", "tool_id"}
        | {"encrypted_content", "encrypted_index", "file_id", "media_type", "file_type"}
        | {"service_tier", "inference_geo", "expires_at", "retrieved_at", "request_id"}
        | {"error_code"}
    )
    history_key = "messages"
    request_opaque = OPAQUE | {"tool_use_id", "encrypted_index", "file_id", "media_type", "name"}

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._envelope: Object = {}
        self._usage: Object = {}
        self._tools: dict[str, str] = {}
        self._blocks: dict[int, Source] = {}
        self._reused = 0
        self._compaction: dict[str, list[str]] = {}
        # A client joins all of the text blocks, so they are one piece. So is unsigned thinking.
        self._text: Source | None = None
        self._thinking: Source | None = None
        self._latest: Source | None = None
        self._started = self._stopped = self._text_sent = False
        self._open: tuple[int, str] | None = None
        self._next_index = 0

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        schema = child(body, "output_format") or child(body, "output_config").get("format")
        request = new_request(body, structured=bool(schema))
        if not request.model and (in_path := _MODEL_IN_PATH.search(path)):
            request.model = in_path[1]
        request.content("system", body, (), "system", cls.request_opaque)
        request.messages(body, (), "messages", cls._read_sent)
        return request

    @classmethod
    def message_reader(cls, settings: Object, path: str) -> MessageReader | None:
        return cls._read_sent

    @classmethod
    def _read_sent(cls, request: Request, message: Object, at: Path) -> None:
        role = _ROLES.get(string(message, "role"), "user")
        if role == "assistant":
            request.remnants += _remnants(message, at)
        for block, block_at in children(message, at, "content"):
            cls._read_sent_block(request, role, block, block_at)
        request.sweep(role, message, at, cls.request_opaque)

    @classmethod
    def _read_sent_block(cls, request: Request, role: Role, block: Object, at: Path) -> None:
        tools = request.tool_names
        kind, opaque = string(block, "type"), cls.request_opaque
        _drop_media(block)
        if kind in ("thinking", "compaction"):
            signed = bool(block.get("signature"))
            if kind == "compaction":
                request.handles += filter(None, [_compaction_handle(block)])
            request.sweep(role, block, at, opaque, channel="reasoning", signed=signed)
        elif kind.endswith("tool_use"):
            tool = tools[string(block, "id")] = string(block, "name")
            request.data(role, block, at, "input", "tool_call", tool)
        elif kind.endswith("tool_result"):
            request.sweep("tool", block, at, opaque, tool=tools.get(string(block, "tool_use_id")))
        else:
            request.sweep(role, block, at, opaque)

    @classmethod
    def error_body(cls, status: int, code: str, message: str) -> Object:
        error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}
        return {"type": "error", "error": error}

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        kind, number = string(data, "type") or event, index(data, "index", 0)
        out.one_off = kind in ("message_start", "content_block_start", "message_delta")
        if kind == "message_start":
            self._read_message(child(data, "message"), ("message",), out)
        elif kind == "content_block_start":
            self._read_block(number, child(data, "content_block"), ("content_block",), out)
        elif kind == "content_block_delta":
            self._read_delta(number, child(data, "delta"), out)
        elif kind == "content_block_stop":
            self._end_block(number, out)
        elif kind == "message_delta":
            self._usage |= numbers_only(data.get("usage"))
            self._read_stop(child(data, "delta"), ("delta",), out)
        elif kind == "message_stop":
            self.finish_in_doubt = False
            self._finish(out)
        elif kind == "error":
            self.errored = True
        else:
            self._read_message(data, (), out)

    def _read_message(self, message: Object, at: Path, out: FrameContent) -> None:
        self._envelope |= {key: message[key] for key in ("id", "model") if message.get(key)}
        self._usage |= numbers_only(message.get("usage"))
        for block, block_at in children(message, at, "content"):
            self._read_block(int(block_at[-1]), block, block_at, out)
            self._end_block(int(block_at[-1]), out)
        self._read_stop(message, at, out)

    def _read_stop(self, node: Object, at: Path, out: FrameContent) -> None:
        out.take(node, at, "stop_sequence", Source("stop_sequence", kind="echo"), whole=True)
        if node.get("stop_reason") == "refusal":
            self.refused.add(0)
        if node.get("stop_reason") and not self.finish_in_doubt:
            self._finish(out)

    def _read_block(self, number: int, block: Object, at: Path, out: FrameContent) -> None:
        kind, key = string(block, "type"), f"content.{number}"
        if number in self._blocks:  # Some servers give every block the same index.
            self._end_block(number, out)
            self._reused += 1
            key += f"_{self._reused}"
        source = self._blocks[number] = self._source(kind, key, block)
        self._turn_to(source, out)
        self._note_compaction(source, block)
        if kind == "text":
            out.take(block, at, "text", source)
        elif kind in ("thinking", "compaction"):
            whole = block.get("signature") and block.get("thinking")
            out.touch(source)
            out.take(block, at, "thinking" if kind == "thinking" else "content", source)
            if whole:
                self._thinking = None
        elif source.call:
            out.touch(source)
            name = Source(f"{key}.name", "tool_call", tool=source.tool, call=source.call)
            out.take(block, at, "name", name, whole=True)
            out.take_object(block, at, "input", source)
        _attach_media(block, source, out)
        _drop_media(block)
        out.sweep(block, at, self.opaque, source)

    def _source(self, kind: str, key: str, block: Object) -> Source:
        if kind == "text":
            self._text = self._text or Source(key, json=self.request.structured)
            return self._text
        if kind == "thinking":
            self._thinking = self._thinking or Source(key, "reasoning", signed=True)
            return self._thinking
        if kind == "compaction":
            # A summary that is still to come may yet be signed. It leaves whole, as a call does.
            signed = bool(block.get("signature")) or (self.streams and not block.get("content"))
            return Source(key, "reasoning", call=key, signed=signed, restates_prompt=True)
        if kind.endswith("tool_use"):
            tool = self._tools[string(block, "id")] = string(block, "name")
            return Source(key, "tool_call", tool=tool or None, call=key, json=True)
        channel: Channel = "tool_result" if kind.endswith("tool_result") else "text"
        return Source(key, channel, tool=self._tools.get(string(block, "tool_use_id")))

    def _read_delta(self, number: int, delta: Object, out: FrameContent) -> None:
        if number not in self._blocks:  # Its start never came, but a client may show it anyway.
            kinds = {"thinking": "thinking", "signature": "thinking", "partial_json": "tool_use"}
            kind = next((kind for key, kind in kinds.items() if key in delta), "text")
            if kind == "tool_use" and self._latest and self._latest.call:
                self._blocks[number] = self._latest
            else:
                self._read_block(number, {"type": kind}, (), out)
        source = self._blocks[number]
        self._turn_to(source, out)
        self._note_compaction(source, delta)
        for key in ("text", "thinking", "partial_json"):
            out.take(delta, ("delta",), key, source)
        if source.restates_prompt:
            out.take(delta, ("delta",), "content", source)
        if delta.get("signature") and source is self._thinking:
            self._thinking = None
            out.end(source, certain=True)
        out.sweep(child(delta, "citation"), ("delta", "citation"), self.opaque)
        if "citation" not in delta:
            self.unknown_fields.read(delta, ("delta",), out, source)

    def _note_compaction(self, source: Source, part: Object) -> None:
        """Gather a compaction block, whose handle is known once all of it has arrived."""
        for key in _COMPACTION_KEYS if source.restates_prompt else ():
            self._compaction.setdefault(key, []).append(string(part, key))

    def _turn_to(self, source: Source | None, out: FrameContent) -> None:
        """Pause the text or the thinking, if that is what the reply is turning away from."""
        latest, self._latest = self._latest, source
        if latest and latest is not source and (latest is self._text or latest is self._thinking):
            out.end(latest)

    def _end_block(self, number: int, out: FrameContent) -> None:
        if self._compaction:
            block = {key: "".join(parts) for key, parts in self._compaction.items()}
            self.handles += filter(None, [_compaction_handle(block)])
            self._compaction = {}
        if source := self._blocks.get(number):
            self.unknown_fields.pause(out, source)
            if source is not self._text:
                out.end(source, certain=source is not self._thinking)

    def _finish(self, out: FrameContent) -> None:
        self.finished = True
        for source in dict.fromkeys(self._blocks.values()):
            self.unknown_fields.pause(out, source)
            if source is self._text or source is self._latest:
                out.end(source)

    def summarise(self, data: Object, event: str | None) -> _Summary:
        inner = child(data, "content_block") or child(data, "delta")
        return string(data, "type") or event or "", index(data, "index", 0), string(inner, "type")

    def sent(self, summary: _Summary) -> None:
        kind, number, inner = summary
        self._started |= kind == "message_start"
        self._stopped |= kind == "message_stop"
        self._text_sent |= inner == "text_delta"
        if kind == "content_block_start":
            self._open, self._next_index = (number, inner), number + 1
        elif kind == "content_block_stop":
            self._open = None

    def filtered(self, notice: str) -> Sequence[Message]:
        # There is no refusal field, and with a schema the SDK's parser takes no text but JSON.
        details = {"type": "refusal", "category": None, "explanation": notice}
        stop = {"stop_reason": "refusal", "stop_sequence": None, "stop_details": details}
        notice = "" if self.request.structured else notice
        usage = {"input_tokens": 0, "output_tokens": 0} | self._usage
        message = {"id": "msg_scoregate", "model": self.request.model or ""} | self._envelope
        message |= {"type": "message", "role": "assistant", "content": [], "usage": usage}
        if not self.streams:
            content = [{"type": "text", "text": notice}] if notice else []
            return [Message(message | stop | {"content": content})]
        if self._stopped and not self.finish_in_doubt:
            return []
        spent = {"output_tokens": usage["output_tokens"]}
        opening = message | {"stop_reason": None, "stop_sequence": None}
        return [
            *([] if self._started else [named_event("message_start", message=opening)]),
            *self._close_with(notice),
            named_event("message_delta", delta=stop, usage=spent),
            named_event("message_stop"),
        ]

    def _close_with(self, notice: str) -> list[Message]:
        events = []
        number, kind = self._open or (self._next_index, "")
        if notice and kind != "text":
            if self._open:
                events.append(named_event("content_block_stop", index=number))
            number, kind, block = self._next_index, "text", {"type": "text", "text": ""}
            events.append(named_event("content_block_start", index=number, content_block=block))
        if notice:
            delta = {"type": "text_delta", "text": after_text(notice, self._text_sent)}
            events.append(named_event("content_block_delta", index=number, delta=delta))
        return [*events, named_event("content_block_stop", index=number)] if kind else events

    def failed(self, code: str, message: str) -> Sequence[Message]:
        return [Message(self.error_body(403, code, message), "error")]


def _attach_media(node: Object, like: Source, out: FrameContent) -> None:
    """Attach a block's media. An image block has a `source`; an MCP server's has `data`."""
    file = child(node, "source") or node
    mime = string(file, "media_type") or string(file, "mimeType")
    if media := media_in.kind(f"{string(node, 'type')}/"):
        out.attach(like, media, mime, file.get("data"))
        return
    for key in ("source", "content"):
        for inner, _ in one_or_many(node, (), key):
            _attach_media(inner, like, out)


def _compaction_handle(block: Object) -> str:
    return next(filter(None, (string(block, key) for key in _COMPACTION_KEYS)), "")


def _drop_media(node: Object) -> None:
    """Remove `data` from images, PDFs and redacted thinking. In a plain document it is text."""
    if node.get("type") in ("base64", "redacted_thinking"):
        node.pop("data", None)
    for key in ("source", "content"):
        for item, _ in one_or_many(node, (), key):
            _drop_media(item)


def _remnants(message: Object, at: Path) -> list[Remnant]:
    """Thinking that a block cut off before its signature, and text that a redaction emptied."""
    blocks = list(children(message, at, "content"))
    text = "".join(string(block, "text") for block, _ in blocks)
    return [
        Remnant(path, text)
        for block, path in blocks
        if (block.get("type") == "thinking" and not block.get("signature"))
        or (block.get("type") == "text" and not block.get("text"))
        if text
    ]
