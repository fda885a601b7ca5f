"""The models on Bedrock's Invoke that take one prompt and continue it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gateway.wire.answer import Answer, after_text
from gateway.wire.content import DerivedField, FrameContent, Source
from gateway.wire.document import Object, Path, child, children, index, string
from gateway.wire.formats.bedrock import Bedrock
from gateway.wire.framing.base import Message
from gateway.wire.media import listed
from gateway.wire.request import OPAQUE, Request


class _Shape(NamedTuple):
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


class Prompted(Bedrock):
    """It reads embeddings and images too, as replies that hold no answer."""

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
                    yield shape, _number(node, int(at[-1])), node, at
            elif shape.text in data:
                yield shape, _number(data, 0), data, ()

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        self._read_echoes(data, out)
        artifacts = [node.get("base64") for node, _ in children(data, (), "artifacts")]
        for image in (*listed(data.get("images")), *listed(artifacts)):
            out.attach(None, "image", "", image)
        for shape, number, node, at in self._found(data):
            self._shape = shape
            if number not in self._answers:
                self._answers[number] = Answer(number, self.opaque, self.request.structured)
            self._read_answer(self._answers[number], node, at, out)
        if data.get("is_finished"):
            self.finished = True

    def _read_echoes(self, data: Object, out: FrameContent) -> None:
        if child(data, "prompt").pop("tokens", None):
            out.derived.append(DerivedField(("prompt", "tokens"), []))
        echoes = {key: data.pop(key) for key in ("prompt", "texts", "stop") if key in data}
        out.sweep(echoes, (), self.opaque, Source("", kind="echo"))

    def _read_answer(self, answer: Answer, node: Object, at: Path, out: FrameContent) -> None:
        shape = self._shape
        reason = node.get(shape.reason)
        if shape.inner:
            node, at = child(node, shape.inner), (*at, shape.inner)
        out.take(node, at, shape.text, answer.text())
        for key in _TOKEN_LISTS:
            if node.get(key):
                answer.tokens.read(_spelling(node, key), (), (*at, key), out)
                del node[key]
        if self.streams:
            answer.unknown_fields.read(node, at, out)
        if reason == shape.filtered:
            self.refused.add(answer.number)
        if reason:
            self.finished = True
            answer.finish(out)

    def summarise(self, data: Object, event: str | None) -> list[int]:
        return [number for shape, number, node, _ in self._found(data) if node.get(shape.text)]

    def sent(self, summary: list[int]) -> None:
        self._text_sent.update(summary)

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


def _number(node: Object, default: int) -> int:
    found = node.get("index")
    # Under a guardrail, Bedrock writes Titan's integers as floats.
    if type(found) is float and found.is_integer():
        return int(found)
    return index(node, "index", default)


def _spelling(node: Object, key: str) -> str:
    entries = (child(entry, "generatedToken") or entry for entry, _ in children(node, (), key))
    spelled = "".join(string(entry, "token") for entry in entries)
    # AI21 writes white space with marks of its own.
    return spelled.replace("\u2581", " ").replace("<|newline|>", "\n")
