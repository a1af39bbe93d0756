// Work that holds a turn, a lease or a receipt: `charge` and `wait`.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Refused, UsageError } from "redis-ratelimit-client";
import { waitUntil } from "./servers.js";
import { atOnce, gate, inTurn, newKey, startAll } from "./support.js";

const { server, cluster, kinds } = await startAll();
const TOKENS = "SLIDING 1000 1h OF tokens";
const LEASE = "LEASE 1 1h";
const PATIENTLY = { maxWaitMs: 120_000 };

const refusedAs = (status) => (error) => error instanceof Refused && error.decision.status === status;
const waiting = (node) => node.stat("ratelimit", /ratelimit_waiting:(\d+)/);

/** Starts a charge whose work runs until `finish` is called. */
async function hold(limiter, key, plan, options = {}) {
  const [started, finished] = [gate(), gate()];
  const done = limiter.charge(key, plan, options, (charge) => {
    started.open(charge);
    return finished;
  });
  const charge = await Promise.race([started, done]);
  return { charge, finish: () => (finished.open(), done) };
}

for (const { name, target, limiter: newLimiter } of kinds) {
  describe(name, () => {
    test("charge settles the true cost, holds the lease meanwhile, and returns the work's result", async (t) => {
      const [limiter, key, plan] = [await newLimiter(t), newKey(), `${TOKENS}, ${LEASE}`];
      const result = await limiter.charge(
        key,
        plan,
        { cost: { tokens: 800 } },
        async ({ decision, settle }) => {
          assert.deepEqual(
            decision.limits.map(({ unit, remaining }) => [unit, remaining]),
            [
              ["tokens", 200],
              [undefined, 0],
            ],
          );
          await assert.rejects(limiter.charge(key, plan, {}, assert.fail), Refused);
          assert.ok((await settle({ tokens: 150 })).allowed);
          return "done";
        },
      );
      assert.equal(result, "done");
      assert.equal(await target.used(key, TOKENS), 150);
      assert.equal(await limiter.charge(key, plan, {}, () => "again"), "again");
    });

    test("an error in the work frees the lease, and the estimate stands", async (t) => {
      const [limiter, key, plan] = [await newLimiter(t), newKey(), `${TOKENS}, ${LEASE}`];
      const failing = limiter.charge(key, plan, { cost: { tokens: 800 } }, () =>
        Promise.reject(new Error("mine")),
      );
      await assert.rejects(failing, /mine/);
      assert.deepEqual([await target.used(key, LEASE), await target.used(key, TOKENS)], [0, 800]);
    });

    test("an abort during the wait gives back the turn and the lease", async (t) => {
      const [limiter, key, rule] = [await newLimiter(t), newKey(), "GCRA 1 1h"];
      await limiter.take(key, rule);
      const controller = new AbortController();
      const options = { maxWaitMs: 7_200_000, signal: controller.signal };
      const waiting = limiter.charge(key, `${rule}, ${LEASE}`, options, assert.fail);
      await waitUntil(async () => (await target.used(key, LEASE)) === 1);
      controller.abort(new Error("left"));
      await assert.rejects(waiting, /left/);
      assert.equal(await target.used(key, LEASE), 0);
      assert.ok((await limiter.take(key, rule)).waitMs <= 3_600_000);
    });

    test("a crowd waits for a place in order, on one connection, and other calls go on", async (t) => {
      const [limiter, key] = [await newLimiter(t), newKey()];
      const [holder, owner, order] = [await hold(limiter, key, LEASE), await target.owner(key), []];
      const crowd = atOnce(20, (index) =>
        limiter.charge(key, LEASE, PATIENTLY, async () => order.push([index, await target.used(key, LEASE)])),
      );
      await waitUntil(() => waiting(owner));
      assert.ok((await limiter.take(`{${key}}other`, "1/hour")).allowed);
      assert.equal(await waiting(owner), 1);
      await holder.finish();
      await crowd;
      assert.deepEqual(order, await inTurn(20, (index) => [index, 1]));
    });

    test("a charge on several keys is settled on each, and a refusal spends nothing", async (t) => {
      const [limiter, id] = [await newLimiter(t), newKey()];
      const [user, org] = [`{a}${id}`, `{b}${id}`];
      const options = { cost: { tokens: 600 }, also: [[org, `${TOKENS}, ${LEASE}`]] };
      const used = async () => [await target.used(user, "9/hour"), await target.used(org, TOKENS)];
      await limiter.charge(user, "9/hour", options, ({ settle }) => settle({ tokens: 700 }));
      assert.deepEqual(await used(), [1, 700]);
      await assert.rejects(limiter.charge(user, "9/hour", options, assert.fail), refusedAs("limited"));
      assert.deepEqual([...(await used()), await target.used(org, LEASE)], [1, 700, 0]);
    });
  });
}

