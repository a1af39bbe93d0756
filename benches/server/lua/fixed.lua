-- ARGV: limit, period in seconds.
local limit = tonumber(ARGV[1])
local used = redis.call('INCR', KEYS[1])
if used == 1 then
  redis.call('EXPIRE', KEYS[1], ARGV[2])
end
local reset = redis.call('PTTL', KEYS[1])
if used > limit then
  return { 1, limit, 0, reset, reset }
end
return { 0, limit, limit - used, 0, reset }
