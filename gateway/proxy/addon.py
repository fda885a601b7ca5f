"""The addon: decides which connections are read, and gives each request an exchange."""

import asyncio
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import structlog
from mitmproxy import connection, http, tls
from mitmproxy.proxy import layer, server_hooks
from mitmproxy.proxy.context import Context
from OpenSSL import SSL

from gateway.engine.check_call import BadCall, CheckCall
from gateway.engine.events import Record, RequestHead
from gateway.engine.exchange import Exchange
from gateway.engine.identity import OWN_HEADERS
from gateway.engine.litellm_guardrail import LiteLlmGuardrail
from gateway.http import access, checks, routing
from gateway.http.access import Caller
from gateway.http.request import Refused, Request
from gateway.http.routing import is_own_address
from gateway.policy.policy import Policy
from gateway.proxy import connections, stream
from gateway.proxy.background import Background
from gateway.proxy.control import ControlApi
from gateway.proxy.counts import CONTROL_PATH, TrafficCounts, count
from gateway.proxy.egress import Egress
from gateway.proxy.heads import apply_route, drop_headers, json_response, plain_request, refusal
from gateway.proxy.monitor import ConnectionMonitor
from gateway.proxy.websocket.layer import Upgrade
from gateway.runtime.driver import Driver, Scoring
from gateway.runtime.gateway import Gateway
from gateway.runtime.settings import StartError, is_loopback
from gateway.scorers.masking import Masker
from gateway.scorers.quota import JUDGE_HEADER
from gateway.wire.formats.generic import Generic

_PROTOCOLS = (b"h2", b"http/1.1")
_CLOSE_SECONDS = 2
_FINISH_SECONDS = 5

log = structlog.get_logger()


def required_options(upstream_roots: Path) -> dict[str, Any]:
    """The mitmproxy options that the addon depends on."""
    return {
        # Bytes to an upstream's host that are not HTTP must not become an unread tunnel.
        "rawtcp": False,
        # A dead upstream then fails the request, which gets an event, and not the CONNECT.
        "connection_strategy": "lazy",
        "upstream_cert": False,
        "ssl_verify_upstream_trusted_ca": str(upstream_roots),
        # Reasoning models can be silent for far longer than the default ten minutes.
        "tcp_timeout": 4 * 60 * 60,
    }


def _tls_context(cert: Path, key: Path | None) -> SSL.Context:
    """TLS on the gateway's own port, from the operator's certificate."""
    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.set_alpn_select_callback(_choose_protocol)
    try:
        context.use_certificate_chain_file(str(cert))
        context.use_privatekey_file(str(key or cert))
        context.check_privatekey()
    except SSL.Error:
        raise StartError(
            f"--tls-cert and --tls-key should be a PEM certificate and its key: "
            f"cannot use {cert} with {key or cert}."
        ) from None
    return context


def _choose_protocol(conn: SSL.Connection, offers: list[bytes]) -> Any:
    return next((offer for offer in offers if offer in _PROTOCOLS), SSL.NO_OVERLAPPING_PROTOCOLS)


@dataclass(slots=True)
class ClientSession:
    """What the addon knows of one client connection."""

    exposed: bool
    """The rules for listening beyond loopback apply."""
    secure: bool = False
    admitted: bool = False
    tunnel: Caller | None = None
    context: Context | None = None
    """The context of the connection's innermost layer."""


