"""`scoregate run`"""

import asyncio
import gc
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

from gateway.cli.serving import serving, settle
from gateway.runtime import logs
from gateway.runtime.banner import banner
from gateway.runtime.gateway import Gateway
from gateway.runtime.listening import allow_many_files, listening
from gateway.runtime.processes.supervisor import Supervisor
from gateway.runtime.settings import Settings, StartError
from gateway.runtime.stopping import Shutdown, first_of

_PROXY_PROCESS = "gateway.cli.proxy_process"


def main(arguments: Namespace) -> int:
    settings = Settings.from_variables(flags=vars(arguments))
    if settings.workers > 1 and "proxy" not in settings.roles:
        raise StartError(
            "--workers counts proxy processes, and --roles has no proxy. "
            "For more of the worker role, run this command again."
        )
    gc.disable()  # Until `settle`: nearly all that start-up makes is kept.
    allow_many_files()
    gateway = Gateway(settings)
    logs.configure()
    asyncio.run(_run(gateway))
    return 0


async def _run(gateway: Gateway) -> None:
    settings, shutdown = gateway.settings, Shutdown()
    port, bundle = None, None
    drain: Callable[[], Awaitable[None]] = partial(asyncio.sleep, settings.drain_delay)
    async with AsyncExitStack() as stack:
        if settings.workers > 1:
            from gateway.proxy import authority

            gateway.start()
            stack.callback(gateway.stop)
            sockets = stack.enter_context(listening(settings.host, settings.port))
            trust = authority.prepare(settings.ca_folder, settings.upstream_ca)
            port, bundle = sockets[0].getsockname()[1], trust[0]
            supervisor = Supervisor(gateway, _PROXY_PROCESS, sockets, trust, shutdown)
            stack.push_async_callback(supervisor.stop)
            await supervisor.start()
            settle()
            drain = supervisor.drain
        elif proxy := await stack.enter_async_context(serving(gateway)):
            port, bundle, drain = proxy.port, proxy.bundle, proxy.drain
        if settings.workers == 1 or not shutdown.requested.is_set():
            print(banner(gateway, port, bundle), file=sys.stderr, flush=True)
        await shutdown.requested.wait()
        gateway.services.draining = True
        await first_of(drain(), shutdown.forced.wait())
