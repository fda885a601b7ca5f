"""Bedrock's Converse API."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.core.conversation import Role
from gateway.core.limits import Limits, Unreadable
from gateway.wire.answer import Answer, after_text, part_of, take_any
from gateway.wire.content import DerivedField, FrameContent, Source, Text
from gateway.wire.document import Object, Path, child, children, index, numbers_only, string
from gateway.wire.formats.base import Route
from gateway.wire.formats.bedrock import Bedrock, is_error, model_in, read_trace
from gateway.wire.framing.base import Framing, Message
from gateway.wire.framing.eventstream import EventStream
from gateway.wire.framing.whole import Whole
from gateway.wire.media import KINDS, named_type
from gateway.wire.request import OPAQUE, MessageReader, Remnant, Request, Said

_REQUEST_OPAQUE = OPAQUE | {
    *("toolUseId", "name", "status", "format", "bytes", "s3Location", "redactedContent"),
    *("cachePoint", "qualifiers", "guardrailConfig", "schemaVersion"),
}

_ROLES: dict[str, Role] = {"system": "system", "assistant": "assistant"}

# A signature comes after its text, so reasoning counts as signed unless the model says otherwise.
_SIGNS_NOTHING = re.compile(
    r"\b(?:amazon|deepseek|google|meta|minimax|mistral|moonshot(?:ai)?|nvidia|openai|qwen|zai)\."
)
_METADATA = Source("metadata", kind="extra")

type _Summary = list[tuple[str, int, bool]]
"""For each event: its name, its block's index, and whether it has text."""


def _read_turns(request: Request, body: Object, at: Path) -> None:
    request.content("system", body, at, "system", _REQUEST_OPAQUE)
    request.messages(body, at, "messages", _read_sent)


def _read_sent(request: Request, message: Object, at: Path) -> None:
    role = _ROLES.get(string(message, "role"), "user")
    blocks = list(children(message, at, "content"))
    if role == "assistant":
        request.remnants += _remnants(blocks)
    for block, block_at in blocks:
        _read_request_block(request, role, block, block_at)
    request.sweep(role, message, at, _REQUEST_OPAQUE)


def _read_request_block(request: Request, role: Role, block: Object, at: Path) -> None:
    tools = request.tool_names
    if use := child(block, "toolUse"):
        name = tools[string(use, "toolUseId")] = string(use, "name")
        request.data(role, use, (*at, "toolUse"), "input", "tool_call", name)
    tool = tools.get(string(child(block, "toolResult"), "toolUseId"))
    request.content("tool", block, at, "toolResult", _REQUEST_OPAQUE, tool=tool)
    signed = bool(_reasoning(block).get("signature"))
    request.content(
        role, block, at, "reasoningContent", _REQUEST_OPAQUE, channel="reasoning", signed=signed
    )
    request.sweep(role, block, at, _REQUEST_OPAQUE)


def _reasoning(block: Object) -> Object:
    return child(child(block, "reasoningContent"), "reasoningText")


def _remnants(blocks: list[tuple[Object, Path]]) -> list[Remnant]:
    """Reasoning that a block cut off before its signature, and text that a redaction emptied."""
    text = "".join(string(block, "text") for block, _ in blocks)
    return [
        Remnant(at, text)
        for block, at in blocks
        if block == {"text": ""} or (_reasoning(block) and not _reasoning(block).get("signature"))
        if text
    ]


def _read_encoded(request: Request, node: Object, at: Path) -> None:
    if encoded := string(node, "body"):
        node["body"] = None
        try:
            text = base64.b64decode(encoded, validate=True).decode()
        except ValueError:
            raise Unreadable("the body to count is not text in base64") from None
        source = Source("input.invokeModel.body", json=True)
        request.said.append(Said("user", [Text(source, text, (*at, "body"), _encode, True)]))


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


@dataclass(slots=True)
class _Block:
    """What is known of one open content block."""

    tool: Source | None = None
    """The tool call or result that the block holds."""
    mime: str = ""
    """Only the start of a streamed file gives its format."""
    pieces: set[Source] = field(default_factory=set)
    """The pieces that end with the block. Text does not: citations split it into blocks."""

    def piece(self, source: Source) -> Source:
        self.pieces.add(source)
        return source


