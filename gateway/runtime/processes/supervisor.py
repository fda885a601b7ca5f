"""Starts the proxy processes, keeps them in step, and replaces those that die."""

import asyncio
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import structlog

from gateway.bus.retrying import pause
from gateway.core.status import Status
from gateway.runtime.gateway import Gateway
from gateway.runtime.policy_file import PolicyText
from gateway.runtime.processes.channel import Channel, ChildConfig, Failed, Message, Word
from gateway.runtime.processes.loads import ABSENT, Loads
from gateway.runtime.settings import StartError
from gateway.runtime.stopping import Stopping, first_of

FIRST_BACKOFF, LONGEST_BACKOFF = 0.1, 30.0
STEADY_SECONDS = 10.0
"""A process that served this long was not in a loop of crashes."""
EXIT_SECONDS = 20.0
"""For a process to record what it cut and to flush, before it is killed."""

log = structlog.get_logger()


class Supervisor:
    def __init__(
        self,
        gateway: Gateway,
        module: str,
        sockets: Sequence[socket.socket],
        trust: tuple[Path, Path],
        stopping: Stopping,
    ) -> None:
        """Each process runs `module`. It takes `sockets` over, and closes them as it stops."""
        self._gateway, self._module = gateway, module
        self._sockets, self._trust, self._stopping = sockets, trust, stopping
        self._count = gateway.settings.workers
        self._loads = Loads.create(self._count)
        self._channels: dict[int, Channel] = {}
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._serving: dict[int, float] = {}
        """Since when, by place."""
        self._keepers: list[asyncio.Task[None]] = []
        self._started = asyncio.Event()
        self._failure: str | None = None

    async def start(self) -> None:
        """Returns once all are ready, or a stop was asked for."""
        loop = asyncio.get_running_loop()

        def pass_on(policy: PolicyText) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._tell_all, policy)

        self._gateway.on_reload = pass_on
        self._keepers = [asyncio.create_task(self._keep(place)) for place in range(self._count)]
        await first_of(self._started.wait(), self._stopping.asked.wait())
        if self._failure:
            raise StartError(self._failure)

    async def drain(self) -> None:
        self._close_port()
        self._tell_all(Word.DRAIN)
        settings = self._gateway.settings
        await asyncio.wait(self._keepers, timeout=settings.drain_delay + settings.grace)

    async def stop(self) -> None:
        self._stopping.hurry()
        self._close_port()
        self._tell_all(Word.HURRY)
        await asyncio.wait(self._keepers, timeout=EXIT_SECONDS)
        for process in self._processes.values():
            log.error("proxy process killed", pid=process.pid, cause="it did not stop")
            process.kill()
        await asyncio.gather(*self._keepers)

    def _close_port(self) -> None:
        for listener in self._sockets:
            listener.close()

    def _tell_all(self, message: Message) -> None:
        for channel in self._channels.values():
            channel.send(message)

    async def _keep(self, place: int) -> None:
        backoff = FIRST_BACKOFF
        while not self._stopping.asked.is_set():
            try:
                cause = await self._run(place)
            except OSError as error:
                cause = f"a proxy process cannot be started: {error.strerror}."
            self._loads.counts[place] = ABSENT
            now = time.monotonic()
            if now - self._serving.pop(place, now) > STEADY_SECONDS:
                backoff = FIRST_BACKOFF
            if self._stopping.asked.is_set():
                return
            if self._failure or not self._started.is_set():
                self._failure = self._failure or cause
                self._started.set()
                return
            self._gateway.proxy_ready(bool(self._serving))
            log.error("proxy process ended", cause=cause, replaced_in=backoff)
            await pause(backoff, self._stopping.asked)
            backoff = min(2 * backoff, LONGEST_BACKOFF)

    async def _run(self, place: int) -> str:
        """One process's life. Returns why it ended."""
        ours, theirs = socket.socketpair()
        with theirs:
            channel = await Channel.over(ours)
            try:
                if self._stopping.asked.is_set():
                    return "the gateway is stopping."
                self._channels[place] = channel
                process = self._processes[place] = self._spawn(place, channel, theirs.fileno())
                theirs.close()
                cause = await self._listen(place, process.pid, channel)
            finally:
                self._channels.pop(place, None)
                channel.close()
        deadline = time.monotonic() + EXIT_SECONDS
        while (code := process.poll()) is None:
            if time.monotonic() > deadline:
                process.kill()
            await asyncio.sleep(0.01)
        del self._processes[place]
        how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        return cause or f"proxy process {process.pid} {how}."

    def _spawn(self, place: int, channel: Channel, descriptor: int) -> subprocess.Popen[bytes]:
        gateway, loads = self._gateway, self._loads.descriptor
        sockets = tuple(listener.fileno() for listener in self._sockets)
        settings = replace(gateway.settings, roles=frozenset({"proxy"}))
        channel.send(
            ChildConfig(
                settings, gateway.text, gateway.hash_key, self._trust, sockets, loads, place
            )
        )
        return subprocess.Popen(
            # -P: a file in the working folder must not stand in for a module.
            [sys.executable, "-P", "-m", self._module, str(descriptor)],
            stdin=subprocess.DEVNULL,
            pass_fds=(descriptor, loads, *sockets),
            start_new_session=True,  # Ctrl-C is for the parent, which passes it on.
        )

    async def _listen(self, place: int, pid: int, channel: Channel) -> str | None:
        cause, last = None, None
        while message := await channel.receive():
            match message:
                case Status():
                    self._gateway.hear(last := message)
                case Failed():
                    cause = message.cause
                case Word.READY:
                    self._admit(place, pid)
        if last and not last.stopped:  # Or it would count as running until it had long been silent.
            self._gateway.hear(replace(last, stopped=True, time=time.time()), relay=True)
        return cause

    def _admit(self, place: int, pid: int) -> None:
        self._serving[place] = time.monotonic()
        if self._started.is_set():
            log.info("proxy process replaced", pid=pid)
        elif len(self._serving) < self._count:
            return
        self._gateway.proxy_ready()
        self._started.set()
