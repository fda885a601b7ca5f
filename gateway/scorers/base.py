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
from gateway.core.digests import HashKey
from gateway.core.reply import Media, Reply
from gateway.core.score import Score
from gateway.core.work import Work
from gateway.scorers.judging.settings import JudgeSettings

SLICE = 8 * 1024
"""Characters given to a scanner at once."""


class Options(BaseModel):
    """A scorer's entry in the policy, less `type`. `scoregate scorers` shows field docstrings."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def _no_parts(name: str) -> "ConfiguredScorer":
    raise OptionError(f"there is no scorer {name!r}")


@dataclass(frozen=True, slots=True)
class BuildContext:
    """What a scorer may need from the rest of the policy."""

    judges: Mapping[str, JudgeSettings] = field(default_factory=dict)
    folder: Path = field(default_factory=Path)
    """The folder that relative paths in options start from."""
    part: Callable[[str], "ConfiguredScorer"] = _no_parts
    """Returns another of the policy's scorers by name. Raises `OptionError`, with no key."""
    maskers: Sequence["ConfiguredScorer"] = ()
    """The span scorers whose findings are masked. The list is complete once all are built."""
    hash_key: HashKey = field(default_factory=HashKey)


class OptionError(ValueError):
    """A mistake that shows only when the scorer is built. `key` is its path within the entry."""

    def __init__(self, message: str, *key: str | int) -> None:
        super().__init__(message)
        self.key = key


class Abstain(Exception):
    """The scorer applies but cannot decide. Its score is null, and no rule fails closed."""


class Failure(Exception):
    """The scorer failed, so `on_error` decides. The message is stored: it must quote no text."""


class Scorer(ABC):
    """What every kind of scorer declares about itself. Subclass one of the three kinds."""

    options: ClassVar[type[Options]] = Options
    version: ClassVar[int] = 1
    """Part of the fingerprint. Raise this number when a code change alters the results."""
    replies_only: ClassVar[bool] = False
    requests_only: ClassVar[bool] = False
    """A rule on this scorer applies to requests, and needs no `direction`."""
    reads_prompt: ClassVar[bool] = False
    """The scorer needs the system prompt, so it has no verdict if the request was unreadable."""

    kind: ClassVar[str]
    """The kind that `scoregate scorers` shows. If options decide the kind, this says how."""

    categories: frozenset[str]
    """Every category that the scorer can give with its options."""
    optional_categories: ClassVar[tuple[str, ...]] = ()
    """Categories that are off until a rule or the scorer's `categories` option names them."""
    open_categories: bool = False
    """The scorer can also give categories that are not known when the policy loads."""
    accepts: frozenset[Media] = frozenset({"text"})
    """The media that the scorer reads. It is not called for a reply that has none of them."""
    finds_spans: bool = False
    """The scorer's scores can carry spans, so a rule can redact with it."""
    decodes: ClassVar[bool] = False
    """The scorer reads through escapes and base64, so its values are followed through them too."""
    parts: tuple["ConfiguredScorer", ...] = ()
    """The other scorers that this one wraps."""

    allowed_digests: frozenset[str] = frozenset()
    """The digests under the scorer's `allow` option."""

    identity: str = ""
    """Text for the fingerprint: what decides results besides options, such as a model's name."""

    @abstractmethod
    def __init__(self, options: Any, context: BuildContext) -> None:
        """Every role runs this at each policy load, so use no network and no heavy imports."""

    @classmethod
    def create(cls, options: Any, context: BuildContext) -> "Scorer":
        """Build the scorer. A type whose options decide its kind returns another class here."""
        return cls(options, context)

    def spellings(self, category: str, value: str) -> Sequence[str]:
        """Return the texts to follow for a flagged value: itself, and any part as sensitive."""
        return [value]

    def is_distinctive(self, category: str, spelling: str) -> bool:
        """Return True to have a spelling followed though it is as short as an ordinary word."""
        return False

    def canonical(self, category: str, text: str) -> str:
        """Return a form that is the same however the scorer lets a value be written."""
        return text

    def allows_digest_of(self, written: str) -> bool:
        """Return True if a span with this text has one of the `allowed_digests`."""
        return False

    def check_extras(self) -> None:  # noqa: B027
        """Raise `Failure`, with the install command, if this machine lacks a needed package."""

    async def close(self) -> None:  # noqa: B027
        """Release connections and processes, except those of `parts`. Scoring may resume later."""


