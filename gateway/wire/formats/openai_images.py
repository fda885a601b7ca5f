"""OpenAI's image generation, and the providers that copy it."""

import time
from collections.abc import Sequence

from gateway.wire.content import FrameContent, Source
from gateway.wire.document import Object, children, string
from gateway.wire.formats.base import (
    Format,
    Route,
    new_request,
)
from gateway.wire.framing.base import Message
from gateway.wire.media import named_type
from gateway.wire.request import OPAQUE, Request

_SETTINGS = frozenset({"size", "quality", "background", "output_format"})


class OpenAIImages(Format):
    """A reply holds images, and its only text is the revised prompt."""

    name = "openai_images"
    routes = (Route("/images/(?:generations|edits|variations)"),)
    opaque = _SETTINGS | {"id", "object", "model", "type", "severity", "mime_type"}
    request_opaque = OPAQUE | _SETTINGS | {"response_format", "style", "moderation", "file_id"}

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request = new_request(body)
        request.content("user", body, (), "prompt", cls.request_opaque)
        return request

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        kind = string(data, "type") or event or ""
        self.errored |= kind == "error" or bool(data.get("error"))
        self.finished |= kind.endswith(".completed")
        mime = named_type("image", string(data, "output_format"))
        for node, at in ((data, ()), *children(data, (), "data")):
            for key in ("b64_json", "url"):
                # The provider's link is not model text, and a redacted signature would break it.
                if image := string(node, key):
                    del node[key]
                    out.attach(None, "image", mime, image)
            prompt = Source(f"revised_prompt.{at[-1] if at else 0}")
            out.take(node, at, "revised_prompt", prompt, whole=True)

    def filtered(self, notice: str) -> Sequence[Message]:
        # The API's own filter has no ending but an error.
        error = self.error_body(400, "moderation_blocked", notice)
        if self.streams:
            return [Message({"type": "error"} | error, "error")]
        return [Message({"created": int(time.time()), "data": []} | error)]
