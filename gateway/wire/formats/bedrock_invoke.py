"""Bedrock's Invoke API, which carries each model family's own format."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gateway.core.limits import Limits
from gateway.wire.answer import Answer, after_text
from gateway.wire.content import DerivedField, FrameContent, Source
from gateway.wire.document import Object, Path, child, children, index, string
from gateway.wire.formats.anthropic import Anthropic
from gateway.wire.formats.base import (
    Format,
    Route,
)
from gateway.wire.formats.bedrock import Bedrock, is_error, model_in, read_trace
from gateway.wire.formats.bedrock_converse import BedrockConverse
from gateway.wire.formats.cohere import CohereV1
from gateway.wire.formats.openai_chat import MAX_CHOICES, OpenAIChat
from gateway.wire.formats.openai_completions import OpenAICompletions
from gateway.wire.framing.base import Framing, Message
from gateway.wire.framing.eventstream import ChunkStream
from gateway.wire.framing.whole import Whole
from gateway.wire.media import listed
from gateway.wire.request import OPAQUE, MessageReader, Request

_GUARDRAIL_ACTION = "amazon-bedrock-guardrailAction"
_COHERE_CHAT_KEYS = frozenset({"event_type", "chat_history", "response_id", "generation_id"})
_NOVA_EVENTS = (
    *("messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop"),
    *("messageStop", "metadata"),
)


class _Shape(NamedTuple):
    """Where one model family's reply has its text and its stop reason."""

    models: str
    """A word in the ids of the models that answer in this shape."""
    listed: str | None
    """The key of the list of answers. Without one, the reply is the answer."""
    text: str
    reason: str
    filtered: str
    """The reason that a filtered answer gives."""
    inner: str | None = None
    """The key of the object around the text."""


_TITAN = _Shape("titan", "results", "outputText", "completionReason", "CONTENT_FILTERED")
_TITAN_CHUNK = _TITAN._replace(listed=None)
_COHERE = _Shape("cohere", "generations", "text", "finish_reason", "ERROR_TOXIC")
_SHAPES = (
    _TITAN,
    _COHERE,
    _Shape("llama", None, "generation", "stop_reason", "content_filtered"),
    _Shape("claude", None, "completion", "stop_reason", "refusal"),
    _Shape("mistral", "outputs", "text", "stop_reason", "content_filtered"),
    _Shape("ai21", "completions", "text", "finishReason", "content_filtered", inner="data"),
    _TITAN_CHUNK,
    _COHERE._replace(listed=None),
)
_TOKEN_LISTS = ("tokens", "token_likelihoods")
_MEDIA = frozenset({"images", "image", "base64", "inputImage", "init_image", "maskImage", "bytes"})


