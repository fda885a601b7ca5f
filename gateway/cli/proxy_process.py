"""One of the proxy processes of `scoregate run --workers N`. Only its parent runs this."""

import asyncio
import socket
import sys
from contextlib import AsyncExitStack

from gateway.cli.serving import settle
from gateway.policy.mistakes import PolicyError
from gateway.proxy.server import Proxy
from gateway.runtime import logs
from gateway.runtime.gateway import Gateway, Parent
from gateway.runtime.policy_file import PolicyText
from gateway.runtime.processes.channel import Channel, ChildConfig, Failed, Word
from gateway.runtime.processes.loads import Loads, Share
from gateway.runtime.settings import StartError
from gateway.runtime.stopping import Stopping, first_of


async def main(descriptor: int) -> int:
    logs.configure()
    channel = await Channel.over(_inherited(descriptor))
    try:
        if isinstance(briefing := await channel.receive(), ChildConfig):
            await _serve(briefing, channel)
    except (PolicyError, StartError) as error:
        channel.send(Failed(str(error)))
        return 2
    finally:
        channel.close()
    return 0


async def _serve(briefing: ChildConfig, channel: Channel) -> None:
    loop, stopping = asyncio.get_running_loop(), Stopping()
    parent = Parent(
        briefing.policy,
        briefing.hash_key,
        lambda status: loop.call_soon_threadsafe(channel.send, status),
    )
    gateway = Gateway(briefing.settings, parent=parent)
    async with AsyncExitStack() as stack:
        gateway.start()
        stack.push_async_callback(
            asyncio.to_thread, gateway.stop
        )  # Its last status needs the loop.
        stack.callback(asyncio.create_task(_obey(channel, gateway, stopping)).cancel)
        sockets = [_inherited(number) for number in briefing.sockets]
        proxy = Proxy(gateway, sockets, briefing.trust)
        await proxy.start(Share(Loads(briefing.loads), briefing.place))
        stack.push_async_callback(proxy.stop)
        settle()
        channel.send(Word.READY)
        await stopping.asked.wait()
        await first_of(proxy.drain(), stopping.hurried.wait())


async def _obey(channel: Channel, gateway: Gateway, stopping: Stopping) -> None:
    while (message := await channel.receive()) not in (None, Word.HURRY):
        if isinstance(message, PolicyText):
            await asyncio.to_thread(gateway.reload, message)
        elif message is Word.DRAIN:
            stopping.asked.set()
    stopping.hurry()


def _inherited(descriptor: int) -> socket.socket:
    """A scorer's subprocess must not keep it open after this process has died."""
    inherited = socket.socket(fileno=descriptor)
    inherited.set_inheritable(False)
    return inherited


if __name__ == "__main__":
    sys.exit(asyncio.run(main(int(sys.argv[1]))))