const newLimiter = kinds[0].limiter;

test("work that outlasts its ttl and its keep holds its place, and is billed", async (t) => {
  const [limiter, key, plan] = [await newLimiter(t), newKey(), `${TOKENS}, LEASE 1 6s`];
  const { charge, finish } = await hold(limiter, key, plan, { keepMs: 6000 });
  await sleep(7000);
  await assert.rejects(limiter.charge(key, plan, {}, assert.fail), refusedAs("limited"));
  assert.deepEqual([charge.isLost, (await charge.settle({ tokens: 70 })).status], [false, "settled"]);
  await finish();
  assert.equal(await server.used(key, TOKENS), 70);
});

test("nothing is renewed after the work", async (t) => {
  const [limiter, key] = [await newLimiter(t), newKey()];
  await limiter.charge(key, "5/hour", { keepMs: 300 }, () => sleep(250));
  await waitUntil(async () => !(await limiter.inspect(key)).receipts);
});

test("a lease or a bill that is lost is reported", async (t) => {
  const [onError, key] = [t.mock.fn(), newKey()];
  const { charge, finish } = await hold(await newLimiter(t, { onError }), key, `${TOKENS}, LEASE 1 300ms`);
  await server.admin.del(key);
  await waitUntil(() => charge.isLost);
  assert.equal((await charge.settle({ tokens: 70 })).status, "unknown-id");
  await finish();
  const [lease, bill] = onError.mock.calls.map((call) => call.arguments[0].message);
  assert.match(lease, new RegExp(`lost the lease.*${charge.id}.*${key}`));
  assert.match(bill, new RegExp(`lost the settlement at tokens=70.*${charge.id}.*${key}`));
});

test("a charge with no estimate is billed when it settles", async (t) => {
  const limiter = await newLimiter(t);
  for (const options of [{}, { cost: 0 }, { cost: [0, { tokens: 0 }] }]) {
    const key = newKey();
    await limiter.charge(key, TOKENS, options, ({ settle }) => settle({ tokens: 70 }));
    assert.equal(await server.used(key, TOKENS), 70);
  }
});

test("a settlement that is rejected throws, and the lease is still freed", async (t) => {
  const [limiter, key, plan] = [await newLimiter(t, { onFailure: "open" }), newKey(), `${TOKENS}, ${LEASE}`];
  for (const [cost, kind] of [
    [{ Tokens: 5 }, UsageError],
    [{ tokens: NaN }, RangeError],
    [undefined, TypeError],
  ]) {
    await assert.rejects(
      limiter.charge(key, plan, {}, ({ settle }) => settle(cost)),
      kind,
    );
    assert.equal(await server.used(key, LEASE), 0);
  }
});

test("settle changes only the units that it names, and cancel gives back all", async (t) => {
  const [limiter, plan] = [await newLimiter(t), `5/hour, ${TOKENS}, ${LEASE}`];
  const usedAfter = (finish, key = newKey()) =>
    limiter.charge(key, plan, { cost: { tokens: 800 } }, async (charge) => {
      assert.ok((await finish(charge)).allowed);
      return Promise.all(plan.split(", ").map((rule) => server.used(key, rule)));
    });
  assert.deepEqual(await usedAfter(({ settle }) => settle(0)), [0, 800, 0]);
  assert.deepEqual(await usedAfter(({ cancel }) => cancel()), [0, 0, 0]);
});

test("a cancelled job is not run again, and one that has ended under a lease can't be cancelled", async (t) => {
  const [limiter, key] = [await newLimiter(t), newKey()];
  await limiter.charge(key, LEASE, { id: "job" }, ({ cancel }) => cancel());
  await assert.rejects(limiter.charge(key, LEASE, { id: "job" }, assert.fail), refusedAs("settled"));
  const ended = await limiter.charge(key, LEASE, {}, (charge) => charge);
  await assert.rejects(ended.cancel(), /too late/);
});

