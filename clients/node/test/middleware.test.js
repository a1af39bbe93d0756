import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { test } from "node:test";
import express from "express";
import {
  addressKey,
  cancel,
  clientAddress,
  decisionsOf,
  headers,
  limitRequests,
  settle,
} from "redis-ratelimit-client";
import { HOST, waitUntil } from "./servers.js";
import { atOnce, gate, get, inTurn, newKey, serve, startAll, status } from "./support.js";

const { server, kinds } = await startAll();
const newLimiter = kinds[0].limiter;
const LEASE = "LEASE 5 1h";

const hello = (_, response) => response.send("hello");
const site = (t, ...handlers) => serve(t, express().set("env", "test").use(handlers));

for (const { name, target, limiter: newLimiter } of kinds) {
  test(`on ${name}, a crowd gets exactly the limit`, async (t) => {
    const [limiter, key] = [await newLimiter(t, { onFailure: "open" }), newKey()];
    const url = await site(t, limitRequests({ limiter, plan: "10/hour", key: () => key }), hello);
    const statuses = await atOnce(100, () => status(url));
    assert.deepEqual(statuses.sort(), [...Array(10).fill(200), ...Array(90).fill(429)]);
  });

  test(`on ${name}, a request that one key refuses costs the others nothing`, async (t) => {
    const [limiter, prefix] = [await newLimiter(t), newKey()];
    const also = [
      { plan: "org: 1/hour", key: () => "{b}" },
      { plan: "0/hour", key: () => null },
    ];
    const url = await site(
      t,
      limitRequests({ limiter, prefix, plan: "user: 9/hour", key: () => "{a}", also }),
      hello,
    );
    assert.deepEqual(await inTurn(3, () => status(url)), [200, 429, 429]);
    assert.equal(await target.used(`${prefix}user:{a}`, "9/hour"), 1);
  });

  test(`on ${name}, a stalled Redis serves if open and gives 503 if closed`, async (t) => {
    const key = newKey();
    for (const [onFailure, expected] of [
      ["open", 200],
      ["closed", 503],
    ]) {
      const limiter = await newLimiter(t, { onFailure, timeoutMs: 100 });
      const url = await site(t, limitRequests({ limiter, plan: "0/hour", key: () => key }), hello);
      const response = await (await target.owner(key)).whileStalled(() => get(url));
      assert.deepEqual([response.status, response.headers.ratelimit], [expected, undefined]);
    }
  });
}

test("it limits by address on a bare Node server, and warns once that it ignores X-Forwarded-For", async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  const limit = limitRequests({ limiter: await newLimiter(t), plan: "1/hour" });
  const url = await serve(t, (request, response) => limit(request, response, () => response.end("hello")));
  const [first, second] = await inTurn(2, (index) =>
    get(url, { headers: { "X-Forwarded-For": `192.0.2.${index}` } }),
  );
  assert.deepEqual([first.body, first.headers.ratelimit], ["hello", '"1-in-3600s";r=0;t=3600;a=0;w=3600']);
  assert.deepEqual([second.status, second.body], [429, "Too Many Requests"]);
  assert.ok(second.headers["retry-after"] > 3000);
  assert.equal(await server.used(`ratelimit:1/hour:${HOST}`, "1/hour"), 1);
  assert.equal(warn.mock.callCount(), 1);
});

test("behind a trusted proxy it counts the caller, and does not warn", async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  const limit = limitRequests({ limiter: await newLimiter(t), plan: "1/hour", name: newKey() });
  const url = await serve(t, express().set("trust proxy", "loopback").use(limit, hello));
  const from = async (address) => (await get(url, { headers: { "X-Forwarded-For": address } })).status;
  const statuses = [await from("192.0.2.1"), await from("192.0.2.2"), await from("64:ff9b::192.0.2.1")];
  assert.deepEqual([statuses, warn.mock.callCount()], [[200, 200, 429], 0]);
});

