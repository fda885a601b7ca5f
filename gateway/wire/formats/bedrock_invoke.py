"""Bedrock's Invoke API, which carries each model family's own format."""

from collections.abc import Sequence
from typing import Any, ClassVar

from gateway.core.limits import Limits
from gateway.wire.content import FrameContent
from gateway.wire.document import Object, Path, child, children
from gateway.wire.formats.anthropic import Anthropic
from gateway.wire.formats.base import Format, Route
from gateway.wire.formats.bedrock import Bedrock, is_error, model_in, read_trace
from gateway.wire.formats.bedrock_converse import BedrockConverse
from gateway.wire.formats.bedrock_prompted import Prompted
from gateway.wire.formats.cohere import CohereV1
from gateway.wire.formats.openai_chat import OpenAIChat
from gateway.wire.formats.openai_completions import OpenAICompletions
from gateway.wire.framing.base import Framing, Message
from gateway.wire.framing.eventstream import ChunkStream
from gateway.wire.framing.whole import Whole
from gateway.wire.request import Request

_GUARDRAIL_ACTION = "amazon-bedrock-guardrailAction"
_COHERE_CHAT_KEYS = frozenset({"event_type", "chat_history", "response_id", "generation_id"})
_NOVA_EVENTS = (
    *("messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop"),
    *("messageStop", "metadata"),
)


class _Nova(BedrockConverse):
    """The Converse shape, with each event under its name."""

    def _events(self, data: Object, event: str | None) -> list[tuple[str, Object, Path]]:
        return [(name, child(data, name), (name,)) for name in _NOVA_EVENTS if name in data]

    def _event(self, name: str, **fields: object) -> Message:
        return Message({name: fields})


_BY_MODEL: tuple[tuple[str, type[Format]], ...] = (
    ("claude-v", Prompted),
    ("claude-instant", Prompted),
    ("claude", Anthropic),
    ("nova", _Nova),
    ("command-r", CohereV1),
    ("jamba", OpenAIChat),
    ("openai.", OpenAIChat),
)


def _family_of_request(body: Object, model: str) -> type[Format]:
    if "messages" not in body:
        return CohereV1 if "message" in body else Prompted
    if "anthropic_version" in body or "anthropic." in model:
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
    return CohereV1 if _COHERE_CHAT_KEYS & data.keys() else Prompted


class BedrockInvoke(Bedrock):
    name = "bedrock_invoke"
    routes: ClassVar[tuple[Route, ...]] = (Route("/model/.+/invoke(?:-with-response-stream)?"),)
    request_opaque = frozenset().union(
        *(family.request_opaque for family in (Anthropic, _Nova, OpenAIChat, CohereV1, Prompted))
    )
    opaque = frozenset()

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
    def framing(cls, request: Request, content_type: str, limits: Limits) -> Framing:
        if BedrockConverse.framing(request, content_type, limits).streams:
            return ChunkStream(limits)
        return Whole(limits)

    def _family(self, data: Object) -> Format:
        self._inner = self._inner or _family_of_reply(data)(self.request, self.streams)
        return self._inner

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        if event:  # Not a chunk, so not the model's.
            self.errored |= is_error(event)
            return
        inner = self._family(data)
        if intervened := data.pop(_GUARDRAIL_ACTION, None) == "INTERVENED":
            self.refused.add(0)
        read_trace(data, (), "amazon-bedrock-trace", out)
        inner.read(data, None, out)
        self.refused |= inner.refused
        self.errored |= inner.errored
        # A guardrail that blocks ends the stream with no other mark. One that masks goes on.
        self.finished = inner.finished or intervened or "amazon-bedrock-invocationMetrics" in data
        out.sweep(data, (), inner.opaque)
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
        """For a reply that was blocked before any of it could be read."""
        model = self.request.model or ""
        return next((api for word, api in _BY_MODEL if word in model), Prompted)
