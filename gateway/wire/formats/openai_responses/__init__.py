"""The OpenAI Responses API, stored responses included."""

import time
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from gateway.core.limits import Limits
from gateway.wire.content import Attachment, DerivedField, FrameContent, Source, Text
from gateway.wire.document import Object, Path, child, children, index, numbers_only, string
from gateway.wire.formats.base import Format, Route
from gateway.wire.formats.openai_responses.ending import (
    TERMINAL,
    EventSummary,
    SentResponse,
    notice_item,
    summary_of,
)
from gateway.wire.formats.openai_responses.item import (
    OPAQUE,
    OutputItem,
    SharedTexts,
    attach_image,
    reset_offsets,
)
from gateway.wire.formats.openai_responses.request import (
    REQUEST_OPAQUE,
    compaction_handles,
    read_request,
    read_sent_item,
    wants_json,
)
from gateway.wire.formats.openai_responses.websocket import INJECT, STEER
from gateway.wire.framing.base import Framing, Message
from gateway.wire.framing.websocket import WebSocketMessages
from gateway.wire.media import RAW_SPEECH
from gateway.wire.request import MessageReader, Request

_ECHO = Source("echo", kind="echo")
_SPEECH = Source("audio")
_ECHOED_TEXT = ("instructions", "tool_choice", "user", "safety_identifier", "prompt_cache_key")
_ECHOED_DATA = (
    *("instructions", "tool_choice", "tools", "text", "reasoning"),
    *("metadata", "prompt", "prompt_cache_options"),
)
_ONE_OFF_STAGES = TERMINAL | {
    *("created", "queued", "in_progress", "added", "error"),
    *("searching", "interpreting", "generating", "partial_image"),
}
"""How the types of events end that no later event continues."""
_APP_ROLES = ("user", "system", "developer")


class _Field(NamedTuple):
    """The field of an item that a family of events, such as `output_text.*`, is about."""

    item: str
    place: Path
    """The path within the item. A name ending in `_index` stands for that number in the event."""
    key: str
    """The key under which an `.added` or `.done` event has the field."""


_FIELDS = {
    "output_text": _Field("message", ("content", "content_index", "text"), "text"),
    "refusal": _Field("message", ("content", "content_index", "refusal"), "refusal"),
    "content_part": _Field("message", ("content", "content_index"), "part"),
    "reasoning_text": _Field("reasoning", ("content", "content_index", "text"), "text"),
    "reasoning_summary_text": _Field("reasoning", ("summary", "summary_index", "text"), "text"),
    "reasoning_summary_part": _Field("reasoning", ("summary", "summary_index"), "part"),
    "function_call_arguments": _Field("function_call", ("arguments",), "arguments"),
    "mcp_call_arguments": _Field("mcp_call", ("arguments",), "arguments"),
    "custom_tool_call_input": _Field("custom_tool_call", ("input",), "input"),
    "code_interpreter_call_code": _Field("code_interpreter_call", ("code",), "code"),
    "shell_call_command": _Field("shell_call", ("action", "commands", "command_index"), "command"),
    "shell_call_output_content": _Field("shell_call_output", ("output", "command_index"), "output"),
    "audio.transcript": _Field("audio", ("transcript",), "transcript"),
}


