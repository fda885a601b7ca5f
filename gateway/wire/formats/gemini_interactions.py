"""Gemini's Interactions API, on the Gemini API and on Vertex.

A conversation is a list of steps. The API's first schema, which the music models still use, has
a flat list of `outputs` instead, and `content.*` events in place of `step.*`. Both are read.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gateway.core.conversation import Role
from gateway.core.reply import Channel
from gateway.wire import media as media_in
from gateway.wire.answer import after_text, part_of, take_any
from gateway.wire.content import DerivedField, FrameContent, Source, extra_if
from gateway.wire.document import Object, Path, child, children, index, numbers_only, string
from gateway.wire.formats.base import Format, Route, new_request, one_or_many
from gateway.wire.formats.openai_responses.item import reset_offsets
from gateway.wire.framing.base import Message
from gateway.wire.request import OPAQUE, Request

_IDS_AND_ENUMS = frozenset(
    {"call_id", "previous_interaction_id", "continuation_token", "cached_content", "agent"}
    | {"environment_id", "mime_type", "resolution", "service_tier", "search_type", "retrieval_type"}
)
_REQUEST_OPAQUE = OPAQUE | _IDS_AND_ENUMS | {"name", "uri", "api_key", "credential", "transform"}
_OPAQUE = _IDS_AND_ENUMS | {
    *("id", "type", "role", "model", "object", "status", "signature", "created", "updated"),
    *("event_type", "event_id", "interaction_id", "continuation_ids", "modality"),
    *("media_id", "place_id", "review_id", "widget_context_token"),
}

_FILE_TYPES = ("image", "audio", "video", "document")
_CONTENT_TYPES = ("text", *_FILE_TYPES)
_APP_STEPS = ("user_input", "system_input")
_ROLES: dict[str, Role] = {
    "model_output": "assistant",
    "model": "assistant",
    "system_input": "system",
    "system": "system",
}
"""The speaker of each type of step, and of each `role` in the first schema's turns."""
_STEP_OF_DELTA = {
    "thought_summary": "thought",
    "thought_signature": "thought",
    "arguments_delta": "function_call",
}
_ECHOED_SETTINGS = (
    *("system_instruction", "tools", "response_format", "generation_config", "agent_config"),
    *("environment", "labels", "webhook_config", "safety_settings"),
)
_ECHO = Source("echo", kind="echo")
_FETCHED = re.compile(r"/interactions/([^/]+)(?:/cancel)?$")
_COMPLETED = ("interaction.completed", "interaction.complete")
_PERMISSION_DENIED = 7
"""The code in a `google.rpc.Status`."""


class _Summary(NamedTuple):
    """What a block's ending needs to know of an event that has left."""

    event: str
    position: int
    inner: str
    """The type of the event's step or delta."""


def _channel(kind: str) -> Channel:
    if kind.endswith("_call"):
        return "tool_call"
    if kind.endswith("_result"):
        return "tool_result"
    return "reasoning" if kind == "thought" else "text"


def _tool_name(step: Object) -> str:
    """A built-in tool goes by its type: `google_search` for a `google_search_call`."""
    built_in = string(step, "type").rpartition("_")[0]
    return string(step, "name") or ("" if built_in in ("function", "mcp_server_tool") else built_in)


def _is_content_list(value: object) -> bool:
    """Whether a tool's result is a list of text and files, and not the tool's own JSON."""
    return type(value) is list and all(
        type(item) is dict and item.get("type") in _CONTENT_TYPES for item in value
    )


def _drop_files(node: Object) -> None:
    if node.get("type") in _FILE_TYPES:
        node.pop("data", None)
    for key in ("input", "content", "summary", "result"):
        if key != "result" or _is_content_list(node.get(key)):
            for inner, _ in one_or_many(node, (), key):
                _drop_files(inner)


def _wants_json(body: Object) -> bool:
    return "json" in string(body, "response_mime_type") or any(
        "json" in string(wanted, "mime_type") or wanted.get("type") in ("object", "array")
        for wanted, _ in one_or_many(body, (), "response_format")
    )


