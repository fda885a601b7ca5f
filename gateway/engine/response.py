"""Carrying the upstream's response to the client.

A response that a rule guards is inflated and filtered on its way. Any other is relayed raw, and a
copy goes through the same filter to be scored.
"""

import time
from collections.abc import Callable, Mapping
from enum import Enum

from gateway.core.limits import PastLimit, Unreadable
from gateway.core.work import Stop, run_to_end
from gateway.engine.buffers import ChunkQueue
from gateway.engine.decision import Decision, Ruling, merged, on_uneditable, on_unreadable
from gateway.engine.events import (
    ClientLeft,
    Close,
    Head,
    Input,
    Output,
    ResponseData,
    ResponseEnd,
    ResponseHead,
    Send,
    Steps,
    Tick,
    UpstreamFailed,
)
from gateway.engine.filtering import FrameFilter
from gateway.engine.inspection import ExchangeContext, Inspection
from gateway.engine.restoring import Restorer, RestoringFilter
from gateway.wire.compression import Inflater
from gateway.wire.document import Object, dump
from gateway.wire.formats.base import Format
from gateway.wire.framing.base import Framing
from gateway.wire.framing.sniffing import OPENING_BYTES, sniff
from gateway.wire.framing.whole import ErrorBody, Whole
from gateway.wire.request import Request

KEEP_ALIVE_SECONDS = 15.0
# An unguarded JSON reply waits for its x-scoregate-action header only while that costs nothing.
_HEADER_WAIT_SECONDS = 1.0
_HEADER_WAIT_BYTES = 1024 * 1024
_GRACE_SECONDS = 0.05
"""How long a finished reply waits for a user's scorer that only logs, for that header's sake."""

_DECODED: dict[str, str | None] = {"content-encoding": None, "content-length": None}
_JSON = {"content-type": "application/json"}


class Mode(Enum):
    """What the client is getting. A response leaves BUFFERING at most once."""

    BUFFERING = "nothing yet, so the status and headers can still change"
    FILTERING = "inflated frames, as they are cleared"
    RELAYING = "the upstream's bytes, as they arrive"


class Upstream(Enum):
    """Whether more of the response can arrive."""

    OPEN = "more may come"
    ENDED = "the body has ended"
    FAILED = "the upstream broke off"
    ABANDONED = "the client left first"


def error_response(status: int, body: Object, headers: Mapping[str, str] = {}) -> list[Output]:
    """The gateway's own answer, in the upstream's place."""
    data = dump(body)
    head = Head(status, {**_JSON, "content-length": str(len(data)), **headers}, own=True)
    return [head, Send(data), Close()]


