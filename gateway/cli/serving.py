"""Starting and stopping a gateway, for the commands that run one."""

import asyncio
import gc
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from gateway.proxy.server import Proxy
from gateway.runtime.gateway import Gateway

_GC_ALLOCATIONS = 20_000


@asynccontextmanager
async def serving(gateway: Gateway) -> AsyncIterator[Proxy | None]:
    async with AsyncExitStack() as stack:
        gateway.start()
        stack.callback(gateway.stop)
        proxy = Proxy(gateway) if "proxy" in gateway.settings.roles else None
        if proxy:
            await proxy.start()
            stack.push_async_callback(proxy.stop)
        # What start-up made lasts, and a full collection would stall traffic to walk it all.
        gc.freeze()
        gc.set_threshold(_GC_ALLOCATIONS)
        yield proxy


def until_signalled() -> asyncio.Event:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    return stopped
