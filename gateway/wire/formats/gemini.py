"""Gemini's generateContent, on the Gemini API and on Vertex.

In a request, any key may be in camelCase or in snake_case.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from gateway.core.conversation import Role
from gateway.core.limits import Limits
from gateway.core.reply import Channel
from gateway.wire.answer import Answer, after_text, part_of, take_any
from gateway.wire.content import DerivedField, FrameContent, Source, Text
from gateway.wire.document import (
    Object,
    Path,
    child,
    children,
    index,
    numbers_only,
    parse_reply,
    string,
)
from gateway.wire.formats.base import (
    Format,
    Route,
)
from gateway.wire.framing.base import Framing, Message
from gateway.wire.framing.json_array import JsonArray
from gateway.wire.framing.sniffing import sniff
from gateway.wire.framing.sse import Sse
from gateway.wire.framing.whole import Whole
from gateway.wire.media import is_raw_audio, kind_of_file
from gateway.wire.request import OPAQUE, MessageReader, Request

_TOOL_PARTS: dict[str, tuple[Channel, str]] = {
    "functionCall": ("tool_call", "args"),
    "toolCall": ("tool_call", "args"),
    "executableCode": ("tool_call", "code"),
    "functionResponse": ("tool_result", "response"),
    "toolResponse": ("tool_result", "response"),
    "codeExecutionResult": ("tool_result", "output"),
}
"""Each kind of part that belongs to a tool, with its channel and the key of its payload."""

_ROLES: dict[str, Role] = {
    "model": "assistant",
    "system": "system",
    "function": "tool",
    "tool": "tool",
}
_MODEL = re.compile(r"([^/]+):\w+$")
_MAX_CANDIDATES = 128
_ENVELOPE_IDS = (
    *("project", "user_prompt_id", "userPromptId", "session_id", "sessionId", "requestId"),
    "enabled_credit_types",
)
"""Keys of Code Assist's envelope that hold no text, and that the provider needs unchanged."""

_FILTERED = frozenset(
    {"SAFETY", "MODEL_ARMOR", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "RECITATION"}
    | {"IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"}
)
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    413: "INVALID_ARGUMENT",
    429: "RESOURCE_EXHAUSTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
}
_TEXT_PART_KEYS = frozenset({"text", "thought", "thoughtSignature"})
_METADATA = ("groundingMetadata", "citationMetadata", "urlContextMetadata", "safetyRatings")

type _Summary = list[tuple[int, str]]