test("the site's pages do not use up the login's limit", async (t) => {
  const [limiter, prefix] = [await newLimiter(t), newKey()];
  const app = express().use(limitRequests({ limiter, prefix, plan: "100/hour" }));
  app.use("/login", limitRequests({ limiter, prefix, plan: "5/hour" })).use(hello);
  const url = await serve(t, app);
  await inTurn(5, () => status(url));
  assert.deepEqual(await inTurn(6, () => status(`${url}/login`)), [200, 200, 200, 200, 200, 429]);
});

test("a caller can't name the application's keys, and with a bare key that is an error", async (t) => {
  const [limiter, list] = [await newLimiter(t, { onFailure: "open" }), newKey()];
  await server.admin.lpush(list, "job");
  for (const [options, expected] of [
    [{}, [200, 429]],
    [{ prefix: "" }, [500, 500]],
  ]) {
    const url = await site(t, limitRequests({ limiter, plan: "1/hour", key: () => list, ...options }), hello);
    assert.deepEqual(await inTurn(2, () => status(url)), expected);
  }
  assert.equal(await server.admin.lpush(list, "another"), 2);
});

test("a request leaves no receipt, so its key goes with its window", async (t) => {
  const [limiter, key] = [await kinds[2].limiter(t), newKey()];
  await get(await site(t, limitRequests({ limiter, plan: "10/second", key: () => key }), hello));
  assert.ok((await server.admin.pttl(`ratelimit:10/second:${key}`)) < 2000);
});

test("a request sends one BRIEF call, and its headers are those of the key's assignment", async (t) => {
  const [limiter, key] = [await newLimiter(t), newKey()];
  const url = await site(t, limitRequests({ limiter, plan: "9/hour", name: "api", key: () => key }), hello);
  await limiter.assign(`ratelimit:api:${key}`, "api", "GCRA 6000 1m BURST 10, FIXED 3 1mo");
  await server.admin.config("SET", "slowlog-log-slower-than", 0);
  t.after(() => server.admin.config("SET", "slowlog-log-slower-than", 10_000));
  await server.admin.slowlog("RESET");
  const { headers } = await get(url);
  const sent = (await server.admin.slowlog("GET")).map((entry) => entry[3]);
  assert.deepEqual(
    sent.filter(([command]) => command.startsWith("RL.")),
    [["RL.TAKE", `ratelimit:api:${key}`, "api: 9/hour", "BRIEF"]],
  );
  assert.equal(headers["ratelimit-policy"], '"6000-in-60s";q=6000;w=60, "3-in-1mo";q=3;w=2592000');
  assert.match(headers.ratelimit, /^"3-in-1mo";r=2;t=\d+;a=2;/);
});

test("an assignment reaches a named middleware, even one that adds a lease", async (t) => {
  const [limiter, key] = [await newLimiter(t), newKey()];
  const url = await site(t, limitRequests({ limiter, plan: "0/hour", name: "api", key: () => key }), hello);
  assert.equal(await status(url), 429);
  await limiter.assign(`ratelimit:api:${key}`, "api", `2/hour, ${LEASE}`);
  assert.deepEqual(await inTurn(3, () => status(url)), [200, 200, 429]);
});

test("one key's lease does not keep giving receipts to the others", async (t) => {
  const [limiter, name] = [await newLimiter(t), newKey()];
  const url = await site(t, limitRequests({ limiter, plan: "9/hour", name, key: ({ path }) => path }), hello);
  await limiter.assign(`ratelimit:${name}:/leased`, name, LEASE);
  for (const path of ["/leased", "/first", "/leased", "/second"]) assert.equal(await status(url + path), 200);
  assert.equal((await limiter.inspect(`ratelimit:${name}:/second`)).receipts, 0);
});

test("the handler can settle, in the window that the anchor places", async (t) => {
  const [limiter, key] = [await newLimiter(t), newKey()];
  const anchor = () => new Date(Date.now() + 86_400_000).toISOString().replace(/\.\d+/, "");
  const options = { limiter, plan: "FIXED 99 10y OF tokens", cost: { tokens: 50 }, key: () => key, anchor };
  const bill = async (_, response) => response.json(await settle(response, { tokens: 9 }));
  const [settled] = JSON.parse(
    (await get(await site(t, limitRequests({ ...options, settles: true }), bill))).body,
  );
  assert.deepEqual([settled.remaining, settled.resetMs <= 86_400_000], [90, true]);
  assert.match((await get(await site(t, limitRequests(options), bill))).body, /settles: true/);
});

