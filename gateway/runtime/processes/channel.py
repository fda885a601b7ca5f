"""What a parent and its proxy processes tell each other, over a private pair of sockets."""

import asyncio
import pickle
import socket
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Self

from gateway.core.status import Status
from gateway.runtime.policy_file import PolicyText
from gateway.runtime.settings import Settings

_HEADER = 4


@dataclass(frozen=True, slots=True)
class ChildConfig:
    """All that a process starts from, so that a replacement is the same as its siblings."""

    settings: Settings
    policy: PolicyText = field(repr=False)
    hash_key: bytes = field(repr=False)
    trust: tuple[Path, Path]
    """The roots for clients, and those for upstreams."""
    sockets: tuple[int, ...]
    loads: int
    place: int = 0


class Word(Enum):
    READY = auto()
    DRAIN = auto()
    HURRY = auto()


@dataclass(frozen=True, slots=True)
class Failed:
    cause: str


type Message = ChildConfig | PolicyText | Word | Failed | Status


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def over(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_connection(sock=end))

    def send(self, message: Message) -> None:
        """It never waits. While the other side is behind, statuses are skipped."""
        behind = self._writer.transport.get_write_buffer_size()
        if not self._writer.is_closing() and not (behind and isinstance(message, Status)):
            body = pickle.dumps(message)
            self._writer.write(len(body).to_bytes(_HEADER) + body)

    async def receive(self) -> Message | None:
        """None once the other process has gone."""
        try:
            size = int.from_bytes(await self._reader.readexactly(_HEADER))
            message: Message = pickle.loads(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, OSError):
            return None
        return message

    def close(self) -> None:
        self._writer.close()
