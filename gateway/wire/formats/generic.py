"""Any route that has no format of its own. Every string is read, unless it is known to be opaque.

What a string belongs to is told from the words that the APIs share, such as a `role` of `system` or
a `type` of `function_call`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from gateway.core.conversation import Role
from gateway.core.limits import Limits
from gateway.core.reply import Channel
from gateway.wire.content import (
    DATA_KEYS,
    Attachment,
    DerivedField,
    FrameContent,
    Source,
    Text,
    path_key,
)
from gateway.wire.document import Object, Path, child, children, string
from gateway.wire.formats.base import Format, new_request, one_or_many
from gateway.wire.framing.base import Framing, Message
from gateway.wire.framing.file import File, MediaFile
from gateway.wire.framing.json_array import JsonArray
from gateway.wire.framing.ndjson import Ndjson
from gateway.wire.framing.sniffing import sniff
from gateway.wire.framing.sse import Sse
from gateway.wire.request import OPAQUE, Request

_INLINE_MEDIA = frozenset({"inlineData", "inline_data", "input_audio", "file_data"})
_OPAQUE = _INLINE_MEDIA.union(
    {"id", "object", "model", "role", "type", "status", "purpose", "mime_type", "mimeType"}
    # Ids that the app needs whole, and that can pass for keys or card numbers.
    | {"first_id", "last_id", "custom_id", "request_id", "call_id", "tool_call_id", "tool_use_id"}
    | {"file_id", "file_ids", "input_file_id", "output_file_id", "error_file_id", "batch_id"}
    | {"vector_store_id", "vector_store_ids", "container_id", "thread_id", "run_id", "item_id"}
    | {"next_page", "next_page_token", "nextPageToken", "nextToken", "page_token", "pageToken"}
    # The provider's own links, whose signatures a redaction would break.
    | {"results_url", "upload_url", "download_url", "downloadUri", "fileUri"}
    | {"signature", "thoughtSignature", "encrypted_content", "encrypted_index", "obfuscation"}
    | {"sha256Hash", "digest", "etag", "fingerprint", "system_fingerprint"}
    | {"b64_json", "bytesBase64Encoded"}
)
_PROMPT_KEYS = ("system", "instructions", "systemInstruction", "system_instruction", "preamble")
_SAID_KEYS = frozenset({"text", "content", "delta", "transcript", "value", "arguments", "output"})
_CALL = re.compile(r".*(?:_call|tool_use)|function")
_RESULT = re.compile(r".*(?:_output|_result)")
_TOOL_DATA = {"tool_call": "input", "tool_result": "response"}
"""Where a tool's own JSON stands, besides the places that any sweep knows."""
_SEGMENTS = Source("segments.all", kind="extra")
_REMEMBERED = 64
"""The most places of tool calls and the like that a stream keeps in mind."""
_DOWNLOAD = re.compile(r"(?:/content|/results|:download|/files(?:/[^/]+){0,16}/[^/]*\.\w+)$")
_ACTION = re.compile(r"/[a-z]+$")
_HELD = re.compile(
    r"/(?:conversations|threads(?!/runs$)|files|batches|uploads|cachedContents|vector_stores"
    r"|environments|sessions|memory_stores|containers|assistants|responses)/([^/:]+)"
)
"""A path that names something which the provider holds, and which may hold stand-ins."""
# The places at which a request names such a thing, and at which a reply gives out a name for one.
_SENT_HANDLES = (
    *("input_file_id", "file_id", "thread_id", "assistant_id", "batch.inputConfig.fileName"),
    "file_ids",
)
_GIVEN_HANDLES = (
    *("id", "output_file_id", "error_file_id", "thread_id", "vector_store_id", "file.id"),
    *("name", "file.name", "metadata.output.responsesFile", "response.responsesFile"),
)


class _Known(NamedTuple):
    """A part of a document whose place in a conversation is plain."""

    node: Any
    at: Path
    role: Role
    channel: Channel = "text"
    tool: str | None = None
    signed: bool = False
    data_key: str | None = None
    """The part is only this field of `node`: the app's own JSON, in which no key is opaque."""