class OpenAIResponses(Format):
    """A reply is a list of output items. A stream sends deltas, and then each text again whole."""

    name = "openai_responses"
    routes: ClassVar[tuple[Route, ...]] = (
        Route("/responses"),
        Route("/responses/compact"),
        Route("/responses/[^/]+/cancel"),
        Route("/responses/[^/]+", "GET"),
        Route("/responses/input_tokens", reads_reply=False),
    )
    opaque = OPAQUE
    history_key = "input"
    request_opaque = REQUEST_OPAQUE
    repeatable = True
    counters = ("sequence_number",)

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._structured = request.structured
        self._items: dict[int, OutputItem] = {}
        self._all_items: list[OutputItem] = []
        self._shared = SharedTexts()
        self._shown: set[int] = set()
        self._envelope: Object = {}
        self._sent = SentResponse()
        self._is_first_event = True
        self._deltas: list[str] | None = None
        """If the last event was a delta of text, all the deltas of that text."""

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        return read_request(body, path)

    @classmethod
    def message_reader(cls, settings: Object, path: str) -> MessageReader | None:
        return read_sent_item

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        self._deltas = None
        if self.streams:
            self._read_streamed(data, event, out)
        else:
            self._read_response(data, (), out, closing=True)
        if out.attachments:
            out.attachments = [found for found in out.attachments if self._is_new(found)]

    @property
    def is_repeatable(self) -> bool:
        return self._deltas is not None and super().is_repeatable

    def repeat(
        self, summary: EventSummary, text: str, counters: Mapping[str, bytes]
    ) -> EventSummary:
        assert self._deltas is not None
        self._deltas.append(text)
        kind, sequence, position, part, _, item = summary
        if counters and sequence is not None:
            sequence = int(counters["sequence_number"])
        return EventSummary(kind, sequence, position, part, text, item)

    def _is_new(self, found: Attachment) -> bool:
        """Whether a file is new. Closing events repeat files, but never parts of speech."""
        if found.source is _SPEECH:
            return True
        mark = hash((found.media, found.source.channel, found.data))
        is_new = mark not in self._shown
        self._shown.add(mark)
        return is_new

    def _read_streamed(self, data: Object, event: str | None, out: FrameContent) -> None:
        kind = _kind(data, event)
        if kind in ("error", "failed") or data.get("error"):
            self.errored = True
        out.one_off = kind.rpartition(".")[2] in _ONE_OFF_STAGES
        if response := child(data, "response"):
            self._read_response(response, ("response",), out, closing=kind in TERMINAL)
        elif kind in ("output_item.added", "output_item.done"):
            position = index(data, "output_index", 0)
            closing = kind == "output_item.done"
            self._read_item(position, child(data, "item"), ("item",), "item", out, closing)
        else:
            self._read_event(kind, data, out)
        if kind in TERMINAL and not self.errored:
            self.finished = True
            for item in self._all_items:
                self._end_item(item, out)

    def _end_item(self, item: OutputItem, out: FrameContent) -> None:
        item.end(out)
        for lane in item.lanes.values():
            self.unknown_fields.pause(out, lane)

    def _read_response(self, response: Object, at: Path, out: FrameContent, closing: bool) -> None:
        self._keep_envelope(response)
        # A stored response is fetched without the request that asked for JSON.
        self._structured |= wants_json(response)
        details = child(response, "incomplete_details")
        if details.get("reason") == "content_filter":
            self.refused.add(0)
        if details.get("reason") in ("content_filter", "max_output_tokens"):
            del details["reason"]  # An enumeration, under a key too common to list as opaque.
        for key in _ECHOED_TEXT:
            out.take(response, at, key, _ECHO, whole=True)
        for key in _ECHOED_DATA:
            out.take_object(response, at, key, _ECHO)
        for node, node_at in children(response, at, "output"):
            self._read_item(int(node_at[-1]), node, node_at, "response", out, closing)

    def _keep_envelope(self, response: Object) -> None:
        self.reply_id = self.reply_id or string(response, "id")
        for key in ("id", "model", "created_at"):
            if type(response.get(key)) in (str, int, float):
                self._envelope.setdefault(key, response[key])
        if usage := numbers_only(response.get("usage")):
            self._envelope["usage"] = usage

    def _read_item(
        self, position: int, node: Object, at: Path, lane: str, out: FrameContent, closing: bool
    ) -> None:
        if node.get("role") in _APP_ROLES:  # Compaction hands the app's own turns back.
            out.sweep(node, at, self.request_opaque, _ECHO)
            return
        self.handles += (new for new in compaction_handles(node) if new not in self.handles)
        item = self._items.get(position)
        if item is None or (item.kind, item.name) != (string(node, "type"), string(node, "name")):
            item = self._new_item(position, node)
        if item.kind in ("tool_search_output", "additional_tools"):
            out.take_object(node, at, "tools", _ECHO)
        if any(part.get("refusal") for part, _ in children(node, at, "content")):
            self.refused.add(0)
        # A failed response repeats text that was cut short, and its tail is just as doubtful.
        closing = closing and not (self.errored and item.is_open)
        if not closing:
            item.begin_call(out)
        item.read_state((), node, at, lane, out, closing)
        if closing:
            self._end_item(item, out)

    def _new_item(self, position: int, node: Object) -> OutputItem:
        key = f"output.{len(self._all_items)}"
        item = self._items[position] = OutputItem(key, node, self._structured, self._shared)
        self._all_items.append(item)
        return item

    def _item_for(self, event: Object, kind: str) -> OutputItem:
        """The event's item, made now if need be: a resumed stream can begin inside an item."""
        position = -1 if kind == "audio" else index(event, "output_index", -2)
        if string(child(event, "part"), "type") == "reasoning_text":
            kind = "reasoning"
        return self._items.get(position) or self._new_item(position, {"type": kind})

    def _read_event(self, kind: str, event: Object, out: FrameContent) -> None:
        family, _, stage = kind.rpartition(".")
        field = _FIELDS.get(family)
        item = self._item_for(event, field.item if field else family)
        if family == "refusal":
            self.refused.add(0)
        if kind == "audio.delta":
            transcript = item.source(("transcript",))
            out.touch(transcript)
            if sound := event.pop("delta", None):
                out.attach_part(_SPEECH, "audio", RAW_SPEECH, sound)
                out.derived.append(DerivedField(("delta",), "", after=transcript))
        elif event.get("partial_image_b64"):
            attach_image(event, "partial_image_b64", out)
        elif kind == "audio.transcript.done":
            item.end(out)
        elif field and stage == "delta":
            self._read_delta(item, _place(field, event), event, out)
        elif field:
            self._read_field(item, family, field, event, out, closing=stage == "done")
        reset_offsets(child(event, "annotation"), ("annotation",), out)
        if not out.one_off:
            self.unknown_fields.read(event, (), out, item.lane(family))
            return
        if stage == "done" and family in item.lanes:
            self.unknown_fields.pause(out, item.lanes[family])
        out.sweep(event, (), self.opaque, item.like)

    def _read_delta(self, item: OutputItem, place: Path, event: Object, out: FrameContent) -> None:
        self._deltas = item.read_delta(place, event, (), "delta", out)
        if output := child(event, "delta"):
            for key in ("stdout", "stderr"):
                item.read_delta((*place, key), output, ("delta",), key, out)
        item.read_logprobs(event, (), "delta", out)

    def _read_field(
        self,
        item: OutputItem,
        family: str,
        field: _Field,
        event: Object,
        out: FrameContent,
        closing: bool,
    ) -> None:
        place, key = _place(field, event), field.key
        if text := string(event, key):
            event[key] = None
            item.read_text(place, Text(item.like, text, (key,)), family, out, closing)
        for node, at in ((child(event, key), (key,)), *children(event, (), key)):
            item.read_state(place, node, at, family, out, closing)
        item.read_logprobs(event, (), family, out)
        if closing and len(place) == 1:  # The call has no other arguments to wait for.
            item.end_call(out)

    def summarise(self, data: Object, event: str | None) -> EventSummary:
        step = summary_of(_kind(data, event), data)
        if self._is_first_event:  # A resumed stream does not count from zero.
            self._sent.next_sequence, self._is_first_event = step.sequence or 0, False
        return step

    def sent(self, summary: EventSummary) -> None:
        self._sent.add(summary)

    def filtered(self, notice: str) -> Sequence[Message]:
        response = {
            "id": "resp_scoregate",
            "object": "response",
            "created_at": int(time.time()),
            "model": self.request.model or "",
            **self._envelope,
            "status": "incomplete",
            "incomplete_details": {"reason": "content_filter"},
            "error": None,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }
        if self.streams:
            return self._sent.ending(response, notice, self._structured)
        return [Message(response | {"output": [notice_item(notice, self._structured)]})]

    def failed(self, code: str, message: str) -> Sequence[Message]:
        # The documented event is flat, but the SDK raises only on a nested `error`.
        nested = self.error_body(403, code, message)
        return [self._sent.event("error", code=code, message=message, param=None, **nested)]


