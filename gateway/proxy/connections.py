"""The connections under the streams. Like `stream`, this leans on mitmproxy's internals."""

import asyncio
import re
from collections.abc import Generator, Iterator
from typing import Any

from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy import connection, ctx
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as layer

from gateway.proxy.carrier import Carrier
from gateway.proxy.host import Host
from gateway.proxy.stream import GatewayStream, Nudge

type Commands = Generator[commands.Command, Any, None]

_CHUNK_SIZE = re.compile(rb"([1-9a-fA-F][0-9a-fA-F]{0,3})\r\n")
_PIPELINED_HEADS = 16
_HEAD_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\n"
    b"connection: close\r\ncontent-length: 0\r\n\r\n"
)
_INTERIM = re.compile(rb"HTTP/1\.\d 1(?!01)\d\d")


async def close_all(seconds: float) -> None:
    """Hang up on every client, while the event loop is still there to record it."""
    handlers = ctx.master.addons.get("proxyserver").connections
    for handler in list(handlers.values()):
        if (transport := handler.transports.get(handler.client)) and transport.handler:
            transport.handler.cancel()
    deadline = asyncio.get_running_loop().time() + seconds
    while handlers and asyncio.get_running_loop().time() < deadline:
        await asyncio.sleep(0.01)


def adopt(context: Context, host: Host) -> None:
    """Make the HTTP layers that mitmproxy has just chosen create our streams."""
    for found in context.layers:
        if type(found) is layer.HttpLayer:
            found.__class__ = GatewayLayer
            found.host = host  # type: ignore[attr-defined]
            found.carrier = Carrier()  # type: ignore[attr-defined]


def is_upgrading(context: Context) -> bool:
    """Whether a connection is being opened for a WebSocket, which needs HTTP/1."""
    return any(isinstance(found, GatewayLayer) and found.upgrading for found in context.layers)


