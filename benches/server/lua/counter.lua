-- ARGV: limit, period in seconds.
local limit, period = tonumber(ARGV[1]), ARGV[2] * 1000
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local window, left = math.floor(now / period), period - now % period
local current, previous = 0, 0
local stored = redis.call('GET', KEYS[1])
if stored then
  local written, newer, older = struct.unpack('ddd', stored)
  if written == window then
    current, previous = newer, older
  elseif written == window - 1 then
    previous = newer
  end
end
local used = current + math.ceil(previous * left / period)
if used >= limit then
  local wait = current < limit and left - (limit - 1 - current) * period / previous
    or left + period - (limit - 1) * period / current
  return { 1, limit, 0, math.ceil(wait), current > 0 and left + period or left }
end
redis.call('SET', KEYS[1], struct.pack('ddd', window, current + 1, previous), 'PX', left + period)
return { 0, limit, limit - used - 1, 0, left + period }
