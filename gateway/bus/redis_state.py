"""The shared state on Redis. A table is five keys with one hash tag, and no command spans two."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

from gateway.bus.redis_connection import CHECK_INTERVAL, RedisConnection
from gateway.bus.redis_scripts import PREFIX
from gateway.bus.state_store import Head, encode, field_id
from gateway.core.state import SIZES, Entry, Table

FORMAT = 1
"""The version of the stored format. It is part of each key's name."""

# Positions follow Redis's clock, so that they still grow after it restarts from an old snapshot.
_WRITE = """
local head, order, bodies, written, expiry = unpack(KEYS)
local time = redis.call('TIME')
local position = math.max(time[1] * 1e6 + time[2], redis.call('HGET', head, 'position') or 0)
local function forget(ids)
  for _, id in ipairs(ids) do
    redis.call('HDEL', bodies, id)
    for _, key in ipairs({order, written, expiry}) do redis.call('ZREM', key, id) end
  end
end
forget(redis.call('ZRANGEBYSCORE', expiry, '-inf', time[1], 'LIMIT', 0, 1000))
for i = 3, #ARGV, 4 do
  local id = ARGV[i]
  if redis.call('ZADD', written, 'GT', 'CH', ARGV[i + 1], id) == 1 then
    position = position + 1
    redis.call('ZADD', order, position, id)
    redis.call('ZADD', expiry, ARGV[i + 2], id)
    redis.call('HSET', bodies, id, ARGV[i + 3])
    redis.call('HSET', head, 'position', position)
    redis.call('HSETNX', head, 'epoch', ARGV[1])
  end
end
forget(redis.call('ZRANGE', order, 0, -ARGV[2] - 1))
local last = redis.call('ZRANGE', expiry, -1, -1, 'WITHSCORES')[2]
if last then
  for _, key in ipairs(KEYS) do redis.call('EXPIREAT', key, math.ceil(last)) end
end
"""
_READ = """
local ids = redis.call(
  'ZRANGEBYSCORE', KEYS[2], '(' .. ARGV[1], '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[2])
local found = {}
for i = 1, #ids, 2 do
  found[#found + 1] = {tonumber(ids[i + 1]), redis.call('HGET', KEYS[3], ids[i]) or ''}
end
return found
"""


def key(table: Table, part: str) -> str:
    return f"{PREFIX}state:{FORMAT}:{{{table}}}:{part}"


class RedisStateStore:
    """The `StateStore` for processes on several machines."""

    def __init__(self, url: str) -> None:
        self._connection = RedisConnection(url)
        self._next_check = time.monotonic() + CHECK_INTERVAL

    async def write(self, table: Table, entries: Sequence[Entry]) -> None:
        values = [part for e in entries for part in (field_id(e), e.written, e.expires, encode(e))]
        await self._script(_WRITE, table, secrets.token_hex(8), SIZES[table], *values)

    async def heads(self) -> dict[str, Head]:
        if time.monotonic() > self._next_check:
            self._next_check = time.monotonic() + CHECK_INTERVAL
            await self._connection.follow_primary()
        async with self._connection.guard() as redis:
            pipeline = redis.pipeline(transaction=False)
            for table in SIZES:
                pipeline.hmget(key(table, "head"), "epoch", "position")
            found = zip(SIZES, await pipeline.execute(), strict=True)
            # A new primary can lack the old one's last writes, so it counts as a new epoch.
            primary_of = self._connection.primary_of
            return {
                table: Head(epoch.decode() + primary_of(key(table, "head")), int(at))
                for table, (epoch, at) in found
                if epoch
            }

    async def read(self, table: Table, after: int, count: int) -> list[tuple[int, bytes]]:
        return [(at, body) for at, body in await self._script(_READ, table, after, count)]

    async def close(self) -> None:
        await self._connection.close()

    async def _script(self, script: str, table: Table, *values: object) -> Any:
        keys = [key(table, part) for part in ("head", "order", "bodies", "written", "expiry")]
        async with self._connection.guard() as redis:
            return await redis.eval(script, len(keys), *keys, *values)
