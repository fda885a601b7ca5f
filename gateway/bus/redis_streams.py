"""The bus on Redis Streams. An entry is deleted when it is acked, so a stream is its backlog."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import structlog
from redis.exceptions import ResponseError

from gateway.bus import redis_scripts as scripts
from gateway.bus.redis_connection import CHECK_INTERVAL, RedisConnection
from gateway.bus.resend_buffer import EntryId, ResendBuffer
from gateway.bus.transport import (
    LEFTOVER_SECONDS,
    MAX_MEDIA_BYTES,
    REPLIES,
    Backlog,
    BusDelivery,
    BusMessage,
    Priority,
)
from gateway.core.limits import Limits

CALL_BYTES = 1 << 20
"""Batches are cut near this size, so that a large one does not look like a stall."""

_BLOCK_MS = 500
_SIZES = "bytes"
_MEDIA = "media"
_SHARED = "shared:"
_GROUP = "scoregate"
# Leases go by an entry's idle time and not by its owner, so one name serves every consumer and
# dead ones leave nothing to clean up.
_CONSUMER = "any"

log = structlog.get_logger()


class RedisTransport:
    """The `Transport` for processes on several machines."""

    def __init__(self, url: str, limits: Limits) -> None:
        """Connects on first use. Raises `ValueError` for a URL that can never work."""
        self._connection = RedisConnection(url)
        self._guard = self._connection.guard
        self._next_check = 0.0
        self.eviction: str | None = None
        """A warning, while Redis is set to evict keys."""
        self.resend_buffer = ResendBuffer()
        self._calls = f"calls:{uuid.uuid4().hex}"
        self._limits = limits
        self._lease_ms = int(limits.lease_seconds * 1000)
        self._next_reclaim: dict[str, float] = {}

    async def ping(self) -> None:
        """Check that the server which holds the bus answers, and runs scripts."""
        await self._script(scripts.PROBE, [_SIZES])

    async def check_server(self) -> None:
        """Follow a change of primary and update `eviction`, at most every `CHECK_INTERVAL`."""
        if time.monotonic() < self._next_check:
            return
        await self._connection.follow_primary()
        policy = await self._connection.eviction_policy()
        self._next_check = time.monotonic() + CHECK_INTERVAL
        warning = None
        if policy and policy != "noeviction":
            lost = "queued events, jobs" if policy.startswith("allkeys") else "media, verdicts"
            warning = (
                f"Redis: its maxmemory-policy is {policy}, so it may delete {lost} and lockouts "
                "when it is full; set it to noeviction"
            )
        if warning and warning != self.eviction:
            log.warning("Redis may evict keys", cause=warning)
        self.eviction = warning

    async def send(self, messages: Sequence[BusMessage]) -> list[BusMessage]:
        return [message for batch in _batches(messages) for message in await self._send(batch)]

    async def check_for_loss(self) -> None:
        """Let go of the copies that were consumed, and find those that Redis has forgotten."""
        if not (streams := self.resend_buffer.streams()):
            return
        known = self.resend_buffer.calls
        keys = [self._calls, *streams]
        calls, *oldest = await self._script(scripts.OLDEST, keys)
        if calls < known:
            self.resend_buffer.rewind(calls)
        for stream, id_ in zip(streams, oldest, strict=True):
            self.resend_buffer.consumed(calls, stream, _entry_id(id_) if id_ else None)

    async def receive(self, stream: str, count: int, *, wait: bool = True) -> list[BusDelivery]:
        async with self._guard() as redis:
            try:
                reclaimed = await self._reclaim(redis, stream, count)
                return reclaimed or await self._read(redis, stream, count, wait)
            except ResponseError as error:
                if "NOGROUP" not in str(error):
                    raise
            # The first use, or Redis came back empty. Another consumer may get there first.
            with suppress(ResponseError):
                await redis.xgroup_create(self._key(stream), _GROUP, "0", mkstream=True)
            return await self._read(redis, stream, count, wait)

    async def ack(self, deliveries: Sequence[BusDelivery]) -> None:
        if not deliveries:
            return
        keys = [_SIZES, *(delivery.stream for delivery in deliveries)]
        entries = [part for delivery in deliveries for part in (delivery.id, -len(delivery.body))]
        await self._script(scripts.ACK, keys, _GROUP, *entries)

    async def renew(self, deliveries: Sequence[BusDelivery]) -> None:
        await self._set_leases(deliveries, idle_ms=0, refund=0)

    async def release(self, deliveries: Sequence[BusDelivery]) -> None:
        await self._set_leases(deliveries, idle_ms=self._lease_ms, refund=1)
        self._next_reclaim.clear()

    async def peek(self, stream: str, after: str, count: int) -> list[BusDelivery]:
        async with self._guard() as redis:
            entries = await redis.xrange(self._key(stream), f"({after}", "+", count)
        return [_delivery(stream, id_, fields, 0) for id_, fields in entries]

    async def trim(self, stream: str, keep: int, seconds: float) -> int:
        total, more = 0, 1
        while more:
            more = await self._script(scripts.TRIM, [_SIZES, stream], keep, seconds)
            total += more
        return total

    async def backlog(self) -> dict[str, Backlog]:
        rows = await self._script(scripts.BACKLOG, [_SIZES])
        return {
            key.decode().removeprefix(self._connection.prefix): Backlog(
                count, max(0, age_ms / 1000)
            )
            for key, count, age_ms in rows
        }

    async def put_media(self, data: bytes) -> str | None:
        reference = f"{len(data)}-{uuid.uuid4().hex}"
        values = (reference, data, LEFTOVER_SECONDS, MAX_MEDIA_BYTES)
        kept = await self._script(scripts.PUT_MEDIA, [_MEDIA, f"{_MEDIA}:{reference}"], *values)
        return reference if kept else None

    async def get_media(self, reference: str) -> bytes | None:
        async with self._guard() as redis:
            data: bytes | None = await redis.get(self._key(f"{_MEDIA}:{reference}"))
        return data

    async def drop_media(self, references: Sequence[str]) -> None:
        if references:
            async with self._guard() as redis:
                await redis.delete(*(self._key(f"{_MEDIA}:{each}") for each in references))
                await redis.zrem(self._key(_MEDIA), *references)

    async def count(self, name: str, seconds: float) -> int:
        return int(await self._script(scripts.COUNT, [_SHARED + name], int(seconds)))

    async def lease_slots(
        self, name: str, owner: str, tickets: Mapping[str, Priority], limit: int
    ) -> list[str]:
        # These key names are shared with running workers of earlier releases.
        keys = (f"turns:{name}", f"turn-leases:{name}")
        pairs = [part for ticket, rank in tickets.items() for part in (ticket, int(rank))]
        values = (owner, limit, self._lease_ms, *pairs)
        held = await self._script(scripts.LEASE_SLOTS, keys, *values)
        return [ticket.decode() for ticket in held]

    async def set_default(self, name: str, proposal: bytes) -> bytes:
        return bytes(await self._script(scripts.SET_DEFAULT, [_SHARED + name], proposal))

    async def close(self) -> None:
        await self._connection.close()

    def _key(self, name: str) -> str:
        return self._connection.prefix + name

    async def _script(self, script: str, names: Sequence[str], *values: object) -> Any:
        async with self._guard() as redis:
            return await redis.eval(script, len(names), *map(self._key, names), *values)

    async def _send(self, batch: Sequence[BusMessage]) -> list[BusMessage]:
        bodies = [message.body for message in batch]
        names = [_SIZES, self._calls, *(message.stream for message in batch)]
        bounds = (self._limits.queue_messages, self._limits.queue_bytes)
        while True:
            async with self._guard() as redis:
                values = (*bounds, self.resend_buffer.calls, self._key(REPLIES), *bodies)
                keys = map(self._key, names)
                call, *stored = await redis.eval(scripts.SEND, len(names), *keys, *values)
            if stored:
                break
            self.resend_buffer.rewind(call)
        self.resend_buffer.calls = max(self.resend_buffer.calls, call)
        refused = set(stored[0])
        for key, last in stored[1]:
            stream = key.decode().removeprefix(self._connection.prefix)
            sent = [m for i, m in enumerate(batch) if m.stream == stream and i not in refused]
            self.resend_buffer.keep(call, stream, _entry_id(last), sent)
        return [batch[index] for index in stored[0]]

    async def _read(self, redis: Any, stream: str, count: int, wait: bool) -> list[BusDelivery]:
        found = await redis.xreadgroup(
            _GROUP, _CONSUMER, {self._key(stream): ">"}, count, _BLOCK_MS if wait else None
        )
        entries = found[0][1] if found else ()
        return [_delivery(stream, id_, fields, 1) for id_, fields in entries]

    async def _reclaim(self, redis: Any, stream: str, count: int) -> list[BusDelivery]:
        if time.monotonic() < self._next_reclaim.get(stream, 0):
            return []
        key = self._key(stream)
        if stream.startswith(REPLIES):
            await redis.expire(key, LEFTOVER_SECONDS)
        expired = await redis.xpending_range(key, _GROUP, "-", "+", count, idle=self._lease_ms)
        if not expired:
            self._next_reclaim[stream] = time.monotonic() + self._limits.lease_seconds / 5
            return []
        attempts = {entry["message_id"]: entry["times_delivered"] + 1 for entry in expired}
        # The idle time is checked again, so that of two reclaimers only one wins.
        won = await redis.xclaim(key, _GROUP, _CONSUMER, self._lease_ms, list(attempts))
        return [_delivery(stream, id_, fields, attempts[id_]) for id_, fields in won if id_]

    async def _set_leases(
        self, deliveries: Sequence[BusDelivery], idle_ms: int, refund: int
    ) -> None:
        async with self._guard() as redis:
            pipeline = redis.pipeline(transaction=False)
            for stream, id_, _, attempt in deliveries:
                lease = {"idle": idle_ms, "retrycount": attempt - refund, "justid": True}
                pipeline.xclaim(self._key(stream), _GROUP, _CONSUMER, 0, [id_], **lease)
            await pipeline.execute()


def _delivery(stream: str, id_: bytes, fields: dict[bytes, bytes], attempt: int) -> BusDelivery:
    return BusDelivery(stream, id_.decode(), fields.get(b"body", b""), attempt)


def _batches(messages: Sequence[BusMessage]) -> Iterator[Sequence[BusMessage]]:
    start = size = 0
    for end, message in enumerate(messages, 1):
        size += len(message.body)
        if size >= CALL_BYTES or end == len(messages):
            yield messages[start:end]
            start, size = end, 0


def _entry_id(text: bytes) -> EntryId:
    return tuple(map(int, text.split(b"-")))