class ResponseFilter:
    """Decides what the client gets of one response, and when."""

    def __init__(
        self,
        context: ExchangeContext,
        head: ResponseHead,
        api: type[Format],
        request: Request,
        inspection: Inspection,
        reserve: Callable[[int], bool],
        restorer: Restorer | None = None,
    ) -> None:
        """`reserve` is told the bytes that the response holds, and says whether there is room."""
        self._context, self._head, self._reserve = context, head, reserve
        self._limits = context.policy.limits
        self.inspection, self._decision = inspection, inspection.decision
        self._is_error = not 200 <= head.status < 300
        self._format, self._request, self._restorer = api, request, restorer
        self._rules = [*inspection.rules, *(restorer.pseudonymizer.rules if restorer else ())]
        self._use(self._expected_framing())
        self._opening: bytes | None = None if self._is_error else b""
        """The body's first inflated bytes, until they have shown how it is framed."""
        self.error: str | None = None
        """What went wrong in transit."""
        self._guarded = any(rule.guards for rule in self._rules)
        self._mode = Mode.BUFFERING
        self._upstream = Upstream.OPEN
        self._readable = self._has_client = True
        self._opens_with_text = False
        self._inflater: Inflater | None = None
        self._queue = ChunkQueue()
        self._raw: list[bytes] = []
        """While BUFFERING, the body as it came."""
        self._holding_since: float | None = None if self.streams else time.monotonic()
        self._last_sent = 0.0
        self._grace_until: float | None = None

    def start(self) -> list[Output]:
        try:
            if self._head.leads_away:
                raise Unreadable("it redirects the client to a place that is not inspected")
            self._inflater = Inflater(self._head.encoding, self._limits)
        except Unreadable as reason:
            return self._give_up(reason)
        return self._begin_stream()

    def receive(self, event: Input) -> list[Output]:
        """Take an input. Returns only what need not wait for `run` to scan it."""
        if type(event) is ResponseData:
            return self._take_data(event.data)
        if isinstance(event, Tick):
            return self._tick(event.now)
        if isinstance(event, ClientLeft):
            self.error, self._has_client = self.error or event.cause, False
            if self._restorer:
                self._restorer.stop_waiting()
        if self._upstream is not Upstream.OPEN:
            return []
        match event:
            case ResponseEnd():
                self._upstream = Upstream.ENDED
            case UpstreamFailed(cause):
                self._upstream, self.error = Upstream.FAILED, cause
            case ClientLeft():
                self._upstream = Upstream.ABANDONED
        return self._end_relaying()

    def deadline(self) -> float | None:
        """When a `Tick` is next due."""
        if self._restorer and self._restorer.deadline is not None:
            return self._restorer.deadline
        if self._grace_until is not None:
            return self._grace_until
        if self._holding_since is None or self._mode is Mode.RELAYING:
            return None
        if not self._guarded:
            return self._holding_since + _HEADER_WAIT_SECONDS
        if not self._framing.keep_alive:
            return None
        return max(self._holding_since, self._last_sent) + KEEP_ALIVE_SECONDS

    def run(self, earlier: Decision) -> Steps[None]:
        """Scan the body as it arrives, and end the response. `earlier` counts in its headers."""
        decision, queue = self._decision, self._queue
        while not decision.blocked:
            if queue.size and self._is_plain():
                yield from self._scan(data := queue.take())
                if self.inspection.time_slice.spend(len(data) // 16):
                    yield Stop.PAUSE
            elif queue.size:
                yield from self._read(queue.take())
            elif self._upstream is Upstream.OPEN:
                self.inspection.time_slice.restart()
                yield Stop.INPUT
            else:
                break
        if self._opening is not None and self._readable:
            opening, self._opening = self._opening, None
            self._settle_framing(opening, is_all=True)
            yield self._begin_stream()
            yield from self._scan(opening)
        is_stream = self._filter.has_json or self._filter.end_arrived or not self._opens_with_text
        if self.streams and self._readable and self._upstream is Upstream.ENDED and not is_stream:
            yield self._give_up(Unreadable("it is not a stream of events"))
        whole = not decision.blocked and self._arrived_whole()
        if whole and self._readable:
            try:
                yield from self._filter.finish()
            except Unreadable as reason:
                yield self._give_up(reason)
        if self.api.errored and not self.error:
            self._decide(Decision(notes=["the upstream reported an error in its stream"]))
        if decision.blocked or whole:
            if self._mode is Mode.BUFFERING or (self._filter.holds_all and not decision.blocked):
                yield from self._await_verdicts()
            yield from self._filter.release_all()
            yield self._deliver(earlier)
        else:
            yield self._break_off()
        yield from self.inspection.conclude(self.api.refused)
        if self._mode is Mode.RELAYING or not self._guarded:
            self.inspection.mark_delivered()

    # The choice of a framing.

    def _expected_framing(self) -> Framing:
        """The framing that the label and the request suggest. The body can overrule it."""
        request, label = self._request, self._head.content_type.lower()
        if self._is_error:
            return ErrorBody(self._limits)
        # A stream that nobody asked for may be mislabelled JSON, so its headers wait for its body.
        # A request with no model, such as a fetch of a stored reply, can ask in its query.
        asks_in_body = request.model and not self._format.reads_files
        if "event-stream" in label and asks_in_body and not request.stream:
            return Whole(self._limits)
        return self._format.framing(request, label, self._limits)

    def _use(self, framing: Framing) -> None:
        self._framing, self.streams = framing, framing.streams
        self.api = self._format(self._request, self.streams)
        parts = self.api, framing, self.inspection, self._limits, self._is_error
        restorer = self._restorer
        self._filter = RestoringFilter(*parts, restorer) if restorer else FrameFilter(*parts)

    def _settle_framing(self, opening: bytes, is_all: bool = False) -> bool:
        """Go by the body's first bytes. Returns False if more of them are needed."""
        api, request = self._format, self._request
        labelled = api.framing(request, self._head.content_type.lower(), self._limits)
        found = api.framing_of_body(request, opening[:OPENING_BYTES], labelled)
        if found is None and len(opening) < OPENING_BYTES and not is_all:
            return False
        self._opens_with_text = sniff(opening[:OPENING_BYTES]) == "other"
        if type(framing := found or labelled) is not type(self._framing):
            self._use(framing)
            self._holding_since = None if self.streams else time.monotonic()
        return True

    # Changes of mode.

    def _begin_stream(self) -> list[Output]:
        if not self.streams or self._mode is not Mode.BUFFERING:
            return []
        return self._begin_filtering() if self._guarded else self._begin_relaying()

    def _begin_filtering(self) -> list[Output]:
        self._mode, self._raw, self._last_sent = Mode.FILTERING, [], time.monotonic()
        return [Head(self._head.status, _DECODED)]

    def _begin_relaying(self) -> list[Output]:
        raw, self._mode, self._raw = b"".join(self._raw), Mode.RELAYING, []
        return [Head(self._head.status, {}), *self._send(raw), *self._end_relaying()]

    def _end_relaying(self) -> list[Output]:
        """A relayed response ends with its input, however much of its copy is still to score."""
        over = self._mode is Mode.RELAYING and self._upstream is not Upstream.OPEN
        return [Close(cut=self._upstream is not Upstream.ENDED)] if over else []

    # While the body arrives.

    def _take_data(self, data: bytes) -> list[Output]:
        relaying = self._mode is Mode.RELAYING
        if data and (self._readable or not relaying):
            self._queue.add(data)
        if relaying:
            return self._send(data)
        if self._mode is Mode.BUFFERING:
            self._raw.append(data)
            if not self._guarded and self._queue.total > _HEADER_WAIT_BYTES:
                return self._begin_relaying()
        return []

    def _tick(self, now: float) -> list[Output]:
        deadline = self.deadline()
        if deadline is None or now < deadline:
            return []
        if self._restorer and self._restorer.deadline is not None:
            self._restorer.tick()
            return []
        if self._grace_until is not None:
            self._grace_until = None
            return []
        if not self._guarded:
            return self._begin_relaying()
        head = self._begin_filtering() if self._mode is Mode.BUFFERING else []
        return [*head, *self._send(self._framing.keep_alive)]

    def _is_plain(self) -> bool:
        """Whether chunks can be scanned as they come, with nothing to inflate or to sniff."""
        inflater = self._inflater
        return (
            self._readable and self._opening is None and inflater is not None and inflater.is_idle
        )

    def _read(self, chunk: bytes) -> Steps[None]:
        if self._inflater is None:
            return
        try:
            for data in self._inflater.inflate(chunk):
                if self._opening is not None:
                    self._opening += data
                    if not self._settle_framing(self._opening):
                        continue
                    data, self._opening = self._opening, None
                    yield self._begin_stream()
                if self._readable:
                    yield from self._scan(data)
                elif self._mode is Mode.FILTERING:
                    yield self._send(data)
                if self._decision.blocked or (self._mode is Mode.RELAYING and not self._readable):
                    return
                if self.inspection.time_slice.spend(len(data) // 16):
                    yield Stop.PAUSE
        except Unreadable as reason:
            self._inflater = None
            yield self._give_up(reason)

    def _scan(self, data: bytes) -> Steps[None]:
        try:
            yield from self._filter.feed(data)
            if not self._decision.blocked:
                self._check_room()
        except Unreadable as reason:
            yield self._give_up(reason)
        if cleared := self._send_cleared():
            yield cleared

    def _check_room(self) -> None:
        queue, limits = self._queue, self._limits
        if not self.streams and queue.total > limits.body_bytes:
            raise PastLimit("its body", limits, "body_bytes")
        if queue.size > limits.held_bytes:
            raise PastLimit("what is waiting to be read", limits, "held_bytes")
        if not self._reserve(queue.size + self._filter.size + (queue.total if self._raw else 0)):
            raise PastLimit("the gateway's memory", limits, "memory_bytes")

    def _give_up(self, reason: Unreadable) -> list[Output]:
        """The rest cannot be scanned. Unless that blocks, let it through."""
        self._readable = False
        self._decide(on_unreadable(f"the reply cannot be read: {reason}", self._rules))
        rest = self._filter.take_unscanned()
        if self.inspection.edited_choices and not self.streams:
            why = "what was found cannot be redacted in a part-read reply"
            self._decide(on_uneditable(self._decision.fired, why))
        if self._decision.blocked or self._mode is Mode.RELAYING:
            return []
        if self._mode is Mode.BUFFERING:
            return self._begin_relaying()
        run_to_end(self._filter.release_all())
        if self._decision.blocked:
            return []
        if self._inflater is None:  # The client was promised plain bytes, and there are no more.
            self.error = self.error or "the reply could not be inflated"
            if self._upstream is Upstream.OPEN:
                self._upstream = Upstream.FAILED
        return [*self._send_cleared(), *self._send(rest)]

    def _send_cleared(self) -> list[Output]:
        if self._mode is Mode.BUFFERING:
            return []
        data = self._filter.take_cleared()
        if self._mode is Mode.RELAYING:
            return []
        if self.streams and not self._filter.is_holding:
            self._holding_since = None
        elif self._holding_since is None:
            self._holding_since = time.monotonic()
        return self._send(data)

    def _send(self, data: bytes) -> list[Output]:
        if not data:
            return []
        self._last_sent = time.monotonic()
        return [Send(data)]

    def _decide(self, decision: Decision) -> None:
        self.inspection.apply(Ruling(decision))

    # Once no more of the body will arrive.

    def _arrived_whole(self) -> bool:
        if self._upstream is not Upstream.ENDED:
            closed = self._upstream is Upstream.ABANDONED or self._mode is Mode.RELAYING
            if whole := closed and self._filter.end_arrived:  # Clients hang up on seeing the end.
                self.error = None
            return whole
        if self._inflater is None:
            return self._mode is Mode.RELAYING
        if self.api.finish_in_doubt and not self._head.delimited:
            self.api.finished = False  # Any chunk may claim to be the last, and a cut looks alike.
        if not self._readable or self._filter.end_arrived or self.api.finished or self.api.errored:
            return True
        if self._queue.total and not self._inflater.complete:
            self.error = "the upstream's compressed reply was cut short"
            return False
        if self.streams:
            self.error = "the upstream's stream ended before the reply was finished"
            # Where HTTP marks the end, the client gets the same clean end, less any doubtful tail.
            return self._head.delimited
        return True

    def _await_verdicts(self) -> Steps[None]:
        inspection = self.inspection
        yield from inspection.conclude(self.api.refused)
        yield from inspection.await_guards()
        if self._mode is Mode.BUFFERING and inspection.deferred.running:
            self._grace_until = time.monotonic() + _GRACE_SECONDS
            yield from inspection.wait(lambda: self._grace_until is None or not self._has_client)
            self._grace_until = None

    def _deliver(self, earlier: Decision) -> list[Output]:
        if self._mode is Mode.RELAYING:
            return [Close()]
        status, body, headers = self._final_body()
        if self._mode is Mode.FILTERING:
            return [*self._send(body), Close()]
        overall = merged(earlier, self._decision)
        verdict = {
            "content-length": str(len(body)),
            "transfer-encoding": None,
            "x-scoregate-action": overall.action,
            "x-scoregate-applied": overall.applied,
        }
        return [Head(status, headers | verdict), *self._send(body), Close()]

    def _final_body(self) -> tuple[int, bytes, dict[str, str | None]]:
        """The rest of the body, with the status and headers for it if those have not left."""
        status, started = self._head.status, self._mode is Mode.FILTERING
        if not self._decision.blocked:
            if started or self._filter.edited:
                return status, self._filter.take_cleared(), _DECODED
            return status, b"".join(self._raw), {}
        policy, code = self._context.policy, self._decision.error_code
        notice = policy.notice_for(self._context.event_id)
        with_error = policy.blocks_with_error or self.api.blocks_with_error
        if self._is_error or (with_error and not started):
            status = status if status >= 400 else 403
            return status, dump(self.api.error_body(status, code, notice)), _DECODED | _JSON
        as_error = with_error and self.streams
        api = self._filter.api  # The one that knows what has left.
        messages = api.failed(code, notice) if as_error else api.filtered(notice)
        body = (self._filter.take_cleared() if started else b"") + self._filter.ending(messages)
        return 200, body, _DECODED if self.streams else _DECODED | _JSON

    def _break_off(self) -> list[Output]:
        if not self.streams:
            self._decide(Decision(unscanned="the reply did not arrive whole"))
        if self._mode is not Mode.BUFFERING:
            return [Close(cut=True)]
        if not self._guarded:
            return self._begin_relaying()
        return error_response(502, self.api.error_body(502, "upstream_failed", f"{self.error}."))
