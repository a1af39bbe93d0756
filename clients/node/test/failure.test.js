import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { Limiter, setPolicies } from "redis-ratelimit-client";
import { Sentinel, waitUntil } from "./servers.js";
import {
  allowed,
  atOnce,
  connectSentinel,
  inTurn,
  newKey,
  PATIENT,
  patientLimiter,
  startAll,
} from "./support.js";

const { server, cluster, kinds } = await startAll();
const LEASE = "LEASE 1 1h";

const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const recovery = (limiter, key) => waitUntil(async () => !(await limiter.take(key, "unlimited/hour")).error);
const errors = (decisions) =>
  decisions.filter((decision) => decision.error).map(({ error }) => error.message);

for (const { name, target, client, limiter: newLimiter } of kinds) {
  describe(name, () => {
    for (const outage of ["whileStopped", "whileStalled"]) {
      test(`onFailure decides ${outage}, and verdicts resume afterwards`, async (t) => {
        const [redis, key] = [await client(t), newKey()];
        const limiters = ["open", "closed"].map((onFailure) =>
          patientLimiter(redis, { onFailure, timeoutMs: 200 }),
        );
        const [open, closed] = await (
          await target.owner(key)
        )[outage](() => inTurn(2, (index) => inTurn(5, () => limiters[index].take(key, "1/hour"))));
        assert.deepEqual([allowed(open), allowed(closed), errors([...open, ...closed]).length], [5, 0, 10]);
        for (const limiter of limiters) await recovery(limiter, key);
        await waitUntil(async () => !(await limiters[0].take(key, "0/hour")).allowed);
      });
    }

    test("a burst, and an event loop that is blocked for longer than the timeout, are not failures", async (t) => {
      const [limiter, key] = [await newLimiter(t, { onFailure: "open", timeoutMs: 2000 }), newKey()];
      const burst = atOnce(20_000, () => limiter.take(key, "100/hour"));
      block(2500);
      assert.deepEqual([errors(await burst), allowed(await burst)], [[], 100]);
    });

    test("a lease is freed when a stalled node comes back", async (t) => {
      const [redis, key] = [await client(t), newKey()];
      const [limiter, owner] = [patientLimiter(redis, { timeoutMs: 200 }), await target.owner(key)];
      await recovery(limiter, `{${key}}other`);
      const calls = await owner.calls();
      await owner.whileStalled(() =>
        assert.rejects(limiter.charge(key, LEASE, {}, assert.fail), /no rate limit verdict/),
      );
      await waitUntil(async () => (await owner.calls()) >= calls + 2);
      await waitUntil(async () => (await target.used(key, LEASE)) === 0);
    });

    if (target !== cluster) return;
    test("a stalled node fails only its own keys", async (t) => {
      const limiter = await newLimiter(t, { timeoutMs: 1000 });
      const [lost, served] = ["{b}", "{a}"].map((tag) => tag + newKey());
      assert.notEqual(await cluster.owner(lost), await cluster.owner(served));
      await (
        await cluster.owner(lost)
      ).whileStalled(async () => {
        let failure;
        limiter.take(lost, "1/hour").then((decision) => (failure = decision));
        const others = [];
        await waitUntil(async () => others.push(await limiter.take(served, "unlimited/hour")) && failure);
        others.push(await limiter.take(served, "unlimited/hour"));
        assert.deepEqual([errors([failure]), errors(others)], [["no reply from Redis in 1000 ms"], []]);
      });
    });
  });
}

test("neither calls nor connections pile up behind a stalled server", async (t) => {
  const [limiter, key] = [await kinds[0].limiter(t, { timeoutMs: 200 }), newKey()];
  await recovery(limiter, newKey());
  const connections = () => server.stat("stats", /total_connections_received:(\d+)/);
  const before = await connections();
  await server.whileStalled(() => inTurn(500, () => limiter.take(key, "1000/hour")));
  await recovery(limiter, newKey());
  assert.equal(await server.used(key, "1000/hour"), 1);
  assert.ok((await connections()) - before < 100);
});

test("a process that is never idle still gives up on a stalled server", async (t) => {
  const limiter = await kinds[0].limiter(t, { timeoutMs: 50 });
  await server.whileStalled(async () => {
    let decision;
    limiter.take(newKey(), "1/hour").then((result) => (decision = result));
    while (!decision) await nextTurn();
    assert.match(decision.error.message, /no reply/);
  });
});

test("a limiter recovers even if the application's client has given up", async (t) => {
  const redis = await kinds[2].client(t, { retryStrategy: null });
  const limiter = patientLimiter(redis, { timeoutMs: 200 });
  await server.whileStalled(async () => {
    assert.ok((await limiter.take(newKey(), "1/hour")).error);
    await server.whileStopped(() => {});
  });
  await recovery(limiter, newKey());
});