test("the handler settles every stacked middleware that charged", async (t) => {
  const [limiter, plan, keys] = [await newLimiter(t), "99/hour", [newKey(), newKey()]];
  const stack = [...keys, null].map((key) =>
    limitRequests({ limiter, plan, prefix: "", cost: 50, key: () => key, settles: true }),
  );
  await get(await site(t, ...stack, async (_, response) => response.json(await settle(response, 9))));
  assert.deepEqual(await Promise.all(keys.map((key) => server.used(key, plan))), [9, 9]);
});

test("the handler can cancel", async (t) => {
  const [limiter, plan, key] = [await newLimiter(t), "99/hour OF tokens", newKey()];
  const options = { limiter, plan, prefix: "", cost: { tokens: 50 }, key: () => key };
  const refund = async (_, response) => response.json(await cancel(response).catch(String));
  await get(await site(t, limitRequests({ ...options, settles: true }), refund));
  assert.equal(await server.used(key, plan), 0);
  assert.match((await get(await site(t, limitRequests(options), refund))).body, /settles: true/);
});

test("an assignment comes before the tier, and a cached refusal does not outlast the tier", async (t) => {
  const limiter = await newLimiter(t, { cacheRefusalsMs: 3_600_000 });
  const [prefix, key, plan] = [newKey(), ({ path }) => path, ({ query }) => query.tier];
  await server.admin.config("SET", "ratelimit.policies", "pro: 2/hour");
  t.after(() => server.admin.config("SET", "ratelimit.policies", ""));
  await limiter.assign(`${prefix}api:/deal`, "api", "7/hour");
  const url = await site(t, limitRequests({ limiter, prefix, name: "api", key, plan }), hello);
  const quota = async (path) => (await get(url + path)).headers["ratelimit-policy"].match(/q=(\d+)/)[1];
  for (const [tier, limit] of Object.entries({ "free:0/hour": "0", pro: "2", "pro:1/hour": "2" })) {
    assert.deepEqual([await quota(`/deal?tier=${tier}`), await quota(`/other?tier=${tier}`)], ["7", limit]);
  }
});

test("a mistake in the options throws at once", async (t) => {
  const good = { limiter: await newLimiter(t), plan: "1/hour" };
  for (const bad of [
    { keys() {} },
    { name: "a b" },
    { plan: 5 },
    { limiter: {} },
    { also: [{ plan: "a", cost: 2 }] },
  ]) {
    assert.throws(() => limitRequests({ ...good, ...bad }), /TypeError|RangeError/);
  }
});

test("stacked limiters show the tightest, in either order", async (t) => {
  const limiter = await newLimiter(t);
  for (const plans of [
    ["2/hour", "9/day"],
    ["9/day", "2/hour"],
  ]) {
    const stack = plans.map((plan) => limitRequests({ limiter, plan, key: newKey }));
    const response = await get(
      await site(t, ...stack, (_, response) => response.json(decisionsOf(response).length)),
    );
    assert.equal(response.headers.ratelimit, '"2-in-3600s";r=1;t=3600;a=1;w=3600');
    assert.deepEqual([response.headers["ratelimit-policy"].split(", ").length, response.body], [2, "2"]);
  }
});

test("only a null key is unlimited, and a function that fails is an error even when open", async (t) => {
  const limiter = await newLimiter(t, { onFailure: "open" });
  const statusWith = async (options) =>
    status(await site(t, limitRequests({ limiter, plan: "0/hour", ...options }), hello));
  assert.equal(await statusWith({ key: () => null }), 200);
  assert.equal(
    await statusWith({ key: async () => newKey(), plan: async () => "5/hour", cost: async () => 6 }),
    429,
  );
  for (const options of [
    { key() {} },
    { key: () => Promise.reject() },
    { cost: () => NaN },
    { plan() {} },
    { plan: "3/minuet" },
    { plan: "missing" },
  ]) {
    assert.equal(await statusWith(options), 500);
  }
});

