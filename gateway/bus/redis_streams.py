"""The bus on Redis Streams. An entry is deleted when it is acked, so a stream is its backlog."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from redis.exceptions import ResponseError

from gateway.bus import redis_scripts as scripts
from gateway.bus.redis_connection import Connection
from gateway.bus.redis_scripts import PREFIX
from gateway.bus.resend_buffer import Copies, EntryId
from gateway.bus.transport import (
    LEFTOVER_SECONDS,
    REPLIES,
    Backlog,
    BusError,
    Delivery,
    Limits,
    Message,
    Rank,
)

CALL_BYTES = 1 << 20
"""Batches are cut near this size, so that a large one does not look like a stall."""

_BLOCK_MS = 500
_SIZES = PREFIX + "bytes"
_MEDIA = PREFIX + "media"
_SHARED = PREFIX + "shared:"
_GROUP = "scoregate"
# Leases go by an entry's idle time and not by its owner, so one name serves every consumer and
# dead ones leave nothing to clean up.
_CONSUMER = "any"


class RedisTransport:
    def __init__(self, url: str, limits: Limits) -> None:
        """Connects on first use. Raises `ValueError` for a URL that can never work."""
        connection = Connection(url)
        self._redis, self._guard = connection.redis, connection.guard
        self.copies = Copies()
        self._calls = f"{PREFIX}calls:{uuid.uuid4().hex}"
        self._limits = limits
        self._lease_ms = int(limits.lease * 1000)
        self._next_reclaim: dict[str, float] = {}

    async def ping(self) -> None:
        async with self._guard():
            await self._redis.ping()

    async def send(self, messages: Sequence[Message]) -> list[Message]:
        return [message for batch in _batches(messages) for message in await self._send(batch)]

    async def check_copies(self) -> None:
        """Let go of the copies that were consumed, and find those that Redis has forgotten."""
        if not (streams := self.copies.streams()):
            return
        known, keys = self.copies.calls, [self._calls, *(PREFIX + stream for stream in streams)]
        async with self._guard():
            calls, *oldest = await self._redis.eval(scripts.OLDEST, len(keys), *keys)
        if calls < known:
            self.copies.rewind(calls)
        for stream, id_ in zip(streams, oldest, strict=True):
            self.copies.consumed(calls, stream, _entry_id(id_) if id_ else None)

    async def receive(self, stream: str, count: int, *, wait: bool = True) -> list[Delivery]:
        async with self._guard():
            try:
                return await self._reclaim(stream, count) or await self._read(stream, count, wait)
            except ResponseError as error:
                if "NOGROUP" not in str(error):
                    raise
            # The first use, or Redis came back empty. Another consumer may get there first.
            with suppress(ResponseError):
                await self._redis.xgroup_create(PREFIX + stream, _GROUP, "0", mkstream=True)
            return await self._read(stream, count, wait)

    async def ack(self, deliveries: Sequence[Delivery]) -> None:
        if not deliveries:
            return
        keys = [_SIZES, *(PREFIX + delivery.stream for delivery in deliveries)]
        entries = [part for delivery in deliveries for part in (delivery.id, -len(delivery.body))]
        async with self._guard():
            await self._redis.eval(scripts.ACK, len(keys), *keys, _GROUP, *entries)

    async def renew(self, deliveries: Sequence[Delivery]) -> None:
        await self._set_leases(deliveries, idle_ms=0, refund=0)

    async def release(self, deliveries: Sequence[Delivery]) -> None:
        await self._set_leases(deliveries, idle_ms=self._lease_ms, refund=1)
        self._next_reclaim.clear()

    async def peek(self, stream: str, after: str, count: int) -> list[Delivery]:
        async with self._guard():
            entries = await self._redis.xrange(PREFIX + stream, f"({after}", "+", count)
        return [_delivery(stream, id_, fields, 0) for id_, fields in entries]

    async def trim(self, stream: str, keep: int, seconds: float) -> int:
        total, more = 0, 1
        while more:
            async with self._guard():
                more = await self._redis.eval(
                    scripts.TRIM, 2, _SIZES, PREFIX + stream, keep, seconds
                )
            total += more
        return total

    async def backlog(self) -> dict[str, Backlog]:
        async with self._guard():
            rows = await self._redis.eval(scripts.BACKLOG, 1, _SIZES)
        return {
            key.decode().removeprefix(PREFIX): Backlog(count, max(0, age_ms / 1000))
            for key, count, age_ms in rows
        }

    async def put_media(self, data: bytes) -> str | None:
        reference = f"{len(data)}-{uuid.uuid4().hex}"
        values = (reference, data, LEFTOVER_SECONDS, self._limits.media_bytes)
        async with self._guard():
            kept = await self._redis.eval(
                scripts.PUT_MEDIA, 2, _MEDIA, f"{_MEDIA}:{reference}", *values
            )
        return reference if kept else None

    async def get_media(self, reference: str) -> bytes | None:
        async with self._guard():
            data: bytes | None = await self._redis.get(f"{_MEDIA}:{reference}")
        return data

    async def drop_media(self, references: Sequence[str]) -> None:
        if references:
            async with self._guard():
                await self._redis.delete(*(f"{_MEDIA}:{reference}" for reference in references))
                await self._redis.zrem(_MEDIA, *references)

    async def count(self, name: str, seconds: float) -> int:
        async with self._guard():
            return int(await self._redis.eval(scripts.COUNT, 1, _SHARED + name, int(seconds)))

    async def turns(
        self, name: str, owner: str, tickets: Mapping[str, Rank], limit: int
    ) -> list[str]:
        keys = (f"{PREFIX}turns:{name}", f"{PREFIX}turn-leases:{name}")
        ranks = [part for ticket, rank in tickets.items() for part in (ticket, int(rank))]
        values = (owner, limit, self._lease_ms, *ranks)
        async with self._guard():
            held = await self._redis.eval(scripts.TURNS, 2, *keys, *values)
        return [ticket.decode() for ticket in held]

    async def agree(self, name: str, proposal: bytes) -> bytes:
        async with self._guard():
            return bytes(await self._redis.eval(scripts.AGREE, 1, _SHARED + name, proposal))

    async def close(self) -> None:
        with suppress(BusError):
            async with self._guard():
                await self._redis.aclose()

    async def _send(self, batch: Sequence[Message]) -> list[Message]:
        keys = [_SIZES, self._calls, *(PREFIX + message.stream for message in batch)]
        bounds = (self._limits.stream_messages, self._limits.stream_bytes)
        while True:
            values = (*bounds, self.copies.calls, *(message.body for message in batch))
            async with self._guard():
                call, *stored = await self._redis.eval(scripts.SEND, len(keys), *keys, *values)
            if stored:
                break
            self.copies.rewind(call)
        self.copies.calls = max(self.copies.calls, call)
        refused = set(stored[0])
        for key, last in stored[1]:
            stream = key.decode().removeprefix(PREFIX)
            sent = [m for i, m in enumerate(batch) if m.stream == stream and i not in refused]
            self.copies.keep(call, stream, _entry_id(last), sent)
        return [batch[index] for index in stored[0]]

    async def _read(self, stream: str, count: int, wait: bool) -> list[Delivery]:
        found = await self._redis.xreadgroup(
            _GROUP, _CONSUMER, {PREFIX + stream: ">"}, count, _BLOCK_MS if wait else None
        )
        entries = found[0][1] if found else ()
        return [_delivery(stream, id_, fields, 1) for id_, fields in entries]

    async def _reclaim(self, stream: str, count: int) -> list[Delivery]:
        if time.monotonic() < self._next_reclaim.get(stream, 0):
            return []
        key = PREFIX + stream
        if stream.startswith(REPLIES):
            await self._redis.expire(key, LEFTOVER_SECONDS)
        expired = await self._redis.xpending_range(
            key, _GROUP, "-", "+", count, idle=self._lease_ms
        )
        if not expired:
            self._next_reclaim[stream] = time.monotonic() + self._limits.lease / 5
            return []
        attempts = {entry["message_id"]: entry["times_delivered"] + 1 for entry in expired}
        # The idle time is checked again, so that of two reclaimers only one wins.
        won = await self._redis.xclaim(key, _GROUP, _CONSUMER, self._lease_ms, list(attempts))
        return [_delivery(stream, id_, fields, attempts[id_]) for id_, fields in won if id_]

    async def _set_leases(self, deliveries: Sequence[Delivery], idle_ms: int, refund: int) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for stream, id_, _, attempt in deliveries:
            lease = {"idle": idle_ms, "retrycount": attempt - refund, "justid": True}
            pipeline.xclaim(PREFIX + stream, _GROUP, _CONSUMER, 0, [id_], **lease)
        async with self._guard():
            await pipeline.execute()


def _delivery(stream: str, id_: bytes, fields: dict[bytes, bytes], attempt: int) -> Delivery:
    return Delivery(stream, id_.decode(), fields.get(b"body", b""), attempt)


def _batches(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    start = size = 0
    for end, message in enumerate(messages, 1):
        size += len(message.body)
        if size >= CALL_BYTES or end == len(messages):
            yield messages[start:end]
            start, size = end, 0


def _entry_id(text: bytes) -> EntryId:
    return tuple(map(int, text.split(b"-")))
