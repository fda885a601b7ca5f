"""The client and upstream connections under the streams.

Only this module, `stream` and `websocket.layer` use mitmproxy's internals. mitmproxy offers no way
to choose the class of a layer, so single objects are given a subclass once it has made them.
"""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

import h2.events
from h2.errors import ErrorCodes
from h2.frame_buffer import FrameBuffer
from hyperframe.frame import Frame, GoAwayFrame
from mitmproxy import connection, ctx
from mitmproxy.proxy import commands, events, layers
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import NextLayer
from mitmproxy.proxy.layers import http as layer
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler, RegularInstance

from gateway.proxy.accepting import Handle
from gateway.proxy.monitor import ConnectionMonitor
from gateway.proxy.stream import (
    Addon,
    Check,
    Commands,
    EndOfRead,
    GatewayStream,
    LayerHints,
    Unprocessed,
)

_CONNECTIONS_PER_ADDRESS = 256
_PIPELINED_HEADS = 16
_HEAD_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\n"
    b"connection: close\r\ncontent-length: 0\r\n\r\n"
)
_INTERIM = re.compile(rb"HTTP/1\.\d 1(?!01)\d\d")
_TLS_HANDSHAKE = b"\x16"
# A request line, or as much of one as has arrived.
_REQUEST_LINE = re.compile(rb"[A-Z]{1,16}(?: [^\r\n]*(?: HTTP/[12]\.\d\r?\n|\Z)|\Z)")
_POLL_SECONDS = 0.02
_QUIET_SECONDS = 0.25
"""A client in mid-conversation sends again within this, and is told to leave in the reply."""


# Opening a client's connection.


def client_handler() -> Handle:
    """The coroutine function by which mitmproxy serves an accepted connection."""
    return RegularInstance.make("regular", ctx.master.addons.get("proxyserver")).handle_stream


def admit(client: connection.Client, monitor: ConnectionMonitor) -> None:
    handler = _handlers()[client.id]
    # Each HTTP/2 stream needs its own connection to an HTTP/1 upstream. mitmproxy allows five.
    handler.max_conns = defaultdict(lambda: asyncio.Semaphore(_CONNECTIONS_PER_ADDRESS))
    monitor.admit(client, handler.transports[client].writer, lambda: len(handler.transports) > 1)


def choose_foreign_layer(nextlayer: NextLayer) -> bool:
    """Choose the layer for a tunnel to a host that is no upstream. True if it is relayed unread.

    TLS and HTTP still get a look: a client can connect to a provider's IP address, or to another
    name on its network, and ask for the provider by SNI or Host header.
    """
    context, opening = nextlayer.context, nextlayer.data_client()
    if nextlayer.layer is not None or isinstance(context.layers[-1], layers.ClientTLSLayer):
        return False
    if opening.startswith(_TLS_HANDSHAKE):  # The addon decides once it has the SNI.
        nextlayer.layer = server = layers.ServerTLSLayer(context)
        server.child_layer = layers.ClientTLSLayer(context)
    elif _REQUEST_LINE.match(opening):
        nextlayer.layer = layers.HttpLayer(context, layer.HTTPMode.transparent)
    else:
        nextlayer.layer = layers.TCPLayer(context, ignore=True)
    return isinstance(nextlayer.layer, layers.TCPLayer)


def install_layer(nextlayer: NextLayer, addon: Addon) -> None:
    """Have mitmproxy choose the next layers, and make each HTTP one a `GatewayLayer`."""
    if nextlayer.data_client().startswith(b"PRI * HTTP/2.0"):  # HTTP/2 by prior knowledge.
        nextlayer.context.client.alpn = b"h2"
    # A script's hook runs before the built-in one, which has therefore chosen nothing yet.
    ctx.master.addons.get("nextlayer").next_layer(nextlayer)
    for found in nextlayer.context.layers:
        if type(found) is layer.HttpLayer:
            found.__class__ = GatewayLayer
            found.addon, found.hints = addon, LayerHints()  # type: ignore[attr-defined]


