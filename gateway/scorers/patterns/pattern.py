"""What a scorer tells the engine to look for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

CONTEXT_BYTES = 96
"""How much text before a value its check can see."""

BOUNDARY = r"(?:\b|_|\\[nrt])"
"""Comes before a value that must start a word. A written-out escape separates words too."""


class Candidate(NamedTuple):
    """A regex's match and its context, for the pattern's check to score."""

    text: str
    before: str
    """Up to `CONTEXT_BYTES` of what precedes `text`. Looking back holds nothing."""
    after: str
    """What the regex matched past `text`. The stream is held until that is known."""


class Part(NamedTuple):
    """A stretch of a candidate's text, and its score."""

    start: int
    end: int
    value: float


type Check = Callable[[Candidate], float | Sequence[Part]]
"""Scores the whole candidate (0 for no finding), or picks out parts of it."""


@dataclass(frozen=True, slots=True)
class Pattern:
    """A regex, whose matches do not overlap each other and ignore those of other patterns.

    With a `check`, the regex proposes candidates: its first group if it has one, and the rest of
    the match is context. Without one, it is the operator's own, and every match scores 1.
    """

    category: str
    regex: str
    check: Check | None = None
    plain: Callable[[str], str] | None = None
    """Gives a disguised value's usual spelling, which is what `allow` lists."""
    category_of: Callable[[str], str] | None = None
    """Gives a value's category, where one regex finds values of several."""
