"""Everything in a process but the proxy, on a thread and loop that traffic never waits for."""

import asyncio
import os
import secrets
import socket
import threading
import time
import weakref
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import structlog

from gateway.bus import damage
from gateway.bus.bus import Bus
from gateway.bus.judge_key import JudgeKey
from gateway.bus.outbox import Outbox
from gateway.bus.replicator import Replicator, open_store
from gateway.bus.retrying import pause
from gateway.bus.rpc import RpcClient
from gateway.console.live_state import LiveState
from gateway.core.event import Event, Job, Report
from gateway.core.state import SharedState
from gateway.core.status import HEARTBEAT, Status
from gateway.engine.budget import Budget
from gateway.engine.history import check_blocked
from gateway.engine.restored_values import check_restored
from gateway.policy.lockouts import check_stored
from gateway.policy.mode import Enforcement
from gateway.policy.policy import Policy
from gateway.runtime.key_check import HashKeyCheck
from gateway.runtime.liveness import LoopWatchdog
from gateway.runtime.policy_record import record_of
from gateway.runtime.settings import Settings
from gateway.scorers.base import ConfiguredScorer
from gateway.scorers.running import close_all
from gateway.worker.role import Worker
from gateway.worker.scoring import DEADLINE as JOB_DEADLINE

if TYPE_CHECKING:
    from gateway.console.role import Console

FLUSH_TIMEOUT = 4.0
"""Seconds for the last flush: enough to give up on a frozen Redis, and then to spool."""
WIND_DOWN_TIMEOUT = 1.0
STOP_TIMEOUT = 8.0
LOAD_TIMEOUT = 2.0
"""Seconds that the start waits for the shared state. The rest of it loads in the background."""
_STATUS_INTERVAL = 0.5

log = structlog.get_logger()


@dataclass(slots=True)
class ProcessStats:
    """Counts that the proxy and reloads write, and that the heartbeat reads on its own thread."""

    policy: str
    policy_error: str | None = None
    unloaded_policy: str | None = None
    reloads: int = 0
    failed_reloads: int = 0
    open_exchanges: int = 0
    budget: Budget = field(default_factory=Budget)
    unread_hosts: dict[str, int] = field(default_factory=dict)
    refused: dict[str, int] = field(default_factory=dict)


