import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { promisify } from "node:util";
import { Redis } from "ioredis";
import { createClient, RESP_TYPES } from "redis";
import { Limiter, SetupError, UsageError } from "redis-ratelimit-client";
import { HOST, lossyProxy, Server, ServerWithoutModule, waitUntil } from "./servers.js";
import {
  allowed,
  atOnce,
  connect,
  connectOldest,
  inTurn,
  newKey,
  patientLimiter,
  startAll,
} from "./support.js";

const { server, cluster, kinds } = await startAll();
const TOKENS = "SLIDING 1000 1h OF tokens";

for (const { name, target, client, limiter: newLimiter } of kinds) {
  describe(name, () => {
    test("take counts down, then refuses", async (t) => {
      const [limiter, key] = [await newLimiter(t), newKey()];
      const [first, second, third] = await inTurn(3, () => limiter.take(key, "2/hour"));
      assert.deepEqual(first, {
        allowed: true,
        status: "allowed",
        granted: 1,
        limit: 2,
        remaining: 1,
        waitMs: 0,
        resetMs: 3_600_000,
        plan: "SLIDING 2 1h",
        limits: [{ ...first.limits[0], key, rule: "SLIDING 2 1h", cost: 1, remaining: 1, nextMs: 3_600_000 }],
      });
      assert.deepEqual([second.allowed, third.allowed, third.error], [true, false, undefined]);
      assert.ok(third.waitMs > 3_000_000 && third.waitMs <= 3_600_000);
      assert.equal((await limiter.take(key, "0/hour")).waitMs, Infinity);
    });

    test("keys get the client's keyPrefix, and go straight to their node", async (t) => {
      const limiter = patientLimiter(await client(t, { keyPrefix: "app:" }));
      for (const node of target.nodes) await node.admin.config("RESETSTAT");
      const keys = [...(await inTurn(40, newKey)), "", "añn\0", "a\r\nFLUSHALL\r\n"].map((key) => name + key);
      assert.equal(allowed(await Promise.all(keys.map((key) => limiter.take(key, "5/hour")))), keys.length);
      for (const node of target.nodes) assert.doesNotMatch(await node.admin.info("errorstats"), /MOVED/);
      for (const key of keys) assert.equal(await target.used(`app:${key}`, "5/hour"), 1);
    });

    test("a key that holds something else throws, and never fails open", async (t) => {
      const [limiter, key] = [await newLimiter(t, { onFailure: "open" }), newKey()];
      await limiter.take(newKey(), "5/hour");
      await (await target.owner(key)).admin.lpush(key, "job");
      await assert.rejects(limiter.take(key, "5/hour"), UsageError);
    });

    test("a burst gets exactly the limit", async (t) => {
      const [limiter, key] = [await newLimiter(t, { onFailure: "open" }), newKey()];
      assert.equal(allowed(await atOnce(2000, () => limiter.take(key, "100/hour"))), 100);
    });
  });
}

const newLimiter = kinds[0].limiter;

test("wait returns at the turn, or refuses at once", async (t) => {
  const [limiter, key, start] = [await newLimiter(t), newKey(), performance.now()];
  assert.equal(
    allowed(await atOnce(4, () => limiter.wait(key, "GCRA 10 1s BURST 1", { maxWaitMs: 5000 }))),
    4,
  );
  assert.ok(performance.now() - start >= 290);
  assert.equal(allowed(await inTurn(2, () => limiter.wait(key, "1/hour", { maxWaitMs: 5000 }))), 1);
});

test("an id is charged once, and costs and anchors reach the server", async (t) => {
  const [limiter, key] = [await newLimiter(t), newKey()];
  const options = { id: "job 7", cost: [2, { tokens: 30 }], keepMs: 60_000 };
  assert.equal(allowed(await inTurn(3, () => limiter.take(key, `2/hour, ${TOKENS}`, options))), 3);
  assert.deepEqual([await server.used(key, "2/hour"), await server.used(key, TOKENS)], [2, 30]);

  const anchor = new Date(Date.now() + 86_400_000).toISOString().replace(/\.\d+/, "");
  assert.ok((await limiter.take(newKey(), "FIXED 5 10y", { anchor })).resetMs <= 86_400_000);
});

