"""One of the proxy processes of `scoregate run --workers N`. Only its parent runs this."""

import asyncio
import socket
import sys
from contextlib import AsyncExitStack

from gateway.cli.serving import settle
from gateway.core.status import Status
from gateway.policy.mistakes import PolicyError
from gateway.proxy.server import Proxy
from gateway.runtime import logs
from gateway.runtime.gateway import Gateway, ParentProcess
from gateway.runtime.policy_file import PolicyText
from gateway.runtime.processes.loads import ProcessLoad
from gateway.runtime.processes.supervisor import ChildConfig, Control
from gateway.runtime.settings import StartError
from gateway.runtime.stopping import Shutdown, first_of
from gateway.subprocesses import MessagePipe, connect_to_parent, in_thread

_FLUSH_SECONDS = 2.0


def main() -> int:
    logs.configure()
    pipe = MessagePipe(connect_to_parent())
    try:
        if config := pipe.receive():
            asyncio.run(_serve(config, pipe))
    except (PolicyError, StartError) as error:
        pipe.send(StartError(str(error)))
        return 2
    finally:
        pipe.close(_FLUSH_SECONDS)
    return 0


async def _serve(config: ChildConfig, pipe: MessagePipe) -> None:
    def send_status(status: Status) -> None:
        if status.stopped or not pipe.backed_up:
            pipe.send(status)

    shutdown = Shutdown()
    gateway = Gateway(
        config.settings, parent=ParentProcess(config.policy, config.hash_key, send_status)
    )
    async with AsyncExitStack() as stack:
        gateway.start()
        stack.push_async_callback(asyncio.to_thread, gateway.stop)
        stack.callback(asyncio.create_task(_follow_parent(pipe, gateway, shutdown)).cancel)
        proxy = Proxy(gateway, [_inherited(number) for number in config.sockets], config.trust)
        await proxy.start(ProcessLoad(config.load_table, config.index))
        stack.push_async_callback(proxy.stop)
        settle()
        pipe.send(Control.READY)
        await shutdown.requested.wait()
        await first_of(proxy.drain(), shutdown.forced.wait())


async def _follow_parent(pipe: MessagePipe, gateway: Gateway, shutdown: Shutdown) -> None:
    while (message := await in_thread(pipe.receive)) not in (None, Control.STOP):
        if isinstance(message, PolicyText):
            await asyncio.to_thread(gateway.reload, message)
        elif message is Control.DRAIN:
            shutdown.requested.set()
    shutdown.force()


def _inherited(descriptor: int) -> socket.socket:
    """A scorer's subprocess must not keep the port open after this process has died."""
    inherited = socket.socket(fileno=descriptor)
    inherited.set_inheritable(False)
    return inherited


if __name__ == "__main__":
    sys.exit(main())