def is_upgrading(context: Context) -> bool:
    """Whether a connection is being opened for a WebSocket, which needs HTTP/1."""
    return any(isinstance(found, GatewayLayer) and found.upgrading for found in context.layers)


class GatewayLayer(layer.HttpLayer):
    """The HTTP layer of one client connection. It creates `GatewayStream`s and bounds heads."""

    addon: Addon
    hints: LayerHints
    upgrading = False

    def _handle_event(self, event: events.Event) -> Commands:
        hints, head = self.hints, None
        for command in super()._handle_event(event):
            if head is not None:
                if type(command) is commands.SendData and command.connection is head.connection:
                    command.data = head.data + command.data
                else:
                    yield head
                head = None
            if hints.corked and type(command) is commands.SendData:
                hints.corked, head = False, command
            else:
                yield command
        if head is not None:
            yield head
        if type(event) is events.DataReceived and event.connection is self.context.client:
            yield from self._bound_unparsed()
        while hints.after_read:
            yield from self.event_to_child(hints.after_read.pop(), EndOfRead())

    def _bound_unparsed(self) -> Commands:
        """mitmproxy would buffer an endless head, or all that is sent ahead of a reply."""
        client = self.context.client
        server, limit = self.connections[client], self.addon.policy.limits.head_bytes
        if not isinstance(server, layer.Http1Server) or len(server.buf) <= limit:
            return
        if server.state == server.read_headers:
            yield commands.SendData(client, _HEAD_TOO_LARGE)
        elif len(server.buf) <= _PIPELINED_HEADS * limit:
            return
        server.buf.maybe_extract_at_most(len(server.buf))
        self.addon.count_cut("head_too_large")
        yield commands.CloseConnection(client)

    def make_stream(self, stream_id: int) -> Commands:
        server = self.connections[self.context.client]
        self.addon.monitor.on_request(self.context.client, partial(_queued_bytes, server))
        unsent = partial(_queued_bytes, server, stream_id)
        stream = GatewayStream(self.context.fork(), stream_id, self.addon, unsent, self.hints)
        self.streams[stream_id] = stream
        yield from self.event_to_child(stream, events.Start())

    def get_connection(self, event: layer.GetHttpConnection, *, reuse: bool = True) -> Commands:
        event.via = self.addon.egress.via(*event.address) or event.via
        stream = self.command_sources[event]
        self.upgrading = isinstance(stream, GatewayStream) and stream.upgrades
        self._forget_dead_connections()
        yield from super().get_connection(event, reuse=reuse and not self.upgrading)

    def register_connection(self, command: layer.RegisterHttpConnection) -> Commands:
        client = self.connections[command.connection].context.layers[-1]
        if type(client) is layer.Http1Client:
            client.__class__ = _Http1Client
            client.state = client.read_headers
            client.head_bytes = self.addon.policy.limits.head_bytes  # type: ignore[attr-defined]
        elif type(client) is layer.Http2Client:
            _Http2Client.adopt(client)
        yield from super().register_connection(command)

    def _forget_dead_connections(self) -> None:
        """mitmproxy keeps a dead connection, and repeats its failure, while the client stays."""
        in_use = {self.context.client, *self.waiting_for_establishment}
        in_use.update(stream.context.server for stream in self.streams.values())
        for server in [found for found in self.connections if found not in in_use]:
            server.error = None
            if server.timestamp_end and server.state is connection.ConnectionState.CLOSED:
                del self.connections[server]


def _queued_bytes(server: object, stream_id: int | None = None) -> int:
    """The bytes that wait for an HTTP/2 client's flow control, on one stream or on all.

    HTTP/1 needs no count: mitmproxy stops reading while a socket is full.
    """
    if not isinstance(server, layer.Http2Server):
        return 0
    buffers = server.h2_conn.stream_buffers
    queues = buffers.values() if stream_id is None else [buffers.get(stream_id, ())]
    return sum(len(part.data) for queue in queues for part in queue)


# Connections to upstreams.


