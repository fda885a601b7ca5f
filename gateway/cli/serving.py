"""Starting and stopping a gateway, for the commands that run one."""

import gc
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from gateway.runtime.gateway import Gateway
from gateway.runtime.listening import listening

if TYPE_CHECKING:
    from gateway.proxy.server import Proxy

_GC_THRESHOLDS = (2_000, 10, 100)
"""mitmproxy leaves about 150 objects in cycles for each request. Collected while they are still in
the processor's cache, they cost a third as much. A full collection, which can stall traffic, comes
only once in two million allocations."""


@asynccontextmanager
async def serving(gateway: Gateway) -> AsyncIterator["Proxy | None"]:
    """Run every role in this one process, and yield the proxy if that is among them."""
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
    """Freeze start-up's objects: they last, and collecting over them would stall traffic."""
    gc.freeze()
    gc.set_threshold(*_GC_THRESHOLDS)
    gc.enable()
