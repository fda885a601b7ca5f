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
    asyncio.run(_run_several(gateway) if settings.workers > 1 else _run(gateway))
    return 0


async def _run(gateway: Gateway) -> None:
    shutdown = Shutdown()
    async with serving(gateway) as proxy:
        text = banner(gateway, proxy.port, proxy.bundle) if proxy else banner(gateway, None, None)
        print(text, file=sys.stderr, flush=True)
        drain = proxy.drain if proxy else partial(asyncio.sleep, gateway.settings.drain_delay)
        await _until_drained(gateway, shutdown, drain)


async def _run_several(gateway: Gateway) -> None:
    from gateway.proxy import authority

    settings, shutdown = gateway.settings, Shutdown()
    async with AsyncExitStack() as stack:
        gateway.start()
        stack.callback(gateway.stop)
        sockets = stack.enter_context(listening(settings.host, settings.port))
        trust = authority.prepare(settings.ca_folder, settings.upstream_ca)
        supervisor = Supervisor(gateway, _PROXY_PROCESS, sockets, trust, shutdown)
        stack.push_async_callback(supervisor.stop)
        await supervisor.start()
        settle()
        if not shutdown.requested.is_set():
            text = banner(gateway, sockets[0].getsockname()[1], trust[0])
            print(text, file=sys.stderr, flush=True)
        await _until_drained(gateway, shutdown, supervisor.drain)


async def _until_drained(
    gateway: Gateway, shutdown: Shutdown, drain: Callable[[], Awaitable[None]]
) -> None:
    await shutdown.requested.wait()
    gateway.drop_readiness()
    await first_of(drain(), shutdown.forced.wait())
