"""What a model said, free of any API's envelope and escapes."""

from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import ConfigDict, with_config

from gateway.core.conversation import Conversation
from gateway.core.score import Score

type Channel = Literal["text", "reasoning", "tool_call", "tool_result", "transcript"]
type Media = Literal["text", "image", "audio", "video"]


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(frozen=True, slots=True)
class Piece:
    """One stretch of a reply that a client shows or uses as a whole: a text, or a media file."""

    key: str
    text: str
    channel: Channel = "text"
    media: Media = "text"
    tool: str | None = None
    data: bytes = field(default=b"", repr=False)
    """The file, for media. Its `text` is empty."""
    mime: str = ""
    """As the provider gave it, so it can be missing or wrong. Raw audio needs its parameters."""


@dataclass(frozen=True, slots=True)
class Reply:
    """One choice of a reply, with the request that led to it."""

    pieces: tuple[Piece, ...]
    conversation: Conversation = field(default_factory=Conversation)
    refused: bool = False
    """The provider itself marked a refusal, by a refusal field or a content-filter stop."""
    known: dict[str, tuple[Score, ...]] = field(default_factory=dict, repr=False, compare=False)
    """By name, the scores of a slow scorer's fast parts, which read the text before its masking."""
    flagged: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    """Beside unmasked text, the values to hide from a part of the scorer that gets masked text."""

    @property
    def text(self) -> str:
        return "\n".join(piece.text for piece in self.pieces if piece.text)

    def first(self, characters: int) -> "Reply":
        """The reply with its text cut to this length, and all of its media."""
        pieces = []
        for piece in self.pieces:
            if characters > 0 or piece.media != "text":
                pieces.append(replace(piece, text=piece.text[:characters]))
            characters -= len(piece.text)
        return replace(self, pieces=tuple(pieces))
