"""The addon: decides which connections are read, and gives each request an exchange."""

import asyncio
import os
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import structlog
from mitmproxy import connection, ctx, http, tls
from mitmproxy.proxy import layer, layers, server_hooks
from mitmproxy.proxy.context import Context
from OpenSSL import SSL

from gateway.engine.events import Record, RequestHead
from gateway.engine.exchange import Exchange
from gateway.engine.masking import Masker
from gateway.policy.policy import Policy
from gateway.proxy import access, connections, handler, listener, routing, stream, tunnels
from gateway.proxy.access import Caller
from gateway.proxy.background import Background
from gateway.proxy.control import Control
from gateway.proxy.egress import Egress
from gateway.proxy.heads import json_response, refusal
from gateway.proxy.monitor import ConnectionMonitor
from gateway.proxy.routing import Refused, Unread, is_own_address
from gateway.proxy.tally import CONTROL_PATH, Tally, count
from gateway.runtime.gateway import Gateway
from gateway.runtime.settings import is_loopback
from gateway.scorers.quota import JUDGE_HEADER

_CLOSE_SECONDS = 2
_FINISH_SECONDS = 5

log = structlog.get_logger()


@dataclass(slots=True)
class ClientSession:
    """One client connection."""

    exposed: bool
    """The rules for listening beyond loopback apply."""
    secure: bool = False
    admitted: bool = False
    tunnel: Caller | None = None
    context: Context | None = None
    """The innermost."""