class Services:
    """Runs the bus, the worker and the console, and takes calls from the proxy's thread."""

    def __init__(
        self,
        settings: Settings,
        policy: Policy,
        console_token: str,
        parent: Callable[[Status], object] | None = None,
    ) -> None:
        """A process with a `parent` sends its statuses there, and opens no console port."""
        self.console_port = settings.console_port
        """The bound port, once started."""
        self.judge_key = JudgeKey()
        self._settings, self._policy = settings, policy
        self._console_token, self._is_child = console_token, parent is not None
        self.stats = ProcessStats(policy.hash)
        self.state = SharedState()
        self.live_state = LiveState(policy, self.state)
        self._worker: Worker | None = None
        self._key_check: HashKeyCheck | None = None
        self._console: Console | None = None
        self._watchdog = LoopWatchdog()
        self._outbox = Outbox()
        supervising = settings.workers > 1 and not parent
        self._roles = settings.roles - {"proxy"} if supervising else settings.roles
        self._process = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"
        self._on_status = parent or self.live_state.update_status
        self._awaiting_proxy = "proxy" in settings.roles
        self.draining = False
        """Set this to fail health checks. Every role goes on working until `stop`."""
        self._stop_requested = asyncio.Event()
        self._winding_down = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._started: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = threading.Thread(target=self._run, name="scoregate-services", daemon=True)

    def start(self, hash_key: bytes = b"") -> None:
        """Returns once the console listens, whether or not Redis is there.

        Raises `OSError` or `ValueError`, with a message for the operator.
        """
        if "proxy" in self._roles:
            self._key_check = HashKeyCheck(self.state, self._process, hash_key)
        self.live_state.hash_key = hash_key
        self._outbox.put_state(record_of(self._policy))
        self._thread.start()
        self._started.result()

    def publish(self, event: Event, jobs: Sequence[Job]) -> None:
        """Queue an event and its jobs, from any thread. This never blocks or raises."""
        self._outbox.put(event, jobs)

    async def consult(self, job: Job, seconds: float) -> Report:
        """Have a worker run a job, from another thread's loop. Cancel this after `seconds`."""
        calling = self._rpc.call(job, seconds)
        loop = self._started.result()
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(calling, loop))

    def adopt(self, policy: Policy) -> None:
        """Switch to a reloaded policy, from any thread."""
        self._outbox.put_state(record_of(policy))
        self._soon(self._adopt, policy)

    def proxy_ready(self, ready: bool = True) -> None:
        """Call this on the loop that carries traffic, which `/livez` then watches."""
        self._awaiting_proxy = not ready
        self._watchdog.watch_running_loop()

    def update_status(self, status: Status, relay: bool = False) -> None:
        """Take a child's status, from any thread. `relay` also sends it on, for a dead child."""
        self._soon(self.live_state.update_status, status)
        if relay:
            self._outbox.put_state(status)

    def stop(self) -> None:
        """Flush and shut down. Harmless if `start` failed, or when repeated."""
        if not self._thread.is_alive() or self._started.exception():
            return
        self._soon(self._stop_requested.set)
        self._thread.join(STOP_TIMEOUT)

    def _soon[*A](self, callback: Callable[[*A], object], *arguments: *A) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._started.result().call_soon_threadsafe(callback, *arguments)

    def _adopt(self, policy: Policy) -> None:
        # Exchanges hold their policy, so it is collected when the last of them has ended.
        old = list(self._policy.scorers.values())
        weakref.finalize(self._policy, self._soon, self._retire, old).atexit = False
        self._policy = self.live_state.policy = policy
        if self._worker:
            self._worker.adopt(policy)

    def _retire(self, scorers: list[ConfiguredScorer]) -> None:
        async def close() -> None:
            if any(configured.slow for configured in scorers):
                await pause(JOB_DEADLINE, self._stop_requested)
            await close_all(scorers)

        self._spawn(close())

    def _ready(self) -> bool:
        warm = self._worker is None or self._worker.ready
        warm = warm and (self._console is None or self._console.ready)
        return warm and not (self._awaiting_proxy or self.draining or self._stop_requested.is_set())

    def _alive(self) -> bool:
        """This thread's loop needs no check: if it is stuck, nothing answers."""
        return not self._watchdog.stuck

    def _run(self) -> None:
        try:
            asyncio.run(self._main())
        except BaseException as error:
            if self._started.done():
                log.error("background roles failed", cause=type(error).__name__)
            else:
                self._started.set_exception(error)

    async def _main(self) -> None:
        async with AsyncExitStack() as stack:
            bus = Bus(self._settings.data_dir, self._policy.redis_url, self._policy.limits)
            stack.push_async_callback(bus.close)
            await self._replicate(stack)
            console = None if self._is_child else await self._serve(bus, stack)

            self._rpc = RpcClient(bus)
            stack.callback(asyncio.create_task(self._rpc.listen()).cancel)
            self._spawn(bus.drain(self._winding_down))
            self._spawn(bus.tidy(self._stop_requested))
            self._spawn(self.judge_key.sync(bus, self._stop_requested))
            self._spawn(self._heartbeat(bus))
            for work in console.work(self._winding_down) if console else ():
                self._spawn(work)
            if "worker" in self._settings.roles:
                self._worker = Worker(
                    bus, self.judge_key, self.state, self._policy, self._stop_requested
                )
                self._spawn(self._worker.run())
            embedded = not (self._policy.redis_url or self._policy.store_url)
            shortcut = console.take if console and embedded else None
            flushing = self._spawn(self._outbox.run(bus, shortcut))
            self._started.set_result(asyncio.get_running_loop())

            await self._stop_requested.wait()
            if self._key_check:
                self._key_check.withdraw()
            self._send_status(replace(self._status(bus), stopped=True))
            await self._wind_down(flushing)

    async def _replicate(self, stack: AsyncExitStack) -> None:
        store = open_store(self._settings.data_dir, self._policy.redis_url)
        replicator = Replicator(
            self.state,
            store,
            {
                "lockouts": check_stored,
                "strikes": check_stored,
                "blocked": check_blocked,
                "restored": check_restored,
            },
        )
        stack.push_async_callback(replicator.close)
        stack.callback(self._spawn(replicator.run(self._stop_requested)).cancel)
        await pause(LOAD_TIMEOUT, replicator.settled)

    async def _serve(self, bus: Bus, stack: AsyncExitStack) -> "Console | None":
        # Imported here, since a proxy process under a parent needs none of it.
        from gateway.console.access import Access
        from gateway.console.role import Console
        from gateway.console.server import application, listen, serve

        settings, console = self._settings, None
        listener = stack.enter_context(listen(settings.host, self.console_port))
        self.console_port = listener.getsockname()[1]
        if "console" in settings.roles:
            console = self._console = Console(settings.data_dir, bus, self.live_state)
            stack.callback(console.close)
            if self._policy.store_url and not settings.console_token:
                log.warning(
                    "this console made its own token, so its sign-ins work on no other console",
                    fix="give every console on this store the same SCOREGATE_CONSOLE_TOKEN",
                )
        access = Access(self._console_token, settings.console_read_token, settings.console_hosts)
        app = application(self._ready, self.live_state, console, access, self._alive)
        server = await serve(app, listener)
        stack.push_async_callback(server.cleanup)
        return console

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._tasks = [task for task in self._tasks if not task.done()]
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    async def _wind_down(self, flushing: asyncio.Task[None]) -> None:
        # The flush goes first, so that this process's console can still store it.
        self._outbox.stop()
        await asyncio.wait([flushing], timeout=FLUSH_TIMEOUT)
        self._winding_down.set()
        await asyncio.wait(self._tasks, timeout=WIND_DOWN_TIMEOUT)
        if not flushing.done():
            log.error("messages dropped", reason="the last flush did not finish")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _heartbeat(self, bus: Bus) -> None:
        """Send a status whenever it changes, and at least every `HEARTBEAT` seconds."""
        last, due = None, 0.0
        while not self._stop_requested.is_set():
            self._watchdog.ping()
            if self._key_check:
                self._key_check.poll()
            status = self._status(bus)
            if last and status.damaged_files != last.damaged_files:
                self._outbox.put_state(record_of(self._policy))  # A new store may lack it.
            if status != last or time.monotonic() > due:
                last, due = status, time.monotonic() + HEARTBEAT
                self._send_status(status)
            await pause(_STATUS_INTERVAL, self._stop_requested)

    def _send_status(self, status: Status) -> None:
        # Passed on directly too, since a full disk would keep it from the bus.
        self._on_status(status := replace(status, time=time.time()))
        if not status.spooling:  # Old statuses would only crowd the spool.
            self._outbox.put_state(status)

    def _status(self, bus: Bus) -> Status:
        stats, key_check = self.stats, self._key_check
        enforcement = Enforcement.of(self._policy)
        return Status(
            process=self._process,
            time=0,
            roles=tuple(sorted(self._roles)),
            policy=stats.policy,
            policy_error=stats.policy_error,
            unloaded_policy=stats.unloaded_policy,
            enforced=enforcement.enforced,
            shadow=enforcement.shadow,
            reloads=stats.reloads,
            failed_reloads=stats.failed_reloads,
            dropped=dict(self._outbox.dropped),
            unread_hosts=dict(stats.unread_hosts),
            refused=dict(stats.refused),
            open_exchanges=stats.open_exchanges,
            buffered_bytes=stats.budget.used,
            spooling=not bus.reachable,
            redis_problems=bus.redis_problems,
            key_fingerprint=key_check.fingerprint if key_check else None,
            key_mismatch=key_check.mismatch if key_check else False,
            damaged_files=damage.copies(self._settings.data_dir),
        )
