"""Sorts the messages of a Responses WebSocket into exchanges, and drives those.

Each message of the client's is the request of one exchange. The upstream's messages are the reply
of the exchange that is in flight on their lane. One that belongs to no request gets an exchange of
its own, whose request is implied and is not sent. So no message crosses outside an exchange.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from gateway.core.limits import Limits
from gateway.core.work import Stop
from gateway.engine import events as ev
from gateway.engine.exchange import Exchange
from gateway.proxy.background import Background
from gateway.proxy.websocket.history import (
    PROMPT_CHARACTERS,
    KeptResponse,
    SocketHistory,
    prompt_characters,
)
from gateway.proxy.websocket.peer import SocketMessage
from gateway.runtime.driver import Driver, Scoring
from gateway.wire.document import dump
from gateway.wire.formats.base import Format
from gateway.wire.formats.generic import Generic
from gateway.wire.formats.openai_responses import websocket as protocol
from gateway.wire.formats.openai_responses.websocket import Envelope
from gateway.wire.framing.websocket import WebSocketMessages, pack, unpack

_LANES = 1024
"""The lanes whose last response is remembered."""
_BROKEN_OFF = dump(
    Format.error_body(502, "content_unscanned", "Scoregate: the response was broken off.")
)


class Host(Protocol):
    """What a session needs of the proxy."""

    background: Background

    def driver_for(self, exchange: Exchange) -> Driver: ...


class _Waiting(NamedTuple):
    """A message of the client's whose exchange has not begun."""

    message: SocketMessage
    envelope: Envelope


@dataclass(slots=True, eq=False)
class _Turn:
    """One exchange, and where its messages stand."""

    exchange: Exchange
    driver: Driver
    lane: str
    streams: WebSocketMessages | None
    """Cuts the exchange's output into messages. None where that output is one whole message."""
    kept: KeptResponse = field(default_factory=KeptResponse)
    sent: SocketMessage | None = None
    """The client's message, until it is forwarded. An implied request has none."""
    holds_lane: bool = False
    """The lane's next `response.create` waits for this response to end."""
    may_have_ended: bool = False
    """The latest message was broken, and may have been the last. So the next request is sent."""
    forwarded: bool = False
    answered: bool = False
    echoes_lane: bool = False
    inputs: list[ev.Input] = field(default_factory=list)
    """What the upstream has sent, and the exchange has not been given."""
    ending: ev.Input | None = None
    """The input that follows those."""
    upstream_done: bool = False
    received: SocketMessage | None = None
    """The upstream's message, where the reply is one whole message."""
    status: int = 200
    refuses: bool = False
    """The exchange's output is an HTTP error of the gateway's own."""
    body: bytearray = field(default_factory=bytearray)
    closed: bool = False

    def end(self, ending: ev.Input) -> None:
        if not self.upstream_done:
            self.upstream_done, self.ending = True, ending


@dataclass(slots=True)
class _LastResponse:
    """How a lane's latest response ended."""

    kept: KeptResponse
    muted: bool
    """It was blocked, and had no proper last event. More of it may come, and is discarded too."""
    drops_deltas: bool
    """It was guarded, and had no proper last event. A later delta could be the rest of a value."""

    def is_followed_by(self, found: Envelope) -> bool:
        """Whether an event is known to belong to a later response."""
        return found.begins or bool(self.kept.id and found.response_id not in ("", self.kept.id))