class Generic(Format):
    """Reads JSON, JSON Lines, text and event streams, and blocks with an error."""

    name = "generic"
    routes = ()
    opaque = _OPAQUE
    request_opaque = _OPAQUE | OPAQUE
    reads_files = True
    blocks_with_error = True

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self.finished = self.finish_in_doubt = True  # Only the end of the body can tell.
        self._places: dict[Path, _Known] = {}

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request = new_request(body)
        request.model = request.model and request.model.removeprefix("models/")
        request.downloads = not body and _DOWNLOAD.search(path) is not None
        # A last word, as in `POST /files/upload`, is the same for every user and names nothing.
        request.handles += _HELD.findall(_ACTION.sub("", path) if body else path)
        # Many users search one store, and a query does not become part of it.
        request.appends = bool(request.handles and body) and not path.endswith("/search")
        request.handles += _handles_at(body, _SENT_HANDLES)
        metadata = {"metadata": body.pop("metadata", None)}  # The engine reads this, as a whole.
        known = sorted(_known_parts(body, (), {}), key=lambda part: part.role != "system")
        for node, at, role, channel, tool, signed, data_key in known:
            # No turn is history, since one body can hold many conversations.
            speaker: Role = "user" if role == "assistant" else role
            opaque = cls.request_opaque
            if key := data_key or _tool_data(node, channel):
                request.data(speaker, node, at, key, channel, tool)
            if not data_key:
                request.sweep(speaker, node, at, opaque, channel=channel, tool=tool, signed=signed)
        request.sweep("user", body, (), cls.request_opaque)
        body |= metadata
        return request

    @classmethod
    def framing(cls, request: Request, content_type: str, limits: Limits) -> Framing:
        if "event-stream" in content_type:
            return Sse(limits)
        # A download is read whole, so that a block cannot leave the app with a shorter file.
        if request.downloads:
            return File(limits, "" if "json" in content_type else content_type)
        if "stream+json" in content_type or "ndjson" in content_type:
            return Ndjson(limits)
        return File(limits, content_type)

    @classmethod
    def framing_of_body(cls, request: Request, start: bytes, expected: Framing) -> Framing | None:
        if not (expected.streams or request.stream):
            if request.downloads:
                return expected
            if (opening := sniff(start)) is None or (opening == "events" and b"\n" not in start):
                return None
            is_stream = opening == "events" and start.lstrip().startswith((b"data:", b"event:"))
            return Sse(expected.limits) if is_stream else expected
        match sniff(start):
            case None:
                return None
            case "events":
                return Sse(expected.limits)
            case "array" if request.stream:
                return JsonArray(expected.limits)
            case "object" if request.stream:  # Lines of JSON have many labels.
                line, newline, _ = start.lstrip().partition(b"\n")
                if not newline:
                    return None
                if line.rstrip().endswith(b"}"):
                    return Ndjson(expected.limits)
                return File(expected.limits, "application/json")
            case "object" | "array" if type(expected) is Sse:
                return File(expected.limits, "application/json")
        return expected

    def read_frame(self, data: Any, event: str | None, out: FrameContent) -> None:
        if type(data) is MediaFile:
            out.attachments.append(Attachment(Source("file"), *data))
            return
        if type(data) is dict:
            self.errored |= self.streams and (event == "error" or bool(data.get("error")))
            self.handles = self.handles or list(_handles_at(data, _GIVEN_HANDLES))
            for prediction, _ in children(data, (), "predictions"):  # Imagen's pictures.
                if image := string(prediction, "bytesBase64Encoded"):
                    out.attach(None, "image", string(prediction, "mimeType"), image)
            for part, _ in children(child(data, "dataset"), (), "dataset_parts"):
                part.pop("url", None)  # Cohere's SDK downloads a dataset from these signed links.
        out.derived += _spellings(data, ())
        if type(data) is dict and not self.streams:
            _take_segments(data, out)
        for known in list(_known_parts(data, (), self._places)):
            node, at, role, channel, tool, signed, data_key = known
            if data_key and self.streams:  # There its strings are joined to later ones instead.
                continue
            if self.streams and at and channel != "text" and len(self._places) < _REMEMBERED:
                self._places[at] = known._replace(node=None)
            like = Source(path_key(at), channel, tool=tool, signed=signed)
            if key := data_key or _tool_data(node, channel):
                out.take_object(
                    node, at, key, replace(like, key=path_key((*at, key)), kind="extra")
                )
            if not data_key:
                self._take(node, at, replace(like, restates_prompt=role == "system"), out)
        self._take(data, (), Source("stream"), out)
        self.unknown_fields.end_frame(out)
        out.items = [self._as_said(item) if type(item) is Text else item for item in out.items]

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        """No field is known, so `read_frame` does it all."""

    def filtered(self, notice: str) -> Sequence[Message]:
        return self.failed("content_blocked", notice)

    def failed(self, code: str, message: str) -> Sequence[Message]:
        # OpenAI's and Ollama's SDKs raise on the key, and Anthropic's on the event's name.
        return [Message({"type": "error"} | self.error_body(403, code, message), "error")]

    def _take(self, node: Any, at: Path, like: Source, out: FrameContent) -> None:
        if self.streams and not self.errored:
            self.unknown_fields.read(node, at, out, like)
        else:
            out.sweep(node, at, self.opaque, like)

    def _as_said(self, item: Text) -> Text:
        """Mark the usual places of a model's words as content, for judges and the excerpt."""
        source, path = item.source, item.path
        is_usual = path == (0,) or (bool(path) and path[-1] in _SAID_KEYS)
        is_copy = item.whole == self.streams or source.key.endswith(".all")
        if is_usual and not (is_copy or source.restates_prompt):
            return item._replace(source=replace(source, kind="content"))
        return item


