"""OpenAI's legacy completions: chat's envelope, with plain text in place of a message."""

from collections.abc import Sequence
from typing import Any

from gateway.wire.answer import after_text
from gateway.wire.content import FrameContent
from gateway.wire.document import Object, Path, child, children, index, string
from gateway.wire.formats.base import Route
from gateway.wire.formats.openai_chat import MAX_CHOICES, Choice, OpenAIChat
from gateway.wire.framing.base import Message
from gateway.wire.request import Request


class OpenAICompletions(OpenAIChat):
    """Each choice has `text`."""

    name = "openai_completions"
    routes = (Route("/completions"),)

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request = super().read_request(body, path)
        prompt = body.get("prompt")
        prompts = prompt if type(prompt) is list else [prompt]
        if any(type(entry) in (int, list) for entry in prompts):
            request.hidden_text = "it holds token ids"
        # A flat list of token ids is one prompt.
        count = sum(type(entry) in (str, list) for entry in prompts) or 1
        request.choices = min(request.choices * count, MAX_CHOICES)
        for key in ("prompt", "suffix"):
            request.content("user", body, (), key, cls.request_opaque)
        return request

    def _read_text(self, choice: Choice, node: Object, at: Path, out: FrameContent) -> None:
        if node.get("text"):
            out.take(node, at, "text", choice.text())
        # Mistral's /fim/completions and /agents/completions answer in chat's shape.
        super()._read_text(choice, node, at, out)

    def _read_logprobs(self, choice: Choice, node: Object, at: Path, out: FrameContent) -> None:
        logprobs, path = child(node, "logprobs"), (*at, "logprobs")
        chosen = "".join(token for token in _take_list(logprobs, "tokens") if type(token) is str)
        ranks = (rank for rank in _take_list(logprobs, "top_logprobs") if type(rank) is dict)
        # Every later `text_offset` is stale after a redaction, so these follow the whole choice.
        choice.tokens.read(chosen, (token for rank in ranks for token in rank), path, out)
        super()._read_logprobs(choice, node, at, out)

    def summarise(self, data: Object, event: str | None) -> list[tuple[int, str]]:
        return super().summarise(data, event) + [
            (index(node, "index", int(at[-1])), "text")
            for node, at in children(data, (), "choices")
            if string(node, "text")
        ]

    def filtered(self, notice: str) -> Sequence[Message]:
        messages = super().filtered(notice)
        messages[0].data["object"] = "text_completion"
        return messages

    def _notice(self, number: int, notice: str) -> Object:
        return {"text": after_text(notice, "text" in self._sent.get(number, ()))}


def _take_list(node: Object, key: str) -> list[Any]:
    return list(node.pop(key)) if type(node.get(key)) is list else []