for (const { name, target } of kinds) {
  test(`${name} charges once when a reply is lost, and needs no receipt for that`, async (t) => {
    const key = newKey();
    const owner = await target.owner(key);
    const proxy = await lossyProxy(t, owner);
    const detour = { [`127.0.0.1:${owner.port}`]: { host: "127.0.0.1", port: proxy.port } };
    const redis = await (target === cluster
      ? connect[name](t, cluster, { natMap: detour, nodeAddressMap: detour })
      : connect[name](t, proxy));
    proxy.loseReply();
    const limiter = patientLimiter(redis);
    const decision = await limiter.take(key, "5/hour");
    assert.equal(decision.status, "failed");
    assert.equal((await limiter.take(key, "5/hour")).remaining, 3);
    assert.equal((await limiter.inspect(key)).receipts, 0);
  });
}

const SETTINGS = [
  ["node-redis", { RESP: 2 }],
  [
    "node-redis",
    { commandOptions: { typeMapping: { [RESP_TYPES.MAP]: Map, [RESP_TYPES.BLOB_STRING]: Buffer } } },
  ],
  ["ioredis", { protocol: 2 }],
  ["ioredis", { replyMapping: "resp3" }],
  ["ioredis", { stringNumbers: true, enableAutoPipelining: true }],
  ["ioredis cluster", { enableAutoPipelining: true, scaleReads: "all" }],
];
for (const [name, settings] of SETTINGS) {
  test(`replies read the same on ${name} with ${JSON.stringify(settings)}`, async (t) => {
    const limiter = patientLimiter(await kinds.find((kind) => kind.name === name).client(t, settings));
    const numbers = { allowed: true, limit: 1000, remaining: 993, waitMs: 0, resetMs: 3_600_000 };
    const times = { periodMs: 3_600_000, nextMs: 3_600_000 };
    for (const verbose of [false, true]) {
      const key = newKey();
      const { limits, ...decision } = await limiter.take(key, TOKENS, { cost: { tokens: 7 }, verbose });
      assert.deepEqual(decision, { ...numbers, status: "allowed", granted: 1, plan: TOKENS });
      assert.deepEqual(limits, [
        {
          ...numbers,
          ...times,
          key,
          rule: TOKENS,
          unit: "tokens",
          cost: 7,
          credit: undefined,
          warned: undefined,
        },
      ]);
      assert.equal((await limiter.take(key, "0/hour", { verbose })).waitMs, Infinity);
    }
  });
}

test("bad arguments throw before anything is sent, so they cannot fail open", async (t) => {
  const [limiter, calls] = [await newLimiter(t, { onFailure: "open" }), await server.calls()];
  const costs = [-1, 1.5, NaN, Infinity, 1e16, "5", null, [], [1], [1, 2], Promise.resolve(1), new Map()];
  for (const cost of [...costs, { tokens: -1 }, { tokens: undefined }, { "a,b": 1 }]) {
    await assert.rejects(limiter.take("k", "1/hour", { cost }), /cost/);
  }
  await assert.rejects(limiter.take("k", "1/hour", 5), /options are an object/);
  for (const key of [undefined, null, 7, ["a", "b"], "k".repeat(70_000)])
    await assert.rejects(limiter.take(key, "1/hour"), /key/);
  for (const id of ["", "é".repeat(65), 7]) await assert.rejects(limiter.take("k", "1/hour", { id }), /id/);
  for (const maxWaitMs of [undefined, -1, NaN, Infinity, "5"]) {
    await assert.rejects(limiter.wait("k", "1/hour", { maxWaitMs }), /maxWaitMs/);
  }
  for (const options of [
    { prefetch: -1 },
    { prefetch: 2.5 },
    { prefetch: 9, cost: 2 },
    { prefetch: 9, id: "a" },
  ]) {
    await assert.rejects(limiter.take("k", "1/hour", options), /prefetch/);
  }
  assert.equal(await server.calls(), calls);
});