class Scoregate:
    def __init__(self, gateway: Gateway, shares_flows: bool = True) -> None:
        settings = gateway.settings
        self._gateway = gateway
        self._stats = gateway.stats
        self.background = Background(gateway, self.record)
        self._visits: WeakKeyDictionary[connection.Client, ClientSession] = WeakKeyDictionary()
        self._run_of_exchange: dict[str, str] = {}
        self._tls = settings.tls_cert and listener.tls_context(settings.tls_cert, settings.tls_key)
        self.egress = Egress(settings.upstream_proxy, os.environ)
        self.monitor = ConnectionMonitor(
            lambda: self.policy.limits, gateway.stats.budget, self.count_cut
        )
        self.control = Control()
        self.tally = Tally()
        self.stopping = False
        self.shares_flows = shares_flows

    @property
    def policy(self) -> Policy:
        return self._gateway.policy

    def context_of(self, client: connection.Client) -> Context | None:
        visit = self._visits.get(client)
        return visit.context if visit else None

    # mitmproxy's hooks.

    def client_connected(self, client: connection.Client) -> None:
        self.monitor.admit(client, handler.take_over(client))

    def client_disconnected(self, client: connection.Client) -> None:
        self._visits.pop(client, None)
        self.monitor.on_disconnect(client)

    def next_layer(self, nextlayer: layer.NextLayer) -> None:
        context, opening = nextlayer.context, nextlayer.data_client()
        self._visit(context.client).context = context
        decrypted = isinstance(context.layers[-1], layers.ClientTLSLayer)
        if nextlayer.layer is None and not decrypted and (host := self._foreign_host(context)):
            nextlayer.layer = tunnels.foreign_layer(context, opening)
            if isinstance(nextlayer.layer, layers.TCPLayer):
                self._count_unread(host, self._visit(context.client).tunnel)
        if opening.startswith(b"PRI * HTTP/2.0"):  # HTTP/2 without TLS, by prior knowledge.
            context.client.alpn = b"h2"
        # A script's hook runs before the built-in one, which has not yet chosen anything to adopt.
        ctx.master.addons.get("nextlayer").next_layer(nextlayer)
        connections.adopt(context, self)

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        context = data.context
        if (host := self._foreign_host(context)) and context.server.address:
            port = context.server.address[1]
            if not routing.upstream_called(self.policy, data.client_hello.sni, port):
                data.ignore_connection = True
                self._count_unread(host, self._visit(context.client).tunnel)

    def tls_start_client(self, data: tls.TlsData) -> None:
        visit = self._visit(data.context.client)
        if self._tls and visit.tunnel is None:
            data.ssl_conn = SSL.Connection(self._tls)
            data.ssl_conn.set_accept_state()
            visit.secure = True

    def tls_failed_client(self, data: tls.TlsData) -> None:
        for tally in self._tallies(self._visit(data.context.client).tunnel):
            count(tally.problems, "the client did not accept the gateway's certificate")

    def tls_start_server(self, data: tls.TlsData) -> None:
        # mitmproxy would offer an upstream only what the client offered.
        if not data.conn.alpn_offers:
            upgrading = connections.is_upgrading(data.context)
            data.conn.alpn_offers = (b"http/1.1",) if upgrading else listener.PROTOCOLS

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        if self.egress.authorization:
            flow.request.headers["proxy-authorization"] = self.egress.authorization

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        # mitmdump's other modes, such as SOCKS, open tunnels with no request to check.
        visit = self._visit(data.client)
        if visit.exposed and not visit.admitted:
            data.server.error = "the client has shown no token"
        elif data.server.address and is_own_address(*data.server.address[:2], data.client):
            data.server.error = "the upstream's address is the gateway's own"

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        # mitmproxy logs a failed hook and carries on, so check that next_layer did its work.
        if stream.GUARDED not in flow.metadata:
            flow.response = refusal(Refused(403, "not_inspected", "inspection is not in place."))

    async def scoregate_errand(self, task: asyncio.Task[None]) -> None:
        await asyncio.wait([task])

    async def done(self) -> None:
        self.stopping = True
        await connections.close_all(_CLOSE_SECONDS)
        await self.background.wind_down(_FINISH_SECONDS)

    # What a stream asks.

    def open_tunnel(self, flow: http.HTTPFlow) -> http.Response | None:
        """A refusal, or None to go ahead."""
        request, client = flow.request, flow.client_conn
        own = is_own_address(request.host, request.port, client)
        caller = self._admit(flow, as_proxy=True, own_address=own)
        if isinstance(caller, Refused):
            return refusal(caller)
        self._visit(client).tunnel = caller
        return None

    def route(self, flow: http.HTTPFlow, by_base_url: bool) -> Exchange | Unread | http.Response:
        request, policy, client = flow.request, self.policy, flow.client_conn
        in_tunnel = self._visit(client).tunnel is not None
        as_proxy = not in_tunnel and (not by_base_url or "proxy-authorization" in request.headers)
        caller = self._admit(flow, as_proxy, own_address=by_base_url)
        if isinstance(caller, Refused):
            return refusal(caller, request)
        controls = by_base_url and request.path.startswith(f"{CONTROL_PATH}/")
        if controls and is_loopback(client.peername[0]):
            answer = self.control.answer(request.method, request.path, policy)
            return json_response(200 if answer else 404, answer or {})
        signature = request.headers.pop(JUDGE_HEADER, None)
        routed = routing.route(request, by_base_url, policy, client.sni if in_tunnel else None)
        if isinstance(routed, Refused):
            self._count_refused(routed, caller)
            return refusal(routed, request)
        if isinstance(routed, RequestHead):
            verify = partial(self._gateway.judge_key.verify, signature) if signature else None
            call = replace(routed, app=caller.app, from_scorer=verify)
            exchange = Exchange(policy, call, self._stats.budget, self._gateway.hash_key)
            self._stats.open_exchanges += 1
            if caller.run:
                self._run_of_exchange[exchange.id] = caller.run
            for tally in self._tallies(caller):
                tally.open += 1
            return exchange
        if routed.foreign_host:
            self._count_unread(routed.foreign_host, caller)
        return routed

    def count_cut(self, code: str) -> None:
        """A connection was closed for the gateway's own sake. A flood of them is logged once."""
        count(self._stats.refused, code)
        if self._stats.refused[code] == 1:
            log.warning("connection closed", code=code, hint="see limits in the policy")

    def record(self, record: Record) -> None:
        self._stats.open_exchanges -= 1
        self._gateway.record(record.event, record.jobs)
        for tally in self._tallies(Caller(run=self._run_of_exchange.pop(record.event.id, None))):
            tally.add(record.event)

    def _admit(self, flow: http.HTTPFlow, as_proxy: bool, own_address: bool) -> Caller | Refused:
        request, visit = flow.request, self._visit(flow.client_conn)
        if self._tls and not visit.secure:
            return Refused(400, "tls_required", "this port speaks TLS. Use https:// to reach it.")
        caller = access.identify(request, self.policy, visit.tunnel, as_proxy, visit.exposed)
        if isinstance(caller, Refused):
            self._count_refused(caller, visit.tunnel)
            return caller
        if visit.exposed and not own_address:
            # A shared front end would follow the Host header to a site that is not allowed.
            for host in (request.host, request.pretty_host):
                if refused := access.check_reach(self.policy, host, request.port):
                    self._count_refused(refused, caller)
                    return refused
        visit.admitted = True
        return caller

    def _visit(self, client: connection.Client) -> ClientSession:
        if client not in self._visits:
            # The socket counts too: mitmdump can be told to move after it has started.
            hosts = (self._gateway.settings.host, client.sockname[0])
            self._visits[client] = ClientSession(exposed=not all(map(is_loopback, hosts)))
        return self._visits[client]

    def _foreign_host(self, context: Context) -> str | None:
        """The target of a tunnel, unless it is an upstream or the gateway itself."""
        if context.server.address is None:
            return None
        host, port = context.server.address[:2]
        known = self.policy.upstreams.at(host, port) or is_own_address(host, port, context.client)
        return None if known else host

    def _tallies(self, caller: Caller | None) -> list[Tally]:
        run = self.control.runs.get(caller.run) if caller and caller.run else None
        return [self.tally, run] if run else [self.tally]

    def _count_refused(self, refused: Refused, caller: Caller | None) -> None:
        log.warning("refused", status=refused.status, code=refused.code)
        count(self._stats.refused, refused.code)
        for tally in self._tallies(caller):
            count(tally.problems, f"refused with {refused.status} {refused.code}")

    def _count_unread(self, host: str, caller: Caller | None) -> None:
        host = Masker(self.policy.maskers).label(host)  # The app chose it, and it is kept.
        count(self._stats.unread_hosts, host)
        for tally in self._tallies(caller):
            count(tally.unread_hosts, host)
        if self.tally.unread_hosts.get(host) == 1:
            log.info("tunnelled unread", host=host, hint="if it serves an LLM, add it to upstreams")