class Session:
    """The exchanges of one socket. Call `advance` after each read, score result and deadline."""

    def __init__(
        self,
        head: ev.RequestHead,
        open_exchange: Callable[[ev.RequestHead], Exchange],
        host: Host,
        limits: Callable[[], Limits],
        to_client: Callable[[SocketMessage], None],
        to_upstream: Callable[[SocketMessage], None],
    ) -> None:
        self._head = replace(head, encoding="", content_type="application/json", length=None)
        self._open_exchange, self._host, self._limits = open_exchange, host, limits
        self._to_client, self._to_upstream = to_client, to_upstream
        self._waiting: list[_Waiting] = []
        self._turns: list[_Turn] = []
        self._in_flight: dict[str, _Turn] = {}
        """By lane, the turn that gets the upstream's next message."""
        self._queued_at_provider: dict[str, _Turn] = {}
        """By lane, a request that was sent while another response may have been in flight."""
        self._last: dict[str, _LastResponse] = {}
        self._history = SocketHistory()
        self._last_characters = 0
        """The size of the prompts that `_last` holds and the history does not."""
        self._has_upstream = True

    @property
    def is_busy(self) -> bool:
        """Whether the client is still owed something."""
        return bool(self._waiting or self._turns)

    @property
    def backlog(self) -> int:
        """The messages and exchanges that are not finished with."""
        return len(self._waiting) + len(self._turns)

    @property
    def waiting_bytes(self) -> int:
        """The size of the messages that no exchange has been given yet."""
        unread = (i for turn in self._turns for i in turn.inputs if type(i) is ev.ResponseData)
        return sum(len(i.data) for i in unread) + sum(len(w.message.payload) for w in self._waiting)

    @property
    def history_size(self) -> int:
        return self._history.characters + self._last_characters

    @property
    def scoring(self) -> set[Scoring]:
        return {task for turn in self._turns for task in turn.driver.scoring}

    def deadline(self) -> float | None:
        """When `advance` is next due, on the monotonic clock."""
        turns = list(self._unblocked())
        if any(turn.driver.stop is Stop.PAUSE for turn in turns):
            return 0
        return min(filter(None, (turn.exchange.deadline() for turn in turns)), default=None)

    # Inputs.

    def from_client(self, message: SocketMessage) -> None:
        if self._has_upstream:
            envelope = protocol.envelope_of(message.payload, self._limits())
            self._waiting.append(_Waiting(message, envelope))

    def from_upstream(self, message: SocketMessage) -> None:
        found = protocol.envelope_of(message.payload, self._limits())
        turn = self._in_flight_for(found)
        if turn and self._has_been_overtaken(turn, found):
            self._release_lane(turn, is_sure=False)
            turn = self._in_flight[turn.lane]
        lane = turn.lane if turn else found.lane
        last, earlier = self._last.get(lane), self._history.get(found.response_id)
        if last and found.is_response_event:
            if last.is_followed_by(found):
                last.muted = last.drops_deltas = False
            elif last.muted or (last.drops_deltas and found.kind.endswith(".delta")):
                return
        if found.is_broken:
            for running in [turn] if turn else self._in_flight.values():
                running.may_have_ended = True
        if found.is_acknowledgement or (message.binary and not found.is_response_event):
            self._read_alone(message, found)
        elif earlier and found.ends and not (turn and turn.kept is earlier):
            # An error has ended this response already, and its `response.failed` follows.
            late = self._imply(lane, earlier, self._head.api)
            self._take(late, message, found)
        elif turn:
            self._take(turn, message, found)
        elif found.is_response_event:  # Such as the successor of a response that was steered.
            parent = self._history.get(found.parent) or (last.kept if last else None)
            parent = parent or KeptResponse(found.parent)
            turn = self._in_flight[lane] = self._imply(lane, parent, self._head.api)
            self._take(turn, message, found)
        elif found.is_broken and self._in_flight:
            # It may hold part of any lane's text, so it cannot be cleared as plain words.
            stray = self._imply(lane, KeptResponse(), self._head.api)
            self._take(stray, message, found)
            stray.end(ev.ResponseEnd())
        else:
            self._read_alone(message, found)

    def upstream_closed(self, cause: str) -> None:
        """What has arrived is still delivered. Messages that wait are never sent."""
        self._has_upstream = False
        self._waiting.clear()
        self._in_flight.clear()
        self._queued_at_provider.clear()
        for turn in self._turns:
            turn.end(ev.UpstreamFailed(cause))

    def abandon(self, cause: str | None = None) -> None:
        """The socket is over. A `cause` says why, unless the client left."""
        if cause and not self._turns:  # The message at fault has no exchange to record it.
            self._begin("", self._head, None)
        for turn in self._turns:
            for event in turn.inputs if turn.forwarded else ():
                turn.exchange.receive(event)
            if ending := turn.ending if turn.upstream_done else cause and ev.UpstreamFailed(cause):
                turn.exchange.receive(ending)
            turn.exchange.receive(ev.ClientLeft())
            self._host.background.finish(turn.driver)
        self._turns.clear()
        self.upstream_closed("")

    # Sorting messages into turns.

    def _in_flight_for(self, found: Envelope) -> _Turn | None:
        if found.is_broken and len(self._in_flight) == 1:
            return next(iter(self._in_flight.values()))
        turn = self._in_flight.get(found.lane)
        if turn or found.lane:
            return turn
        # A provider without lanes names none, and nor does the error about a lane's bad name.
        return next((turn for turn in self._in_flight.values() if not turn.echoes_lane), None)

    def _has_been_overtaken(self, turn: _Turn, found: Envelope) -> bool:
        """Whether a message answers the lane's next request, so this turn's response has ended."""
        is_answer = found.begins or bool(found.status)
        return is_answer and turn.may_have_ended and turn.lane in self._queued_at_provider

    def _begin(self, lane: str, head: ev.RequestHead, request: bytes | None) -> _Turn:
        exchange = self._open_exchange(head)
        streams = head.reads_reply and head.api is not Generic
        splitter = WebSocketMessages(self._limits()) if streams else None
        self._turns.append(turn := _Turn(exchange, self._host.driver_for(exchange), lane, splitter))
        if request is not None:
            exchange.receive(ev.RequestData(request))
            exchange.receive(ev.RequestEnd())
        return turn

    def _request(self, message: SocketMessage, found: Envelope) -> None:
        creates = found.kind == protocol.CREATE
        parent = self._history.get(found.parent) or KeptResponse()
        is_lost = creates and bool(parent.withheld_calls)
        held = ev.HeldHistory(parent.messages, (parent.chain,), is_lost)
        head = replace(self._head, reads_reply=creates, held=held)
        turn = self._begin(found.lane, head, message.payload)
        turn.sent, turn.holds_lane = message, creates
        turn.kept = KeptResponse(chain=parent.chain, messages=parent.messages)

    def _imply(self, lane: str, parent: KeptResponse, api: type[Format] | None) -> _Turn:
        handles = tuple(filter(None, (parent.id, parent.chain)))
        held = ev.HeldHistory(parent.instructions + parent.messages, handles)
        request = protocol.implied_request(parent.id, parent.model)
        turn = self._begin(lane, replace(self._head, api=api, held=held), request)
        turn.kept = replace(parent, id="", withheld_calls=set())
        return turn

    def _read_alone(self, message: SocketMessage, found: Envelope) -> None:
        last = self._last.get(found.lane)
        parent = self._history.get(found.parent) or (last.kept if last else KeptResponse())
        self._take_whole(self._imply(found.lane, parent, Generic), message, found)

    def _take_whole(self, turn: _Turn, message: SocketMessage, found: Envelope) -> None:
        is_json = message.payload.startswith(b"{")
        other = "application/octet-stream" if message.binary else "text/plain"
        turn.streams, turn.received, turn.answered = None, message, True
        turn.inputs.append(
            ev.ResponseHead(found.status or 200, "application/json" if is_json else other)
        )
        turn.inputs.append(ev.ResponseData(message.payload))
        turn.end(ev.ResponseEnd())

    def _take(self, turn: _Turn, message: SocketMessage, found: Envelope) -> None:
        turn.echoes_lane |= found.lane == turn.lane
        turn.holds_lane |= found.begins
        turn.may_have_ended = found.is_broken and not found.kind
        turn.kept.note_call(found.call_id)
        if found.response_id and not turn.kept.id:
            turn.kept.id = found.response_id
            self._history.add(turn.kept)
        if turn.closed:
            pass  # The response was blocked, and the protocol has no way to cancel it.
        elif found.status and not turn.answered:
            self._take_whole(turn, message, found)
        else:
            if not turn.answered:
                turn.answered = True
                turn.inputs.append(ev.ResponseHead(200))
            turn.inputs.append(ev.ResponseData(pack(message.payload)))
        if found.ends:
            was_cut_short = found.is_broken or (found.kind == "error" and not turn.received)
            self._release_lane(turn, is_sure=not was_cut_short)

    def _release_lane(self, turn: _Turn, is_sure: bool = True) -> None:
        """End a turn's reply. Unless that `is_sure`, the provider may yet send more of it."""
        if not is_sure and turn in self._unblocked():
            self._drive(turn)  # What has just arrived may block it.
        muted = not is_sure and turn.closed
        drops_deltas = not is_sure and turn.exchange.guards_reply
        turn.end(ev.ResponseEnd())
        if self._in_flight.get(turn.lane) is turn:
            del self._in_flight[turn.lane]
            if following := self._queued_at_provider.pop(turn.lane, None):
                self._in_flight[turn.lane] = following
            self._remember(turn.lane, _LastResponse(turn.kept, muted, drops_deltas))

    def _remember(self, lane: str, latest: _LastResponse) -> None:
        """Keep a lane's latest response. Past the limit, the oldest lanes lose their prompts."""
        self._last.pop(lane, None)
        self._last[lane] = latest
        if len(self._last) > _LANES:
            del self._last[next(iter(self._last))]
        apart = deque(
            last
            for last in self._last.values()
            if (last.kept.messages or last.kept.instructions)
            and self._history.get(last.kept.id) is not last.kept
        )
        while True:
            self._last_characters = prompt_characters(last.kept for last in apart)
            if self._last_characters <= PROMPT_CHARACTERS or len(apart) == 1:
                return
            oldest = apart.popleft()
            oldest.kept = replace(oldest.kept, messages=(), instructions=())

    # Driving.

    def advance(self) -> None:
        """Carry out what the exchanges have to say, and begin those whose turn has come."""
        while True:
            for turn in self._unblocked():
                self._drive(turn)
            if not self._begin_next():
                return

    def _unblocked(self) -> Iterator[_Turn]:
        """The turns that may send. On a lane, none overtakes a reply that has arrived whole."""
        behind: set[str] = set()
        for turn in list(self._turns):
            if turn.lane not in behind:
                yield turn
                if turn.upstream_done and not turn.closed:
                    behind.add(turn.lane)

    def _begin_next(self) -> bool:
        turns = (*self._turns, *self._in_flight.values())
        taken = {turn.lane for turn in turns if turn.holds_lane and not turn.may_have_ended}
        taken.update(self._queued_at_provider)
        inspecting = [turn for turn in self._turns if turn.sent]
        if any(not turn.holds_lane for turn in inspecting):
            return False
        for place, (message, found) in enumerate(self._waiting):
            if found.kind == protocol.CREATE and found.lane in taken:
                continue
            if found.kind != protocol.CREATE and inspecting:
                return False  # It may be about the request that is being inspected.
            del self._waiting[place]
            self._request(message, found)
            return True
        return False

    def _drive(self, turn: _Turn) -> None:
        exchange, now = turn.exchange, time.monotonic()
        if (due := exchange.deadline()) is not None and due <= now:
            exchange.receive(ev.Tick(now))
        while True:
            for transfer in turn.driver.transfers():
                self._carry_out(turn, transfer)
            if turn.closed or not turn.forwarded:
                break
            if turn.inputs:
                inputs, turn.inputs = turn.inputs, []
                for event in inputs:
                    exchange.receive(event)
            elif turn.ending and turn.driver.stop is Stop.INPUT:
                ending, turn.ending = turn.ending, None
                exchange.receive(ending)
            else:
                break
        if turn.closed:
            turn.inputs.clear()
            self._turns.remove(turn)
            if turn.driver.stop is not Stop.DONE:
                self._host.background.finish(turn.driver)

    def _carry_out(self, turn: _Turn, transfer: ev.Transfer) -> None:
        match transfer:
            case ev.Forward(body):
                self._forward(turn, body)
            case ev.Head(status, headers, own):
                turn.status = status
                turn.refuses = own or headers.get("x-scoregate-applied") == "block"
            case ev.Send(data) if turn.streams and not turn.refuses:
                for frame in turn.streams.split(data):
                    self._deliver(turn, unpack(frame))
            case ev.Send(data):
                turn.body += data
            case ev.Close(cut):
                self._close(turn, cut)

    def _forward(self, turn: _Turn, body: bytes) -> None:
        sent, turn.sent, turn.forwarded = turn.sent, None, True
        if sent is None or not self._has_upstream:
            return
        self._to_upstream(sent._replace(payload=body))
        if not turn.holds_lane:  # Any answer comes as a message of its own.
            turn.inputs.append(ev.ResponseHead(200))
            turn.end(ev.ResponseEnd())
            return
        request, kept, shared = turn.exchange.request, turn.kept, self._history.shared
        messages, instructions = protocol.system_texts(request)
        kept.model, kept.instructions = request.model, shared(instructions)
        kept.messages = shared(kept.messages + messages)
        if running := self._in_flight.get(turn.lane):
            if running.holds_lane:  # This response follows the one that may be running.
                self._queued_at_provider[turn.lane] = turn
                return
            self._release_lane(running)
        self._in_flight[turn.lane] = turn

    def _deliver(self, turn: _Turn, payload: bytes) -> None:
        if turn.kept.withheld_calls and b"output_item.done" in payload:
            turn.kept.withheld_calls.discard(protocol.envelope_of(payload, self._limits()).call_id)
        self._to_client(SocketMessage(payload))

    def _close(self, turn: _Turn, cut: bool) -> None:
        turn.closed = True
        body, refused = bytes(turn.body), turn.sent.payload if turn.sent else b""
        turn.sent = None
        if not self._has_upstream and (cut or turn.status == 502) and not turn.received:
            return  # The close that follows says it.
        if cut or turn.refuses:
            status, body = (502, _BROKEN_OFF) if cut else (turn.status, body)
            error = protocol.error_message(status, body, turn.lane, refused, self._limits())
            self._to_client(SocketMessage(error))
        elif turn.received:
            self._to_client(turn.received._replace(payload=body))
