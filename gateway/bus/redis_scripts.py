"""The steps that Redis has to take atomically, in Lua."""

from gateway.bus.transport import LEFTOVER_SECONDS

PREFIX = "scoregate:"
CLUSTER_PREFIX = "scoregate:{bus}:"
"""A script's keys have to share a slot, so on a cluster the bus's keys all have one hash tag."""

PROBE = "return 1"

# MAXLEN would bound a stream by deleting unread entries, without telling anyone. KEYS[2] counts
# the sender's calls: if it is lower than the sender knows, nothing is stored (resend_buffer.py).
# ARGV[4] is the start of the names of reply streams, which expire.
SEND = f"""
local calls = tonumber(redis.call('GET', KEYS[2]) or 0)
if calls < tonumber(ARGV[3]) then return {{calls}} end
local refused, last = {{}}, {{}}
for i = 3, #KEYS do
  local body, length = ARGV[i + 2], redis.call('XLEN', KEYS[i])
  local size = #body
  if length > 0 then size = size + (redis.call('HGET', KEYS[1], KEYS[i]) or 0) end
  if length >= tonumber(ARGV[1]) or size > tonumber(ARGV[2]) then
    refused[#refused + 1] = i - 3
  else
    last[KEYS[i]] = redis.call('XADD', KEYS[i], '*', 'body', body)
    if string.sub(KEYS[i], 1, #ARGV[4]) == ARGV[4] then
      redis.call('EXPIRE', KEYS[i], {LEFTOVER_SECONDS})
    else
      redis.call('HSET', KEYS[1], KEYS[i], size)
    end
  end
end
redis.call('SET', KEYS[2], calls + 1, 'EX', {LEFTOVER_SECONDS})
local ends = {{}}
for key, id in pairs(last) do ends[#ends + 1] = {{key, id}} end
return {{calls + 1, refused, ends}}
"""
OLDEST = f"""
redis.call('EXPIRE', KEYS[1], {LEFTOVER_SECONDS})
local found = {{tonumber(redis.call('GET', KEYS[1]) or 0)}}
for i = 2, #KEYS do
  local oldest = redis.call('XRANGE', KEYS[i], '-', '+', 'COUNT', 1)[1]
  found[i] = oldest and oldest[1] or ''
end
return found
"""
ACK = """
for i = 2, #KEYS do
  local id, size = ARGV[2 * i - 2], ARGV[2 * i - 1]
  redis.call('XACK', KEYS[i], ARGV[1], id)
  if redis.call('XDEL', KEYS[i], id) == 1 then redis.call('HINCRBY', KEYS[1], KEYS[i], size) end
  if redis.call('XLEN', KEYS[i]) == 0 then redis.call('HDEL', KEYS[1], KEYS[i]) end
end
"""
# A reference starts with its size, so that the index alone gives their sum.
PUT_MEDIA = """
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
BACKLOG = """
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
COUNT = """
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('EXPIRE', KEYS[1], ARGV[1]) end
return count
"""
SET_DEFAULT = "redis.call('SETNX', KEYS[1], ARGV[1]) return redis.call('GET', KEYS[1])"
# A few hundred at a time, since a script stops every other client.
TRIM = """
local since, deleted = (redis.call('TIME')[1] - ARGV[2]) * 1000, 0
while deleted < 200 do
  local oldest = redis.call('XRANGE', KEYS[2], '-', '+', 'COUNT', 1)[1]
  if not oldest then redis.call('HDEL', KEYS[1], KEYS[2]) break end
  local fresh = tonumber(string.match(oldest[1], '^%d+')) >= since
  if fresh and redis.call('XLEN', KEYS[2]) <= tonumber(ARGV[1]) then break end
  redis.call('XDEL', KEYS[2], oldest[1])
  redis.call('HINCRBY', KEYS[1], KEYS[2], 0 - #oldest[2][2])
  deleted = deleted + 1
end
return deleted
"""
# KEYS[1] is the queue, by priority and then by time, and KEYS[2] has each ticket's end of lease.
LEASE_SLOTS = """
local time = redis.call('TIME')
local now, mine, held = time[1] * 1000 + math.floor(time[2] / 1000), {}, {}
for i = 4, #ARGV, 2 do
  mine[ARGV[i]] = true
  redis.call('ZADD', KEYS[1], 'LT', ARGV[i + 1] * 1e13 + now, ARGV[i])
  redis.call('ZADD', KEYS[2], now + ARGV[3], ARGV[i])
end
local leases = redis.call('ZRANGE', KEYS[2], 0, -1, 'WITHSCORES')
for i = 1, #leases, 2 do
  local ticket = leases[i]
  local given_up = not mine[ticket] and string.sub(ticket, 1, #ARGV[1]) == ARGV[1]
  if given_up or tonumber(leases[i + 1]) < now then
    redis.call('ZREM', KEYS[1], ticket)
    redis.call('ZREM', KEYS[2], ticket)
  end
end
for _, ticket in ipairs(redis.call('ZRANGE', KEYS[1], 0, ARGV[2] - 1)) do
  if mine[ticket] then
    redis.call('ZADD', KEYS[1], 0, ticket)
    held[#held + 1] = ticket
  end
end
return held
"""
