"""The mock provider. It shares the load generator's process, and so its clock."""

import asyncio
import re
import ssl
import time
from contextlib import suppress

from benchmarks.chat import TICKET, Chat
from benchmarks.texts import ADDRESS

HOST = "127.0.0.1"
SLICE = 1 << 18
LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)

_OK = b"HTTP/1.1 200 OK\r\nserver: mock\r\nx-request-id: req_5d0c\r\ncontent-type: "
_OVERLAP = 256


class Upstream:
    def __init__(self) -> None:
        self.expected: dict[int, Chat] = {}
        self._servers: list[asyncio.Server] = []

    async def listen(self, tls: ssl.SSLContext | None = None) -> str:
        server = await asyncio.start_server(self._serve, HOST, 0, ssl=tls, backlog=2048)
        self._servers.append(server)
        return f"{'https' if tls else 'http'}://{HOST}:{server.sockets[0].getsockname()[1]}"

    def close(self) -> None:
        for server in self._servers:
            server.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Python 3.12 logs a handler that ends cancelled, as these do when the run ends.
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while chat := await self._request(reader):
                await (_stream if chat.stream else _buffered)(chat, writer)
        writer.close()

    async def _request(self, reader: asyncio.StreamReader) -> Chat | None:
        """None where the client has given up. Bodies are not kept, since some are huge."""
        length = LENGTH.search(await reader.readuntil(b"\r\n\r\n"))
        left, tail, saw_address = int(length[1]) if length else 0, b"", False
        while left:
            data = await reader.readexactly(min(left, SLICE))
            left -= len(data)
            tail = tail[-_OVERLAP:] + data
            saw_address = saw_address or ADDRESS.encode() in tail
        ticket = TICKET.search(tail[-_OVERLAP:])
        if chat := self.expected.get(int(ticket[1])) if ticket else None:
            chat.upstream_saw_address = saw_address
        return chat


async def _buffered(chat: Chat, writer: asyncio.StreamWriter) -> None:
    body = chat.reply[0]
    writer.write(_OK + b"application/json\r\ncontent-length: %d\r\n\r\n" % len(body) + body[:SLICE])
    for at in range(SLICE, len(body), SLICE):
        await writer.drain()
        await asyncio.sleep(0)
        writer.write(body[at : at + SLICE])


async def _stream(chat: Chat, writer: asyncio.StreamWriter) -> None:
    writer.write(_OK + b"text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
    for frame in chat.reply:
        if chat.departures:
            await asyncio.sleep(chat.gap)
        chat.departures.append(time.perf_counter())
        writer.write(b"%x\r\n%s\r\n" % (len(frame), frame))
        await writer.drain()
    writer.write(b"0\r\n\r\n")