class GatewayLayer(layer.HttpLayer):
    host: Host
    carrier: Carrier
    upgrading = False

    def _handle_event(self, event: events.Event) -> Commands:
        carrier, head = self.carrier, None
        for command in self._short_way(event) or super()._handle_event(event):
            if head is not None:
                if type(command) is commands.SendData and command.connection is head.connection:
                    command.data = head.data + command.data
                else:
                    yield head
                head = None
            if carrier.corked and type(command) is commands.SendData:
                carrier.corked, head = False, command
            else:
                yield command
        if head is not None:
            yield head
        if type(event) is events.DataReceived and event.connection is self.context.client:
            yield from self._bound_unparsed()
        while carrier.timers_wanted:
            stream = carrier.timers_wanted.pop()
            if timer := stream.set_timer():
                self.command_sources[timer] = stream  # type: ignore[assignment]
                yield timer

    def _short_way(self, event: events.Event) -> Iterator[commands.Command] | None:
        """One chunk from a plain HTTP/1 upstream to an HTTP/1 client, past a dozen generators."""
        if type(event) is not events.DataReceived:
            return None
        upstream = getattr(self.connections.get(event.connection), "child_layer", None)
        if type(upstream) is not _Http1Client:  # With TLS, it is further down.
            return None
        stream = self.streams.get(upstream.stream_id or 0)
        if not (isinstance(stream, GatewayStream) and stream.can_relay):
            return None
        if (data := upstream.whole_chunk(event.data)) is None:
            return None
        if (chunk := stream.relay_chunk(data)) is None:
            return self.event_to_child(stream, Nudge())
        return iter([commands.SendData(self.context.client, chunk)] if chunk else [])

    def _bound_unparsed(self) -> Commands:
        """mitmproxy would buffer an endless head, or all that is sent ahead of a reply."""
        client = self.context.client
        server, limit = self.connections[client], self.host.policy.limits.head_bytes
        if not isinstance(server, layer.Http1Server) or len(server.buf) <= limit:
            return
        if server.state == server.read_headers:
            yield commands.SendData(client, _HEAD_TOO_LARGE)
        elif len(server.buf) <= _PIPELINED_HEADS * limit:
            return
        server.buf = ReceiveBuffer()
        self.host.count_cut("head_too_large")
        yield commands.CloseConnection(client)

    def make_stream(self, stream_id: int) -> Commands:
        client = self.connections[self.context.client]
        h2 = client.h2_conn if isinstance(client, layer.Http2Server) else None

        self.host.monitor.heard_from(self.context.client, h2)

        def unsent() -> int:
            # HTTP/1 needs no count: mitmproxy stops reading while a socket is full.
            return sum(len(part.data) for part in h2.stream_buffers.get(stream_id, ())) if h2 else 0

        # As `fork`, which first makes a server connection and then throws it away.
        context = Context.__new__(Context)
        vars(context).update(vars(self.context), layers=self.context.layers.copy())
        stream = GatewayStream(context, stream_id, self.host, unsent, self.carrier)
        self.streams[stream_id] = stream
        yield from self.event_to_child(stream, events.Start())

    def get_connection(self, event: layer.GetHttpConnection, *, reuse: bool = True) -> Commands:
        event.via = self.host.egress.via(*event.address) or event.via
        stream = self.command_sources[event]
        self.upgrading = isinstance(stream, GatewayStream) and stream.upgrades
        self._forget_dead_connections()
        yield from super().get_connection(event, reuse=reuse and not self.upgrading)

    def register_connection(self, command: layer.RegisterHttpConnection) -> Commands:
        client = self.connections[command.connection].context.layers[-1]
        if type(client) is layer.Http1Client:
            client.__class__ = _Http1Client
            client.state = client.read_headers
            client.head_bytes = self.host.policy.limits.head_bytes  # type: ignore[attr-defined]
        yield from super().register_connection(command)

    def _forget_dead_connections(self) -> None:
        """mitmproxy keeps each one, and repeats its failure, for as long as the client stays."""
        in_use = {self.context.client, *self.waiting_for_establishment}
        in_use.update(stream.context.server for stream in self.streams.values())
        for server in [found for found in self.connections if found not in in_use]:
            server.error = None
            if server.timestamp_end and server.state is connection.ConnectionState.CLOSED:
                del self.connections[server]


class _Http1Client(layer.Http1Client):
    head_bytes: int

    def send(self, event: layer.HttpEvent) -> Commands:
        if isinstance(event, layer.RequestHeaders) and event.request.is_http2:
            headers = event.request.headers
            if not event.end_stream and "content-length" not in headers:
                headers["transfer-encoding"] = "chunked"  # HTTP/2 marks a body's end by itself.
        yield from super().send(event)

    def whole_chunk(self, data: bytes) -> bytes | None:
        """A stream's event is nearly always one whole chunk, which needs no buffer."""
        if self.state != self.read_body or self.buf or self._paused:
            return None
        reader = self.body_reader
        if type(reader) is not ChunkedReader or not (size := _CHUNK_SIZE.match(data)):
            return None
        if reader._bytes_in_chunk or reader._bytes_to_discard or reader._reading_trailer:
            return None
        return data[size.end() : -2] if data[size.end() + int(size[1], 16) :] == b"\r\n" else None

    def _handle_event(self, event: events.Event) -> Commands:
        if type(event) is events.DataReceived and (data := self.whole_chunk(event.data)):
            assert self.stream_id is not None
            yield layer.ReceiveHttp(layer.ResponseData(self.stream_id, data))
            return
        yield from super()._handle_event(event)
        if len(self.buf) > self.head_bytes:  # An endless head, or chunk line.
            self.buf = ReceiveBuffer()
            yield commands.CloseConnection(self.conn)

    def read_headers(self, event: events.ConnectionEvent) -> Commands:
        """Skip interim replies, such as 103 Early Hints. mitmproxy takes one for the reply."""
        while isinstance(event, events.DataReceived) and _INTERIM.match(bytes(self.buf)):
            if self.buf.maybe_extract_lines() is None:
                return
        yield from super().read_headers(event)