class _Prompted(Bedrock):
    """The models that continue one prompt. Embeddings and images are replies with no answer."""

    name = "bedrock_invoke"
    request_opaque = OPAQUE | _MEDIA | {"conditionImage", "anthropic_version", "base64String"}
    opaque = _MEDIA | {
        *("id", "type", "response_type", "embeddings"),
        *("completionReason", "finish_reason", "finishReason", "stop_reason", "embedding"),
    }

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._answers: dict[int, Answer] = {}
        self._shape = next((s for s in _SHAPES if s.models in (request.model or "")), _TITAN)
        if streams and self._shape is _TITAN:
            self._shape = _TITAN_CHUNK
        self._text_sent: set[int] = set()

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request = Request()
        if type(count := body.get("num_generations")) is int and count > 0:
            request.choices = min(count, MAX_CHOICES)
        prompt = body.get("prompt")
        if type(prompt) is list and not all(type(part) is str for part in prompt):
            request.hidden_text = "it holds token ids"
        request.sweep("user", body, (), cls.request_opaque)
        return request

    def _found(self, data: Object) -> Iterator[tuple[_Shape, int, Object, Path]]:
        """Each answer in a frame, with its shape and number."""
        for shape in _SHAPES:
            if shape.listed:
                for node, at in children(data, (), shape.listed):
                    yield shape, index(node, "index", int(at[-1])), node, at
            elif shape.text in data:
                yield shape, index(data, "index", 0), data, ()

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        self._read_echoes(data, out)
        artifacts = [node.get("base64") for node, _ in children(data, (), "artifacts")]
        for image in (*listed(data.get("images")), *listed(artifacts)):
            out.attach(None, "image", "", image)
        found = list(self._found(data))
        for shape, given, node, at in found:
            self._shape = shape
            number = self.numbers.read(node, given, len(found) == 1, bool(node.get(shape.text)))
            if number not in self._answers:
                self._answers[number] = Answer(number, self.request.structured)
            self._read_answer(self._answers[number], node, at, out)
        all_ended = bool(found) and all(answer.finished for answer in self._answers.values())
        self.finished = all_ended or bool(data.get("is_finished"))

    def _read_echoes(self, data: Object, out: FrameContent) -> None:
        if child(data, "prompt").pop("tokens", None):
            out.derived.append(DerivedField(("prompt", "tokens"), []))
        echoes = {key: data.pop(key) for key in ("prompt", "texts", "stop") if key in data}
        out.sweep(echoes, (), self.opaque, Source("", kind="echo"))

    def _read_answer(self, answer: Answer, node: Object, at: Path, out: FrameContent) -> None:
        shape = self._shape
        reason, first = node.get(shape.reason), len(out.items)
        if shape.inner:
            node, at = child(node, shape.inner), (*at, shape.inner)
        out.take(node, at, shape.text, answer.text())
        for key in _TOKEN_LISTS:
            if node.get(key):
                answer.tokens.read(_spelling(node, key), (), (*at, key), out)
                del node[key]
        if self.streams:
            self.unknown_fields.read(node, at, out, answer.like)
        if reason == shape.filtered:
            self.refused.add(answer.number)
        answer.end_frame(out, first, bool(reason), self.request.choices == 1)

    def summarise(self, data: Object, event: str | None) -> list[int]:
        return [number for shape, number, node, _ in self._found(data) if node.get(shape.text)]

    def sent(self, summary: list[int]) -> None:
        self._text_sent.update(map(self.numbers.of, summary))

    def filtered(self, notice: str) -> Sequence[Message]:
        shape = self._shape
        answers = [self._stopped(number, notice) for number in sorted(self._answers) or [0]]
        return [
            Message(reply) for reply in ([{shape.listed: answers}] if shape.listed else answers)
        ]

    def _stopped(self, number: int, notice: str) -> Object:
        shape = self._shape
        said = {shape.text: after_text(notice, number in self._text_sent)}
        if shape.inner:
            return {shape.inner: said | {"tokens": []}, shape.reason: {"reason": shape.filtered}}
        ending: Object = {"is_finished": True} if shape.models == _COHERE.models else {}
        return said | {"index": number, shape.reason: shape.filtered} | ending


def _spelling(node: Object, key: str) -> str:
    entries = (child(entry, "generatedToken") or entry for entry, _ in children(node, (), key))
    spelled = "".join(string(entry, "token") for entry in entries)
    # AI21 writes white space with marks of its own.
    return spelled.replace("\u2581", " ").replace("<|newline|>", "\n")


class _Nova(BedrockConverse):
    """The Converse shape, with each event under its name."""

    def _events(self, data: Object, event: str | None) -> list[tuple[str, Object, Path]]:
        return [(name, child(data, name), (name,)) for name in _NOVA_EVENTS if name in data]

    def _event(self, name: str, **fields: object) -> Message:
        return Message({name: fields})


_BY_MODEL: tuple[tuple[str, type[Format]], ...] = (
    ("claude-v", _Prompted),
    ("claude-instant", _Prompted),
    ("claude", Anthropic),
    ("nova", _Nova),
    ("command-r", CohereV1),
    ("jamba", OpenAIChat),
    ("openai.", OpenAIChat),
)