test("the place of a job that throws is free at once", async (t) => {
  const [limiter, key] = [await newLimiter(t), newKey()];
  const fail = () => Promise.reject(new Error("mine"));
  await inTurn(200, (job) => assert.rejects(limiter.charge(key, LEASE, { id: `j${job}` }, fail), /mine/));
});

test("a caller that sits out a ban goes when it is lifted", async (t) => {
  const [limiter, key] = [await newLimiter(t), newKey()];
  await limiter.ban(key, 3_600_000);
  const sleeper = limiter.wait(key, "9/hour", { maxWaitMs: 7_200_000, signal: AbortSignal.timeout(60_000) });
  await limiter.unban(key); // One connection carries both, in this order.
  assert.equal((await sleeper).remaining, 8);
});

test("a settlement keeps the charge's anchor", async (t) => {
  const [limiter, key] = [await newLimiter(t), newKey()];
  const anchor = new Date(Date.now() + 86_400_000).toISOString().replace(/\.\d+/, "");
  const settled = await limiter.charge(key, "FIXED 99 10y OF tokens", { anchor }, ({ settle }) =>
    settle({ tokens: 5 }),
  );
  assert.deepEqual([settled.remaining, settled.resetMs <= 86_400_000], [94, true]);
});

test("a settlement that meets an outage is sent until it arrives, or else reported", async (t) => {
  const [errors, keys] = [[], [newKey(), newKey()]];
  const limiter = await newLimiter(t, { onError: ({ message }) => errors.push(message) });
  const patient = await hold(limiter, keys[0], TOKENS);
  const hasty = await hold(limiter, keys[1], TOKENS, { keepMs: 300 });
  await server.admin.config("SET", "min-replicas-to-write", 1);
  t.after(() => server.admin.config("SET", "min-replicas-to-write", 0));
  for (const { charge, finish } of [patient, hasty]) {
    assert.equal((await charge.settle({ tokens: 70 })).status, "failed");
    await finish();
  }
  await waitUntil(() => errors.some((message) => /lost the settlement.*NOREPLICAS/.test(message)));
  await server.admin.config("SET", "min-replicas-to-write", 0);
  await waitUntil(async () => (await server.used(keys[0], TOKENS)) === 70);
});

test("work that ran during an outage is billed afterwards", async (t) => {
  const [limiter, key] = [await newLimiter(t, { onFailure: "open" }), newKey()];
  await server.admin.config("SET", "min-replicas-to-write", 1);
  const { charge, finish } = await hold(limiter, key, `${TOKENS}, ${LEASE}`, { cost: { tokens: 500 } });
  await server.admin.config("SET", "min-replicas-to-write", 0);
  assert.deepEqual(
    [charge.decision.status, (await charge.settle({ tokens: 70 })).status],
    ["failed", "settled"],
  );
  await finish();
  assert.deepEqual([await server.used(key, TOKENS), await server.used(key, LEASE)], [70, 0]);
});

test("another process can settle a charge by its id", async (t) => {
  const [one, other, key] = [await newLimiter(t), await kinds[2].limiter(t), newKey()];
  const id = await one.charge(key, TOKENS, { cost: { tokens: 500 } }, ({ id }) => id);
  assert.equal((await other.settle(key, TOKENS, { id, cost: { tokens: 70 } })).remaining, 930);
});

test("a job that throws frees its place, and runs when it is delivered again, charged once", async (t) => {
  const [limiter, key, plan] = [await newLimiter(t), newKey(), `5/hour, ${LEASE}`];
  const deliver = (work) => limiter.charge(key, plan, { id: "job 7" }, work);
  await assert.rejects(
    deliver(() => Promise.reject(new Error("mine"))),
    /mine/,
  );
  await waitUntil(async () => (await server.used(key, LEASE)) === 0);
  const seen = await deliver(async ({ decision }) => [decision.status, await server.used(key, LEASE)]);
  assert.deepEqual([...seen, await server.used(key, "5/hour")], ["repeated", 1, 1]);
  await assert.rejects(deliver(assert.fail), refusedAs("settled"));
});

test("a duplicate of a running job is refused, and does not free its place", async (t) => {
  const [one, other, key] = [await newLimiter(t), await kinds[2].limiter(t), newKey()];
  const { finish } = await hold(one, key, LEASE, { id: "job" });
  await assert.rejects(other.charge(key, LEASE, { id: "job" }, assert.fail), refusedAs("running"));
  assert.equal(await server.used(key, LEASE), 1);
  await finish();
  assert.deepEqual(await server.admin.keys(`${key}:*`), []);
});