def _read_input(
    request: Request, role: Role, node: Object, at: Path, tools: dict[str, str]
) -> None:
    """Read a step, a turn or a piece of content. `tools` has the name of each call so far."""
    kind = string(node, "type")
    role = _ROLES.get(kind) or _ROLES.get(string(node, "role"), role)
    channel = _channel(kind)
    if channel == "tool_call":
        tool = tools[string(node, "id")] = _tool_name(node)
        request.data("assistant", node, at, "arguments", channel, tool)
        request.sweep("assistant", node, at, _REQUEST_OPAQUE, channel=channel, tool=tool)
    elif channel == "tool_result":
        tool = tools.get(string(node, "call_id")) or _tool_name(node)
        if type(node.get("result")) is not str and not _is_content_list(node.get("result")):
            request.data("tool", node, at, "result", channel, tool)
        request.sweep("tool", node, at, _REQUEST_OPAQUE, tool=tool)
    elif channel == "reasoning":
        request.sweep("assistant", node, at, _REQUEST_OPAQUE, channel=channel)
    else:
        for inner, inner_at in children(node, at, "content"):
            _read_input(request, role, inner, inner_at, tools)
        request.sweep(role, node, at, _REQUEST_OPAQUE)


class _StepReader:
    """Reads one list of steps. A client joins their texts, so those are one piece."""

    def __init__(self, name: str, structured: bool, is_copy: bool = False) -> None:
        """`is_copy`: the steps repeat those that the stream has already sent."""
        self._name, self._kind = name, extra_if(is_copy)
        self._text = Source(f"{name}.text", json=structured, kind=self._kind)
        # A summary stands for reasoning that the thought's signature holds.
        self._thought = Source(f"{name}.thought", "reasoning", sealed=True, kind=self._kind)
        self._latest: Source | None = None
        self._tools: dict[str, str] = {}
        self._objects = 0
        self.count = 0
        self.open: dict[int, Source] = {}
        """The piece that each unfinished step's deltas add to."""

    def start(self, position: int, step: Object, at: Path, out: FrameContent) -> None:
        self.stop(position, out)
        self.count += 1
        self.open[position] = source = self._source(step)
        self.add(position, step, at, out)
        out.sweep(step, at, _REQUEST_OPAQUE if source.kind == "echo" else _OPAQUE, source)

    def _source(self, step: Object) -> Source:
        kind, key = string(step, "type"), f"{self._name}.{self.count}"
        channel = _channel(kind)
        if kind in _APP_STEPS:
            return Source(key, kind="echo")
        if channel == "tool_call":
            tool = self._tools[string(step, "id")] = _tool_name(step)
            return Source(key, channel, tool=tool or None, call=key, json=True, kind=self._kind)
        if channel == "tool_result":
            tool = self._tools.get(string(step, "call_id")) or _tool_name(step)
            return Source(key, channel, tool=tool or None, kind=self._kind)
        return self._thought if channel == "reasoning" else self._text

    def add(self, position: int, node: Object, at: Path, out: FrameContent) -> None:
        """Take the known fields of a step or of one of its deltas, which have the same names."""
        source = self.open[position]
        self._turn_to(source, out)
        if source.call:
            out.touch(source)
            out.take(node, at, "name", self._whole(source, "name"), whole=True)
            out.take(node, at, "arguments", source)
            out.take_object(node, at, "arguments", self._whole(source, "arguments"))
        elif source.channel == "tool_result":
            out.take(node, at, "result", source)
            if not _is_content_list(node.get("result")):
                out.take_object(node, at, "result", self._whole(source, "result"))
        self._read_content(source, node, at, out)
        for key in ("content", "summary", "result"):
            for content, content_at in one_or_many(node, at, key):
                self._read_content(source, content, content_at, out)

    def _whole(self, step: Source, name: str) -> Source:
        """A piece for a field that comes whole, though each delta of its step may have one."""
        self._objects += 1
        return replace(step, key=f"{step.key}.{name}.{self._objects}", json=False)

    def _read_content(self, source: Source, node: Object, at: Path, out: FrameContent) -> None:
        out.take(node, at, "text", source)
        if node.get("type") in _FILE_TYPES:
            self.read_file(source, node, out)
        annotations = list(children(node, at, "annotations"))
        for annotation, annotation_at in annotations:
            reset_offsets(annotation, annotation_at, out)
        # A transcript's words are listed one by one, so each can hold a part of a value.
        if any(annotation.get("type") == "word_info" for annotation, _ in annotations):
            out.derived.append(DerivedField((*at, "annotations"), []))

    def read_file(self, source: Source, node: Object, out: FrameContent) -> None:
        data, mime = node.pop("data", None), string(node, "mime_type")
        media = media_in.kind(string(node, "type"))
        if not media or source.extra or not (data or node.get("uri")):
            return
        if data and media_in.is_raw_audio(mime):  # Speech comes in parts, and any other file whole.
            for key, name in (("sample_rate", "rate"), ("rate", "rate"), ("channels", "channels")):
                if type(node.get(key)) is int and f"{name}=" not in mime:
                    mime += f";{name}={node[key]}"
            out.attach_part(part_of(source, "audio"), media, mime, data)
        else:
            out.attach(source, media, mime, data)

    def _turn_to(self, source: Source | None, out: FrameContent) -> None:
        """Pause the text or the thought, if that is what the reply is turning away from."""
        latest, self._latest = self._latest, source
        if latest is not source and latest and self._is_shared(latest):
            out.end(latest)

    def _is_shared(self, source: Source) -> bool:
        return source is self._text or source is self._thought

    def stop(self, position: int, out: FrameContent) -> None:
        source = self.open.pop(position, None)
        if source and not self._is_shared(source):
            out.end(source, certain=True)

    def finish(self, out: FrameContent) -> None:
        for position in list(self.open):
            self.stop(position, out)
        self._turn_to(None, out)