test("the largest cost and durations are a verdict, and not an error", async (t) => {
  const options = { cost: 1e15, keepMs: 86_400_000, maxWaitMs: 86_400_000 };
  const { allowed, error } = await (await newLimiter(t)).wait(newKey(), "GCRA 5 1s", options);
  assert.deepEqual([allowed, error], [false, undefined]);
});

test("a limiter needs a client and a choice of how to fail", async (t) => {
  const redis = await kinds[0].client(t);
  assert.throws(() => new Limiter({ redis }), /onFailure is "open" or "closed"/);
  assert.throws(() => new Limiter({ redis, onFailure: "open", timeoutMs: NaN }), /timeoutMs/);
  assert.throws(() => new Limiter({ redis: Promise.resolve(redis), onFailure: "open" }), /createClient/);
});

test("an unknown option throws", async (t) => {
  const [redis, limiter] = [await kinds[0].client(t), await newLimiter(t)];
  assert.throws(() => new Limiter({ redis, onFailure: "open", timeout: 5 }), /unknown option timeout/);
  await assert.rejects(limiter.take("k", "1/hour", { maxWaitMs: 5 }), /unknown option maxWaitMs/);
  await assert.rejects(limiter.charge("k", "1/hour", { costs: 5 }, assert.fail), /unknown option costs/);
  await assert.rejects(limiter.assign("k", "api", "1/hour", { ttl: 5 }), /unknown option ttl/);
});

