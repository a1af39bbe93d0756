// The table of cases that the Python package passes too.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { addressKey, headers, limitRequests } from "redis-ratelimit-client";
import { get, newKey, patientLimiter, serve, startAll } from "./support.js";

const cases = JSON.parse(readFileSync("cases.json", "utf8"));
const { kinds } = await startAll();
const ERRORS = { usage: "UsageError", setup: "SetupError" };

const camel = (name) => name.replace(/_(\w)/g, (_, letter) => letter.toUpperCase());

function each(section, check) {
  describe(section, () => cases[section].forEach((entry) => test(entry.about, (t) => check(entry, t))));
}

each("addresses", ({ address, ipv6_prefix, key }) => {
  if (key === null) assert.throws(() => addressKey(address, ipv6_prefix), TypeError);
  else assert.equal(addressKey(address, ipv6_prefix), key);
});

each("keys", async ({ options, preflight, key, plan }, t) => {
  const limiter = await kinds[0].limiter(t);
  const take = t.mock.method(limiter, "take");
  const limit = limitRequests({ limiter, key: () => "K", ...options });
  const url = await serve(t, (request, response) => limit(request, response, () => response.end()));
  const asksFirst = { method: "OPTIONS", headers: { Origin: url, "Access-Control-Request-Method": "PUT" } };
  await get(url, preflight ? asksFirst : {});
  assert.deepEqual(take.mock.calls[0].arguments.slice(0, 2), [key, plan]);
});

/** No one server gives every reply in the table, so the limiter's connection is made to. */
async function takeHearing(t, call) {
  const redis = await kinds[2].client(t);
  const duplicate = redis.duplicate.bind(redis);
  redis.duplicate = (options) => Object.assign(duplicate(options), { call });
  return patientLimiter(redis, { onFailure: "open" }).take("key", "1/hour");
}

each("errors", async ({ reply, kind }, t) => {
  const taken = takeHearing(t, () => Promise.reject(Object.assign(new Error(reply), { name: "ReplyError" })));
  if (kind === "outage") assert.equal((await taken).error.message, reply);
  else await assert.rejects(taken, { name: ERRORS[kind], message: reply });
});

each("headers", async ({ decisions, style, headers: expected }, t) => {
  const limitOf = ({ limited, wait_ms = 0, unit, ...fields }) => ({
    ...{ cost: 1, resetMs: 0, nextMs: 0, allowed: !limited, waitMs: wait_ms < 0 ? Infinity : wait_ms },
    unit: unit ?? undefined,
    ...Object.fromEntries(Object.entries(fields).map(([name, value]) => [camel(name), value])),
  });
  const told = decisions.map(({ brief, status, limits }) =>
    brief
      ? takeHearing(t, async () => brief)
      : { status, plan: limits.map(({ rule }) => rule).join(", "), limits: limits.map(limitOf) },
  );
  assert.deepEqual(headers(await Promise.all(told), style), expected);
});

function run(limiter, prefix, { call, key, plan, cost, id, also, name, amount, count, ms }) {
  const given = { cost, id, also: also?.map(([key, plan]) => [prefix + key, plan]) };
  const options = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  const rest = {
    take_up_to: [plan, count],
    ban: [ms],
    assign: [name, plan, { ttlMs: ms }],
    unassign: [name],
    grant: [id, amount],
    revoke: [id],
  }[call] ?? [plan, options];
  return limiter[camel(call)](prefix + key, ...rest);
}

for (const { name, limiter: newLimiter } of kinds) {
  describe(name, () =>
    each("scripts", async ({ steps }, t) => {
      const [limiter, prefix] = [await newLimiter(t, { onFailure: "open", cacheRefusalsMs: 0 }), newKey()];
      for (const { gives, raises, ...step } of steps) {
        const [result, message] = [run(limiter, prefix, step), JSON.stringify(step)];
        if (raises) {
          await assert.rejects(result, { name: ERRORS[raises] }, message);
          continue;
        }
        const value = await result;
        if (gives && typeof gives === "object") {
          for (const field in gives)
            assert.equal(value[camel(field)], gives[field], `${field} of ${message}`);
        } else if (gives !== undefined) {
          assert.equal(value, gives, message);
        }
      }
    }),
  );
}
