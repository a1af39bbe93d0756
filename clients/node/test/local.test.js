// What a process answers without Redis: cached refusals and prefetched units.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { allowed, atOnce, inTurn, newKey, startAll } from "./support.js";

const { server, kinds } = await startAll();
const newLimiter = kinds[0].limiter;

/** Stops the clock that the package reads, and returns a function that moves it. */
function stopClock(t) {
  const real = performance.now;
  let now = performance.now();
  performance.now = () => now;
  t.after(() => (performance.now = real));
  return (ms) => (now += ms);
}

async function callsOf(target, work) {
  const before = await target.calls();
  await work();
  return (await target.calls()) - before;
}

test("a refusal is repeated for a second, with its wait counting down", async (t) => {
  const [limiter, key, pass] = [await newLimiter(t), newKey(), stopClock(t)];
  const [, refusal] = await inTurn(2, () => limiter.take(key, "1/hour"));
  await server.admin.del(key);
  pass(900.5);
  assert.equal(await callsOf(server, () => inTurn(100, () => limiter.take(key, "1/hour"))), 0);
  assert.equal((await limiter.take(key, "1/hour")).waitMs, refusal.waitMs - 900);
  pass(100);
  assert.ok((await limiter.take(key, "1/hour")).allowed);
});

test("a refusal is not kept past its wait", async (t) => {
  const [limiter, key] = [await newLimiter(t, { cacheRefusalsMs: 60_000 }), newKey()];
  const [, refusal] = await atOnce(2, () => limiter.take(key, "1/200ms"));
  await sleep(refusal.waitMs + 2);
  assert.ok((await limiter.take(key, "1/200ms")).allowed);
});

test("a refusal does not answer another cost, plan or id, or outlast a settlement", async (t) => {
  const [limiter, key] = [await newLimiter(t, { cacheRefusalsMs: 60_000 }), newKey()];
  const take = async (options, plan = "10/hour") => (await limiter.take(key, plan, options)).allowed;
  await limiter.charge(key, "10/hour", { cost: 4 }, async ({ settle }) => {
    assert.ok(await take({ cost: 5, id: "job" }));
    assert.equal(await take({ cost: 5 }), false);
    assert.ok(await take({ cost: 5, id: "job" }));
    assert.ok(await take({ cost: 5 }, "10/day"));
    assert.ok(await take({ cost: 0 }));
    assert.equal(await take({ cost: 5 }), false);
    await settle(0);
    assert.ok(await take({ cost: 5 }));
  });
});

test("a lease's refusal is not kept, and nothing is with a time of 0", async (t) => {
  const [one, other, key] = [await newLimiter(t), await newLimiter(t), newKey()];
  const run = (limiter, work) => limiter.charge(key, "LEASE 1 1h", {}, work);
  await run(one, () => assert.rejects(run(other, assert.fail), /rate limit exceeded/));
  assert.equal(await run(other, () => "ran"), "ran");

  const uncached = await newLimiter(t, { cacheRefusalsMs: 0 });
  assert.equal(await callsOf(server, () => inTurn(5, () => uncached.take(key, "0/hour"))), 5);
});

test("refusals are kept for at most 10,000 keys, and long keys stay apart", async (t) => {
  const [limiter, long] = [await newLimiter(t, { cacheRefusalsMs: 600_000 }), "k".repeat(5000)];
  await atOnce(10_001, (index) => limiter.take(`many${index}`, "0/hour"));
  assert.equal(await callsOf(server, () => limiter.take("many10000", "0/hour")), 0);
  assert.equal(await callsOf(server, () => limiter.take("many0", "0/hour")), 1);
  assert.equal(
    await callsOf(server, () => inTurn(6, (index) => limiter.take(long + (index >> 1), "0/hour"))),
    3,
  );
});

for (const { name, target, limiter: newLimiter } of kinds) {
  test(`prefetch on ${name} admits exactly the limit, in few calls`, async (t) => {
    const [limiter, key] = [await newLimiter(t), newKey()];
    stopClock(t);
    const take = () => limiter.take(key, "1000/hour", { prefetch: 100 });
    const calls = await callsOf(target, async () => {
      assert.equal(allowed([...(await inTurn(600, take)), ...(await atOnce(600, take))]), 1000);
    });
    assert.ok(calls <= 20, `${calls} calls`);
  });
}

test("with n limiters, prefetch strays by at most n × (prefetch - 1), and only for a second", async (t) => {
  const [limiters, key, pass] = [await inTurn(3, () => newLimiter(t)), newKey(), stopClock(t)];
  const take = (index) => limiters[index % 3].take(key, "10000/hour", { prefetch: 10 });
  let mostHeld = 0;
  for (let spent = 1; spent <= 138; spent++) {
    assert.ok((await take(spent)).allowed);
    const held = (await server.used(key, "10000/hour")) - spent;
    assert.ok(held >= 0, "a unit is charged before it is spent");
    mostHeld = Math.max(mostHeld, held);
  }
  assert.equal(mostHeld, 27);

  await server.admin.call("RL.BAN", key, "1h");
  assert.equal(allowed(await inTurn(12, take)), 12);
  pass(1001);
  assert.equal(allowed(await inTurn(12, take)), 0);
});

test("a quiet key draws only what it uses, and each plan has its own stock", async (t) => {
  const [limiter, key, pass] = [await newLimiter(t), newKey(), stopClock(t)];
  await inTurn(5, async () => {
    for (const plan of ["100/hour", "100/day"]) await limiter.take(key, plan, { prefetch: 50 });
    pass(1500);
  });
  assert.deepEqual([await server.used(key, "100/hour"), await server.used(key, "100/day")], [5, 5]);
});

test("a draw that fails gives every waiting caller the failure, and stocks nothing", async (t) => {
  const limiter = await newLimiter(t, { onFailure: "open" });
  const take = () => limiter.take("late", "later", { prefetch: 50 });
  await atOnce(100, () => assert.rejects(take(), { name: "SetupError" }));
  await server.admin.config("SET", "ratelimit.policies", "later: 0/hour", "min-replicas-to-write", 1);
  assert.ok((await atOnce(100, take)).every(({ allowed, error }) => allowed && error));
  await server.admin.config("SET", "min-replicas-to-write", 0);
  assert.equal((await take()).allowed, false);
});
