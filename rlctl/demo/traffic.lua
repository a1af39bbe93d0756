-- A fifth of a second of made-up calls, under the policies beside this file.

local time = redis.call("TIME")
local now = time[1] + time[2] / 1e6
math.randomseed(time[1] % 100000 * 1000 + math.floor(time[2] / 1000))

local function call(key, plan, calls, cost)
  for _ = 1, math.floor(calls + math.random()) do
    redis.call("RL.TAKE", key, plan, "COST", cost or 1)
  end
end

local tide = 1 + 0.6 * math.sin(now / 7)
for _ = 1, 12 * tide do
  call("user:" .. math.random(200), "free", 1)
end
call("org:acme", "pro", 5.2 * tide)
call("org:globex", "pro", 3 * tide)
call("org:initech", "pro", 1, 7)
call("org:hooli", "pro", now % 30 < 5 and 22 or 0.5)
call("user:crawler", "free", now % 20 < 9 and 4 or 1.2)
call("user:cron", "free", now % 15 < 1 and 6 or 0)
call("login:203.0.113." .. math.floor(now / 40) % 250, "login", 0.2)
