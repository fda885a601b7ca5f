"""A server under measurement, in a process of its own."""

import asyncio
import os
import signal
import socket
import sqlite3
import subprocess
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks import usage
from benchmarks.chat import Chat, Wrong
from benchmarks.client import Target
from benchmarks.upstream import HOST

ROOT = Path(__file__).resolve().parent.parent
PATIENCE = 120
"""Seconds for a server to start, or for its events to be stored."""
TAIL = 0.1
"""Seconds of CPU counted after a batch, for work that follows the last reply."""


class Cost(NamedTuple):
    cpu: float
    wall: float


@dataclass
class Contender:
    target: Target
    pid: int | None = None
    """None for the direct connection."""
    store: Path | None = None
    start_seconds: float = 0

    def cpu(self) -> float:
        return usage.cpu_seconds(self.pid) if self.pid else 0

    def memory(self, *, peak: bool = False) -> float:
        return usage.resident_mb(self.pid, peak=peak) if self.pid else 0

    def stored(self, where: str = "1") -> int:
        with closing(sqlite3.connect(f"file:{self.store}?mode=ro", uri=True)) as db:
            query = f"SELECT count(*) FROM events JOIN kinds USING (kind) WHERE {where}"
            return int(db.execute(query).fetchone()[0])

    def store_bytes(self) -> int:
        """The size of the store's file, with all its tables and indexes, once its log is merged."""
        with closing(sqlite3.connect(f"file:{self.store}?mode=ro", uri=True)) as db:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return int(db.execute(query).fetchone()[0])

    async def settle(self) -> None:
        """Wait until the store, if there is one, has an event for every request."""
        deadline = time.monotonic() + PATIENCE
        while self.store and (missing := self.target.asked - self.stored()) > 0:
            if time.monotonic() > deadline:
                raise Wrong(f"{missing:,} of {self.target.asked:,} events were never stored")
            await asyncio.sleep(0.05)

    async def measure(self, chats: Sequence[Chat], lanes: int = 1, stagger: float = 0) -> Cost:
        """Run a batch, and check that it was answered, scanned and stored."""
        cpu, began = self.cpu(), time.perf_counter()
        await self.target.run(chats, lanes, stagger)
        wall = time.perf_counter() - began
        await self.settle()
        await asyncio.sleep(TAIL if self.pid else 0)
        cost = Cost(self.cpu() - cpu, wall)
        for chat in chats:
            chat.check()
        if self.store and (unscanned := self.stored("NOT scanned")):
            raise Wrong(f"{unscanned:,} exchanges were stored as unscanned")
        return cost


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


async def _ready(port: int, path: str | None) -> bool:
    with suppress(OSError):
        reader, writer = await asyncio.open_connection(HOST, port)
        with closing(writer):
            if path is None:
                return True
            writer.write(f"GET {path} HTTP/1.1\r\nhost: {HOST}:{port}\r\n\r\n".encode())
            return b" 200 " in await reader.readline()
    return False


@asynccontextmanager
async def launch(
    command: Sequence[object],
    target: Target,
    folder: Path,
    health: tuple[int, str | None],
    variables: dict[str, str] | None = None,
) -> AsyncIterator[Contender]:
    """Every server writes its output to a file, and sees none of the caller's settings."""
    inherited = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
    log, began = folder / "output.log", time.perf_counter()
    with log.open("wb") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env={**inherited, "HOME": str(folder), **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        while not await _ready(*health):
            if process.poll() is not None or time.perf_counter() - began > PATIENCE:
                raise Wrong(f"{folder.name} did not start: {log.read_text()[-600:]}")
            await asyncio.sleep(0.01)
        yield Contender(target, process.pid, start_seconds=time.perf_counter() - began)
    finally:
        process.terminate()
        try:
            await asyncio.to_thread(process.wait, 10)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