def _is_claude(body: Object, model: str) -> bool:
    return "anthropic_version" in body or "anthropic." in model


def _family_of_request(body: Object, model: str) -> type[Format]:
    if "messages" not in body:
        return CohereV1 if "message" in body else _Prompted
    if _is_claude(body, model):
        return Anthropic
    parts = (
        part
        for message, _ in children(body, (), "messages")
        for part, _ in children(message, (), "content")
    )
    return _Nova if "nova" in model or any("type" not in part for part in parts) else OpenAIChat


def _family_of_reply(data: Object) -> type[Format]:
    """A model id can be an ARN that names no family, so the first frame decides."""
    kind = str(data.get("type"))
    if kind.startswith(("message", "content_block")) or type(data.get("content")) is list:
        return Anthropic
    if child(data, "output") or any(name in data for name in _NOVA_EVENTS[:-1]):
        return _Nova
    if "choices" in data:
        is_text = any("text" in choice for choice, _ in children(data, (), "choices"))
        return OpenAICompletions if is_text else OpenAIChat
    return CohereV1 if _COHERE_CHAT_KEYS & data.keys() else _Prompted


class BedrockInvoke(Bedrock):
    """Works out the model's family, and hands each frame to that family's format."""

    name = "bedrock_invoke"
    routes = (Route("/model/.+/invoke(?:-with-response-stream)?"),)
    history_key = "messages"
    request_opaque = frozenset().union(
        *(family.request_opaque for family in (Anthropic, _Nova, OpenAIChat, CohereV1, _Prompted))
    )
    opaque = frozenset()
    has_choices = True

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._inner: Format | None = None

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        model = model_in(path)
        request = _family_of_request(body, model or "").read_request(body, path)
        request.model, request.stream = model, path.lower().endswith("-stream")
        return request

    @classmethod
    def message_reader(cls, settings: Object, path: str) -> MessageReader | None:
        # The other families are told apart by their messages.
        is_claude = _is_claude(settings, model_in(path) or "")
        return Anthropic.message_reader(settings, path) if is_claude else None

    @classmethod
    def framing(cls, request: Request, content_type: str, limits: Limits) -> Framing:
        if BedrockConverse.framing(request, content_type, limits).streams:
            return ChunkStream(limits)
        return Whole(limits)

    def _family(self, data: Object) -> Format:
        if self._inner is None:
            self._inner = _family_of_reply(data)(self.request, self.streams)
            self._inner.numbers = self.numbers
        return self._inner

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        if event:  # Not a chunk, so not the model's.
            self.errored |= is_error(event)
            return
        inner = self._family(data)
        if intervened := data.pop(_GUARDRAIL_ACTION, None) == "INTERVENED":
            self.refused.add(0)
        read_trace(data, (), "amazon-bedrock-trace", out)
        inner.read_frame(data, None, out)
        self.refused |= inner.refused
        self.handles = inner.handles
        self.errored |= inner.errored
        # A guardrail that blocks ends the stream with no other mark. One that masks goes on.
        self.finished = inner.finished or intervened or "amazon-bedrock-invocationMetrics" in data
        data.clear()  # What is left is opaque in this family.

    def summarise(self, data: Object, event: str | None) -> Any:
        return None if event else self._family(data).summarise(data, None)

    def sent(self, summary: Any) -> None:
        if self._inner:
            self._inner.sent(summary)

    def filtered(self, notice: str) -> Sequence[Message]:
        inner = self._inner or self._expected_family()(self.request, self.streams)
        replies = [message.data for message in inner.filtered(notice) if not message.last]
        if replies:
            replies[-1][_GUARDRAIL_ACTION] = "INTERVENED"
        return [Message(reply) for reply in replies]

    def _expected_family(self) -> type[Format]:
        """Guess the family from the model id, for a reply blocked before any of it was read."""
        model = self.request.model or ""
        return next((api for word, api in _BY_MODEL if word in model), _Prompted)