class _Http1Client(layer.Http1Client):
    """An HTTP/1 connection to an upstream, which bounds heads and skips interim replies."""

    head_bytes: int

    def send(self, event: layer.HttpEvent) -> Commands:
        if isinstance(event, layer.RequestHeaders) and event.request.is_http2:
            headers = event.request.headers
            if not event.end_stream and "content-length" not in headers:
                headers["transfer-encoding"] = "chunked"  # HTTP/2 marks a body's end by itself.
        yield from super().send(event)

    def _handle_event(self, event: events.Event) -> Commands:
        yield from super()._handle_event(event)
        if len(self.buf) > self.head_bytes:  # A head or a chunk's size line has no end.
            self.buf.maybe_extract_at_most(len(self.buf))
            yield commands.CloseConnection(self.conn)

    def read_headers(self, event: events.ConnectionEvent) -> Commands:
        """Skip interim replies, such as 103 Early Hints. mitmproxy takes one for the reply."""
        while isinstance(event, events.DataReceived) and _INTERIM.match(bytes(self.buf)):
            if self.buf.maybe_extract_lines() is None:
                return
        yield from super().read_headers(event)


class _GoawayFilter(FrameBuffer):
    """h2's frame parser, minus graceful GOAWAYs, after which h2 would reject every frame."""

    def __init__(self, on_goaway: Callable[[int], None]) -> None:
        super().__init__()
        self._on_goaway = on_goaway

    def __next__(self) -> Frame:
        frame = super().__next__()
        while isinstance(frame, GoAwayFrame) and frame.error_code == ErrorCodes.NO_ERROR:
            self._on_goaway(frame.last_stream_id)
            frame = super().__next__()
        return frame


class _Http2Client(layer.Http2Client):
    """An HTTP/2 connection to an upstream, which drains after a graceful GOAWAY (RFC 9113, 6.8).

    Streams up to the GOAWAY's last id finish, the others are told that they are `Unprocessed`, and
    the connection closes when none is left.
    """

    _last_stream_id: int | None = None
    """The lowest that a GOAWAY has named. A server may first send 2^31-1 as a warning."""
    _unsent: tuple[int, ...] = ()
    """The client's ids of streams that were still queued when the connection took no more."""
    _depth = 0
    """Calls of `_handle_event` in progress. A stream can answer in the middle of a read."""

    @classmethod
    def adopt(cls, client: layer.Http2Client) -> None:
        """Take over a connection that has read nothing yet."""
        client.__class__ = cls
        assert isinstance(client, cls)
        client.h2_conn.incoming_buffer = _GoawayFilter(client._on_goaway)

    def _on_goaway(self, last_stream_id: int) -> None:
        if self._last_stream_id is None or last_stream_id < self._last_stream_id:
            self._last_stream_id = last_stream_id
        self._take_no_more()

    def _take_no_more(self) -> None:
        # mitmproxy gives no new stream to a half-closed connection, but still writes to it.
        self.conn.state &= ~connection.ConnectionState.CAN_WRITE
        self._unsent += tuple(self.stream_queue)
        self.stream_queue.clear()

    def _handle_event(self, event: events.Event) -> Commands:
        unopened = isinstance(event, layer.HttpEvent) and event.stream_id not in self.our_stream_id
        if unopened and self._last_stream_id is not None:
            return  # The stream was queued. It keeps what it sends, for its retry.
        self._depth += 1
        yield from super()._handle_event(event)
        if self._depth == 1:  # Otherwise, events of the same read are still to be delivered.
            yield from self._drain()
        self._depth -= 1

    def _drain(self) -> Commands:
        for stream_id in self._unsent:
            yield self._unprocessed(stream_id)
        self._unsent = ()
        if self._last_stream_id is None or self._handle_event == self.done:
            return
        for ours in [ours for ours in self.streams if ours > self._last_stream_id]:
            if not self.is_closed(ours):
                self.h2_conn.reset_stream(ours, ErrorCodes.CANCEL)
                del self.streams[ours]
                yield self._unprocessed(self.their_stream_id[ours])
        if drained := not self.h2_conn.open_outbound_streams:
            self.h2_conn.close_connection()
        if data := self.h2_conn.data_to_send():
            yield commands.SendData(self.conn, data)
        if drained:
            self.streams.clear()  # mitmproxy keeps cancelled streams here, and would fail them.
            yield from self.close_connection("drained")

    def handle_h2_event(self, event: h2.events.Event) -> Check:
        if (
            isinstance(event, h2.events.StreamReset)
            and event.error_code == ErrorCodes.REFUSED_STREAM
            and event.stream_id in self.streams
        ):
            del self.streams[event.stream_id]
            # mitmproxy cannot open a stream twice on one connection, so the retry needs another.
            self._on_goaway(self.h2_conn.highest_outbound_stream_id)
            yield self._unprocessed(event.stream_id)  # The caller maps the id to the client's.
            return False
        return (yield from super().handle_h2_event(event))

    def close_connection(self, msg: str) -> Commands:
        self._take_no_more()  # mitmproxy would leave queued streams waiting for ever.
        yield from super().close_connection(msg)

    @staticmethod
    def _unprocessed(stream_id: int) -> layer.ReceiveHttp:
        code = layer.ErrorCode.GENERIC_SERVER_ERROR
        return layer.ReceiveHttp(Unprocessed(stream_id, "the upstream refused the request", code))