class GeminiInteractions(Format):
    """A reply is a list of steps, each of which streams as start, deltas and stop."""

    name = "gemini_interactions"
    routes = (
        Route("/interactions"),
        Route("/interactions/[^/]+/cancel"),
        Route("/interactions/[^/]+", "GET"),
    )
    opaque = _OPAQUE
    request_opaque = _REQUEST_OPAQUE

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._steps = _StepReader("steps", request.structured)
        self._copies = 0
        self._envelope: Object = {}
        self._first_schema = False
        self._started = self._completed = self._text_sent = False
        self._unstopped: set[int] = set()
        self._next_position = 0

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request = new_request(body, _wants_json(body))
        request.model = request.model or string(body, "agent") or None
        request.chains, request.stored = True, body.get("store") is not False
        fetched = None if body else _FETCHED.search(path)
        cache = string(body, "cached_content").rpartition("/")[2]
        held = (string(body, "previous_interaction_id"), cache, fetched and fetched[1])
        request.handles += filter(None, held)
        if request.handles or body.get("agent"):
            request.hidden_prompt = "the prompt is stored at the provider"
        request.content("system", body, (), "system_instruction", _REQUEST_OPAQUE)
        _drop_files(body)
        tools: dict[str, str] = {}
        for node, at in one_or_many(body, (), "input"):
            _read_input(request, "user", node, at, tools)
        if type(body.get("input")) is str:
            request.content("user", body, (), "input", _REQUEST_OPAQUE)
        return request

    @classmethod
    def error_body(cls, status: int, code: str, message: str) -> Object:
        return {"error": {"code": code, "message": message}}

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        kind = _event_type(data, event)
        self._first_schema |= kind.startswith("content.") or kind == "interaction.start"
        self.errored |= kind == "error" or bool(data.get("error"))
        self.reply_id = self.reply_id or string(data, "interaction_id")
        stage = _stage(kind)
        out.one_off = stage in ("start", "stop") or kind.startswith("interaction.")
        if stage == "start":
            key = "step" if "step" in data else "content"
            self._steps.start(index(data, "index", 0), child(data, key), (key,), out)
        elif stage == "delta":
            self._read_delta(index(data, "index", 0), child(data, "delta"), out)
        elif stage == "stop":
            if source := self._steps.open.get(position := index(data, "index", 0)):
                self.unknown_fields.pause(out, source)
            self._steps.stop(position, out)
        elif interaction := child(data, "interaction"):
            self._read_interaction(interaction, ("interaction",), out)
        elif not kind:
            self._read_interaction(data, (), out)
        if (kind in _COMPLETED or not self.streams) and not self.errored:
            self.finished = True
            self._steps.finish(out)

    def _read_delta(self, position: int, delta: Object, out: FrameContent) -> None:
        if position not in self._steps.open:  # A resumed stream can begin inside a step.
            kind = string(delta, "type")
            step = {"type": _STEP_OF_DELTA.get(kind, kind)}
            self._steps.start(position, step | {"name": string(delta, "name")}, (), FrameContent())
        self._steps.add(position, delta, ("delta",), out)
        source = self._steps.open[position]
        if "annotations" in delta:
            out.sweep({"annotations": delta.pop("annotations")}, ("delta",), _OPAQUE, source)
        self.unknown_fields.read(delta, ("delta",), out, source)

    def _read_interaction(self, node: Object, at: Path, out: FrameContent) -> None:
        self.reply_id = self.reply_id or string(node, "id")
        self._envelope |= {key: node[key] for key in ("model", "agent") if string(node, key)}
        if usage := numbers_only(node.get("usage")):
            self._envelope["usage"] = usage
        self._first_schema |= bool(node.get("outputs"))
        self.errored |= self.streams and node.get("status") == "failed"
        # A stored interaction is fetched without the request that asked for JSON.
        structured = self.request.structured or _wants_json(node)
        if self._steps.count:
            self._copies += 1
            steps = _StepReader(f"copy{self._copies}", structured, is_copy=True)
        else:
            steps = self._steps = _StepReader("steps", structured)
        for key in _ECHOED_SETTINGS:
            take_any(out, node, at, key, replace(_ECHO, key=f"echo.{key}"))
        sent = {"input": node.pop("input", None)}
        _drop_files(sent)
        out.sweep(sent, at, _REQUEST_OPAQUE, _ECHO)
        for key in ("steps", "outputs"):
            for step, step_at in children(node, at, key):
                steps.start(-1, step, step_at, out)
        for media in media_in.KINDS:
            steps.read_file(Source(f"output_{media}"), child(node, f"output_{media}"), out)
        steps.stop(-1, out)
        if steps is not self._steps and not self.errored:
            steps.finish(out)

    def summarise(self, data: Object, event: str | None) -> _Summary:
        inner = child(data, "step") or child(data, "delta")
        return _Summary(_event_type(data, event), index(data, "index", 0), string(inner, "type"))

    def sent(self, summary: _Summary) -> None:
        self._started |= bool(summary.event)
        self._completed |= summary.event in _COMPLETED
        self._text_sent |= summary.inner == "text"
        if stage := _stage(summary.event):
            self._next_position = max(self._next_position, summary.position + 1)
            if stage == "stop":
                self._unstopped.discard(summary.position)
            else:
                self._unstopped.add(summary.position)

    def filtered(self, notice: str) -> Sequence[Message]:
        interaction = {"id": self.reply_id or "interaction_scoregate", "object": "interaction"}
        ending = interaction | self._envelope | {"status": "incomplete"}
        ending["errors"] = [{"code": "content_filter", "message": notice}]
        step: Object = {"type": "model_output"}
        content = [{"type": "text", "text": after_text(notice, self._text_sent)}]
        if self.request.structured or not notice:  # The notice must not pass for the JSON answer.
            step["error"], content = {"code": _PERMISSION_DENIED, "message": notice}, []
        if not self.streams:
            ending["steps"] = [step | {"content": content}]
            return [Message(ending | ({"outputs": content} if self._first_schema else {}))]
        if self._completed and not self.finish_in_doubt:
            return [Message(last=True)]
        unit, completed = "step", "interaction.completed"
        if self._first_schema:
            unit, completed, step = "content", "interaction.complete", {"type": "text"}
        opening, position = interaction | {"status": "in_progress"}, self._next_position
        return [
            *([] if self._started else [_event("interaction.created", interaction=opening)]),
            *(_event(f"{unit}.stop", index=unstopped) for unstopped in sorted(self._unstopped)),
            _event(f"{unit}.start", index=position, **{unit: step}),
            *(_event(f"{unit}.delta", index=position, delta=text) for text in content),
            _event(f"{unit}.stop", index=position),
            _event(completed, interaction=ending),
            Message(last=True),
        ]

    def failed(self, code: str, message: str) -> Sequence[Message]:
        return [_event("error", **self.error_body(403, code, message))]


def _event_type(data: Object, event: str | None) -> str:
    return string(data, "event_type") or event or ""


def _stage(event_type: str) -> str:
    """`start`, `delta` or `stop` for an event of a step, and empty for any other."""
    unit, _, stage = event_type.partition(".")
    return stage if unit in ("step", "content") else ""


def _event(kind: str, /, **fields: object) -> Message:
    return Message({"event_type": kind, **fields}, kind)
