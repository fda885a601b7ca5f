"""Routes whose requests hold text but whose replies do not: embeddings, moderation, tokenizers."""

from collections.abc import Sequence
from typing import Any

from gateway.wire.content import FrameContent
from gateway.wire.document import Object, string
from gateway.wire.formats.base import (
    Format,
    Route,
)
from gateway.wire.framing.base import Message
from gateway.wire.request import OPAQUE, Request


class Embeddings(Format):
    """Reads the request only."""

    name = "embeddings"
    routes = (
        Route("/(?:embeddings|embed|moderations|tokenize)", reads_reply=False),
        Route(":(?:embedContent|batchEmbedContents|computeTokens)", reads_reply=False),
        Route("/models/[^/]*embedding[^/]*:predict", reads_reply=False),
    )
    opaque = frozenset()
    request_opaque = OPAQUE | {"inlineData", "inline_data", "bytesBase64Encoded"}

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        in_path = path.partition("/models/")[2].partition(":")[0]
        request = Request(model=in_path or string(body, "model") or None)
        if _has_token_ids(body.get("input")):
            request.hidden_text = "it holds token ids instead of text"
        request.sweep("user", body, (), cls.request_opaque)
        return request

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        """No route of this format has its reply read, so there is nothing to take or to end."""

    def filtered(self, notice: str) -> Sequence[Message]:
        return self.failed("content_blocked", notice)


def _has_token_ids(value: Any) -> bool:
    return type(value) is list and any(type(v) is int or _has_token_ids(v) for v in value)
