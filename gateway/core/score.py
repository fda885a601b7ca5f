"""What a scorer concluded."""

from dataclasses import dataclass, field
from typing import Any, Literal

type Origin = Literal["system", "tool", "user", "model"]
type Direction = Literal["response", "request"]


@dataclass(frozen=True, slots=True)
class Span:
    """Code points `start` to `end` of the piece whose key is `piece`."""

    start: int
    end: int
    piece: str = ""
    origin: Origin = "model"
    digest: str | None = None
    """In events, a keyed hash of the value, which is the same however that was written."""
    escaped: bool | None = None
    """In events, whether any of the span reached its reader. None if it fired no rule."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """One result of a scorer, with the spans that it rests on."""

    value: float | None
    """0 to 1. None is undetermined: `error` says why if the scorer failed, else `rationale`."""
    category: str | None = None
    spans: tuple[Span, ...] = ()
    rationale: str | None = None
    error: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    scorer: str = ""
    """The scorer's name in the policy. The engine fills in this and `fingerprint`."""
    fingerprint: str = ""
    direction: Direction = "response"
    rules: tuple[str, ...] = ()
    """In events, the names of the rules that this score fired."""

    @property
    def least(self) -> float | None:
        """What rules go by. An undetermined combination can still be known to reach some value."""
        floor = self.metadata.get("at_least") if self.value is None else self.value
        return floor if isinstance(floor, int | float) else None