class BedrockConverse(Bedrock):
    """A reply is a list of content blocks, which stream as events in AWS's binary framing."""

    name = "bedrock_converse"
    routes = (
        Route("/model/.+/converse(?:-stream)?"),
        Route("/model/.+/count-tokens", reads_reply=False),
    )
    history_key = "messages"
    request_opaque = _REQUEST_OPAQUE
    opaque = frozenset(
        {"p", "role", "type", "stopReason", "toolUseId", "status", "signature", "redactedContent"}
        | {"format", "bytes", "latency", "ttl", "invokedModelId"}
    )

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._answer = Answer(0, request.structured)
        self._signs = not _SIGNS_NOTHING.search(request.model or "")
        self._blocks: dict[int, _Block] = {}
        self._reasoning: Source | None = None
        """Reasoning that has no signature yet, which a later block continues."""
        self._tools: dict[str, str] = {}
        self._usage: Object = {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}
        self._metrics: Object = {"latencyMs": 0}
        self._started = self._text_sent = False
        self._unstopped: set[int] = set()
        self._next_index = 0

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request = Request(
            model=model_in(path),
            stream=path.lower().endswith("-stream"),
            structured=bool(child(body, "outputConfig").get("textFormat")),
        )
        if ":prompt/" in (request.model or ""):
            request.hidden_prompt = "it is a managed prompt, stored at the provider"
        _read_turns(request, body, ())
        request.content("user", body, (), "promptVariables", frozenset())
        # Counting tokens wraps a request for either API.
        counted = child(body, "input")
        _read_turns(request, child(counted, "converse"), ("input", "converse"))
        _read_encoded(request, child(counted, "invokeModel"), ("input", "invokeModel"))
        return request

    @classmethod
    def message_reader(cls, settings: Object, path: str) -> MessageReader | None:
        return _read_sent

    @classmethod
    def framing(cls, request: Request, content_type: str, limits: Limits) -> Framing:
        if "eventstream" in content_type or (request.stream and "json" not in content_type):
            return EventStream(limits)
        return Whole(limits)

    def _events(self, data: Object, event: str | None) -> list[tuple[str, Object, Path]]:
        return [(event or "", data, ())]

    def _event(self, name: str, **fields: object) -> Message:
        return Message(fields, name)

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        if is_error(event):
            self.errored = True
        elif self.streams:
            for name, node, at in self._events(data, event):
                self._read_event(name, node, at, out)
        else:
            message = child(child(data, "output"), "message")
            for block, at in children(message, ("output", "message"), "content"):
                self._read_block(int(at[-1]), block, at, out)
            self._read_stop(data, (), out)
            self._read_metadata(data, (), out)

    def _read_event(self, name: str, node: Object, at: Path, out: FrameContent) -> None:
        number = index(node, "contentBlockIndex", 0)
        if name in ("contentBlockStart", "contentBlockDelta"):
            key = "start" if name == "contentBlockStart" else "delta"
            self._read_block(number, child(node, key), (*at, key), out)
            self.unknown_fields.read(node, at, out, self._answer.like)
            self._answer.move_on(out)
        elif name == "contentBlockStop":
            self._end_block(number, out)
        elif name == "messageStop":
            out.one_off = True
            self._read_stop(node, at, out)
            # The trace that follows can still block the reply, which then needs its own stop.
            out.touch(_METADATA)
            out.derived.append(DerivedField((), None, choice=-1, after=_METADATA))
        elif name == "metadata":
            out.one_off, self.finish_in_doubt = True, False
            self._read_metadata(node, at, out)
            out.end(_METADATA, certain=True)

    def _read_block(self, number: int, node: Object, at: Path, out: FrameContent) -> None:
        """Read a whole block, its start or a delta: the three share their keys."""
        block = self._blocks.setdefault(number, _Block())
        if node.get("text") and self._reasoning:
            out.end(self._reasoning)
        out.take(node, at, "text", self._answer.text())
        if not node.keys() & {"text", "citation", "citationsContent"} and node:
            self._answer.pause(out, "text")
        if reasoning := child(node, "reasoningContent"):
            self._read_reasoning(number, reasoning, (*at, "reasoningContent"), out)
        if use := child(node, "toolUse"):
            self._read_call(block, use, (*at, "toolUse"), out)
        if node.get("toolResult"):
            self._read_result(block, node, at, out)
        for media in KINDS:
            if file := child(node, media):
                block.mime = named_type(media, string(file, "format")) or block.mime
                if held := child(file, "source"):
                    source = Source(f"0.{media}.block{number}")
                    out.attach_part(source, media, block.mime, held.get("bytes"))
        cited, cited_at = child(node, "citationsContent"), (*at, "citationsContent")
        for part, part_at in children(cited, cited_at, "content"):
            out.take(part, part_at, "text", self._answer.text())
        for citation, citation_at in (
            *children(cited, cited_at, "citations"),
            (child(node, "citation"), (*at, "citation")),
        ):
            if citation.get("sourceContent"):  # A quotation can hold half of a value.
                out.derived.append(DerivedField((*citation_at, "sourceContent"), []))
            out.sweep(citation, citation_at, self.opaque)

    def _read_reasoning(self, number: int, node: Object, at: Path, out: FrameContent) -> None:
        if whole := child(node, "reasoningText"):
            node, at = whole, (*at, "reasoningText")
        signed = self._signs or bool(node.get("signature"))
        source = self._reasoning
        if source is None or (node.get("text") and source.signed != signed):
            source = self._reasoning = Source(f"0.reasoning.{number}", "reasoning", signed=signed)
        out.take(node, at, "text", self._blocks[number].piece(source))
        if node.get("signature"):
            self._reasoning = None
            out.end(source, certain=True)

    def _read_call(self, block: _Block, use: Object, at: Path, out: FrameContent) -> None:
        if name := string(use, "name"):
            self._tools[string(use, "toolUseId")] = name
        if name and block.tool and block.tool.tool != name:  # Another call at the same index.
            block.tool = None
        call = block.tool = block.tool or self._answer.new_call(name)
        out.touch(block.piece(call))
        take_any(out, use, at, "name", part_of(call, "name"))
        arguments = block.piece(part_of(call, "input", json=self.streams))
        out.take(use, at, "input", arguments)
        out.take_object(use, at, "input", arguments)

    def _read_result(self, block: _Block, node: Object, at: Path, out: FrameContent) -> None:
        result, result_at = child(node, "toolResult"), (*at, "toolResult")
        tool = self._tools.get(string(result, "toolUseId"), "")
        like = block.tool = block.tool or self._answer.new_call(tool, "tool_result")
        for part, part_at in (
            *children(result, result_at, "content"),
            *children(node, at, "toolResult"),
        ):
            out.take(part, part_at, "text", block.piece(part_of(like, "text")))
            take_any(out, part, part_at, "json", part_of(like, "json"))
            for media in KINDS:
                if file := child(part, media):
                    mime = named_type(media, string(file, "format"))
                    out.attach(like, media, mime, child(file, "source").get("bytes"))
        out.sweep({"toolResult": node.pop("toolResult")}, at, self.opaque, like)

    def _end_block(self, number: int, out: FrameContent) -> None:
        for source in self._blocks.pop(number, _Block()).pieces:
            out.end(source, certain=source != self._reasoning)

    def _read_stop(self, node: Object, at: Path, out: FrameContent) -> None:
        self.finished = True
        if node.get("stopReason") in ("guardrail_intervened", "content_filtered"):
            self.refused.add(0)
        extras, extras_at = "additionalModelResponseFields", (*at, "additionalModelResponseFields")
        echo = Source("stop_sequence", kind="echo")
        out.take(child(node, extras), extras_at, "stop_sequence", echo, whole=True)
        if not self.finish_in_doubt:
            for source in (piece for block in self._blocks.values() for piece in block.pieces):
                out.end(source)
            self._answer.finish(out)
            self.unknown_fields.pause(out, self._answer.like)

    def _read_metadata(self, node: Object, at: Path, out: FrameContent) -> None:
        self._usage |= numbers_only(node.get("usage"))
        self._metrics |= numbers_only(node.get("metrics"))
        read_trace(node, at, "trace", out)

    def summarise(self, data: Object, event: str | None) -> _Summary:
        return [
            (name, index(node, "contentBlockIndex", 0), bool(child(node, "delta").get("text")))
            for name, node, _ in self._events(data, event)
        ]

    def sent(self, summary: _Summary) -> None:
        for name, number, has_text in summary:
            self._started |= name == "messageStart"
            self._text_sent |= has_text
            if name == "contentBlockStop":
                self._unstopped.discard(number)
            elif name.startswith("contentBlock"):
                self._unstopped.add(number)
                self._next_index = max(self._next_index, number + 1)

    def filtered(self, notice: str) -> Sequence[Message]:
        counts = {"usage": self._usage, "metrics": self._metrics}
        if not self.streams:
            message = {"role": "assistant", "content": [{"text": notice}] if notice else []}
            reply = {"output": {"message": message}, "stopReason": "content_filtered"}
            return [Message(reply | counts)]
        events = [] if self._started else [self._event("messageStart", role="assistant")]
        for number in sorted(self._unstopped):
            events.append(self._event("contentBlockStop", contentBlockIndex=number))
        if notice:
            number, delta = self._next_index, {"text": after_text(notice, self._text_sent)}
            events.append(self._event("contentBlockDelta", contentBlockIndex=number, delta=delta))
            events.append(self._event("contentBlockStop", contentBlockIndex=number))
        stop = self._event("messageStop", stopReason="content_filtered")
        return [*events, stop, self._event("metadata", **counts)]
