"""The mitmproxy layer of a WebSocket that is read. mitmproxy's own would keep and log messages."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator, Layer
from wsproto import ConnectionType
from wsproto.events import CloseConnection, Ping
from wsproto.frame_protocol import CloseReason

from gateway.core.limits import PastLimit
from gateway.engine.budget import Budget, Reservation
from gateway.engine.cache import cache_of
from gateway.engine.events import RequestHead
from gateway.engine.exchange import Exchange
from gateway.policy.policy import Policy
from gateway.proxy.websocket import session
from gateway.proxy.websocket.peer import Peer, SocketMessage
from gateway.runtime.driver import Scoring

_BACKLOG = 1024
"""The most messages and exchanges of one socket that may be unfinished."""
_SHUT_DOWN = "the gateway shut down"


@dataclass
class ScoregateScoringHook(commands.StartHook):
    """A hook that waits for a scoring task, so that its completion wakes a stream or a socket."""

    task: Scoring


class Host(session.Host, Protocol):
    """The addon, as a socket needs it."""

    stopping: bool

    @property
    def policy(self) -> Policy: ...
    def count_cut(self, code: str) -> None: ...


@dataclass(frozen=True, slots=True)
class Upgrade:
    """A request to open a WebSocket that will be read."""

    handshake: Exchange
    """Reads the upstream's answer if it declines. A handshake that succeeds has no event."""
    discard_handshake: Callable[[], None]
    head: RequestHead
    """The head of each request on the socket."""
    open_exchange: Callable[[RequestHead], Exchange]
    is_admitted: Callable[[], bool]
    """Whether the policy in force still accepts the client's token."""
    budget: Budget


class WebSocketLayer(Layer):
    """Ends the WebSocket protocol on each side, and passes the messages through a `Session`."""

    def __init__(self, context: Context, host: Host, upgrade: Upgrade, extensions: str) -> None:
        """Raises `ValueError` if the agreed `extensions` cannot be read."""
        super().__init__(context)
        self._host, self._is_admitted = host, upgrade.is_admitted
        self._client = Peer(ConnectionType.SERVER, extensions)
        self._upstream = Peer(ConnectionType.CLIENT, extensions)
        self._session = session.Session(
            upgrade.head,
            upgrade.open_exchange,
            host,
            lambda: host.policy.limits,
            self._client.send,
            self._upstream.send,
        )
        self._reservation = Reservation(upgrade.budget, host.policy.limits.memory_bytes)
        self._upstream_close: tuple[int, str] | None = None
        """The code and reason to pass to the client, once it has had all that came before."""
        self._over = self._draining = False
        self._awaited: set[Scoring] = set()
        self._timer: commands.RequestWakeup | None = None
        self._timer_due = 0.0

    def __repr__(self) -> str:
        return "WebSocketLayer"

    def drain(self) -> bool:
        """The gateway is going to hang up. Returns True while a response is under way."""
        self._draining = True
        return self._session.is_busy or bool(self._client.pending)

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if self._over:
            return
        if isinstance(event, events.DataReceived):
            self._read(event.data, from_client=event.connection is self.context.client)
        elif isinstance(event, events.ConnectionClosed):
            self._on_cut(by_client=event.connection is self.context.client)
        elif isinstance(event, events.Wakeup) and event.command is self._timer:
            self._timer = None
        self._advance()
        if self._upstream_close and not self._session.is_busy:
            self._end(*self._upstream_close)
        # A write can lead straight to another event, so the state is settled before any is made.
        yield from [*self._writes(), *self._wakeups()]

    def _read(self, data: bytes, from_client: bool) -> None:
        limits = self._host.policy.limits
        peer, other = self._client, self._upstream
        if not from_client:
            peer, other = other, peer
        name = "body_bytes" if from_client else "frame_bytes"
        for found in peer.receive(data, getattr(limits, name)):
            if isinstance(found, SocketMessage):
                self._take(found, from_client)
            elif isinstance(found, Ping):  # A ping keeps both sides alive. Its data stays behind.
                peer.send(found.response())
                other.send(Ping())
            elif isinstance(found, CloseConnection):
                self._on_close(found, from_client)
            else:
                past = PastLimit("a message", limits, name)
                self._cut(CloseReason.MESSAGE_TOO_BIG, "message_too_large", str(past))
            if self._over:
                return

    def _take(self, message: SocketMessage, from_client: bool) -> None:
        if not from_client:
            self._session.from_upstream(message)
        elif self._is_admitted():
            self._session.from_client(message)
        else:
            self._cut(CloseReason.POLICY_VIOLATION, "token_revoked", "the token is no longer valid")
        if from_client or self._session.backlog > _BACKLOG // 2:
            self._advance()

    def _advance(self) -> None:
        if self._over:
            return
        self._session.advance()
        limits, waiting = self._host.policy.limits, self._session.waiting_bytes
        arriving = self._client.pending + self._upstream.pending
        if self._session.backlog > _BACKLOG:
            cause = f"more than {_BACKLOG:,} messages are waiting"
        elif waiting > limits.held_bytes:
            cause = str(PastLimit("what is waiting", limits, "held_bytes"))
        elif not self._reservation.resize(waiting + arriving + self._session.history_size):
            cause = str(PastLimit("the gateway's memory", limits, "memory_bytes"))
        else:
            return
        self._cut(CloseReason.TRY_AGAIN_LATER, "socket_overloaded", cause)

    # Closing.

    def _on_close(self, close: CloseConnection, by_client: bool) -> None:
        reason = cache_of(self._host.policy).masker.label(close.reason or "")
        if by_client:
            self._end(close.code, reason)
        elif not self._upstream_close:
            self._upstream.close(close.code)
            self._upstream_close = close.code, reason
            self._session.upstream_closed(f"the upstream closed the socket with code {close.code}")

    def _on_cut(self, by_client: bool) -> None:
        if self._host.stopping or (by_client and self._draining):
            cause = _SHUT_DOWN if self._session.is_busy else None
            self._end(CloseReason.GOING_AWAY, f"Scoregate: {_SHUT_DOWN}", cause)
        elif by_client:
            self._end(CloseReason.ABNORMAL_CLOSURE, "")
        elif not self._upstream_close:
            self._upstream_close = CloseReason.ABNORMAL_CLOSURE, ""
            self._session.upstream_closed("the upstream cut the connection")

    def _cut(self, code: int, counted_as: str, cause: str) -> None:
        self._host.count_cut(counted_as)
        self._end(code, f"Scoregate: {cause}", cause)

    def _end(self, code: int, reason: str, cause: str | None = None) -> None:
        if self._over:
            return
        self._over = True
        self._session.abandon(cause)
        self._reservation.release()
        self._client.close(code, reason)
        self._upstream.close(code, reason)

    # mitmproxy's commands.

    def _writes(self) -> CommandGenerator[None]:
        sides = ((self._upstream, self.context.server), (self._client, self.context.client))
        for peer, connection in sides:
            if data := peer.take_unsent():
                yield commands.SendData(connection, data)
        if self._over:
            yield from (commands.CloseConnection(connection) for _, connection in sides)

    def _wakeups(self) -> CommandGenerator[None]:
        scoring = self._session.scoring
        for task in scoring - self._awaited:
            hook = ScoregateScoringHook(task)
            hook.blocking = self  # type: ignore[assignment]  # Only True would pause the layer.
            yield hook
        self._awaited = scoring
        due = self._session.deadline()
        if due is not None and not (self._timer and due >= self._timer_due):
            self._timer_due = due
            self._timer = commands.RequestWakeup(max(0, due - time.monotonic()))
            yield self._timer
