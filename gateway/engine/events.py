"""What a driver tells an exchange (inputs), and what the exchange has it do (outputs)."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field

from gateway.core.event import Event, Job
from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.core.work import Stop
from gateway.scorers.base import ConfiguredScorer
from gateway.wire.formats.base import Format


@dataclass(frozen=True, slots=True)
class HeldHistory:
    """What a driver knows of the history that the provider holds for a request."""

    prompt: tuple[str, ...] = field(default=(), repr=False)
    """The system messages in it."""
    handles: tuple[str, ...] = ()
    """Further ids of it. A request that only adds to a history puts its values under the first."""
    is_lost: bool = False
    """It ends in a tool call that a block kept from the app, so the app cannot carry on from it."""


@dataclass(frozen=True, slots=True)
class RequestHead:
    """What is known of a request before its body. An exchange starts from one."""

    upstream: str
    api: type[Format] | None
    """None on a route that carries model output which cannot be read."""
    method: str = "POST"
    path: str = ""
    encoding: str = ""
    content_type: str = ""
    length: int | None = None
    app: str | None = None
    upgrades: bool = False
    """The request opens a WebSocket. With an `api`, this is the head of each request on it."""
    signed: bool = False
    """The request's signature covers the body, which therefore cannot be edited."""
    reads_reply: bool = True
    """False where only the request holds text, as when counting tokens."""
    from_scorer: Callable[[bytes], bool] | None = None
    """Tells by its body whether a request that claims to be a judge's own call is one."""
    id_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Those of `identity.HEADERS` that the request has."""
    held: HeldHistory | None = None
    reply_api: type[Format] | None = None
    """In a check, the format of the reply, if that is not the request's."""
    request_judged: bool = False
    """In a check, an earlier call has judged the request. It is here only for the reply's sake."""
    request_missing: str | None = None
    """In a check, why the request that the model had is not known."""


@dataclass(slots=True)
class RequestData:
    """The next bytes of the request's body."""

    data: bytes


class RequestEnd:
    """The request's body is complete."""


@dataclass(frozen=True, slots=True)
class ResponseHead:
    """The upstream has begun to answer."""

    status: int
    content_type: str = ""
    encoding: str = ""
    delimited: bool = True
    """The transport will mark the end of the body. If not, a cut looks just like the end."""
    leads_away: bool = False
    """The response is a redirect that the client would follow around the gateway."""


@dataclass(slots=True)
class ResponseData:
    """The next bytes of the response's body, still compressed."""

    data: bytes


class ResponseEnd:
    """The response's body is complete."""


@dataclass(frozen=True, slots=True)
class UpstreamFailed:
    """Nothing more will come from the upstream. The cause is stored, so it quotes no text."""

    cause: str


class ClientLeft:
    """The client has hung up."""

    cause = "the client hung up"


@dataclass(frozen=True, slots=True)
class Tick:
    """The time on the monotonic clock, sent once `Exchange.deadline` has come."""

    now: float


@dataclass(frozen=True, slots=True)
class ScoreResult:
    """The answer to a `ScoreRequest`."""

    request: "ScoreRequest"
    scores: Sequence[Score]


type Input = (
    RequestData
    | RequestEnd
    | ResponseHead
    | ResponseData
    | ResponseEnd
    | UpstreamFailed
    | ClientLeft
    | Tick
    | ScoreResult
)


@dataclass(frozen=True, slots=True)
class Forward:
    """Call the upstream with this body."""

    body: bytes
    complete: bool = True
    """If False, this is only the body's start, and the driver relays the rest as it comes."""
    edited: bool = False
    """The body is not the one that the headers describe, and is no longer compressed."""


@dataclass(frozen=True, slots=True)
class Head:
    """Start the response to the client."""

    status: int
    headers: Mapping[str, str | None]
    """Headers to set on top of the upstream's. None removes one."""
    own: bool = False
    """The gateway itself answers, so none of the upstream's headers apply."""


@dataclass(slots=True)
class Send:
    """Send these bytes to the client."""

    data: bytes


@dataclass(frozen=True, slots=True)
class Close:
    """End the response, and cancel the upstream if it is still going."""

    cut: bool = False
    """Break the response off, so that the client can tell that it is incomplete."""


@dataclass(frozen=True, slots=True)
class Record:
    """Store the event and queue its jobs. This is the last output of every exchange."""

    event: Event
    jobs: tuple[Job, ...]


@dataclass(frozen=True, slots=True, eq=False)
class ScoreRequest:
    """Run a scorer outside the engine, and answer with a `ScoreResult` whatever happens."""

    configured: ConfiguredScorer
    reply: Reply
    job: Job | None = None
    """For a slow scorer, the job to give a worker."""
    wait: float = 0
    """Seconds that the job may take."""


type Transfer = Forward | Head | Send | Close
"""The outputs that concern a connection."""
type Output = Transfer | Record | ScoreRequest

type Steps[T] = Generator[Stop | Sequence[Output], None, T]
"""A stage of an exchange. It yields outputs for the driver, or the reason that it has stopped."""
