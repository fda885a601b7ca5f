"""What the engine tells its driver to do."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from enum import Enum

from gateway.core.event import Event, Job
from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.base import ConfiguredScorer
from gateway.wire.formats.base import Format


@dataclass(frozen=True, slots=True)
class RequestHead:
    """What is known of a request from its head."""

    upstream: str
    api: type[Format] | None
    """None on a route that may carry model text in a format that is not read."""
    method: str = "POST"
    path: str = ""
    encoding: str = ""
    length: int | None = None
    app: str | None = None
    signed: bool = False
    """Its signature covers the body, which therefore cannot be edited."""
    reads_reply: bool = True
    """False where only the request holds text, as when counting tokens."""
    from_scorer: Callable[[bytes], bool] | None = None
    """Tells by its body whether a request that claims to be a judge's own call is one."""


@dataclass(frozen=True, slots=True)
class ResponseHead:
    status: int
    content_type: str = ""
    encoding: str = ""
    delimited: bool = True
    """HTTP itself will mark the end of the body. If not, a cut looks just like the end."""
    leads_away: bool = False
    """It is a redirect that the client would follow around the gateway."""


class Stop(Enum):
    """Why the engine has handed control back."""

    PAUSE = "there is more work, once other exchanges have had a turn"
    INPUT = "it needs more input"
    DONE = "the exchange is over"


type Work[T] = Generator[Stop, None, T]


def run_to_end[T](work: Work[T]) -> T:
    """Do work that needs no input, where there is nobody to give way to."""
    try:
        while True:
            next(work)
    except StopIteration as finished:
        result: T = finished.value
        return result


@dataclass(frozen=True, slots=True)
class Forward:
    """Call the upstream."""

    body: bytes
    complete: bool = True
    """If not, this is only its start: relay the rest as it comes, unread."""
    edited: bool = False
    """It is not the body that the headers describe, and is no longer compressed."""


@dataclass(frozen=True, slots=True)
class Head:
    """Start the reply to the client."""

    status: int
    headers: Mapping[str, str | None]
    """Set on top of the upstream's, where None removes one."""
    own: bool = False
    """The gateway itself answers, so none of the upstream's headers apply."""


@dataclass(frozen=True, slots=True)
class Send:
    data: bytes


@dataclass(frozen=True, slots=True)
class Close:
    """End the reply, and cancel the upstream if it is still going."""

    cut: bool = False
    """Break it off, so that the client can tell that it is incomplete."""


@dataclass(frozen=True, slots=True)
class Record:
    event: Event
    jobs: tuple[Job, ...]


@dataclass(slots=True, eq=False)
class ScoreRequest:
    """Run a scorer away from the engine, set `scores` whatever happens, and call `advance`."""

    configured: ConfiguredScorer
    reply: Reply
    job: Job | None = None
    """Given for a slow scorer."""
    wait: float = 0
    """Seconds that the job may take."""
    scores: list[Score] | None = None


type Step = Forward | Head | Send | Close | Record | ScoreRequest