test("the lease is held until the response is over, also if the handler throws", async (t) => {
  const [limiter, key] = [await newLimiter(t), newKey()];
  const url = await site(
    t,
    limitRequests({ limiter, plan: LEASE, prefix: "", key: () => key }),
    async (request, response) => {
      if (request.query.fail) throw new Error("mine");
      response.write("held by ");
      response.end(String(await server.used(key, LEASE)));
    },
  );
  assert.equal((await get(url)).body, "held by 1");
  assert.equal(await status(`${url}?fail=1`), 500);
  await waitUntil(async () => (await server.used(key, LEASE)) === 0);
});

/** Serves `handler` under a lease, and has a client leave once that has begun. Returns the places in use. */
async function abandon(t, plan, handler) {
  const [limiter, key, begun, closed] = [await newLimiter(t), newKey(), gate(), gate()];
  const url = await site(t, limitRequests({ limiter, plan, prefix: "", key: () => key }), (_, response) => {
    response.on("close", closed.open);
    begun.open();
    return handler(response);
  });
  const socket = connect(new URL(url).port, HOST).on("error", () => {});
  socket.write("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
  await begun;
  socket.destroy();
  await closed;
  await new Promise(setImmediate);
  return async () => (await limiter.inspect(key))?.leases ?? 0; // This follows any settlement on its connection.
}

test("a handler that runs on after its client has left keeps its place until it ends", async (t) => {
  const finish = gate();
  const places = await abandon(t, LEASE, async (response) => response.send(await finish));
  assert.equal(await places(), 1);
  finish.open("hello");
  await waitUntil(async () => (await places()) === 0);
});

test("a handler that gives up when its client leaves does not keep its place for good", async (t) => {
  const silent = await abandon(t, "LEASE 1 500ms", () => {});
  const stream = await abandon(t, LEASE, (response) => void response.write("data: 1\n\n"));
  await waitUntil(async () => (await silent()) + (await stream()) === 0);
});

test("a request waits for its turn", async (t) => {
  const [limiter, key, start] = [await newLimiter(t), newKey(), performance.now()];
  const url = await site(
    t,
    limitRequests({ limiter, plan: "1/200ms", key: () => key, maxWaitMs: 5000 }),
    hello,
  );
  assert.deepEqual(await atOnce(3, () => status(url)), [200, 200, 200]);
  assert.ok(performance.now() - start >= 390);
});

test("requests whose client leaves during their wait are not run, pipelined ones included", async (t) => {
  const [limiter, key, handler] = [await newLimiter(t), newKey(), t.mock.fn(hello)];
  await limiter.take(key, "GCRA 1 1h");
  const options = { limiter, plan: `GCRA 1 1h, ${LEASE}`, prefix: "", key: () => key, maxWaitMs: 86_400_000 };
  const socket = connect(new URL(await site(t, limitRequests(options), handler)).port, HOST);
  await once(socket, "connect");
  socket.write("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi".repeat(3));
  await waitUntil(async () => (await server.used(key, LEASE)) === 3);
  socket.destroy();
  await waitUntil(async () => (await server.used(key, LEASE)) === 0);
  assert.equal(handler.mock.callCount(), 0);
});

test("the first request in a leaky queue has no receipt, and is still not run if its client leaves", async (t) => {
  const [limiter, key, ran, plan] = [await newLimiter(t), newKey(), [], "LEAKY 3 1 3s"];
  const limit = limitRequests({ limiter, plan, prefix: "", key: () => key });
  const url = await site(t, limit, ({ path }, response) => response.json(ran.push(path)));
  await limiter.take(key, plan);
  const [calls, socket] = [await server.calls(), connect(new URL(url).port, HOST)];
  socket.write("GET /left HTTP/1.1\r\nHost: a\r\n\r\n");
  await waitUntil(async () => (await server.calls()) > calls);
  socket.destroy();
  await get(`${url}/next`);
  assert.deepEqual(ran, ["/next"]);
});

test("headers", async (t) => {
  const limiter = await newLimiter(t);
  const take = (plan, cost) => limiter.take(newKey(), plan, { cost });

  const plan = "GCRA 60 1m BAN 1h, SLIDING 1000 1h OF tokens, LEASE 5 10m, FIXED 1 1d SHADOW";
  assert.deepEqual(
    await limiter.charge(newKey(), plan, { cost: { tokens: 400 } }, ({ decision }) => headers(decision)),
    {
      "RateLimit-Policy":
        '"60-in-60s";q=60;w=60, "1000-tokens-in-3600s";q=1000;w=3600;ratelimit-unit="tokens", "5-at-once";q=5;qu="concurrent-requests"',
      RateLimit: '"1000-tokens-in-3600s";r=600;t=3600;a=600;w=3600',
    },
  );

  const partly = await take("GCRA 10 95s", 4);
  assert.equal(headers(partly).RateLimit, '"10-in-95s";r=6;t=10;a=6;w=10');
  assert.deepEqual(headers(partly, "x-ratelimit"), {
    "X-RateLimit-Limit": "10",
    "X-RateLimit-Remaining": "6",
    "X-RateLimit-Reset": "38",
  });
  for (const [plan, policy] of [
    ["GCRA 6000 1m BURST 10", "q=6000;w=60"],
    ["TOKEN 20 5 15s", "q=5;w=15"],
    ["GCRA unlimited 1s", "q=999999999999999;w=1"],
  ]) {
    assert.ok(headers(await take(plan))["RateLimit-Policy"].endsWith(policy));
  }
  assert.match(headers(await take("FIXED unlimited 100ms"))["RateLimit-Policy"], /;q=999999999999999;w=1$/);
  assert.deepEqual(headers(await take("0/hour")), {
    "RateLimit-Policy": '"0-in-3600s";q=0;w=3600',
    RateLimit: '"0-in-3600s";r=0;a=0',
  });

  const refusals = ["GCRA 1 1h", "GCRA 1 1d", "GCRA 1 2h"].map(async (plan) => {
    const key = newKey();
    await limiter.take(key, plan);
    return limiter.take(key, plan);
  });
  const shown = headers([partly, ...(await Promise.all(refusals))]);
  assert.deepEqual([shown.RateLimit.split(";")[0], shown["Retry-After"] > 80_000], ['"1-in-86400s"', true]);

  assert.deepEqual(headers([{ error: new Error("down"), limits: [] }, await take("FIXED 1 1h SHADOW")]), {});
  assert.ok(headers(await take("FIXED 1 1h OF SHADOW", { SHADOW: 1 })).RateLimit);
  assert.throws(() => headers([], "legacy"), /style/);
});

test("every form of a caller's address gives one key", () => {
  const forms = {
    "192.0.2.7": [
      "192.0.2.7",
      "192.0.2.7:4711",
      " 192.0.2.7\n",
      "::ffff:192.0.2.7",
      "::FFFF:c000:207",
      "[::ffff:192.0.2.7]:80",
    ],
    "2001:db8:0:100::/56": [
      "2001:db8:0:100::1",
      "2001:0DB8:0000:01ff:ffff:ffff:ffff:ffff",
      "[2001:db8:0:100::1]",
      "[2001:db8:0:100::1]:443",
      "2001:db8:0:100::1%eth0",
    ],
    "2001:db8:0:200::/56": ["2001:db8:0:200::"],
    "::/56": ["::1"],
  };
  for (const [key, texts] of Object.entries(forms))
    for (const text of texts) assert.equal(addressKey(text), key);
  assert.equal(addressKey("2001:db8:0:1ff::1", 64), "2001:db8:0:1ff::/64");
  for (const ip of ["", "unknown", "example.com:80", "[::1", "7", "192.0.2.1, 192.0.2.2"]) {
    assert.throws(() => addressKey(ip), /not an IP address/);
    assert.equal(clientAddress({ ip, socket: {} }), "unknown");
  }
});
