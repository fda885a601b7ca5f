"""The addon: decides which connections are read, and gives each request an exchange."""

import asyncio
from collections import Counter

import structlog
from mitmproxy import ctx, http
from mitmproxy.proxy import layer, layers
from mitmproxy.proxy.context import Context

from gateway.inspection.budget import Budget
from gateway.inspection.exchange import Exchange
from gateway.inspection.intake import Call
from gateway.inspection.steps import Record, Stop
from gateway.proxy import stream
from gateway.proxy.heads import refusal
from gateway.proxy.routing import Refused, Unread, is_own_address, route
from gateway.runtime.gateway import Gateway

_MAX_COUNTED_HOSTS = 1000

log = structlog.get_logger()


class Scoregate:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._budget = Budget()
        self._finishing: set[asyncio.Task[None]] = set()
        self.unread_hosts: Counter[str] = Counter()

    def next_layer(self, nextlayer: layer.NextLayer) -> None:
        context = nextlayer.context
        if nextlayer.layer is None and self._is_foreign_tunnel(context):
            nextlayer.layer = layers.TCPLayer(context, ignore=True)
            return
        # A script's hook runs before the built-in one, which has not yet chosen anything to adopt.
        ctx.master.addons.get("nextlayer").next_layer(nextlayer)
        stream.adopt(context, self)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        # mitmproxy logs a failed hook and carries on, so check that next_layer did its work.
        if stream.GUARDED not in flow.metadata:
            flow.response = refusal(Refused(403, "not_inspected", "inspection is not in place."))

    def route(self, flow: http.HTTPFlow, by_base_url: bool) -> Exchange | Unread | Refused:
        policy = self._gateway.policy
        routed = route(flow.request, by_base_url, policy)
        if isinstance(routed, Call):
            return Exchange(policy, routed, self._budget)
        if isinstance(routed, Unread) and routed.foreign_host:
            self._count_unread(routed.foreign_host)
        return routed

    def record(self, record: Record) -> None:
        self._gateway.record(record.event, record.jobs)

    def finish_later(self, exchange: Exchange) -> None:
        """Score what is left of an exchange whose reply is over."""
        task = asyncio.create_task(self._finish(exchange))
        self._finishing.add(task)
        task.add_done_callback(self._finishing.discard)

    async def _finish(self, exchange: Exchange) -> None:
        while exchange.advance() is not Stop.DONE:
            await asyncio.sleep(0)
        for step in exchange.steps:
            if isinstance(step, Record):
                self.record(step)

    async def done(self) -> None:
        if self._finishing:
            await asyncio.wait(self._finishing, timeout=5)

    def _is_foreign_tunnel(self, context: Context) -> bool:
        if context.server.address is None:
            return False
        host, port = context.server.address[:2]
        if self._gateway.policy.upstreams.at(host, port) or is_own_address(
            host, port, context.client
        ):
            return False
        self._count_unread(host)
        return True

    def _count_unread(self, host: str) -> None:
        if host not in self.unread_hosts:
            if len(self.unread_hosts) >= _MAX_COUNTED_HOSTS:
                return
            log.info("tunnelled unread", host=host, hint="if it serves an LLM, add it to upstreams")
        self.unread_hosts[host] += 1