test("a job whose wait is abandoned can be delivered again", async (t) => {
  const [limiter, key, controller] = [await newLimiter(t), newKey(), new AbortController()];
  const plan = `GCRA 1 1h, ${LEASE}`;
  await limiter.take(key, "GCRA 1 1h");
  const options = { id: "job", maxWaitMs: 7_200_000, signal: controller.signal };
  const abandoned = limiter.charge(key, plan, options, assert.fail);
  await waitUntil(async () => (await server.used(key, LEASE)) === 1);
  controller.abort(new Error("left"));
  await assert.rejects(abandoned, /left/);
  assert.equal((await limiter.take(key, plan, { id: "job" })).status, "repeated");
});

test("a wait for a place ends at maxWaitMs or on an abort, at no cost", async (t) => {
  const [limiter, key, controller] = [await newLimiter(t), newKey(), new AbortController()];
  const plan = `9/hour, ${LEASE}`;
  const { finish } = await hold(limiter, key, plan);
  await assert.rejects(limiter.charge(key, plan, { maxWaitMs: 200 }, assert.fail), refusedAs("limited"));

  const leavers = atOnce(3, () =>
    assert.rejects(
      limiter.charge(key, plan, { ...PATIENTLY, signal: controller.signal }, assert.fail),
      /left/,
    ),
  );
  await waitUntil(() => waiting(server));
  await assert.rejects(limiter.charge(key, plan, { maxWaitMs: 200 }, assert.fail), refusedAs("limited"));
  controller.abort(new Error("left"));
  await leavers;
  await waitUntil(async () => !(await waiting(server)));
  await finish();
  assert.deepEqual([await server.used(key, "9/hour"), await server.used(key, LEASE)], [1, 0]);
});

test("wait stands in line for a place too", async (t) => {
  const [limiter, key] = [await newLimiter(t), newKey()];
  const { finish } = await hold(limiter, key, LEASE);
  const waiter = limiter.wait(key, LEASE, { ...PATIENTLY, id: "job" });
  await waitUntil(() => waiting(server));
  await finish();
  assert.equal((await waiter).status, "allowed");
});

test("at most 64 connections wait for places, and the other callers are served too", async (t) => {
  const [limiter, keys] = [await newLimiter(t), await inTurn(70, newKey)];
  const holders = await Promise.all(keys.map((key) => hold(limiter, key, LEASE)));
  const crowd = Promise.all(keys.map((key) => limiter.charge(key, LEASE, PATIENTLY, () => key)));
  await waitUntil(async () => (await waiting(server)) >= 64);
  assert.equal(await waiting(server), 64);
  await Promise.all(holders.map(({ finish }) => finish()));
  assert.deepEqual(await crowd, keys);
});

test("a caller that is waiting for a place hears of an outage", async (t) => {
  const [holder, key] = [await newLimiter(t), newKey()];
  const { finish } = await hold(holder, key, LEASE);
  const limiter = await newLimiter(t, { timeoutMs: 3000 });
  const waiter = limiter.charge(key, LEASE, { maxWaitMs: 3_600_000 }, assert.fail);
  await waitUntil(() => waiting(server));
  await server.whileStalled(() => assert.rejects(waiter, refusedAs("failed")));
  await finish();
});

test("a take can't hold a lease in an earlier slot", async (t) => {
  const [limiter, id] = [await kinds[1].limiter(t), newKey()];
  await assert.rejects(limiter.take(`{a}${id}`, LEASE, { also: [[`{b}${id}`, "1/hour"]] }), UsageError);
  assert.equal(await cluster.used(`{a}${id}`, LEASE), 0);
});

test("a caller that is asleep in wait does not go during a ban", async (t) => {
  const [limiter, plan] = [await newLimiter(t), "GCRA 1 3s"];
  const sleepInto = async (banMs) => {
    const key = newKey();
    const [, sleeper] = [limiter.take(key, plan), limiter.wait(key, plan, PATIENTLY)];
    const bannedAt = performance.now();
    await limiter.ban(key, banMs); // One connection carries all three, in this order.
    return [(await sleeper).status, performance.now() - bannedAt >= banMs];
  };
  assert.deepEqual(await Promise.all([sleepInto(4000), sleepInto(3_600_000)]), [
    ["allowed", true],
    ["banned", false],
  ]);
});
