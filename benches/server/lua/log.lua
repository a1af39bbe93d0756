-- ARGV: limit, period in seconds.
local limit, period = tonumber(ARGV[1]), ARGV[2] * 1e6
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - period)
local used = redis.call('ZCARD', KEYS[1])
if used >= limit then
  local oldest = redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2]
  return { 1, limit, 0, math.ceil((oldest + period - now) / 1000), redis.call('PTTL', KEYS[1]) }
end
redis.call('ZADD', KEYS[1], now, time[1] .. '.' .. time[2] .. '.' .. used)
redis.call('EXPIRE', KEYS[1], ARGV[2])
return { 0, limit, limit - used - 1, 0, period / 1000 }
