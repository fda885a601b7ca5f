"""The load generator: HTTP/1.1 on raw asyncio. Replies are parsed after the clock stops."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from benchmarks.chat import Chat
from benchmarks.upstream import HOST, LENGTH, SLICE, Upstream

KEY = "sk-bench-5d0c71e2a9b84f36"


@dataclass
class Target:
    upstream: Upstream
    port: int
    path: str = Chat.path
    """Where a chat is sent. Other formats have their own path in place of `Chat.path`."""
    asked: int = 0
    """Requests that were sent whole."""

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["Connection"]:
        reader, writer = await asyncio.open_connection(HOST, self.port, limit=SLICE)
        try:
            yield Connection(self, reader, writer)
        finally:
            writer.transport.abort()

    async def run(self, chats: Iterable[Chat], lanes: int = 1, stagger: float = 0) -> None:
        """Ask them all, over `lanes` connections that open in the course of `stagger` seconds."""
        waiting = iter(chats)

        async def lane(number: int) -> None:
            await asyncio.sleep(stagger * number / lanes)
            async with self.connect() as connection:
                for chat in waiting:
                    await connection.ask(chat)

        async with asyncio.TaskGroup() as group:
            for number in range(lanes):
                group.create_task(lane(number))


@dataclass
class Connection:
    target: Target
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def ask(self, chat: Chat) -> None:
        await self.send(chat)
        await self.receive(chat)

    async def send(self, chat: Chat, only: int | None = None) -> None:
        """`only` stops after that many bytes of the body."""
        target, body = self.target, memoryview(chat.request)[:only]
        path = target.path.replace(Chat.path, chat.path)
        head = (
            f"POST {path} HTTP/1.1\r\nhost: {HOST}:{target.port}\r\n"
            f"authorization: Bearer {KEY}\r\naccept: application/json\r\nuser-agent: bench\r\n"
            f"content-type: application/json\r\ncontent-length: {len(chat.request)}\r\n\r\n"
        )
        if only is None:
            target.upstream.expected[chat.ticket] = chat
            target.asked += 1
        chat.began = time.perf_counter()
        self.writer.write(head.encode() + body[:SLICE])
        for at in range(SLICE, len(body), SLICE):
            await self.writer.drain()
            self.writer.write(body[at : at + SLICE])

    async def receive(self, chat: Chat, only: int | None = None) -> None:
        """`only` stops after that many chunks of a stream."""
        reader, arrivals = self.reader, chat.arrivals
        try:
            chat.head = await reader.readuntil(b"\r\n\r\n")
            chat.status = int(chat.head[9:12])
            if length := LENGTH.search(chat.head):
                for left in range(int(length[1]), 0, -SLICE):
                    data = await reader.readexactly(min(left, SLICE))
                    arrivals.append((time.perf_counter(), data))
            else:
                while len(arrivals) != only:
                    size = int(await reader.readuntil(b"\r\n"), 16)
                    data = await reader.readexactly(size + 2)
                    if not size:
                        break
                    arrivals.append((time.perf_counter(), data[:-2]))
            chat.ended = time.perf_counter()
        finally:
            self.target.upstream.expected.pop(chat.ticket, None)
