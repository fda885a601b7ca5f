"""The three kinds of scorer. A new type subclasses one of them and adds a line to the registry.

A scorer is built once from its options and shared by every exchange, so it keeps no state about
any one reply. Text given to it is decoded and holds no lone surrogates.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from pydantic import BaseModel, ConfigDict

from gateway.core.conversation import Conversation
from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.judging.settings import JudgeSettings


class Options(BaseModel):
    """A scorer's entry in the policy, less `type`. Validators report mistakes at their key."""

    model_config = ConfigDict(extra="forbid", frozen=True)


@dataclass(frozen=True, slots=True)
class Setting:
    """What a scorer may need from the rest of the policy."""

    judges: Mapping[str, JudgeSettings] = field(default_factory=dict)
    folder: Path = field(default_factory=Path)
    """Relative paths in options start here."""


class OptionError(ValueError):
    """A mistake that shows only when the scorer is built. `key` leads to it in the entry."""

    def __init__(self, message: str, *key: str | int) -> None:
        super().__init__(message)
        self.key = key


class Abstain(Exception):
    """The scorer applies but cannot tell. It gives a null score, and does not fail closed."""


class Scorer(ABC):
    options: ClassVar[type[Options]] = Options
    version: ClassVar[int] = 1
    """Raise it when results change, so that fingerprints do."""
    replies_only: ClassVar[bool] = False
    reads_prompt: ClassVar[bool] = False
    """It has no verdict when the request could not be read."""

    categories: frozenset[str]
    """Every category that it can give with its options."""

    identity: str = ""
    """What decides its results besides its options, such as a file's content or a judge's model."""

    @abstractmethod
    def __init__(self, options: Any, setting: Setting) -> None: ...


class Finding(NamedTuple):
    """A match, in code points from the start of the piece."""

    start: int
    end: int
    category: str
    value: float


class Scanner(Protocol):
    """Reads one piece as it arrives, in time linear in its length.

    However the text is cut, the findings are the same. A finding is final once returned.
    """

    @property
    def settled(self) -> int:
        """No later finding starts before this offset. It never falls, and text past it is held."""

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        """Take the next stretch, which may be empty. After `final`, everything is settled."""


class SpanScorer(Scorer):
    """Finds spans inline. An enforced rule holds only the tail that could still match."""

    amounts: ClassVar[frozenset[str]] = frozenset()
    """Categories that score how much has matched, and so can be blocked but not redacted.

    Their findings may overlap, may start before `settled`, and carry the piece's total so far,
    which never falls. Only their union and highest value must be the same for every cut.
    """

    @abstractmethod
    def scanner(self, conversation: Conversation) -> Scanner | None:
        """A scanner for one piece, or None where the scorer does not apply. May raise `Abstain`.

        This is called for every piece, so it has to be cheap.
        """

    def metadata(self, category: str, reply: Reply) -> dict[str, Any]:
        """Figures to show beside the score of a category in `amounts`."""
        return {}


class TextScorer(Scorer):
    """Scores a finished reply inline. An enforced rule holds the whole reply."""

    @abstractmethod
    def score(self, reply: Reply) -> Sequence[Score]:
        """No scores means that the scorer does not apply."""


class SlowScorer(Scorer):
    """Runs in a worker, from the bus."""

    queue: str
    """Jobs that share a queue share a backend, so one that hangs delays no other."""

    @abstractmethod
    async def score(self, reply: Reply) -> Sequence[Score]:
        """A backend that fails for good gives a null score with `error` set."""

    async def close(self) -> None:
        """Release connections."""
