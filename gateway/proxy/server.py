"""mitmproxy, embedded with only the addons that the gateway needs."""

import asyncio
import socket
from collections.abc import Sequence
from pathlib import Path

from mitmproxy import options
from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig
from mitmproxy.master import Master

from gateway.proxy import connections
from gateway.proxy.accepting import Acceptor
from gateway.proxy.addon import Scoregate, required_options
from gateway.runtime.gateway import Gateway
from gateway.runtime.processes.loads import ProcessLoad
from gateway.runtime.stopping import first_of

_LAST_ARRIVALS = 0.01
"""Seconds for connections that were just accepted to reach mitmproxy, which cuts them."""


class Proxy:
    """The proxy role of one process. Create it inside the event loop that is to run it."""

    def __init__(
        self, gateway: Gateway, sockets: Sequence[socket.socket], trust: tuple[Path, Path]
    ) -> None:
        """`trust` is what `authority.prepare` returns."""
        self._gateway, self._sockets = gateway, sockets
        settings = gateway.settings
        self.port: int = sockets[0].getsockname()[1]
        self.bundle, roots = trust
        self._master = Master(options.Options(confdir=str(settings.ca_folder)))
        self.addon = Scoregate(gateway, shares_flows=False)
        self.addon.control.bundle = self.bundle
        self.addon.control.processes = settings.workers
        self._master.addons.add(
            core.Core(),
            proxyserver.Proxyserver(),
            disable_h2c.DisableH2C(),
            self.addon,
            next_layer.NextLayer(),
            tlsconfig.TlsConfig(),
        )
        self._master.options.update(server=False, **required_options(roots))

    async def start(self, share: ProcessLoad | None = None) -> None:
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        await self._master.running()
        self._acceptor = Acceptor(self._sockets, connections.client_handler(), share)
        self._gateway.proxy_ready()

    async def drain(self) -> None:
        """Accept for the delay, and then give what is open the grace period to finish."""
        settings = self._gateway.settings
        await asyncio.sleep(settings.drain_delay)
        self._acceptor.close()
        closing = connections.close_when_idle(self._acceptor.connections, self.addon.context_of)
        await first_of(closing, asyncio.sleep(settings.grace))

    async def stop(self) -> None:
        """Cut what is open, and record it."""
        self._acceptor.close()
        await asyncio.sleep(_LAST_ARRIVALS)
        await self._master.done()
