"""What a model said, free of any API's envelope and escapes."""

from dataclasses import dataclass, field
from typing import Literal

from gateway.core.conversation import Conversation

type Channel = Literal["text", "reasoning", "tool_call", "tool_result", "transcript"]
type Media = Literal["text", "image", "audio", "video"]


@dataclass(frozen=True, slots=True)
class Piece:
    """One stretch of a reply that a client shows or uses as a whole."""

    key: str
    text: str
    channel: Channel = "text"
    media: Media = "text"
    tool: str | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    """One choice of a reply, with the request that led to it."""

    pieces: tuple[Piece, ...]
    conversation: Conversation = field(default_factory=Conversation)
    refused: bool = False
    """The provider itself marked a refusal, by a refusal field or a content-filter stop."""

    @property
    def text(self) -> str:
        return "\n".join(piece.text for piece in self.pieces if piece.text)