class Scoregate:
    """Handles mitmproxy's connection hooks, and admits, routes and records for the streams."""

    def __init__(self, gateway: Gateway, shares_flows: bool = True) -> None:
        settings = gateway.settings
        self._gateway = gateway
        self._stats = gateway.stats
        self.background = Background()
        self._sessions: WeakKeyDictionary[connection.Client, ClientSession] = WeakKeyDictionary()
        self._run_of_exchange: dict[str, str] = {}
        self._tls = settings.tls_cert and _tls_context(settings.tls_cert, settings.tls_key)
        self.egress = Egress(settings.upstream_proxy, os.environ)
        self.monitor = ConnectionMonitor(
            lambda: self.policy.limits, gateway.stats.budget, self.count_cut
        )
        self._guardrail = LiteLlmGuardrail()
        self.control = ControlApi()
        self.counts = TrafficCounts()
        self.stopping = False
        self.shares_flows = shares_flows

    @property
    def policy(self) -> Policy:
        return self._gateway.policy

    def context_of(self, client: connection.Client) -> Context | None:
        session = self._sessions.get(client)
        return session.context if session else None

    # mitmproxy's hooks.

    def client_connected(self, client: connection.Client) -> None:
        connections.admit(client, self.monitor)

    def client_disconnected(self, client: connection.Client) -> None:
        self._sessions.pop(client, None)
        self.monitor.on_disconnect(client)

    def next_layer(self, nextlayer: layer.NextLayer) -> None:
        context = nextlayer.context
        session, host = self._session(context.client), self._foreign_host(context)
        session.context = context
        if host and connections.choose_foreign_layer(nextlayer):
            self._count_unread(host, session.tunnel)
        connections.install_layer(nextlayer, self)

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        context = data.context
        if (host := self._foreign_host(context)) and context.server.address:
            port = context.server.address[1]
            if not routing.upstream_called(self.policy, data.client_hello.sni, port):
                data.ignore_connection = True
                self._count_unread(host, self._session(context.client).tunnel)

    def tls_start_client(self, data: tls.TlsData) -> None:
        session = self._session(data.context.client)
        if self._tls and session.tunnel is None:
            data.ssl_conn = SSL.Connection(self._tls)
            data.ssl_conn.set_accept_state()
            session.secure = True

    def tls_failed_client(self, data: tls.TlsData) -> None:
        for counts in self._counts_for(self._session(data.context.client).tunnel):
            count(counts.problems, "the client did not accept the gateway's certificate")

    def tls_start_server(self, data: tls.TlsData) -> None:
        # mitmproxy would offer an upstream only what the client offered.
        if not data.conn.alpn_offers:
            upgrading = connections.is_upgrading(data.context)
            data.conn.alpn_offers = (b"http/1.1",) if upgrading else _PROTOCOLS

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        if self.egress.authorization:
            flow.request.headers["proxy-authorization"] = self.egress.authorization

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        # mitmdump's other modes, such as SOCKS, open tunnels with no request to check.
        session = self._session(data.client)
        if session.exposed and not session.admitted:
            data.server.error = "the client has shown no token"
        elif data.server.address and is_own_address(
            *data.server.address[:2], data.client.sockname[:2]
        ):
            data.server.error = "the upstream's address is the gateway's own"

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        # mitmproxy logs a failed hook and carries on, so check that next_layer did its work.
        if stream.GUARDED not in flow.metadata:
            flow.response = refusal(Refused(403, "not_inspected", "inspection is not in place."))

    async def scoregate_scoring(self, task: Scoring) -> None:
        await asyncio.wait([task])

    async def done(self) -> None:
        self.stopping = True
        await connections.close_all(_CLOSE_SECONDS)
        await self.background.wind_down(_FINISH_SECONDS)

    # The methods of `stream.Addon`.

    def open_tunnel(self, flow: http.HTTPFlow) -> http.Response | None:
        """Admit a CONNECT request. Returns a refusal, or None to go ahead."""
        request, client = plain_request(flow.request), flow.client_conn
        drop_headers(flow.request, access.CREDENTIAL_HEADERS)
        own = is_own_address(request.host, request.port, client.sockname[:2])
        caller = self._admit(request, client, as_proxy=True, own_address=own)
        if isinstance(caller, Refused):
            return refusal(caller)
        self._session(client).tunnel = caller
        return None

    def route(self, flow: http.HTTPFlow, by_base_url: bool) -> stream.Routed:
        """Admit and route a request. Returns its exchange, an answer, or None to relay it."""
        request, policy, client = plain_request(flow.request), self.policy, flow.client_conn
        drop_headers(flow.request, (*access.CREDENTIAL_HEADERS, JUDGE_HEADER, *OWN_HEADERS))
        in_tunnel = self._session(client).tunnel is not None
        as_proxy = not in_tunnel and (not by_base_url or "proxy-authorization" in request.headers)
        if is_check := by_base_url and checks.is_check(request):
            request = checks.with_token(request)
        caller = self._admit(request, client, as_proxy, own_address=by_base_url)
        if isinstance(caller, Refused):
            return refusal(caller, request)
        if is_check:
            return self._open_check(request, caller)
        if by_base_url and f"{request.target}/".startswith(f"{CONTROL_PATH}/"):
            is_local = is_loopback(client.peername[0])
            if is_local and (answer := self.control.answer(request.method, request.target, policy)):
                return json_response(200, answer)
            self._count_refused(checks.UNKNOWN_ROUTE, caller)
            return refusal(checks.UNKNOWN_ROUTE)
        route = routing.route(request, by_base_url, policy, client.sni if in_tunnel else None)
        if isinstance(route, Refused):
            self._count_refused(route, caller)
            return refusal(route, request)
        apply_route(flow.request, route)
        if route.foreign_host:
            self._count_unread(route.foreign_host, caller)
        if route.head is None:
            return None
        signature = request.headers.get(JUDGE_HEADER)
        verify = partial(self._gateway.judge_key.verify, signature) if signature else None
        head = route.head
        if caller.app is not None or verify:
            head = replace(head, app=caller.app, from_scorer=verify)
        if not (head.upgrades and head.api):
            return self._open_exchange(caller, head)
        session = self._session(client)

        def is_admitted() -> bool:
            now = access.identify(request, self.policy, session.tunnel, as_proxy, session.exposed)
            return not isinstance(now, Refused) and now.app == caller.app

        handshake = self._open_exchange(caller, replace(head, api=Generic))
        discard = partial(self._discard, handshake, caller)
        opener = partial(self._open_exchange, caller)
        return Upgrade(handshake, discard, head, opener, is_admitted, self._stats.budget)

    def _open_check(self, request: Request, caller: Caller) -> CheckCall | http.Response:
        """A check counts as an open exchange while its body arrives, as a proxied request does."""
        route = checks.route(request, caller.app, self._guardrail)
        if isinstance(route, Refused):
            self._count_refused(route, caller)
            return refusal(route)

        def received(bad: BadCall | None) -> None:
            self._stats.open_exchanges -= 1
            if bad:
                self._count_refused(Refused(bad.status, bad.code, str(bad)), caller)

        self._stats.open_exchanges += 1
        head, protocol = route
        begin = partial(self._open_exchange, caller)
        return CheckCall(self.policy, head, self._stats.budget, protocol, begin, received)

    def _open_exchange(self, caller: Caller, head: RequestHead) -> Exchange:
        exchange = Exchange(
            self.policy, head, self._stats.budget, self._gateway.hash_key, self._gateway.state
        )
        self._stats.open_exchanges += 1
        if caller.run:
            self._run_of_exchange[exchange.id] = caller.run
        for counts in self._counts_for(caller):
            counts.open += 1
        return exchange

    def _discard(self, exchange: Exchange, caller: Caller) -> None:
        """Drop an exchange that will have no event."""
        exchange.discard()
        self._stats.open_exchanges -= 1
        self._run_of_exchange.pop(exchange.id, None)
        for counts in self._counts_for(caller):
            counts.open -= 1

    def count_cut(self, code: str) -> None:
        """Count a connection that a limit closed. Each code is logged once."""
        count(self._stats.refused, code)
        if self._stats.refused[code] == 1:
            log.warning("connection closed", code=code, hint="see limits in the policy")

    def driver_for(self, exchange: Exchange | CheckCall) -> Driver:
        return Driver(exchange, self._gateway.score, self._record)

    def _record(self, record: Record) -> None:
        self._stats.open_exchanges -= 1
        self._gateway.record(record.event, record.jobs)
        caller = Caller(run=self._run_of_exchange.pop(record.event.id, None))
        for counts in self._counts_for(caller):
            counts.add(record.event)

    def _admit(
        self, request: Request, client: connection.Client, as_proxy: bool, own_address: bool
    ) -> Caller | Refused:
        session = self._session(client)
        if self._tls and not session.secure:
            return Refused(400, "tls_required", "this port speaks TLS. Use https:// to reach it.")
        caller = access.identify(request, self.policy, session.tunnel, as_proxy, session.exposed)
        if isinstance(caller, Refused):
            self._count_refused(caller, session.tunnel)
            return caller
        leaves = session.exposed and not own_address
        if leaves and (refused := access.check_destination(request, self.policy)):
            self._count_refused(refused, caller)
            return refused
        session.admitted = True
        return caller

    def _session(self, client: connection.Client) -> ClientSession:
        if client not in self._sessions:
            # The socket counts too: mitmdump can be told to move after it has started.
            hosts = (self._gateway.settings.host, client.sockname[0])
            self._sessions[client] = ClientSession(exposed=not all(map(is_loopback, hosts)))
        return self._sessions[client]

    def _foreign_host(self, context: Context) -> str | None:
        """The target of a tunnel, unless it is an upstream or the gateway itself."""
        if context.server.address is None:
            return None
        host, port = context.server.address[:2]
        own = context.client.sockname[:2]
        known = self.policy.upstreams.at(host, port) or is_own_address(host, port, own)
        return None if known else host

    def _counts_for(self, caller: Caller | None) -> list[TrafficCounts]:
        run = self.control.runs.get(caller.run) if caller and caller.run else None
        return [self.counts, run] if run else [self.counts]

    def _count_refused(self, refused: Refused, caller: Caller | None) -> None:
        log.warning("refused", status=refused.status, code=refused.code)
        count(self._stats.refused, refused.code)
        for counts in self._counts_for(caller):
            count(counts.problems, f"refused with {refused.status} {refused.code}")

    def _count_unread(self, host: str, caller: Caller | None) -> None:
        if not routing.is_ip_address(host):  # The app chose the name, which is logged.
            host = Masker(self.policy.maskers).label(host)
        count(self._stats.unread_hosts, host)
        for counts in self._counts_for(caller):
            count(counts.unread_hosts, host)
        if self.counts.unread_hosts.get(host) == 1:
            log.info("tunnelled unread", host=host, hint="if it serves an LLM, add it to upstreams")