class OpenAIResponsesSocket(OpenAIResponses):
    """The same API on a WebSocket: a request is one message, and so is each event of its reply."""

    routes = (Route("/responses", "WS"),)
    opaque = OPAQUE | {"stream_id"}
    request_opaque = REQUEST_OPAQUE | {"stream_id", "response_id"}

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request = read_request(body, path)
        # The provider holds a socket's responses even under `store: false`.
        request.stream, request.stored, request.lane = True, True, string(body, "stream_id")
        request.handles += filter(None, [string(body, "response_id")])
        if body.get("type") in (STEER, INJECT):  # These add to the history of a response.
            request.appends = bool(request.handles)
        return request

    @classmethod
    def framing(cls, request: Request, content_type: str, limits: Limits) -> Framing:
        return WebSocketMessages(limits)

    @classmethod
    def framing_of_body(cls, request: Request, start: bytes, expected: Framing) -> Framing | None:
        return expected

    def filtered(self, notice: str) -> Sequence[Message]:
        return self._on_lane(super().filtered(notice))

    def failed(self, code: str, message: str) -> Sequence[Message]:
        return self._on_lane(super().failed(code, message), status=403)

    def _on_lane(self, messages: Sequence[Message], **fields: object) -> Sequence[Message]:
        if self.request.lane:
            fields["stream_id"] = self.request.lane
        return [Message(message.data | fields) for message in messages]


def _kind(data: Object, event: str | None) -> str:
    return (string(data, "type") or event or "").removeprefix("response.")


def _place(field: _Field, event: Object) -> Path:
    return tuple(
        index(event, str(step), 0) if str(step).endswith("_index") else step for step in field.place
    )