def _handles_at(document: Object, places: Sequence[str]) -> Iterator[str]:
    """The ids at dotted places. Of a name such as `files/abc`, the id is the last part."""
    for place in places:
        *parents, key = place.split(".")
        value = reduce(child, parents, document).get(key)
        for name in value if type(value) is list else [value]:
            if type(name) is str and name and (key != "name" or "/" in name):
                yield name.rpartition("/")[2]


def _tool_data(node: Any, channel: Channel) -> str | None:
    key = _TOOL_DATA.get(channel)
    return key if key and child(node, key) else None


def _take_segments(transcript: Object, out: FrameContent) -> None:
    """Read a transcript's segments as one text, since a speaker can pause inside a value."""
    for segment, at in children(transcript, (), "segments"):
        if (text := string(segment, "text")) and not text[0].isspace():
            out.items.append(Text(_SEGMENTS, " ", ()))
        out.take(segment, at, "text", _SEGMENTS)


def _spellings(node: Any, at: Path) -> Iterator[DerivedField]:
    """Lists that repeat a text word by word or token by token, so that a value is cut up."""
    for step, value in node.items() if type(node) is dict else enumerate(node):
        if not value or type(value) not in (dict, list):
            continue
        if step in ("logprobs", "logprobsResult"):
            yield DerivedField((*at, step), None)
        elif step in ("words", "tokens") and type(value) is list and "text" in node:
            yield DerivedField((*at, step), [])
        else:
            yield from _spellings(value, (*at, step))


def _known_parts(node: Any, at: Path, earlier: Mapping[Path, _Known]) -> Iterator[_Known]:
    """System prompts, tool calls, tool results and reasoning. Prompts are taken out of `node`.

    `earlier` has those of a stream's earlier frames, since often only the first has a `type`.
    """
    if type(node) is dict:
        if at in earlier and not (node.get("type") or node.get("role")):
            yield earlier[at]._replace(node=node)
            return
        if known := _known_part(node, at):
            yield known
            for key, value in node.items():
                if key in _OPAQUE:
                    for inner, inner_at in _objects_under(key, value, at):
                        yield known._replace(node=inner, at=inner_at)
            return
        if node.get("type") == "base64":
            node.pop("data", None)
        for key in _PROMPT_KEYS:
            if node.get(key):
                yield _Known({key: node.pop(key)}, at, "system")
    for step, value in node.items() if type(node) is dict else enumerate(node):
        # A sweep takes a data key whole and an edit writes it whole, so nothing may be taken out.
        if type(value) not in (dict, list) or step in DATA_KEYS:
            continue
        if step == "metadata" and _is_labels(value):
            yield _Known(node, at, "user", data_key=step)
        elif step in _OPAQUE:
            for inner, inner_at in _objects_under(step, value, at):
                yield from _known_parts(inner, inner_at, earlier)
                yield _Known(inner, inner_at, "user")
        else:
            yield from _known_parts(value, (*at, step), earlier)


def _is_labels(value: Any) -> bool:
    """Whether metadata is the app's own. Google's operations keep results under the same name."""
    return type(value) is dict and all(type(label) is str for label in value.values())


def _objects_under(key: str, value: Any, at: Path) -> Iterator[tuple[Object, Path]]:
    """The objects that an opaque key holds. An object is no id or label, so it is read."""
    if key not in _INLINE_MEDIA:
        yield from one_or_many({key: value}, at, key)


def _known_part(node: Object, at: Path) -> _Known | None:
    kind, role, key = string(node, "type"), string(node, "role"), at[-1] if at else ""
    name = string(node, "name") or string(child(node, "function"), "name") or None
    if role in ("system", "developer"):
        return _Known(node, at, "system")
    if key == "functionCall" or (_CALL.fullmatch(kind) and "tools" not in at[-2:]):
        return _Known(node, at, "assistant", "tool_call", name)
    if role == "tool" or key == "functionResponse" or _RESULT.fullmatch(kind):
        return _Known(node, at, "tool", "tool_result", name)
    if kind in ("reasoning", "thinking"):
        return _Known(node, at, "assistant", "reasoning", signed=bool(node.get("signature")))
    return None