class Finding(NamedTuple):
    """A match. Its offsets count code points from the start of the piece."""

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
        """The offset before which no later finding starts. It never falls. Text past it is held."""

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        """Take more text, maybe none, and return the new findings. `final` settles everything."""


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
        """Return a scanner for one piece, or None if the scorer does not apply.

        This is called for every piece, so it has to be cheap. It may raise `Abstain`.
        """

    def prepare(self, conversation: Conversation) -> Work[None]:
        """Do in slices the long work that scoring a reply would otherwise do all at once.

        The engine runs this while the upstream works, on scorers with `reads_prompt`. Scoring must
        work without it, and must raise again whatever it raised.
        """
        yield from ()

    def metadata(self, category: str, reply: Reply) -> dict[str, Any]:
        """Return figures to show beside the score of a category in `amounts`."""
        return {}


class TextScorer(Scorer):
    """Scores a finished reply inline. An enforced rule holds the whole reply."""

    kind = "whole text"
    deadline: float = 5.0
    """Seconds after which a call that `may_stall` has failed, counting its wait for a thread."""

    def may_stall(self, reply: Reply) -> bool:
        """Return True to have `score` called off the event loop, from several threads at once."""
        return False

    @abstractmethod
    def score(self, reply: Reply) -> Sequence[Score]:
        """Return the reply's scores, or an empty sequence if the scorer does not apply."""


class SlowScorer(Scorer):
    """Runs in a worker, from the bus. An enforced rule holds the whole reply, up to its `wait`."""

    kind = "slow"
    portable: ClassVar[bool] = False
    """A worker whose policy lacks this scorer may build it from the options in the job.

    Set this only if no option holds a credential, runs code, or picks a host: anyone who can write
    to the bus can write a job.
    """

    queue: str
    """The queue for this scorer's jobs. Each backend has its own, so a hung one delays no other."""
    concurrency: int = 16
    """How many of this scorer's jobs a worker runs at once."""
    raw: bool = False
    """The scorer gets the reply and the whole conversation unmasked."""

    def early_parts(self, reply: Reply) -> Sequence[tuple["ConfiguredScorer", Reply]]:
        """Return fast parts for the proxy to run on unmasked text, into `Reply.known`."""
        return ()

    def early_verdict(self, reply: Reply) -> Sequence[Score] | None:
        """Return the scores if they need no job, or else None. The proxy calls this: be cheap."""
        return None

    async def start(self) -> None:
        """Warm up this scorer, not its `parts`. `score` must work without it. Raises `Failure`."""

    @abstractmethod
    async def score(self, reply: Reply) -> Sequence[Score]:
        """Return the scores. If the backend fails for good, raise `Failure` or set `error`."""


class SlowOptions(Options):
    """The options that every slow scorer has."""

    raw: bool = False
    """Give it unmasked text."""


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class ConfiguredScorer:
    """A built scorer, with its name and entry in the policy, and the fingerprint of its results."""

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
        """Return the score with this scorer's name and fingerprint on it."""
        # The fields are spelled out because `replace` is several times slower, on a hot path.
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
        """Return the null score that stands for an exception from the scorer."""
        if isinstance(error, Abstain):
            return self.stamp(Score(value=None, rationale=str(error)))
        # Any other exception's message can quote the scored text, so only its type is kept.
        safe = isinstance(error, Failure)
        reason = str(error) if safe else f"the scorer raised {type(error).__name__}"
        return self.stamp(Score(value=None, error=reason))

    def with_parts(self) -> list["ConfiguredScorer"]:
        """Return this scorer, and all that it wraps at any depth."""
        return [self, *(inner for part in self.scorer.parts for inner in part.with_parts())]