test("several keys must differ, and can't wait, or smuggle options into RL.CHECK", async (t) => {
  const [limiter, also] = [await newLimiter(t), [["other", "1/hour"]]];
  await assert.rejects(limiter.take("other", "1/day", { also }), /each key once/);
  await assert.rejects(limiter.take("k", "1/day", { also: ["other", "1/hour"] }), /list of/);
  await assert.rejects(limiter.wait("k", "1/day", { also, maxWaitMs: 5 }), /can't wait/);
  await assert.rejects(limiter.take("k", "1/day", { also, anchor: "2026-01-01 REFUND" }), /space/);
  await assert.rejects(limiter.take("k", "1/day", { also: [["other", "missing"]] }), SetupError);
});

test("a server without the module throws", async (t) => {
  const bare = await ServerWithoutModule.start();
  t.after(() => bare.close());
  for (const name of ["node-redis", "ioredis"]) {
    const limiter = patientLimiter(await connect[name](t, bare), { onFailure: "open" });
    await assert.rejects(limiter.take("k", "3/minute"), { name: "SetupError", message: /unknown command/ });
  }
});

const UNCONNECTED = {
  "node-redis": (login) => createClient({ socket: { host: HOST, port: server.port }, ...login }),
  ioredis: (login) => new Redis(server.port, HOST, { lazyConnect: true, ...login }),
};
for (const [name, client] of Object.entries(UNCONNECTED)) {
  test(`on ${name}, a login or an ACL throws until the plan has had a verdict, and is then an outage`, async () => {
    const [username, key] = [newKey(), newKey()];
    const setUser = (...rules) => server.admin.acl("SETUSER", username, ...rules);
    await setUser("on", ">wrong", `~${key}`, "+@all");
    const limiter = patientLimiter(client({ username, password: "secret" }), { onFailure: "open" });
    const take = (plan) => limiter.take(key, plan);
    await inTurn(3, () => assert.rejects(take("9/hour"), { name: "SetupError", message: /WRONGPASS/ }));

    await setUser(">secret");
    await waitUntil(() => take("9/hour").catch(() => false));
    await assert.rejects(limiter.take("forbidden", "9/hour"), UsageError);

    await setUser("-rl.take");
    assert.match((await take("9/hour")).error.message, /NOPERM/);
    await assert.rejects(take("9/day"), SetupError);
  });
}

test("a missing password, or a database that does not exist, throws", async (t) => {
  const locked = await Server.start();
  t.after(() => locked.close());
  await locked.admin.config("SET", "requirepass", "secret");
  const [socket, lazy] = [
    { host: HOST, port: locked.port },
    { host: HOST, port: locked.port, lazyConnect: true },
  ];
  for (const redis of [
    createClient({ socket }),
    createClient({ socket, RESP: 2 }),
    createClient({ socket, password: "secret", database: 99 }),
    new Redis(lazy),
    new Redis({ ...lazy, protocol: 2 }),
    new Redis({ ...lazy, password: "secret", db: 99 }),
  ]) {
    await assert.rejects(patientLimiter(redis, { onFailure: "open" }).take("k", "3/minute"), SetupError);
  }
});

test("a policy that goes missing is an outage", async (t) => {
  const limiter = await newLimiter(t, { onFailure: "open" });
  await server.admin.config("SET", "ratelimit.policies", "brief: 5/hour");
  await limiter.take(newKey(), "brief");
  await server.admin.config("SET", "ratelimit.policies", "");
  const { allowed, status } = await limiter.take(newKey(), "brief");
  assert.deepEqual([allowed, status], [true, "failed"]);
});

test("inspect reads meters, assignments and grants, and a limit shows its credit and warning", async (t) => {
  const [limiter, key] = [await newLimiter(t), newKey()];
  await limiter.assign(key, "api", "FIXED 10 1mo CREDIT WARN 50%", { anchor: "2026-01-20" });
  await limiter.grant(key, "order", 7, { ttlMs: 3_600_000 });
  const [{ credit, warned }] = (await limiter.take(key, "api", { cost: 12, verbose: true })).limits;
  assert.deepEqual([credit, warned], [5, 50]);

  const { ttlMs, meters, assignments, grants } = await limiter.inspect(key);
  assert.deepEqual([ttlMs, meters[0].used, meters[0].shadow], [Infinity, 10, false]);
  assert.deepEqual([assignments[0].name, assignments[0].ttlMs], ["api", Infinity]);
  assert.match(assignments[0].anchor, /^2026-01-20/);
  assert.deepEqual([grants[0].id, grants[0].left, grants[0].ttlMs <= 3_600_000], ["order", 5, true]);
});

for (const [name, connect] of Object.entries(connectOldest)) {
  test(`${name} gives verdicts and mistakes`, async (t) => {
    const limiter = patientLimiter(await connect(t, name.endsWith("cluster") ? cluster : server));
    for (const key of await inTurn(8, newKey))
      assert.equal(allowed(await atOnce(3, () => limiter.take(key, "2/hour"))), 2);
    await assert.rejects(limiter.take("k", "3/minuet"), UsageError);
  });
}

test("a script gets its verdicts, and exits when it closes its clients", async () => {
  const script = `
    import { Cluster, Redis } from "ioredis";
    import { createClient } from "redis";
    import { Limiter } from "redis-ratelimit-client";
    const [server, node] = [${server.port}, ${cluster.port}].map((port) => ({ host: "${HOST}", port }));
    const clients = [() => createClient({ socket: server }).connect(), () => new Redis(server), () => new Cluster([node])];
    for (const client of clients) {
      const redis = await client();
      const limiter = new Limiter({ redis, onFailure: "closed", timeoutMs: 120_000 });
      console.log(await limiter.charge("script", "LEASE 1 1h", {}, ({ decision }) => decision.status));
      await redis.quit();
    }`;
  const { stdout } = await promisify(execFile)("node", ["--input-type=module", "-e", script], {
    timeout: 120_000,
  });
  assert.equal(stdout, "allowed\n".repeat(3));
});

test("the archive has the project's licence", () => {
  const [packed, expected] = ["node_modules/redis-ratelimit-client/LICENSE", "LICENSE.expected"];
  assert.equal(readFileSync(packed, "utf8"), readFileSync(expected, "utf8"));
});
