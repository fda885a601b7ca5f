"""The three kinds of scorer. A new type subclasses one of them and adds a line to the registry.

A scorer is built once from its options and shared by every exchange, so it keeps no state about
any one reply. Text given to it is decoded and holds no lone surrogates.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from pydantic import BaseModel, ConfigDict

from gateway.core.conversation import Conversation
from gateway.core.reply import Media, Reply
from gateway.core.score import Score
from gateway.scorers.judging.settings import JudgeSettings


class Options(BaseModel):
    """A scorer's entry in the policy, less `type`. Validators report mistakes at their key."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def _no_parts(name: str) -> "ConfiguredScorer":
    raise OptionError(f"there is no scorer {name!r}")


@dataclass(frozen=True, slots=True)
class BuildContext:
    """What a scorer may need from the rest of the policy."""

    judges: Mapping[str, JudgeSettings] = field(default_factory=dict)
    folder: Path = field(default_factory=Path)
    """Relative paths in options start here."""
    part: Callable[[str], "ConfiguredScorer"] = _no_parts
    """Another of the policy's scorers, by name. Raises `OptionError`, with no key."""
    maskers: Sequence["ConfiguredScorer"] = ()
    """The span scorers that mask. It is complete only once every scorer has been built."""


class OptionError(ValueError):
    """A mistake that shows only when the scorer is built. `key` leads to it in the entry."""

    def __init__(self, message: str, *key: str | int) -> None:
        super().__init__(message)
        self.key = key


class Abstain(Exception):
    """The scorer applies but cannot tell. It gives a null score, and does not fail closed."""


class Failure(Exception):
    """The scorer failed, so `on_error` decides. The message is stored, so it quotes no text."""


class Scorer(ABC):
    options: ClassVar[type[Options]] = Options
    version: ClassVar[int] = 1
    """Raise it when results change, so that fingerprints do."""
    replies_only: ClassVar[bool] = False
    reads_prompt: ClassVar[bool] = False
    """It has no verdict when the request could not be read."""

    kind: ClassVar[str]
    """For listings. A type whose options decide its kind says so here."""

    categories: frozenset[str]
    """Every category that it can give with its options."""
    open_categories: bool = False
    """It can give others too, which are not known at load."""
    accepts: frozenset[Media] = frozenset({"text"})
    """It is given only these pieces, and is not called for a reply that has none."""
    finds_spans: bool = False
    """Its scores can carry spans, so a rule can redact with it."""
    parts: tuple["ConfiguredScorer", ...] = ()
    """The scorers that it wraps."""

    identity: str = ""
    """What decides its results besides its options, such as a file's content or a judge's model."""

    @abstractmethod
    def __init__(self, options: Any, context: BuildContext) -> None:
        """Every role builds it, at each load of the policy: no network, and no heavy imports."""

    @classmethod
    def create(cls, options: Any, context: BuildContext) -> "Scorer":
        """A type whose options decide its kind overrides this, and gives one of that kind."""
        return cls(options, context)

    async def close(self) -> None:  # noqa: B027
        """Release connections and processes, but not those of `parts`. It may be used again."""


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

    kind = "span"
    finds_spans = True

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

    kind = "whole text"
    deadline: float = 5.0
    """Seconds after which a call that `may_stall` counts as failed, waiting for a turn included."""

    def may_stall(self, reply: Reply) -> bool:
        """If so, `score` is called off the event loop, and from several threads at once."""
        return False

    @abstractmethod
    def score(self, reply: Reply) -> Sequence[Score]:
        """No scores means that the scorer does not apply."""


class SlowScorer(Scorer):
    """Runs in a worker, from the bus. An enforced rule holds the whole reply, up to its `wait`."""

    kind = "slow"
    portable: ClassVar[bool] = False
    """A worker may build it from a job's copy of its options, when its own policy lacks it.

    Only where no option holds a credential, runs code, or picks a host: anyone who can write to
    the bus can write a job.
    """

    queue: str
    """Jobs that share a queue share a backend, so one that hangs delays no other."""
    concurrency: int = 16
    """Jobs that a worker runs at once."""
    raw: bool = False
    """It gets the reply and the whole conversation unmasked."""

    def early_parts(self, reply: Reply) -> Sequence[tuple["ConfiguredScorer", Reply]]:
        """Fast parts for the proxy to run before masking. Their scores go in `Reply.known`."""
        return ()

    def early_verdict(self, reply: Reply) -> Sequence[Score] | None:
        """The scores, where they need no job. It runs in the proxy, so it has to be cheap."""
        return None

    def check_extras(self) -> None:
        """Raises `Failure` with the install command, if this machine lacks what it needs."""

    async def start(self) -> None:
        """Load and warm up, but not `parts`. `score` has to work without it. Raises `Failure`."""

    @abstractmethod
    async def score(self, reply: Reply) -> Sequence[Score]:
        """A backend that fails for good raises `Failure`, or gives a null score with `error`."""


class SlowOptions(Options):
    raw: bool = False
    """Give it unmasked text."""


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class ConfiguredScorer:
    """A built scorer, with what traces its scores back to it."""

    name: str
    spec: dict[str, Any] = field(repr=False)
    fingerprint: str
    scorer: Scorer
    span: SpanScorer | None = field(init=False, repr=False)
    whole_text: TextScorer | None = field(init=False, repr=False)
    slow: SlowScorer | None = field(init=False, repr=False)
    """Of `span`, `whole_text` and `slow`, the one for its kind is `scorer`. The others are None."""

    def __post_init__(self) -> None:
        for name, kind in (("span", SpanScorer), ("whole_text", TextScorer), ("slow", SlowScorer)):
            object.__setattr__(self, name, self.scorer if isinstance(self.scorer, kind) else None)

    def stamp(self, score: Score) -> Score:
        # Spelled out, since `replace` takes several times as long and every score comes by here.
        return Score(
            value=score.value,
            category=score.category,
            spans=score.spans,
            rationale=score.rationale,
            error=score.error,
            metadata=score.metadata,
            scorer=self.name,
            fingerprint=self.fingerprint,
            direction=score.direction,
        )

    def failure(self, error: BaseException) -> Score:
        """The null score that an exception from the scorer stands for."""
        if isinstance(error, Abstain):
            return self.stamp(Score(value=None, rationale=str(error)))
        # Only the type of any other: its message can quote the text being scored.
        safe = isinstance(error, Failure)
        reason = str(error) if safe else f"the scorer raised {type(error).__name__}"
        return self.stamp(Score(value=None, error=reason))

    def with_parts(self) -> list["ConfiguredScorer"]:
        """This scorer, and all that it wraps at any depth."""
        return [self, *(inner for part in self.scorer.parts for inner in part.with_parts())]
