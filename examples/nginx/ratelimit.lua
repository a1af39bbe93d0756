-- Rate limiting for nginx's rewrite phase. See site.conf for its use.

local redis = require("nginx.redis") -- OpenResty calls it resty.redis.

local POOL_IDLE_MS = 60000
local BACKLOG = 2 ^ 30 -- The queue for the pool must never be full: a request that it turns away has no verdict.
local LONGEST_QUEUE_MS = 60000
local CATCH_UP_TURNS = 32 -- A turn of the event loop reads 512 sockets, so in a burst a reply can lie unread for many.
local SETTINGS = {
    host = "string",
    port = "number",
    username = "string",
    password = "string",
    database = "number",
    tls_name = "string",
    pool_size = "number",
    timeout_ms = "number",
    on_failure = "string",
    cache_ms = "number",
}

-- The first 12 bytes of the IPv6 addresses that stand for an IPv4 one: mapped (::ffff:0:0/96) and NAT64 (64:ff9b::/96).
local HOLDS_IPV4 = { [("\0"):rep(10) .. "\xff\xff"] = true, ["\0\x64\xff\x9b" .. ("\0"):rep(8)] = true }

-- How Redis's errors start when it can't serve, and when it is not set up. Any other error is about the call.
local OUTAGE = { "LOADING", "BUSY", "OOM", "READONLY", "MASTERDOWN", "MISCONF", "NOREPLICAS", "ERR max number" }
local SETUP = {
    "NOAUTH", "WRONGPASS", "DENIED", "ERR AUTH", "ERR DB index", "NOPERM .* to run the",
    "ERR unknown command", "ERR [^']*unknown policy '",
}

local refusals = ngx.shared.ratelimit_refusals

local Limiter = {}
Limiter.__index = Limiter

function Limiter.new(options)
    for name, value in pairs(options) do
        assert(SETTINGS[name], "there is no setting called " .. name)
        assert(type(value) == SETTINGS[name], name .. " is a " .. SETTINGS[name])
    end
    assert(options.on_failure == "open" or options.on_failure == "closed", "on_failure is 'open' or 'closed'")
    assert(options.timeout_ms > 0 and options.cache_ms >= 0, "timeout_ms is above 0, and cache_ms is 0 or more")
    assert(options.password or not options.username, "a username needs a password")
    assert((options.pool_size or 1) >= 1, "pool_size is 1 or more")
    -- Pools go by name. In the default one, other Lua code would leave connections to other databases.
    options.pool = { pool = "ratelimit " .. tostring(options), pool_size = options.pool_size or 64, backlog = BACKLOG }
    options.replies = 0 -- how many this worker has had
    options.proof = "worked since " .. ngx.now() .. " " -- A reload keeps the dictionary, but may change the settings.
    return setmetatable(options, Limiter)
end

-- Counts a reply, and passes it on.
function Limiter:heard(reply, err)
    if reply ~= nil then -- An error from Redis is false.
        self.replies = self.replies + 1
    end
    return reply, err
end

-- Makes `client` ready for commands. Like the client's own methods, it gives a reason if it fails.
function Limiter:connect(client)
    local ok, err = client:connect(self.host, self.port, self.pool)
    if not ok or client:get_reused_times() > 0 then
        return ok, err
    end
    if self.tls_name then -- Debian's version of the client has no TLS option, but its socket has.
        ok, err = self:heard(client._sock:sslhandshake(false, self.tls_name, true))
    end
    if ok and self.password then
        ok, err = self:heard(client:auth(self.username or "default", self.password))
    end
    if ok and self.database then
        ok, err = self:heard(client:select(self.database))
    end
    return ok, err
end

-- Whether any worker has had a verdict on the policy.
function Limiter:has_worked(policy)
    return refusals:get(self.proof .. policy)
end

function Limiter:check(key, policy)
    local client = redis:new()
    client:set_timeout(self.timeout_ms + LONGEST_QUEUE_MS)
    local reply, err = self:connect(client)
    if reply then
        reply, err = self:heard(client["RL.CHECK"](client, key, policy, 1))
    end
    if not reply then
        client:close()
        return reply, err
    end
    -- This key may owe its verdict to an assignment, so try the policy on one that no caller has.
    if not self:has_worked(policy) and self:heard(client["RL.CHECK"](client, policy .. ":", policy, 1, "PEEK")) then
        refusals:set(self.proof .. policy, true)
    end
    client:set_keepalive(POOL_IDLE_MS)
    return { limited = reply[1] == 1, limit = reply[2], remaining = reply[3], wait_ms = reply[4], reset_ms = reply[5] }
end

-- Returns once Redis has answered none of this worker's requests for the timeout.
function Limiter:await_silence()
    local replies
    repeat
        replies = self.replies
        ngx.sleep(self.timeout_ms / 1000)
        for _ = 1, CATCH_UP_TURNS do
            if self.replies ~= replies then
                break
            end
            ngx.sleep(0.001)
        end
    until self.replies == replies
    return nil, "timeout"
end

