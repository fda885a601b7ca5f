"""Drives one exchange from inside mitmproxy.

mitmproxy's public hooks cannot hold a stream, end one early or cancel its upstream, so this
subclasses its `HttpStream`. That is not public API: all that depends on it is here and in
`connections`, the version is bounded in pyproject.toml, and tests/proxy fails loudly if it changes.
"""

import copy
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, Protocol

import structlog
from mitmproxy import http
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import TCPLayer
from mitmproxy.proxy.layers import http as layer
from mitmproxy.proxy.layers.http import ErrorCode, SendHttp

from gateway.core.limits import PastLimit
from gateway.core.work import Stop
from gateway.engine import events as ev
from gateway.engine.check_call import CheckCall
from gateway.engine.exchange import Exchange
from gateway.http.links import LinkRewriter
from gateway.http.redirects import rewrite_redirect
from gateway.http.routing import is_own_address
from gateway.policy.policy import Policy
from gateway.proxy.background import Background
from gateway.proxy.egress import Egress
from gateway.proxy.heads import (
    client_head,
    connect_failure,
    delimit,
    drop_headers,
    link_rewriter,
    rewrite_links,
    upstream_head,
)
from gateway.proxy.monitor import ConnectionMonitor
from gateway.proxy.websocket.layer import ScoregateScoringHook, Upgrade, WebSocketLayer
from gateway.proxy.websocket.peer import readable_offers
from gateway.runtime.driver import Driver, Scoring

type Commands = Generator[commands.Command, Any, None]
type Engine = Exchange | CheckCall
type Routed = Engine | Upgrade | http.Response | None
type Check = Generator[commands.Command, Any, bool]

GUARDED = "scoregate_guarded"
"""Set in the metadata of each flow that this module handles."""

_CORKED_BYTES = 64 * 1024
_RETRIES = 2
_RETRY_BYTES = 1024 * 1024
"""The most of a request's body that is kept for a retry, until the upstream answers."""
_EXTENSIONS = "sec-websocket-extensions"
_SHUT_DOWN = "the gateway shut down"
_BODY_HEADERS = ("content-encoding", "transfer-encoding", "content-md5", "content-digest")


class Addon(Protocol):
    """The addon, as streams and their layer need it."""

    background: Background
    egress: Egress
    monitor: ConnectionMonitor
    stopping: bool
    shares_flows: bool
    """Whether other addons, such as mitmweb's, want each flow's hooks, which are slow to call."""

    @property
    def policy(self) -> Policy: ...
    def open_tunnel(self, flow: http.HTTPFlow) -> http.Response | None: ...
    def route(self, flow: http.HTTPFlow, by_base_url: bool) -> Routed: ...
    def count_cut(self, code: str) -> None: ...
    def driver_for(self, exchange: Engine) -> Driver: ...


@dataclass(slots=True)
class LayerHints:
    """What the streams of one client connection ask of their layer, beyond mitmproxy's commands."""

    after_read: set["GatewayStream"] = field(default_factory=set)
    """The streams to send `EndOfRead`."""
    corked: bool = False
    """The next write is a head whose body follows at once, so the two can share a packet."""


class EndOfRead(events.Event):
    """Tells a stream that it has had all the events of one read from a socket."""


class Unprocessed(layer.ResponseProtocolError):
    """An HTTP/2 upstream guarantees that it did nothing with a request, so a retry is safe."""


