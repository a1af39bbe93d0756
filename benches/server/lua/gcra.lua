-- ARGV: burst, count, period in seconds, and "queue" for a leaky bucket.
local burst, interval = tonumber(ARGV[1]), ARGV[3] * 1e6 / ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local level = math.max((tonumber(redis.call('GET', KEYS[1])) or 0) - now, 0)
local room = burst * interval - level - interval
if room < 0 then
  return { 1, burst, 0, math.ceil(-room / 1000), math.ceil(level / 1000) }
end
local reset = math.ceil((level + interval) / 1000)
redis.call('SET', KEYS[1], now + level + interval, 'PX', reset)
return { 0, burst, math.floor(room / interval), ARGV[4] and math.ceil(level / 1000) or 0, reset }
