"""A named bound for every buffer. The defaults sit above real use."""

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

MIB = 1024 * 1024


class Limits(BaseModel):
    """The policy's `limits` section."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    body_bytes: PositiveInt = 64 * MIB
    """A request, or a reply that is not streamed, as sent."""
    inflated_bytes: PositiveInt = 128 * MIB
    """A compressed body or stream, once inflated."""
    frame_bytes: PositiveInt = 32 * MIB
    """One event of a stream."""
    json_depth: PositiveInt = 200
    json_values: PositiveInt = 4_000_000
    """Parsed JSON can take thirty times its size, so bytes alone do not bound it."""
    held_text: PositiveInt = 4_000_000
    """Characters of one stream that wait for a verdict."""
    held_bytes: PositiveInt = 64 * MIB
    """Frames of one stream that wait to be read, or for a verdict."""
    reply_text: PositiveInt = 32_000_000
    """Characters in one request or reply."""
    pieces: PositiveInt = 50_000
    """Separate texts in one request or reply."""
    followed_values: PositiveInt = 100_000
    """Distinct flagged values that one exchange follows."""
    vault_seconds: float = Field(default=7 * 86400, ge=1, le=366 * 86400)
    """How long a pseudonymized value is kept for a history that the provider holds."""
    media_bytes: PositiveInt = 24 * MIB
    """The images, audio and video of one reply that are kept for scorers, once decoded."""
    memory_bytes: PositiveInt = 512 * MIB
    """The buffers of all exchanges in one process."""
    history_cache_bytes: PositiveInt = 128 * MIB
    """The parsed history and tool definitions that one process keeps for later requests."""
    head_bytes: PositiveInt = 64 * 1024
    """The request line or status line, with its headers."""
    connections: PositiveInt = 10_000
    """Clients of one process."""
    request_seconds: float = Field(default=120, ge=0.1, le=86400)
    """For a new connection's first request to begin, and for any request's body to arrive."""
    outbox_exchanges: PositiveInt = 20_000
    """Those whose events and jobs wait in memory for the bus."""
    queue_messages: PositiveInt = 200_000
    """In one stream of the bus, or of its spool."""
    queue_bytes: PositiveInt = 256 * MIB
    lease_seconds: float = Field(default=15, ge=1, le=3600)
    """Of silence, after which a consumer is taken for dead and its messages go to another."""
    dead_letters: PositiveInt = 10_000
    dead_letter_days: float = Field(default=7, gt=0, le=3650)


class Unreadable(Exception):
    """A body that cannot be scanned. The message is fit to store: it quotes nothing from it."""


class PastLimit(Unreadable):
    """A body that is unreadable because it is past one of the limits."""

    def __init__(self, what: str, limits: Limits, name: str) -> None:
        super().__init__(f"{what} is past limits.{name} ({getattr(limits, name):,})")