class GatewayStream(layer.HttpStream):
    """One request and its reply: answered by the gateway, relayed unread, or inspected."""

    def __init__(
        self,
        context: Context,
        stream_id: int,
        addon: Addon,
        unsent: Callable[[], int],
        hints: LayerHints,
    ) -> None:
        super().__init__(context, stream_id)
        self.upgrades = False
        self.websocket: WebSocketLayer | None = None
        self._upgrade: Upgrade | None = None
        self._addon = addon
        self._unsent = unsent
        self._hints = hints
        self._uncounted = 0
        self._by_base_url = False
        self._links: LinkRewriter | None = None
        self._exchange: Engine | None = None
        self._driver: Driver | None = None
        self._awaited: set[Scoring] = set()
        self._upstream_open = False
        self._over = False
        self._timer: commands.RequestWakeup | None = None
        self._timer_due = 0.0
        self._resume: commands.RequestWakeup | None = None
        self._sent: list[layer.HttpEvent] | None = []
        """What has gone to the upstream, or None once the request can no longer be retried."""
        self._sent_bytes = 0
        self._retries = 0

    def handle_event(self, event: events.Event) -> Commands:
        if self._sent is not None:  # The request may have to be sent again.
            return self._handle_keeping(event)
        return super().handle_event(event)

    def _handle_keeping(self, event: events.Event) -> Commands:
        for command in super().handle_event(event):
            if isinstance(command, SendHttp) and command.connection is not self.context.client:
                self._keep_for_retry(command)
            yield command

    def _keep_for_retry(self, command: SendHttp) -> None:
        event = command.event
        if isinstance(event, layer.RequestData):
            self._sent_bytes += len(event.data)
        cancels = isinstance(event, layer.RequestProtocolError)
        if cancels or command.connection.alpn != b"h2" or self._sent_bytes > _RETRY_BYTES:
            self._sent = None
        elif self._sent is not None:
            self._sent.append(copy.copy(event))  # The connection overwrites its stream id.

    def _retry(self, sent: list[layer.HttpEvent]) -> Commands:
        self._retries += 1
        self._sent, self._sent_bytes = [], 0
        if (error := (yield from self._connect())) is not None:
            failure = layer.ResponseProtocolError(self.stream_id, error, ErrorCode.CONNECT_FAILED)
            yield from self._handle_event(failure)
            return
        for event in sent:
            yield SendHttp(event, self.context.server)

    def _connect(self) -> Generator[commands.Command, Any, str | None]:
        """Put a connection to the request's upstream in the context, or return the error."""
        request = self.flow.request
        server, error = yield layer.GetHttpConnection(
            (request.host, request.port), request.scheme == "https", self.flow.server_conn.via
        )
        if error:
            return str(error)
        self.context.server = self.flow.server_conn = server
        return None

    def _handle_event(self, event: events.Event) -> Commands:
        if self._over:
            # mitmproxy would log an event that was queued behind the end, with its withheld text.
            return
        if type(event) is layer.ResponseData and self._exchange and not self._links:
            if self._is_stalled(len(event.data)):
                yield from self._cut_stalled()
            else:
                self._take_data(self._exchange, event.data)
            return
        if type(event) is EndOfRead and self._exchange is not None:
            # A paused exchange waits for its turn, however many reads come before that.
            if self._resume is None:
                yield from self._pump(self._exchange, read_is_over=True)
            else:
                yield from self._set_timer(self._exchange, read_is_over=True)
            return
        if isinstance(event, layer.ResponseHeaders):
            self._sent = None
            if self._links:
                event.response, in_body = rewrite_links(self._links, self.flow, event.response)
                self._links = self._links if in_body else None
        elif self._links and isinstance(event, layer.ResponseData):
            event.data = self._links.feed(event.data)
            if not event.data:  # An empty chunk would end the body.
                return
        if isinstance(event, Unprocessed) and self._sent and self._retries < _RETRIES:
            yield from self._retry(self._sent)
        elif isinstance(event, layer.ResponseData) and self._is_stalled(len(event.data)):
            yield from self._cut_stalled()
        elif self._exchange is not None:
            yield from self._drive(self._exchange, event)
        elif isinstance(event, layer.RequestHeaders):
            yield from self._begin(event)
        elif isinstance(event, EndOfRead | events.Wakeup | events.HookCompleted):
            pass  # The exchange has switched protocols.
        elif self.context.client.alpn == b"h2" or not isinstance(event, layer.ResponseTrailers):
            yield from super()._handle_event(event)  # mitmproxy cannot send trailers in HTTP/1.

    def _is_stalled(self, arriving: int) -> bool:
        """HTTP/2 has no backpressure in mitmproxy: it buffers whatever a client does not take."""
        limit = self._addon.policy.limits.held_bytes
        self._uncounted += arriving
        if self._uncounted < limit // 16:  # Counting walks the whole buffer.
            return False
        self._uncounted = 0
        return self._unsent() > limit

    def _cut_stalled(self) -> Commands:
        past = PastLimit("what waits for it", self._addon.policy.limits, "held_bytes")
        cause = f"the client stopped reading: {past}"
        self._upstream_open = True
        yield from self._close(cut=True)
        if exchange := self._exchange:
            exchange.receive(ev.UpstreamFailed(cause))
            exchange.receive(ev.ClientLeft())
            yield from self._pump(exchange)
        else:
            structlog.get_logger().warning("unread stream cut", cause=cause)

    def handle_connect(self) -> Commands:
        self.flow.response = self._addon.open_tunnel(self.flow)
        yield from super().handle_connect()

    def handle_connect_regular(self) -> Commands:
        via = self._addon.egress.via(self.flow.request.host, self.flow.request.port)
        if self.flow.response:
            yield layer.DropStream(self.stream_id)
            yield from self.handle_connect_finish()  # type: ignore[no-untyped-call]
        elif via:
            self.context.server.via = via
            yield from self.handle_connect_upstream()  # type: ignore[no-untyped-call]
        else:
            yield from super().handle_connect_regular()  # type: ignore[no-untyped-call]

    def check_invalid(self, request: bool) -> Check:
        self.flow.metadata[GUARDED] = True  # No earlier method sees the flow.
        return (yield from super().check_invalid(request))

    def check_body_size(self, request: bool) -> Check:
        """The policy's limits apply instead: mitmproxy's would send a large body on unread."""
        yield from ()
        return False

    def start_request_stream(self) -> Commands:
        """Another addon may not send a request on before it is routed."""
        self.client_state = self.state_consume_request_body
        yield from ()

    def _begin(self, event: layer.RequestHeaders) -> Commands:
        request = event.request
        # A request to a proxy names its host in the request line. HTTP/2 has no such form.
        names_no_host = not request.host or request.is_http2
        beginning = super()._handle_event(event)
        if self._addon.shares_flows or request.data.method.upper() == b"CONNECT":
            yield from beginning
        else:  # Filtering is safe, since no other command of `beginning` has a reply.
            yield from (c for c in beginning if not isinstance(c, layer.HttpRequestHeadersHook))
        if self.client_state != self.state_consume_request_body:
            return
        own = is_own_address(request.host, request.port, self.context.client.sockname[:2])
        self._by_base_url = own or (self.mode is layer.HTTPMode.regular and names_no_host)
        if self._by_base_url:
            self._links = link_rewriter(self.flow, self._addon.policy.upstreams)
        routed = self.flow.response or self._addon.route(self.flow, self._by_base_url)
        self.upgrades = "upgrade" in request.headers
        if isinstance(routed, Upgrade):
            self._upgrade, routed = routed, routed.handshake
            if offers := readable_offers(request.headers.get(_EXTENSIONS, "")):
                request.headers[_EXTENSIONS] = offers
            else:
                drop_headers(request, [_EXTENSIONS])
        if isinstance(routed, http.Response):
            self.flow.response = routed
            yield from self._answer(routed)
        elif isinstance(routed, Exchange | CheckCall):
            self._exchange, self._driver = routed, self._addon.driver_for(routed)
            yield from self._pump(routed)
        elif not event.end_stream:
            yield from super().start_request_stream()

    def _answer(self, response: http.Response) -> Commands:
        yield self._to_client(layer.ResponseHeaders(self.stream_id, response, False))
        if response.raw_content:
            yield self._to_client(layer.ResponseData(self.stream_id, response.raw_content))
        yield from self._close(cut=False)

    def state_wait_for_response_headers(self, event: layer.ResponseHeaders) -> Commands:
        """Only traffic that is not read gets here, and it is never buffered."""
        event.response.stream = True
        self._rewrite_redirect(event.response)
        yield from super().state_wait_for_response_headers(event)

    def start_response_stream(self) -> Commands:
        if self.flow.response and self.flow.response.is_http2:
            delimit(self.flow.response, self.flow.request)
        yield from super().start_response_stream()

    def _rewrite_redirect(self, response: http.Response) -> bool:
        """Point a redirect back at the gateway. Returns True if it leads away instead."""
        if not 300 <= response.status_code < 400:
            return False
        url, location = self.flow.request.url, response.headers.get("location")
        redirect = rewrite_redirect(
            url, response.status_code, location, self._by_base_url, self._addon.policy.upstreams
        )
        if redirect.location is not None:
            response.headers["location"] = redirect.location
        return redirect.leads_away

    def _drive(self, exchange: Engine, event: events.Event) -> Commands:
        """Turn one of mitmproxy's events into an input, and carry out what follows from it."""
        if isinstance(event, layer.ResponseData):
            self._take_data(exchange, event.data)
            return
        if isinstance(event, layer.ResponseEndOfMessage):
            self._upstream_open = False
            exchange.receive(ev.ResponseEnd())
        elif isinstance(event, layer.ResponseHeaders):
            if event.response.status_code == 101 and self._upgrade:
                yield from self._open_websocket(self._upgrade, event)
                return
            if event.response.status_code == 101 and exchange.head.api is None:
                yield from self._switch_protocols(exchange, event)
                return
            yield from self._take_head(exchange, event.response)
        elif isinstance(event, layer.RequestData | layer.RequestEndOfMessage):
            yield from self._take_request(exchange, event)
        elif isinstance(event, layer.ResponseProtocolError):
            self._upstream_open = False
            self._fail(exchange, event.message, event.code)
        elif isinstance(event, layer.RequestProtocolError):
            if self._addon.stopping:
                exchange.receive(ev.UpstreamFailed(_SHUT_DOWN))
            exchange.receive(ev.ClientLeft())
            yield from self._close(cut=True)
        elif isinstance(event, events.Wakeup):
            if event.command is self._timer:
                self._timer = None
                exchange.receive(ev.Tick(time.monotonic()))
            elif event.command is self._resume:
                self._resume = None
        yield from self._pump(exchange)

    def _take_data(self, exchange: Engine, data: bytes) -> None:
        exchange.receive(ev.ResponseData(data))
        self._hints.after_read.add(self)  # The chunks of one read are scanned together.

    def _fail(self, exchange: Engine, message: str, code: ErrorCode) -> None:
        connecting = code is ErrorCode.CONNECT_FAILED
        cause = connect_failure(message) if connecting else "the upstream cut the connection"
        exchange.receive(ev.UpstreamFailed(_SHUT_DOWN if self._addon.stopping else cause))

    def _take_request(
        self, exchange: Engine, event: layer.RequestData | layer.RequestEndOfMessage
    ) -> Commands:
        if isinstance(event, layer.RequestEndOfMessage):
            self.client_state = self.state_done
            self.flow.request.timestamp_end = time.time()
            exchange.receive(ev.RequestEnd())
        else:
            exchange.receive(ev.RequestData(event.data))
        if self._upstream_open:  # The request was forwarded unread, before its end.
            yield SendHttp(event, self.context.server)

    def _take_head(self, exchange: Engine, response: http.Response) -> Commands:
        self.flow.response = response
        if self._addon.shares_flows:
            yield layer.HttpResponseHeadersHook(self.flow)
        exchange.receive(upstream_head(response, leads_away=self._rewrite_redirect(response)))

    def _open_websocket(self, upgrade: Upgrade, event: layer.ResponseHeaders) -> Commands:
        extensions = event.response.headers.get(_EXTENSIONS, "")
        try:
            self.websocket = WebSocketLayer(self.context, self._addon, upgrade, extensions)
        except ValueError:
            cause = "the upstream chose a WebSocket extension that cannot be read"
            upgrade.handshake.receive(ev.UpstreamFailed(cause))
            yield from self._pump(upgrade.handshake)
            return
        upgrade.discard_handshake()
        self._exchange = self._driver = self._upgrade = None
        yield from super()._handle_event(event)

    def _switch_protocols(self, exchange: Engine, event: layer.ResponseHeaders) -> Commands:
        """A WebSocket that the policy lets by: record it as unscanned, and step aside."""
        exchange.receive(upstream_head(event.response))
        exchange.receive(ev.ResponseEnd())
        self._let_go()
        yield from super()._handle_event(event)

    def flow_done(self) -> Commands:
        if self.flow.response is None or self.flow.response.status_code != 101:
            yield from super().flow_done()
            return
        # mitmproxy's own layers would keep every message in memory.
        self.child_layer = self.websocket or TCPLayer(self.context, ignore=True)
        self._handle_event = self.passthrough  # type: ignore[method-assign]
        yield from self.child_layer.handle_event(events.Start())
        yield self._to_client(layer.ResponseEndOfMessage(self.stream_id))

    def _pump(self, exchange: Engine, read_is_over: bool = False) -> Commands:
        """Carry out the exchange's outputs, and arrange to be woken for whatever it waits for."""
        if (driver := self._driver) is None:
            return
        for transfer in driver.transfers():
            if self._over:
                continue
            if type(transfer) is ev.Send:
                self._uncounted += len(transfer.data)
                yield self._to_client(layer.ResponseData(self.stream_id, transfer.data))
            else:
                yield from self._carry_out(exchange, transfer)
        if self._over:
            if self._driver:  # A write can fail at once, and then a nested call has done this.
                self._let_go()
                del self.flow  # A pending timer would keep the request's body alive.
            return
        for task in driver.scoring - self._awaited if driver.scoring else ():
            self._awaited.add(task)
            hook = ScoregateScoringHook(task)
            # Any blocker but True leaves the stream running, for hang-ups and keep-alives.
            hook.blocking = self  # type: ignore[assignment]
            yield hook
        if driver.stop is Stop.PAUSE and self._resume is None:
            self._resume = commands.RequestWakeup(0)
            yield self._resume
        yield from self._set_timer(exchange, read_is_over)

    def _set_timer(self, exchange: Engine, read_is_over: bool) -> Commands:
        due = exchange.deadline()
        if due is None or (self._timer and due >= self._timer_due):
            return
        if read_is_over:
            self._timer_due = due
            self._timer = commands.RequestWakeup(max(0, due - time.monotonic()))
            yield self._timer
        else:  # The rest of the read usually ends the need for a timer.
            self._hints.after_read.add(self)

    def _let_go(self) -> None:
        """The exchange has no more use for this stream."""
        if self._driver and self._driver.stop is not Stop.DONE:
            self._addon.background.finish(self._driver)
        self._exchange = self._driver = None

    def _carry_out(self, exchange: Engine, transfer: ev.Transfer) -> Commands:
        match transfer:
            case ev.Head(headers=headers):
                response = client_head(transfer, self.flow.request, self.flow.response)
                self.flow.response = response
                self._hints.corked = 0 < int(headers.get("content-length") or 0) < _CORKED_BYTES
                yield self._to_client(layer.ResponseHeaders(self.stream_id, response, False))
                self._hints.corked = False
            case ev.Forward():
                yield from self._forward(exchange, transfer)
            case ev.Close(cut):
                yield from self._close(cut)

    def _forward(self, exchange: Engine, forward: ev.Forward) -> Commands:
        request = self.flow.request
        if forward.edited:
            drop_headers(request, _BODY_HEADERS)
            request.headers["content-length"] = str(len(forward.body))
        if forward.complete:
            if request.is_http2 and forward.body:  # An HTTP/1 upstream may not take chunks.
                request.headers["content-length"] = str(len(forward.body))
            if self._addon.shares_flows:
                request.data.content = forward.body
                yield layer.HttpRequestHook(self.flow)
        if (error := (yield from self._connect())) is not None:
            self._fail(exchange, error, ErrorCode.CONNECT_FAILED)
            return
        server = self.context.server
        self._upstream_open = True
        self._hints.corked = 0 < len(forward.body) < _CORKED_BYTES
        empty = forward.complete and not forward.body
        yield SendHttp(layer.RequestHeaders(self.stream_id, request, empty), server)
        self._hints.corked = False
        if forward.body:
            yield SendHttp(layer.RequestData(self.stream_id, forward.body), server)
        if forward.complete:
            yield SendHttp(layer.RequestEndOfMessage(self.stream_id), server)

    def _close(self, cut: bool) -> Commands:
        self._over, self._sent = True, None
        self.flow.live = False
        if self._upstream_open:
            cancel = layer.RequestProtocolError(self.stream_id, "cancelled", ErrorCode.CANCEL)
            yield SendHttp(cancel, self.context.server)
        yield layer.DropStream(self.stream_id)
        if cut:
            yield self._to_client(
                layer.ResponseProtocolError(self.stream_id, "cut", ErrorCode.KILL)
            )
        else:
            yield self._to_client(layer.ResponseEndOfMessage(self.stream_id))
            if self._addon.shares_flows:
                yield layer.HttpResponseHook(self.flow)

    def _to_client(self, event: layer.HttpEvent) -> SendHttp:
        return SendHttp(event, self.context.client)