const OWN_LIMITS = [
  [kinds[0], { commandsQueueMaxLength: 10 }],
  [kinds[0], { commandOptions: { timeout: 100 } }],
  [kinds[2], { commandTimeout: 500 }],
];
for (const [{ name, client }, settings] of OWN_LIMITS) {
  test(`load that exceeds ${name}'s own ${JSON.stringify(settings)} is not a failure`, async (t) => {
    const [limiter, key] = [patientLimiter(await client(t, settings), { onFailure: "open" }), newKey()];
    await nextTurn(); // From here, timers run before the next read.
    const burst = atOnce(300, () => limiter.take(key, "100/hour"));
    block(700);
    assert.deepEqual([errors(await burst), allowed(await burst)], [[], 100]);
  });
}

test("an outage is logged once, and not for each call", async (t) => {
  const log = t.mock.method(console, "error", () => {});
  const limiter = new Limiter({ redis: await kinds[0].client(t), onFailure: "open", ...PATIENT });
  await server.admin.config("SET", "min-replicas-to-write", 1);
  t.after(() => server.admin.config("SET", "min-replicas-to-write", 0));
  assert.equal(allowed(await atOnce(20, () => limiter.take("k", "1/hour"))), 20);
  const lines = log.mock.calls
    .map((call) => call.arguments.join())
    .filter((line) => line.includes("verdict"));
  assert.equal(lines.length, 1);
  assert.match(lines[0], /no rate limit verdict: .*NOREPLICAS/);
});

test("a connection that was closed while idle is no failure", async (t) => {
  const limiter = await kinds[2].limiter(t);
  await limiter.take(newKey(), "1/hour");
  await server.admin.client("KILL", "TYPE", "normal", "SKIPME", "yes");
  await inTurn(2, () => server.admin.ping()); // By now this process has seen it close.
  assert.equal((await limiter.take(newKey(), "1/hour")).status, "allowed");
});

test("under Sentinel, policies reach the replica, and limiters follow a failover from a frozen primary", async (t) => {
  const sentinel = await Sentinel.start();
  const clients = await Promise.all(Object.values(connectSentinel).map((connect) => connect(t, sentinel)));
  t.after(() => sentinel.close());
  const [primary, replica] = sentinel.nodes;
  for (const [index, redis] of clients.entries()) {
    const digest = await setPolicies(redis, `api: ${index + 1000}/hour`, PATIENT);
    assert.ok((await replica.admin.info("ratelimit")).includes(digest));
  }
  const limiters = clients.map((redis) => patientLimiter(redis, { timeoutMs: 500 }));
  for (const limiter of limiters) await recovery(limiter, "key");
  await primary.whileStalled(async () => {
    await sentinel.failOver();
    for (const limiter of limiters)
      await waitUntil(async () => (await limiter.take("key", "api")).limit === 1001);
  });
});

// These come last, since they change which node owns the slots.

test("cluster clients follow a slot while it moves", async (t) => {
  const [to, from] = cluster.nodes;
  const [limiters, key] = [
    await inTurn(2, (index) => kinds[2 * index + 1].limiter(t)),
    `{moving}${newKey()}`,
  ];
  const slot = await from.admin.cluster("KEYSLOT", key);
  const [source, destination] = (await cluster.owner(key)) === from ? [from, to] : [to, from];
  const remaining = () => inTurn(2, async (index) => (await limiters[index].take(key, "9/hour")).remaining);
  await destination.admin.cluster("SETSLOT", slot, "IMPORTING", source.id);
  await source.admin.cluster("SETSLOT", slot, "MIGRATING", destination.id);
  assert.deepEqual(await remaining(), [8, 7]);
  for (const node of [destination, source]) await node.admin.cluster("SETSLOT", slot, "NODE", destination.id);
  assert.deepEqual(await remaining(), [6, 5]);
});

test("cluster clients follow a failover, and the count goes with it", async (t) => {
  const [primary, , replica] = cluster.nodes;
  const limiters = await inTurn(2, (index) => kinds[2 * index + 1].limiter(t));
  const key = `{b}${newKey()}`;
  const takeWithEach = () => inTurn(2, (index) => limiters[index].take(key, "3/hour"));
  assert.equal(allowed(await takeWithEach()), 2);
  await waitUntil(() => replica.isInSync());
  await waitUntil(async () => {
    await replica.admin.cluster("FAILOVER").catch(() => {}); // An error once it is the primary.
    await sleep(500);
    return (await primary.admin.role())[0] === "slave";
  });
  const decisions = await takeWithEach();
  assert.deepEqual([errors(decisions), allowed(decisions)], [[], 1]);
});

test("cluster clients leave a primary that has frozen, once its replica is promoted", async (t) => {
  const [replica, , primary] = cluster.nodes; // The test above swapped them.
  await waitUntil(() => replica.isInSync());
  const limiters = await inTurn(2, (index) => kinds[2 * index + 1].limiter(t, { timeoutMs: 500 }));
  const key = `{b}${newKey()}`;
  for (const limiter of limiters) await recovery(limiter, key);
  await primary.whileStalled(async () => {
    for (const limiter of limiters) assert.ok((await limiter.take(key, "1/hour")).error);
    await replica.admin.cluster("FAILOVER", "TAKEOVER");
    for (const limiter of limiters) await recovery(limiter, key);
  });
});
