"""Scoregate inside stock `mitmdump -s` or `mitmweb -s`, set up by SCOREGATE_* variables."""

import asyncio
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from mitmproxy import ctx
from mitmproxy.addonmanager import Loader
from mitmproxy.proxy.mode_specs import ProxyMode

from gateway.policy.mistakes import PolicyError
from gateway.proxy import authority
from gateway.proxy.addon import Scoregate, required_options
from gateway.runtime import logs
from gateway.runtime.banner import banner
from gateway.runtime.gateway import Gateway
from gateway.runtime.settings import Settings, StartError, is_loopback


class Script:
    """The addon that mitmproxy loads. It starts a gateway, and adds `Scoregate` in front of it."""

    def __init__(self) -> None:
        self.addons: list[object] = []

    def load(self, loader: Loader) -> None:
        logs.configure(own_process=False)
        try:
            settings = Settings.from_variables(os.environ)
            listen_host = ctx.options.listen_host or settings.host
            self._must_move = not ctx.options.listen_host
            # A mode can name its own address, as in `--mode regular@0.0.0.0:8080`.
            hosts = [ProxyMode.parse(mode).listen_host(listen_host) for mode in ctx.options.mode]
            widest = min(hosts, key=is_loopback, default=listen_host)
            self._gateway = Gateway(replace(settings, host=widest))
            addon = Scoregate(self._gateway)
            folder = Path(ctx.options.confdir).expanduser()
            self._bundle, roots = authority.prepare(folder, settings.upstream_ca)
            self._gateway.start()
        except (PolicyError, StartError) as error:
            _give_up(str(error))
        addon.control.bundle = self._bundle
        self.addons += [addon, _Stopper(self._gateway)]
        changes = required_options(roots) | {"listen_host": listen_host}
        if ctx.options.ssl_verify_upstream_trusted_ca and not settings.upstream_ca:
            del changes["ssl_verify_upstream_trusted_ca"]
        if "flow_detail" in ctx.options:
            changes["flow_detail"] = 0  # The flow log prints query strings, where keys travel.
        ctx.options.update(**changes)

    def running(self) -> None:
        self._starting = asyncio.create_task(self._start())

    async def _start(self) -> None:
        server = ctx.master.addons.get("proxyserver")
        if self._must_move:
            # mitmproxy chose every interface before it loaded any script.
            await server.servers.update([])
            if not await server.setup_servers():
                _give_up(f"cannot listen on {ctx.options.listen_host}.")
        self._gateway.proxy_ready()
        addresses = server.listen_addrs()
        port = addresses[0][1] if addresses else None
        print(banner(self._gateway, port, self._bundle), file=sys.stderr, flush=True)


class _Stopper:
    """Stops the gateway. It comes after `Scoregate`, whose last events have to be published."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def done(self) -> None:
        self._gateway.stop()


def _give_up(message: str) -> NoReturn:
    # mitmproxy would log an exception and go on, as a proxy that inspects nothing.
    print(message, file=sys.stderr, flush=True)
    os._exit(2)
