"""mitmproxy, embedded with only the addons that the gateway needs."""

import asyncio
import logging
import os

from mitmproxy import options
from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig
from mitmproxy.master import Master

from gateway.proxy import authority
from gateway.proxy.addon import Scoregate
from gateway.proxy.settings import required_options
from gateway.runtime.gateway import Gateway
from gateway.runtime.settings import StartError


class Proxy:
    """Create it inside the event loop that is to run it."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        settings = gateway.settings
        self.port = settings.port
        self.bundle, roots = authority.prepare(settings.ca_folder, settings.upstream_ca)
        self._master = Master(options.Options())
        self._server = proxyserver.Proxyserver()
        self.addon = Scoregate(gateway, shares_flows=False)
        self.addon.control.bundle = self.bundle
        self._master.addons.add(
            core.Core(),
            self._server,
            disable_h2c.DisableH2C(),
            self.addon,
            next_layer.NextLayer(),
            tlsconfig.TlsConfig(),
        )
        self._master.options.update(
            listen_host=settings.host,
            listen_port=settings.port,
            confdir=str(settings.ca_folder),
            **required_options(roots),
        )

    async def start(self) -> None:
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        await self._master.running()
        # It logs a failure to listen, with advice about flags that are not ours.
        logging.getLogger(proxyserver.__name__).disabled = True
        if not await self._server.setup_servers():
            settings = self._gateway.settings
            error = next(iter(self._server.servers)).last_exception
            number = (error.errno or 0) if isinstance(error, OSError) else 0
            cause = os.strerror(number) if number > 0 else "Not an address of this machine"
            raise StartError(
                f"cannot listen on {settings.host}:{settings.port}. "
                f"{cause}. Choose another with --port or --host."
            )
        self.port = self._server.listen_addrs()[0][1]
        self._gateway.proxy_ready()

    async def stop(self) -> None:
        await self._server.servers.update([])
        await self._master.done()
