-- ARGV: capacity, refill, period in seconds.
local capacity, refill, period = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3] * 1000
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local start, used = now, 0
local stored = redis.call('GET', KEYS[1])
if stored then
  start, used = struct.unpack('dd', stored)
  local refills = math.floor((now - start) / period)
  used = math.max(used - refills * refill, 0)
  start = used > 0 and start + refills * period or now
end
if used >= capacity then
  return { 1, capacity, 0, start + period - now, start + math.ceil(used / refill) * period - now }
end
local reset = start + math.ceil((used + 1) / refill) * period - now
redis.call('SET', KEYS[1], struct.pack('dd', start, used + 1), 'PX', reset)
return { 0, capacity, capacity - used - 1, 0, reset }
