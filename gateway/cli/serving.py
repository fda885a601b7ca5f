"""Starting and stopping a gateway, for the commands that run one."""

import asyncio
import gc
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from gateway.runtime.gateway import Gateway
from gateway.runtime.listening import listening

if TYPE_CHECKING:
    from gateway.proxy.server import Proxy

_GC_ALLOCATIONS = 20_000


@asynccontextmanager
async def serving(gateway: Gateway) -> AsyncIterator["Proxy | None"]:
    """Every role in this one process."""
    settings, proxy = gateway.settings, None
    async with AsyncExitStack() as stack:
        gateway.start()
        stack.callback(gateway.stop)
        if "proxy" in settings.roles:
            sockets = stack.enter_context(listening(settings.host, settings.port))
            # Imported late: the other roles have no use for mitmproxy.
            from gateway.proxy import authority
            from gateway.proxy.server import Proxy

            trust = authority.prepare(settings.ca_folder, settings.upstream_ca)
            proxy = Proxy(gateway, sockets, trust)
            await proxy.start()
            stack.push_async_callback(proxy.stop)
        settle()
        yield proxy


def settle() -> None:
    """What start-up made lasts, and a full collection would stall traffic to walk it all."""
    gc.freeze()
    gc.set_threshold(_GC_ALLOCATIONS)
    gc.enable()


def until_signalled() -> asyncio.Event:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    return stopped
