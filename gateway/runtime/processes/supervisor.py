"""Starts the proxy processes, keeps them in step, and replaces those that die.

A parent sends a `ChildConfig`, and then each `Control` and reloaded `PolicyText`. A child sends
`READY` and each `Status`, or the `StartError` that kept it from starting.
"""

import asyncio
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

import structlog

from gateway.bus.retrying import pause
from gateway.core.backoff import backoff
from gateway.core.status import Status
from gateway.runtime.gateway import Gateway
from gateway.runtime.policy_file import PolicyText
from gateway.runtime.processes.loads import ABSENT, ProcessLoad, create_load_table
from gateway.runtime.settings import Settings, StartError
from gateway.runtime.stopping import Shutdown, first_of
from gateway.subprocesses import ChildProcess, in_thread

FIRST_BACKOFF, LONGEST_BACKOFF = 0.1, 30.0
STEADY_SECONDS = 10.0
"""A process that served this long was not in a loop of crashes."""
EXIT_SECONDS = 20.0
"""The time that a process has to record what it cut and to flush, before it is killed."""

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class ChildConfig:
    """All that a process starts from, so that a replacement is the same as its siblings."""

    settings: Settings
    policy: PolicyText = field(repr=False)
    hash_key: bytes = field(repr=False)
    trust: tuple[Path, Path]
    """The roots for clients, and those for upstreams."""
    sockets: tuple[int, ...]
    load_table: int
    """The descriptor of the load table, in which this process has the row `index`."""
    index: int


class Control(Enum):
    """A child says `READY`. Its parent says `DRAIN` to let exchanges finish, or `STOP` not to."""

    READY = auto()
    DRAIN = auto()
    STOP = auto()


class Supervisor:
    """Keeps `--workers` proxy processes running on the same listening sockets."""

    def __init__(
        self,
        gateway: Gateway,
        module: str,
        sockets: Sequence[socket.socket],
        trust: tuple[Path, Path],
        shutdown: Shutdown,
    ) -> None:
        """Each process runs `module`. Stopping the supervisor closes `sockets`."""
        self._gateway, self._module = gateway, module
        self._sockets, self._trust, self._shutdown = sockets, trust, shutdown
        self._count = gateway.settings.workers
        self._loads = create_load_table(self._count)
        self._children: dict[int, ChildProcess] = {}
        self._serving: dict[int, float] = {}
        """The time at which each process became ready, by its index."""
        self._tasks: list[asyncio.Task[None]] = []
        self._started = asyncio.Event()
        self._failure: str | None = None

    async def start(self) -> None:
        """Returns once every process is ready, or a shutdown is requested."""
        loop = asyncio.get_running_loop()

        def forward(policy: PolicyText) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._broadcast, policy)

        self._gateway.on_reload = forward
        self._tasks = [
            asyncio.create_task(self._keep_running(index)) for index in range(self._count)
        ]
        await first_of(self._started.wait(), self._shutdown.requested.wait())
        if self._failure:
            raise StartError(self._failure)

    async def drain(self) -> None:
        self._close_port()
        self._broadcast(Control.DRAIN)
        settings = self._gateway.settings
        await asyncio.wait(self._tasks, timeout=settings.drain_delay + settings.grace)

    async def stop(self) -> None:
        self._shutdown.force()
        self._close_port()
        self._broadcast(Control.STOP)
        await asyncio.wait(self._tasks, timeout=EXIT_SECONDS)
        for process in self._children.values():
            log.error("proxy process killed", pid=process.pid, cause="it did not stop")
            process.kill()
        await asyncio.gather(*self._tasks)

    def _close_port(self) -> None:
        for listener in self._sockets:
            listener.close()

    def _broadcast(self, message: Control | PolicyText) -> None:
        for child in self._children.values():
            child.pipe.send(message)

    async def _keep_running(self, index: int) -> None:
        load = ProcessLoad(self._loads, index)
        delays = backoff(FIRST_BACKOFF, LONGEST_BACKOFF)
        while not self._shutdown.requested.is_set():
            try:
                cause = await self._run(index)
            except OSError as error:
                cause = f"a proxy process cannot be started: {error.strerror}."
            load.report(ABSENT)
            now = time.monotonic()
            if now - self._serving.pop(index, now) > STEADY_SECONDS:
                delays = backoff(FIRST_BACKOFF, LONGEST_BACKOFF)
            if self._shutdown.requested.is_set():
                return
            if self._failure or not self._started.is_set():
                self._failure = self._failure or cause
                self._started.set()
                return
            self._gateway.proxy_ready(bool(self._serving))
            log.error("proxy process ended", cause=cause, replaced_in=(delay := next(delays)))
            await pause(delay, self._shutdown.requested)

    async def _run(self, index: int) -> str:
        """Run one process until it ends, and return why it ended."""
        gateway, loads = self._gateway, self._loads
        sockets = tuple(listener.fileno() for listener in self._sockets)
        settings = replace(gateway.settings, roles=frozenset({"proxy"}))
        # -P: a file in the working folder must not stand in for a module.
        child = self._children[index] = ChildProcess(["-P", "-m", self._module], [loads, *sockets])
        child.pipe.send(
            ChildConfig(
                settings, gateway.text, gateway.hash_key, self._trust, sockets, loads, index
            )
        )
        loop = asyncio.get_running_loop()
        try:
            return await in_thread(lambda: self._follow(child, index, loop))
        finally:
            del self._children[index]

    def _follow(self, child: ChildProcess, index: int, loop: asyncio.AbstractEventLoop) -> str:
        """Take the child's messages until it ends. This blocks, so it has a thread of its own."""
        cause, last = None, None
        while message := child.pipe.receive():
            match message:
                case Status():
                    self._gateway.services.update_status(last := message)
                case StartError():
                    cause = str(message)
                case Control.READY:
                    loop.call_soon_threadsafe(self._on_ready, index, child.pid)
        if last and not last.stopped:  # Or it would count as running until it had long been silent.
            final = replace(last, stopped=True, time=time.time())
            self._gateway.services.update_status(final, relay=True)
        code = child.stop(EXIT_SECONDS)
        how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        return cause or f"proxy process {child.pid} {how}."

    def _on_ready(self, index: int, pid: int) -> None:
        self._serving[index] = time.monotonic()
        if self._started.is_set():
            log.info("proxy process replaced", pid=pid)
        elif len(self._serving) < self._count:
            return
        self._gateway.proxy_ready()
        self._started.set()
