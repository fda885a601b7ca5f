"""`scoregate run`"""

import asyncio
import sys
from argparse import Namespace

from gateway.cli.serving import serving, until_signalled
from gateway.runtime import logs
from gateway.runtime.banner import banner
from gateway.runtime.gateway import Gateway
from gateway.runtime.settings import Settings


def main(arguments: Namespace) -> int:
    gateway = Gateway(Settings.from_variables(flags=vars(arguments)))
    logs.configure()
    asyncio.run(_run(gateway))
    return 0


async def _run(gateway: Gateway) -> None:
    stopped = until_signalled()
    async with serving(gateway) as proxy:
        text = banner(gateway, proxy.port, proxy.bundle) if proxy else banner(gateway, None, None)
        print(text, file=sys.stderr, flush=True)
        await stopped.wait()
