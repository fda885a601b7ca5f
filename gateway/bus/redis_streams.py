"""The bus on Redis Streams. An entry is deleted when it is acked, so a stream is its backlog."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import parse_url
from redis.exceptions import RedisError, ResponseError

from gateway.bus.transport import (
    LEFTOVER_SECONDS,
    REPLIES,
    Backlog,
    BusError,
    Delivery,
    Limits,
    Message,
)

TIMEOUT = 2.0
"""Seconds after which a silent Redis counts as away."""
CALL_BYTES = 1 << 20
"""Batches are cut near this size, so that a large one does not look like a stall."""

_BLOCK_MS = 500
_PREFIX = "scoregate:"
_SIZES = _PREFIX + "bytes"
_MEDIA = _PREFIX + "media"
_SHARED = _PREFIX + "shared:"
_GROUP = "scoregate"
# Leases go by an entry's idle time and not by its owner, so one name serves every consumer and
# dead ones leave nothing to clean up.
_CONSUMER = "any"

# MAXLEN would bound a stream by deleting unread entries, without telling anyone.
_SEND = f"""
local refused = {{}}
for i = 2, #KEYS do
  local body, length = ARGV[i + 1], redis.call('XLEN', KEYS[i])
  local size = #body
  if length > 0 then size = size + (redis.call('HGET', KEYS[1], KEYS[i]) or 0) end
  if length >= tonumber(ARGV[1]) or size > tonumber(ARGV[2]) then
    refused[#refused + 1] = i - 2
  else
    redis.call('XADD', KEYS[i], '*', 'body', body)
    if string.find(KEYS[i], '^{_PREFIX}{REPLIES}') then
      redis.call('EXPIRE', KEYS[i], {LEFTOVER_SECONDS})
    else
      redis.call('HSET', KEYS[1], KEYS[i], size)
    end
  end
end
return refused
"""
_ACK = """
for i = 2, #KEYS do
  local id, size = ARGV[2 * i - 2], ARGV[2 * i - 1]
  redis.call('XACK', KEYS[i], ARGV[1], id)
  if redis.call('XDEL', KEYS[i], id) == 1 then redis.call('HINCRBY', KEYS[1], KEYS[i], size) end
  if redis.call('XLEN', KEYS[i]) == 0 then redis.call('HDEL', KEYS[1], KEYS[i]) end
end
"""
# A reference starts with its size, so that the index alone gives their sum.
_PUT_MEDIA = """
local now = tonumber(redis.call('TIME')[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
local used = #ARGV[2]
for _, reference in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
  used = used + tonumber(string.match(reference, '^%d+'))
end
if used > tonumber(ARGV[4]) then return 0 end
redis.call('SET', KEYS[2], ARGV[2], 'EX', ARGV[3])
redis.call('ZADD', KEYS[1], now + ARGV[3], ARGV[1])
return 1
"""
# An entry's id starts with Redis's own time, so other clocks do not matter.
_BACKLOG = """
local time, found = redis.call('TIME'), {}
for _, key in ipairs(redis.call('HKEYS', KEYS[1])) do
  local oldest = redis.call('XRANGE', key, '-', '+', 'COUNT', 1)[1]
  if oldest then
    local age = time[1] * 1000 + time[2] / 1000 - string.match(oldest[1], '^%d+')
    found[#found + 1] = {key, redis.call('XLEN', key), age}
  end
end
return found
"""
_COUNT = """
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('EXPIRE', KEYS[1], ARGV[1]) end
return count
"""
_AGREE = "redis.call('SETNX', KEYS[1], ARGV[1]) return redis.call('GET', KEYS[1])"


class RedisTransport:
    def __init__(self, url: str, limits: Limits) -> None:
        """Connects on first use. Raises `ValueError` for a URL that can never work."""
        try:
            # The replies below are read in their RESP2 shapes, whatever the URL asks for.
            options: dict[str, Any] = {**parse_url(url), "protocol": 2, "decode_responses": False}
            pool = ConnectionPool(**{"max_connections": 1024, **options})
            pool.make_connection()  # type: ignore[no-untyped-call]
        except (ValueError, TypeError, RedisError):
            # The library's message can quote a part of the password.
            raise ValueError(
                "redis_url is not valid: write it as redis://[:password@]host[:port][/db], "
                "with special characters in the password percent-encoded"
            ) from None
        self._redis: Any = Redis.from_pool(pool)
        self._limits = limits
        self._lease_ms = int(limits.lease * 1000)
        self._next_reclaim: dict[str, float] = {}

    async def ping(self) -> None:
        async with _guard():
            await self._redis.ping()

    async def send(self, messages: Sequence[Message]) -> list[Message]:
        bounds = (self._limits.stream_messages, self._limits.stream_bytes)
        refused: list[Message] = []
        for batch in _batches(messages):
            keys = [_SIZES, *(_PREFIX + message.stream for message in batch)]
            bodies = [message.body for message in batch]
            async with _guard():
                indexes = await self._redis.eval(_SEND, len(keys), *keys, *bounds, *bodies)
            refused += [batch[index] for index in indexes]
        return refused

    async def receive(self, stream: str, count: int, *, wait: bool = True) -> list[Delivery]:
        async with _guard():
            try:
                return await self._reclaim(stream, count) or await self._read(stream, count, wait)
            except ResponseError as error:
                if "NOGROUP" not in str(error):
                    raise
            # The first use, or Redis came back empty. Another consumer may get there first.
            with suppress(ResponseError):
                await self._redis.xgroup_create(_PREFIX + stream, _GROUP, "0", mkstream=True)
            return await self._read(stream, count, wait)

    async def ack(self, deliveries: Sequence[Delivery]) -> None:
        if not deliveries:
            return
        keys = [_SIZES, *(_PREFIX + delivery.stream for delivery in deliveries)]
        entries = [part for delivery in deliveries for part in (delivery.id, -len(delivery.body))]
        async with _guard():
            await self._redis.eval(_ACK, len(keys), *keys, _GROUP, *entries)

    async def renew(self, deliveries: Sequence[Delivery]) -> None:
        await self._set_leases(deliveries, idle_ms=0, refund=0)

    async def release(self, deliveries: Sequence[Delivery]) -> None:
        await self._set_leases(deliveries, idle_ms=self._lease_ms, refund=1)
        self._next_reclaim.clear()

    async def backlog(self) -> dict[str, Backlog]:
        async with _guard():
            rows = await self._redis.eval(_BACKLOG, 1, _SIZES)
        return {
            key.decode().removeprefix(_PREFIX): Backlog(count, max(0, age_ms / 1000))
            for key, count, age_ms in rows
        }

    async def put_media(self, data: bytes) -> str | None:
        reference = f"{len(data)}-{uuid.uuid4().hex}"
        values = (reference, data, LEFTOVER_SECONDS, self._limits.media_bytes)
        async with _guard():
            kept = await self._redis.eval(_PUT_MEDIA, 2, _MEDIA, f"{_MEDIA}:{reference}", *values)
        return reference if kept else None

    async def get_media(self, reference: str) -> bytes | None:
        async with _guard():
            data: bytes | None = await self._redis.get(f"{_MEDIA}:{reference}")
        return data

    async def drop_media(self, references: Sequence[str]) -> None:
        if references:
            async with _guard():
                await self._redis.delete(*(f"{_MEDIA}:{reference}" for reference in references))
                await self._redis.zrem(_MEDIA, *references)

    async def count(self, name: str, seconds: float) -> int:
        async with _guard():
            return int(await self._redis.eval(_COUNT, 1, _SHARED + name, int(seconds)))

    async def agree(self, name: str, proposal: bytes) -> bytes:
        async with _guard():
            return bytes(await self._redis.eval(_AGREE, 1, _SHARED + name, proposal))

    async def close(self) -> None:
        with suppress(BusError):
            async with _guard():
                await self._redis.aclose()

    async def _read(self, stream: str, count: int, wait: bool) -> list[Delivery]:
        found = await self._redis.xreadgroup(
            _GROUP, _CONSUMER, {_PREFIX + stream: ">"}, count, _BLOCK_MS if wait else None
        )
        entries = found[0][1] if found else ()
        return [_delivery(stream, id_, fields, 1) for id_, fields in entries]

    async def _reclaim(self, stream: str, count: int) -> list[Delivery]:
        if time.monotonic() < self._next_reclaim.get(stream, 0):
            return []
        key = _PREFIX + stream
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
            pipeline.xclaim(_PREFIX + stream, _GROUP, _CONSUMER, 0, [id_], **lease)
        async with _guard():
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


@asynccontextmanager
async def _guard() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(TIMEOUT):
            yield
    except (RedisError, OSError) as error:
        # Only the type: Redis's errors can quote the arguments of a command.
        raise BusError(f"Redis: {type(error).__name__}") from None