# Closing clients' connections at shutdown.


async def close_when_idle(
    remaining: Collection[object], context_of: Callable[[connection.Client], Context | None]
) -> None:
    """Close each connection once its replies are over, until none is `remaining`.

    `context_of` gives a connection's innermost context.
    """
    idle_since: dict[connection.Client, float] = {}
    while remaining:
        now = time.monotonic()
        for handler in list(_handlers().values()):
            if _finish_replies(context_of(handler.client)):
                idle_since.pop(handler.client, None)
            elif now - idle_since.setdefault(handler.client, now) >= _QUIET_SECONDS:
                del idle_since[handler.client]
                _hang_up(handler)
        await asyncio.sleep(_POLL_SECONDS)


async def close_all(seconds: float) -> None:
    """Hang up on every client, while the event loop is still there to record it."""
    for handler in list(_handlers().values()):
        _hang_up(handler)
    deadline = time.monotonic() + seconds
    while _handlers() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)


def _handlers() -> dict[object, ProxyConnectionHandler]:
    """mitmproxy's handler for each client connection, by the connection's id."""
    return ctx.master.addons.get("proxyserver").connections  # type: ignore[no-any-return]


def _hang_up(handler: ProxyConnectionHandler) -> None:
    if (transport := handler.transports.get(handler.client)) and transport.handler:
        transport.handler.cancel()


def _finish_replies(context: Context | None) -> bool:
    """Make a connection's next reply its last. Returns True if a reply is under way.

    A tunnel that is not read counts as one long stream of the layer around it.
    """
    stack = reversed(context.layers if context else [])
    innermost = next((found for found in stack if isinstance(found, layer.HttpLayer)), None)
    if innermost is None:
        return False
    for stream in innermost.streams.values():
        if isinstance(stream, GatewayStream) and stream.websocket:
            return stream.websocket.drain()
    server = innermost.connections.get(innermost.context.client)
    if type(server) is layer.Http1Server:
        server.__class__ = _ClosingHttp1Server
    if isinstance(server, layer.Http2Server):
        return bool(innermost.streams) or any(server.h2_conn.stream_buffers.values())
    return bool(innermost.streams) or (isinstance(server, layer.Http1Server) and bool(server.buf))


class _ClosingHttp1Server(layer.Http1Server):
    """An HTTP/1 connection from a client, whose next reply says `Connection: close`."""

    def send(self, event: layer.HttpEvent) -> Commands:
        if isinstance(event, layer.ResponseHeaders) and self.request:
            opens_tunnel = self.request.method == "CONNECT" or event.response.status_code < 200
            if not opens_tunnel:
                event.response.headers["connection"] = "close"
        yield from super().send(event)