-- The verdict of Redis. Or false and its error, or nil and the reason that it did not reply.
--
-- A socket's timeout also counts the queue for the pool, and the time that a busy worker takes to read a reply.
-- So a burst, which is when a limit matters, would make it fail open. Here only silence is a failure.
function Limiter:ask(key, policy)
    local call, watch = ngx.thread.spawn(self.check, self, key, policy), ngx.thread.spawn(self.await_silence, self)
    local has_run, verdict, err = ngx.thread.wait(call, watch)
    ngx.thread.kill(call) -- This closes its connection, so a late reply cannot reach the next request.
    ngx.thread.kill(watch)
    assert(has_run, verdict)
    return verdict, err
end

-- The same call cannot pass before wait_ms is over, so until then there is no need to ask.
function Limiter:remember(key, refusal)
    local keep_ms = refusal.wait_ms < 0 and self.cache_ms or math.min(refusal.wait_ms, self.cache_ms)
    if keep_ms > 0 then -- To the dictionary, 0 means for ever.
        local entry = ("%.3f %d %d %d"):format(ngx.now(), refusal.limit, refusal.wait_ms, refusal.reset_ms)
        refusals:set(key, entry, keep_ms / 1000)
    end
end

local function recall(key)
    local entry = refusals:get(key)
    if not entry then
        return nil
    end
    local since, limit, wait_ms, reset_ms = entry:match("(%S+) (%S+) (%S+) (%S+)")
    local age_ms = math.max(ngx.now() - since, 0) * 1000
    wait_ms = wait_ms == "-1" and -1 or math.max(wait_ms - age_ms, 1)
    reset_ms = math.max(reset_ms - age_ms, 0)
    return { limited = true, limit = limit, remaining = 0, wait_ms = wait_ms, reset_ms = reset_ms }
end

local function is_among(patterns, err)
    for _, pattern in ipairs(patterns) do
        if err:find("^" .. pattern) then
            return true
        end
    end
    return false
end

-- A caller can cause an error about the call, so that is never an outage. A bad setup is one only if it once worked.
function Limiter:is_outage(err, policy)
    return is_among(OUTAGE, err) or is_among(SETUP, err) and self:has_worked(policy)
end

local function set_header(name, number)
    ngx.header[name] = ("%d"):format(number) -- Left to itself, Lua writes a large number as 1e+15.
end

-- Takes one unit from `key` under `policy`, and ends the request if it is refused.
function Limiter:enforce(key, policy)
    local verdict, err = recall(key)
    if not verdict then
        verdict, err = self:ask(key, policy)
        if verdict and verdict.limited then
            self:remember(key, verdict)
        end
    end
    if not verdict then
        ngx.log(ngx.ERR, "no rate limit verdict: ", err)
        if verdict == false and not self:is_outage(err, policy) then
            return ngx.exit(ngx.HTTP_INTERNAL_SERVER_ERROR)
        elseif self.on_failure == "closed" then
            return ngx.exit(ngx.HTTP_SERVICE_UNAVAILABLE)
        end
        return
    end

    set_header("X-RateLimit-Limit", verdict.limit)
    set_header("X-RateLimit-Remaining", verdict.remaining)
    set_header("X-RateLimit-Reset", math.ceil(verdict.reset_ms / 1000))
    if verdict.limited then
        if verdict.wait_ms >= 0 then -- At -1, no wait will help.
            set_header("Retry-After", math.ceil(verdict.wait_ms / 1000))
        end
        return ngx.exit(ngx.HTTP_TOO_MANY_REQUESTS)
    end
    if verdict.wait_ms > 0 then -- A LEAKY rule gives each request its turn.
        ngx.sleep(verdict.wait_ms / 1000)
    end
end

-- Enforces `policy` on the key `policy:id`, once for each request. Without an id, the request gets a 400.
function Limiter:limit(policy, id)
    -- An internal redirect runs this phase again. It clears ngx.ctx, but keeps variables.
    local applied, mark = ngx.var.ratelimit_applied, "<" .. policy .. ">"
    if ngx.is_subrequest or applied:find(mark, 1, true) then
        return
    end
    ngx.var.ratelimit_applied = applied .. mark

    if type(id) ~= "string" or id == "" then
        ngx.log(ngx.WARN, "no single id for the rate limit ", policy)
        return ngx.exit(ngx.HTTP_BAD_REQUEST)
    end
    return self:enforce(policy .. ":" .. id, policy)
end

-- The caller's IPv4 address, or the /56 network of an IPv6 one, since its owner holds all of that.
function Limiter.address()
    local bytes = ngx.var.binary_remote_addr
    if #bytes ~= 16 then
        return ngx.var.remote_addr
    elseif HOLDS_IPV4[bytes:sub(1, 12)] then
        return ("%d.%d.%d.%d"):format(bytes:byte(13, 16))
    end
    local a, b, c, d, e, f, g = bytes:byte(1, 7)
    local groups = { a * 256 + b, c * 256 + d, e * 256 + f, g * 256 }
    while groups[#groups] == 0 do
        groups[#groups] = nil
    end
    return ("%x:"):rep(#groups):sub(1, -2):format(unpack(groups)) .. "::/56"
end

-- The account that a query argument names, so that "ann", "Ann" and "ann " are one.
-- It is nil if the argument is missing or repeated, since applications differ on which copy counts.
function Limiter.account(argument)
    local name = ngx.req.get_uri_args(0)[argument] -- 0 reads them all, not just the first 100.
    if type(name) ~= "string" then
        return nil
    end
    return name:lower():gsub("^%s+", ""):match("^.*%S")
end

return Limiter
