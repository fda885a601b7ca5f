"""Scoregate inside stock `mitmdump -s` or `mitmweb -s`, set up by SCOREGATE_* variables."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from mitmproxy import ctx
from mitmproxy.addonmanager import Loader

from gateway.policy.mistakes import PolicyError
from gateway.proxy import authority
from gateway.proxy.addon import Scoregate
from gateway.proxy.settings import required_options
from gateway.runtime import logs
from gateway.runtime.banner import banner
from gateway.runtime.gateway import Gateway
from gateway.runtime.settings import Settings, StartError


class Script:
    def __init__(self) -> None:
        self.addons: list[Scoregate] = []

    def load(self, loader: Loader) -> None:
        logs.configure(own_process=False)
        try:
            settings = Settings.from_variables(os.environ)
            self._gateway = Gateway(
                replace(settings, host=ctx.options.listen_host or settings.host)
            )
            self._gateway.start()
        except (PolicyError, StartError) as error:
            # mitmproxy would log an exception and go on, as a proxy that inspects nothing.
            print(error, file=sys.stderr, flush=True)
            os._exit(2)
        self.addons.append(Scoregate(self._gateway))
        changes = required_options(self._gateway) | {"listen_host": self._gateway.settings.host}
        if "flow_detail" in ctx.options:
            changes["flow_detail"] = 0  # The flow log prints query strings, where keys travel.
        ctx.options.update(**changes)

    def running(self) -> None:
        self._gateway.proxy_ready()
        addresses = ctx.master.addons.get("proxyserver").listen_addrs()
        bundle = authority.prepare(Path(ctx.options.confdir).expanduser())
        port = addresses[0][1] if addresses else None
        print(banner(self._gateway, port, bundle), file=sys.stderr, flush=True)

    def done(self) -> None:
        self._gateway.stop()