@cache
def _snake(key: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", key).lower()


_REQUEST_OPAQUE = OPAQUE | {
    spelling
    for key in (
        *("name", "thoughtSignature", "inlineData", "fileUri", "mimeType", "cachedContent"),
        *("toolType", "language", "outcome", "authConfig", "apiAuth", "apiKey"),
    )
    for spelling in (key, _snake(key))
}


def _tool_name(kind: str, node: Object) -> str:
    if "code" in kind.lower():
        return "code_execution"
    return string(node, "name") or string(node, _spelt(node, "toolType")).lower()


def _spelt(node: Object, key: str) -> str:
    return key if node.get(key) is not None else _snake(key)


def _objects(node: Object, at: Path, key: str) -> Iterator[tuple[Object, Path]]:
    """The objects under `key`. The API takes a lone object wherever it takes a list."""
    spelling = _spelt(node, key)
    if type(node.get(spelling)) is dict:
        yield node[spelling], (*at, spelling)
    yield from children(node, at, spelling)


def _read_prompt(request: Request, body: Object, at: Path) -> None:
    if cache := body.get(_spelt(body, "cachedContent")):
        request.handles.append(str(cache).rpartition("/")[2])
        request.hidden_prompt = "it may be in cached content at the provider"
    request.content("system", body, at, _spelt(body, "systemInstruction"), _REQUEST_OPAQUE)
    if lone := child(body, "contents"):
        _read_content(request, lone, (*at, "contents"))
    request.messages(body, at, "contents", _read_content)


def _read_content(request: Request, content: Object, at: Path) -> None:
    role = _ROLES.get(string(content, "role").lower(), "user")
    for part, part_at in _objects(content, at, "parts"):
        _read_request_part(request, role, part, part_at)
    request.sweep(role, content, at, _REQUEST_OPAQUE)


def _read_request_part(request: Request, role: Role, part: Object, at: Path) -> None:
    for kind, (channel, key) in _TOOL_PARTS.items():
        for node, node_at in _objects(part, at, kind):
            speaker: Role = "tool" if channel == "tool_result" else role
            tool = _tool_name(kind, node)
            if type(node.get(key)) is not str:
                request.data(speaker, node, node_at, key, channel, tool)
            request.sweep(speaker, node, node_at, _REQUEST_OPAQUE, channel=channel, tool=tool)
    request.sweep(
        role, part, at, _REQUEST_OPAQUE, channel="reasoning" if part.get("thought") else None
    )


class _GeminiSse(Sse):
    """Server-sent events, as Gemini sends them and its SDK reads them."""

    keep_alive = b"\n"  # The SDK raises on a comment.

    def decode(self, frame: bytes) -> Message:
        # An error in mid-stream comes as bare JSON.
        if frame.lstrip().startswith(b"{"):
            return Message(parse_reply(frame, self.limits))
        return super().decode(frame)


class _Candidate(Answer):
    """One candidate, and the function call whose arguments it may be streaming."""

    _call: Source | None = None

    def read_call(self, node: Object, at: Path, out: FrameContent) -> None:
        if node.get("name") or self._call is None:
            self.end_call(out)
            self._call = self.new_call(string(node, "name"))
            self._arguments: dict[str, Source] = {}
        call = self._call
        out.touch(call)
        take_any(out, node, at, "name", part_of(call, "name"))
        take_any(out, node, at, "args", part_of(call, "args"))
        for argument, argument_at in children(node, at, "partialArgs"):
            self._read_argument(call, argument, argument_at, out)
        out.sweep(node, at, Gemini.opaque, call)
        if not node.get("willContinue"):
            self.end_call(out)

    def _read_argument(self, call: Source, node: Object, at: Path, out: FrameContent) -> None:
        place = string(node, "jsonPath")
        source = self._arguments.setdefault(place, part_of(call, f"args.{len(self._arguments)}"))
        number = node.get("numberValue")
        if isinstance(number, int | float):
            digits = json.dumps(number).removesuffix(".0")
            out.items.append(
                Text(source, digits, at, lambda text: {"jsonPath": place, "stringValue": text})
            )
        out.take(node, at, "stringValue", source)
        if not node.get("willContinue"):
            out.end(source, certain=True)

    def end_call(self, out: FrameContent) -> None:
        if self._call:
            for source in (*self._arguments.values(), self._call):
                out.end(source, certain=True)
        self._call = None


def _unwrapped(data: Object) -> tuple[Object, Path]:
    """A reply and its path. Code Assist puts each one under `response`."""
    inner = child(data, "response")
    return (inner, ("response",)) if inner and "candidates" not in data else (data, ())


def _has_one_part(candidate: Object) -> bool:
    parts = child(candidate, "content").get("parts")
    return type(parts) is list and len(parts) == 1 and not candidate.get("finishReason")


def _attach(part: Object, like: Source, out: FrameContent) -> None:
    for key in ("inlineData", "fileData"):
        node = child(part, key)
        mime, data = string(node, "mimeType"), node.get("data")
        if not (data or node.get("fileUri")) or not (media := kind_of_file(mime)):
            continue
        if data and is_raw_audio(mime):  # Speech comes in parts, and any other file whole.
            out.attach_part(part_of(like, "audio"), media, mime, data)
        else:
            out.attach(like, media, mime, data)


class Gemini(Format):
    """A reply is a list of candidates, and each chunk of a stream has the same shape."""

    name = "gemini"
    has_choices = True
    repeatable = True
    counters = ("promptTokenCount", "candidatesTokenCount", "thoughtsTokenCount", "totalTokenCount")
    routes = (
        Route(":(?:stream)?generateContent"),
        Route(":countTokens|/cachedContents", reads_reply=False),
    )
    history_key = "contents"
    request_opaque = _REQUEST_OPAQUE
    opaque = frozenset(
        {"id", "role", "responseId", "modelVersion", "createTime", "thoughtSignature", "mimeType"}
        | {"finishReason", "blockReason", "category", "probability", "severity", "modality"}
        | {"trafficType", "serviceTier", "outcome", "language", "toolType", "urlRetrievalStatus"}
        | {"fileSearchStore", "traceId", "creditType", "creditAmount"}
    )

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._candidates: dict[int, _Candidate] = {}
        self._enveloped = request.enveloped
        self._envelope: Object = {}
        self._counts: Mapping[str, bytes] = {}
        """What has changed in the envelope's usage since that was read."""
        self._is_plain = False
        """The last chunk had a single part, of a candidate that goes on."""
        self._has_usage = False
        self._trace: Object = {}
        self._sent: set[tuple[int, str]] = set()

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        # Code Assist wraps the request, and names the model beside it instead of in the path.
        wrapped = child(body, "request")
        in_path = None if wrapped and "/models/" not in path else _MODEL.search(path)
        in_body = string(body, "model") or string(wrapped, "model")
        request = Request(
            model=in_path[1] if in_path else in_body.rpartition("/")[2] or None,
            stream=path.lower().endswith(":streamgeneratecontent"),
            enveloped=bool(wrapped),
        )
        for node in (body, wrapped) if wrapped else ():
            for key in _ENVELOPE_IDS:
                node.pop(key, None)
        _read_prompt(request, body, ())
        for key in ("generateContentRequest", "request"):
            for inner, at in _objects(body, (), key):
                _read_prompt(request, inner, at)
        settings = wrapped or body
        config = child(settings, _spelt(settings, "generationConfig"))
        request.structured = "json" in string(config, _spelt(config, "responseMimeType"))
        count = config.get(_spelt(config, "candidateCount"))
        if type(count) is int and count > 0:
            request.choices = min(count, _MAX_CANDIDATES)
        return request

    @classmethod
    def message_reader(cls, settings: Object, path: str) -> MessageReader | None:
        return _read_content

    @classmethod
    def error_body(cls, status: int, code: str, message: str) -> Object:
        name = _STATUSES.get(status, "UNKNOWN")
        return {"error": {"code": status, "message": message, "status": name}}

    @classmethod
    def framing(cls, request: Request, content_type: str, limits: Limits) -> Framing:
        if super().framing(request, content_type, limits).streams:
            return _GeminiSse(limits)
        return JsonArray(limits) if request.stream else Whole(limits)

    @classmethod
    def framing_of_body(cls, request: Request, start: bytes, expected: Framing) -> Framing | None:
        if request.stream and sniff(start) == "array":
            return JsonArray(expected.limits)
        return super().framing_of_body(request, start, expected)

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        self.errored |= bool(data.get("error"))
        if trace_id := string(data, "traceId"):
            self._trace = {"traceId": trace_id}
        data, root = _unwrapped(data)
        if root or "candidates" in data:
            self._enveloped = bool(root)
        self._envelope |= {k: data[k] for k in ("responseId", "modelVersion") if string(data, k)}
        if usage := numbers_only(data.get("usageMetadata")):
            self._envelope["usageMetadata"], self._counts = usage, {}
        if data.get("error"):
            self.errored = True
        nodes = list(children(data, root, "candidates"))
        self._has_usage = bool(usage)
        self._is_plain = len(nodes) == 1 and _has_one_part(nodes[0][0])
        for node, at in nodes:
            has_parts = bool(child(node, "content").get("parts"))
            number = self.numbers.read(node, int(at[-1]), len(nodes) == 1, has_parts)
            if number not in self._candidates:
                self._candidates[number] = _Candidate(number, self.request.structured)
            self._read_candidate(self._candidates[number], node, at, out)
        self.finished = bool(nodes) and all(own.finished for own in self._candidates.values())
        if child(data, "promptFeedback").get("blockReason"):
            self.refused.add(0)
            self.finished = True

    @property
    def is_repeatable(self) -> bool:
        return self._is_plain and super().is_repeatable

    def repeat(self, summary: _Summary, text: str, counters: Mapping[str, bytes]) -> _Summary:
        if self._has_usage:
            self._counts = counters
        return summary

    def _read_candidate(self, own: _Candidate, node: Object, at: Path, out: FrameContent) -> None:
        first = len(out.items)
        for part, part_at in children(child(node, "content"), (*at, "content"), "parts"):
            self._read_part(own, part, part_at, out)
        self._read_copies(own, node, at, out)
        if self.streams:
            self.unknown_fields.read(node, at, out, own.like)
        else:
            out.sweep(node, at, self.opaque, own.like)
        reason = string(node, "finishReason")
        if reason in _FILTERED:
            self.refused.add(own.number)
        own.end_frame(out, first, bool(reason), self.request.choices == 1)

    def _read_part(self, own: _Candidate, part: Object, at: Path, out: FrameContent) -> None:
        if part.get("text"):
            own.pause(out, "text" if part.get("thought") else "thought")
            # A thought sums up reasoning that a `thoughtSignature` holds, often in a later part.
            thought = part.get("thought") and own.source("thought", "reasoning", sealed=True)
            out.take(part, at, "text", thought or own.text())
        elif any(part[key] for key in part.keys() - _TEXT_PART_KEYS):
            own.pause(out, "text", "thought")
        if type(part.get("functionCall")) is dict:
            own.read_call(part["functionCall"], (*at, "functionCall"), out)
        for kind, (channel, key) in _TOOL_PARTS.items():
            if kind != "functionCall" and (node := child(part, kind)):
                call = own.new_call(_tool_name(kind, node), channel)
                take_any(out, node, (*at, kind), key, part_of(call, key))
                for inner, _ in children(node, (), "parts"):
                    _attach(inner, call, out)
                out.sweep(node, (*at, kind), self.opaque, call)
        if spoken := child(part, "audioTranscription"):
            transcript = own.source("transcript", "transcript")
            out.take(spoken, (*at, "audioTranscription"), "text", transcript)
            if spoken.pop("words", None):
                words = DerivedField((*at, "audioTranscription", "words"), None, own.number)
                out.derived.append(words._replace(after=transcript))
        if "inlineData" in part or "fileData" in part:
            shown: Channel = "reasoning" if part.get("thought") else "text"
            _attach(part, Source(f"{own.number}.{shown}", shown, own.number), out)
        media = child(part, "inlineData")
        if media.pop("data", None) and string(media, "mimeType").startswith("audio"):
            transcript = own.source("transcript", "transcript")
            out.touch(transcript)
            speech = DerivedField((*at, "inlineData", "data"), "", own.number, after=transcript)
            out.derived.append(speech)

    def _read_copies(self, own: _Candidate, node: Object, at: Path, out: FrameContent) -> None:
        if child(node, "groundingMetadata").get("groundingSupports"):
            # A segment may quote half of a value, and its offsets go stale in any case.
            supports = (*at, "groundingMetadata", "groundingSupports")
            out.derived.append(DerivedField(supports, [], own.number))
        metadata = {key: node.pop(key) for key in _METADATA if key in node}
        out.sweep(metadata, at, self.opaque, own.like)
        # This quotes a function call that the provider could not parse.
        note = Source("finishMessage", choice=own.number, kind="spelling")
        out.take(node, at, "finishMessage", note, whole=True)
        if logprobs := child(node, "logprobsResult"):
            del node["logprobsResult"]
            chosen = children(logprobs, (), "chosenCandidates")
            spelled = "".join(string(entry, "token") for entry, _ in chosen)
            others = (
                string(entry, "token")
                for step, _ in children(logprobs, (), "topCandidates")
                for entry, _ in children(step, (), "candidates")
            )
            own.tokens.read(spelled, others, (*at, "logprobsResult"), out)

    def summarise(self, data: Object, event: str | None) -> _Summary:
        facts = []
        for node, at in children(*_unwrapped(data), "candidates"):
            number = index(node, "index", int(at[-1]))
            parts = children(child(node, "content"), (), "parts")
            if any(part.get("text") and not part.get("thought") for part, _ in parts):
                facts.append((number, "text"))
            if node.get("finishReason"):
                facts.append((number, "finish"))
        return facts

    def sent(self, summary: _Summary) -> None:
        self._sent.update((self.numbers.of(number), fact) for number, fact in summary)

    def filtered(self, notice: str) -> Sequence[Message]:
        numbers = sorted({*range(self.request.choices), *self._candidates})
        finished = {number for number, fact in self._sent if fact == "finish"}
        finished -= {number for number, own in self._candidates.items() if own.overran}
        unfinished = [number for number in numbers if number not in finished] or numbers[:1]
        candidates = [self._stopped(number, notice) for number in unfinished]
        usage = child(self._envelope, "usageMetadata")
        usage |= {key: int(digits) for key, digits in self._counts.items() if key in usage}
        reply = {"candidates": candidates} | self._envelope
        return [Message({"response": reply} | self._trace if self._enveloped else reply)]

    def failed(self, code: str, message: str) -> Sequence[Message]:
        # Gemini CLI reads only `response`, and takes a stream without a finish for one to retry.
        ending = self.filtered(message)[0].data if self._enveloped else {}
        return [Message(self.error_body(403, code, message) | ending)]

    def _stopped(self, number: int, notice: str) -> Object:
        candidate: Object = {"index": number, "finishReason": "SAFETY"}
        if self.request.structured or not notice:
            return candidate | {"finishMessage": notice}
        text = after_text(notice, (number, "text") in self._sent)
        return candidate | {"content": {"role": "model", "parts": [{"text": text}]}}
