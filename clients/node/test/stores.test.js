// Each store beside its framework's usual Redis store: the same requests must get the same answers.

import "reflect-metadata";
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import fastifyRateLimit from "@fastify/rate-limit";
import { ThrottlerStorageRedisService } from "@nest-lab/throttler-storage-redis";
import { Controller, Get, Module } from "@nestjs/common";
import { APP_GUARD, NestFactory } from "@nestjs/core";
import { ThrottlerGuard, ThrottlerModule } from "@nestjs/throttler";
import express from "express";
import { rateLimit } from "express-rate-limit";
import { slowDown } from "express-slow-down";
import Fastify from "fastify";
import fastifyRateLimit9 from "fastify-rate-limit9";
import Fastify4 from "fastify4";
import { RedisStore } from "rate-limit-redis";
import { ExpressStore } from "redis-ratelimit-client/express";
import { fastifyStore } from "redis-ratelimit-client/fastify";
import { NestStorage } from "redis-ratelimit-client/nest";
import { HOST, ServerWithoutModule, waitUntil } from "./servers.js";
import { atOnce, connect, get, inTurn, newKey, PATIENT, serve, startAll, status } from "./support.js";

const { server, kinds } = await startAll();
const HOUR = 3_600_000;
const fromQuery = (request) => Number(request.query.limit);

// Each starts an application for one caller, `key`. With `ours`, it uses our store. With `usual`, that ioredis.

async function expressSite(t, { ours, usual, key = newKey() }, limit, windowMs, settings) {
  const store = ours
    ? new ExpressStore(ours)
    : new RedisStore({ sendCommand: (...words) => usual.call(...words) });
  const logger = { error() {}, warn() {} };
  const limiter = rateLimit({ store, limit, windowMs, keyGenerator: () => key, logger, ...settings });
  const app = express().set("env", "test");
  app.get("/reset", async (_, response) => response.json(await limiter.resetKey(key)));
  app.get("/hits", async (_, response) => response.json((await limiter.getKey(key))?.totalHits || 0));
  return serve(
    t,
    app.use(limiter, (request, response) => response.sendStatus(Number(request.query.status ?? 200))),
  );
}

async function fastifySite(t, { ours, usual, key = newKey() }, max, timeWindow, settings) {
  const app = Fastify({ forceCloseConnections: true });
  const store = ours ? { store: fastifyStore(ours) } : { redis: usual };
  await app.register(fastifyRateLimit, { ...store, max, timeWindow, keyGenerator: () => key, ...settings });
  app.get("/", () => "hello");
  for (const path of ["/a", "/b"]) app.get(path, { config: { rateLimit: { max: 1 } } }, () => "hello");
  const check = app.createRateLimit();
  for (const [path, options] of Object.entries({
    "/peek": { increment: false },
    "/refund": { refund: true },
  })) {
    app.get(path, { config: { rateLimit: false } }, async (request) => {
      const { remaining, isExceeded } = await check(request, options);
      return { remaining, isExceeded };
    });
  }
  t.after(() => app.close());
  return app.listen({ host: HOST, port: 0 });
}

async function fastify9Site(t, { ours, usual, key = newKey() }, max, timeWindow, settings) {
  const app = Fastify4({ forceCloseConnections: true });
  const store = ours ? { store: fastifyStore(ours) } : { redis: usual };
  await app.register(fastifyRateLimit9, { ...store, max, timeWindow, keyGenerator: () => key, ...settings });
  app.get("/", () => "hello");
  app.get("/a", { config: { rateLimit: { max: 1, timeWindow: "2 hours" } } }, () => "hello");
  t.after(() => app.close());
  return app.listen({ host: HOST, port: 0 });
}

async function nestSite(t, { ours, usual, key = newKey() }, limit, ttl, settings) {
  class Hello {
    hello() {
      return "hello";
    }
  }
  Get()(Hello.prototype, "hello", Object.getOwnPropertyDescriptor(Hello.prototype, "hello"));
  Controller()(Hello);
  const storage = ours
    ? new NestStorage({ onFailure: "closed", onError() {}, ...ours })
    : new ThrottlerStorageRedisService(usual);
  const ofContext =
    typeof limit === "function" ? (context) => limit(context.switchToHttp().getRequest()) : limit;
  const throttlers = [{ limit: ofContext, ttl, ...settings }];
  class App {}
  Module({
    imports: [ThrottlerModule.forRoot({ storage, throttlers, getTracker: () => key })],
    controllers: [Hello],
    providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }],
  })(App);
  const app = await NestFactory.create(App, { logger: false, forceCloseConnections: true });
  t.after(() => app.close());
  await app.listen(0, HOST);
  return app.getUrl();
}

const SITES = { express: expressSite, fastify: fastifySite, nest: nestSite };

/** Asserts that both stores give the `expected` statuses, and the same balances and bodies. */
async function compare(t, site, settings, paths, expected, kind = kinds[0]) {
  const stores = [
    { ours: { redis: await kind.client(t, { keyPrefix: "app:" }), ...PATIENT } },
    { usual: await kinds[2].client(t) },
  ];
  const [ours, usual] = await inTurn(2, async (index) => {
    const url = await site(t, stores[index], ...settings);
    return inTurn(paths.length, async (index) => {
      const { status, headers, body } = await get(url + paths[index]);
      const retryInHours = headers["retry-after"] && Math.round(headers["retry-after"] / 3600);
      return [status, headers["x-ratelimit-remaining"], retryInHours, status === 200 && body];
    });
  });
  assert.deepEqual(ours, usual);
  assert.deepEqual(
    ours.map(([status]) => status),
    expected,
  );
}

const times = (count, path = "/") => Array(count).fill(path);

for (const [framework, site] of Object.entries(SITES)) {
  const failingOpen = (t, ours, limit) =>
    framework === "nest"
      ? site(t, { ours: { ...ours, onFailure: "open" } }, limit, HOUR)
      : site(
          t,
          { ours },
          limit,
          HOUR,
          framework === "express" ? { passOnStoreError: true } : { skipOnError: true },
        );

  describe(framework, () => {
    for (const kind of kinds) {
      test(`a number, on ${kind.name}`, (t) =>
        compare(t, site, [2, HOUR], times(4), [200, 200, 429, 429], kind));
    }
    test("a limit of 0", (t) => compare(t, site, [0, HOUR], times(2), [429, 429]));
    test("a function", (t) => compare(t, site, [fromQuery, HOUR], times(3, "/?limit=2"), [200, 200, 429]));
    test("a function that gives 0", (t) =>
      compare(t, site, [fromQuery, HOUR], times(2, "/?limit=0"), [429, 429]));
    test("a function that gives a fraction", (t) =>
      compare(t, site, [() => 1.5, HOUR], times(2), [200, 429]));
    test("a function that gives a huge limit", (t) =>
      compare(t, site, [() => 2 ** 53, HOUR], times(2), [200, 200]));

    test("a function that raises the limit after refusals", (t) => {
      const paths = [...times(3, "/?limit=1"), ...times(2, "/?limit=4")];
      return compare(t, site, [fromQuery, HOUR], paths, [
        200,
        429,
        429,
        framework === "nest" ? 429 : 200,
        429,
      ]);
    });

    test("a function that lowers the limit", (t) => {
      return compare(
        t,
        site,
        [fromQuery, HOUR],
        [...times(3, "/?limit=9"), "/?limit=2"],
        [200, 200, 200, 429],
      );
    });

    test("a crowd at two processes gets exactly the limit, and its refusals show in RL.TOP", async (t) => {
      await server.admin.config("RESETSTAT");
      const [key, prefix] = [newKey(), `${newKey()}:`];
      const urls = await inTurn(2, async () =>
        site(t, { ours: { redis: await kinds[2].client(t), prefix, ...PATIENT }, key }, 10, HOUR),
      );
      const statuses = await atOnce(60, (index) => status(urls[index % 2]));
      assert.deepEqual(statuses.sort(), [...times(10, 200), ...times(50, 429)]);
      assert.ok(JSON.stringify(await server.admin.call("RL.TOP", 100)).includes(prefix));
    });

    test("a caller who waits for Retry-After is served", async (t) => {
      const url = await site(t, { ours: { redis: await kinds[0].client(t), ...PATIENT } }, 1, 700);
      let response;
      await waitUntil(async () => (response = await get(url)).status === 429);
      await sleep(response.headers["retry-after"] * 1000 + 5);
      assert.equal(await status(url), 200);
    });

    test("a mistake lets no request through, even when told to fail open", async (t) => {
      t.mock.method(console, "error", () => {});
      const bare = await ServerWithoutModule.start();
      t.after(() => bare.close());
      const url = await failingOpen(t, { redis: await connect.ioredis(t, bare), ...PATIENT }, 5);
      assert.equal(await status(url), framework === "nest" ? 500 : 429);
    });

    for (const outage of ["whileStopped", "whileStalled"]) {
      test(`${outage}, it gives 500 unless told to fail open`, async (t) => {
        const ours = { redis: await kinds[2].client(t), timeoutMs: 100 };
        const closed = await site(t, { ours }, 0, HOUR);
        const open = await failingOpen(t, ours, 0);
        assert.deepEqual(
          await server[outage](async () => [await status(closed), await status(open)]),
          [500, 200],
        );
        await waitUntil(async () => (await status(open)) === 429);
      });
    }
  });
}

describe("express options", () => {
  test("skipFailedRequests does not refund a 429 that was never charged", (t) => {
    const paths = [...times(3, "/?status=404"), ...times(8)];
    const expected = [...times(3, 404), 200, 200, ...times(6, 429)];
    return compare(t, expressSite, [2, HOUR, { skipFailedRequests: true }], paths, expected);
  });

  test("skipSuccessfulRequests counts only failures", (t) => {
    const paths = [...times(3), ...times(3, "/?status=401"), "/"];
    return compare(
      t,
      expressSite,
      [2, HOUR, { skipSuccessfulRequests: true }],
      paths,
      [200, 200, 200, 401, 401, 429, 429],
    );
  });

  test("express-slow-down sees every hit", async (t) => {
    const store = new ExpressStore({ redis: await kinds[0].client(t), prefix: newKey(), ...PATIENT });
    const slow = slowDown({ store, windowMs: HOUR, delayAfter: 2, delayMs: (used) => used });
    const url = await serve(
      t,
      express().use(slow, (request, response) => response.json(request.slowDown.delay)),
    );
    assert.deepEqual(await inTurn(4, async () => (await get(url)).body), ["0", "0", "3", "4"]);
  });

  test("the site's pages do not use up the login's limit", async (t) => {
    const [redis, key, error] = [await kinds[0].client(t), newKey(), t.mock.method(console, "error")];
    const limited = (limit) =>
      rateLimit({
        store: new ExpressStore({ redis, ...PATIENT }),
        limit,
        windowMs: HOUR,
        keyGenerator: () => key,
      });
    const app = express().use(limited(100)).use("/login", limited(2));
    const url = await serve(
      t,
      app.use((_, response) => response.end()),
    );
    await inTurn(5, () => status(url));
    assert.deepEqual(await inTurn(3, () => status(`${url}/login`)), [200, 200, 429]);
    assert.equal(error.mock.callCount(), 0);
  });

  test("numbers from the environment", (t) =>
    compare(t, expressSite, ["1", String(HOUR)], times(2), [200, 429]));

  for (const kind of kinds) {
    test(`getKey and resetKey, on ${kind.name}`, (t) => {
      const paths = ["/hits", "/", "/", "/hits", "/", "/reset", "/hits", "/"];
      return compare(t, expressSite, [2, HOUR], paths, [200, 200, 200, 200, 429, 200, 200, 200], kind);
    });
  }

  test("RL.BAN holds when every hit is counted", async (t) => {
    const key = newKey();
    const url = await expressSite(
      t,
      { ours: { redis: await kinds[0].client(t), prefix: "mine:", ...PATIENT }, key },
      () => 5,
      HOUR,
    );
    await server.admin.call("RL.BAN", `mine:${key}`, "1d");
    assert.equal(await status(url), 429);
  });
});

describe("fastify options", () => {
  test("routes with their own limits count apart", (t) =>
    compare(t, fastifySite, [2, HOUR], ["/a", "/a", "/b", "/", "/b"], [200, 429, 200, 200, 429]));

  test("hooks with their own limits count apart", async (t) => {
    const [app, key] = [Fastify(), newKey()];
    const store = fastifyStore({ redis: await kinds[0].client(t), ...PATIENT });
    await app.register(fastifyRateLimit, { store, global: false, timeWindow: HOUR, keyGenerator: () => key });
    app.get("/", { preHandler: app.rateLimit({ max: 100 }) }, () => "hello");
    app.get("/login", { preHandler: app.rateLimit({ max: 2 }) }, () => "hello");
    await inTurn(5, () => app.inject("/"));
    assert.deepEqual(await inTurn(3, async () => (await app.inject("/login")).statusCode), [200, 200, 429]);
  });

  test("ban", (t) => compare(t, fastifySite, [1, HOUR, { ban: 2 }], times(5), [200, 429, 429, 403, 403]));

  test("exponentialBackoff, with ban", (t) =>
    compare(
      t,
      fastifySite,
      [1, HOUR, { exponentialBackoff: true, ban: 2 }],
      times(5),
      [200, 429, 429, 403, 403],
    ));

  test("continueExceeding starts the window again at each refusal", async (t) => {
    const [redis, key] = [await kinds[0].client(t), newKey()];
    const url = await fastifySite(t, { ours: { redis, ...PATIENT }, key }, 1, HOUR, {
      continueExceeding: true,
    });
    for (const expected of [200, 429, 429]) {
      await sleep(100);
      const start = performance.now();
      assert.equal(await status(url), expected);
      const [, , , waitMs] = await server.admin.call("RL.TAKE", `ratelimit:${key}`, "FIXED 1 1h", "PEEK");
      assert.ok(waitMs + (performance.now() - start) >= HOUR - 2, `${waitMs} ms are left`);
    }
  });

  test("a peek takes nothing, and refunding a refused hit makes no room", (t) => {
    const paths = ["/peek", "/", "/peek", "/", "/peek", "/", "/refund", "/", "/refund", "/refund", "/", "/"];
    return compare(t, fastifySite, [2, HOUR], paths, [...times(5, 200), 429, 200, 429, 200, 200, 200, 429]);
  });
});

describe("@fastify/rate-limit 9", () => {
  test("a number, and a route's own", (t) =>
    compare(t, fastify9Site, [2, HOUR], [...times(3), "/a", "/a"], [200, 200, 429, 200, 429]));
  test("a function", (t) =>
    compare(t, fastify9Site, [fromQuery, HOUR], times(3, "/?limit=2"), [200, 200, 429]));
  test("a max that equals the window", (t) => compare(t, fastify9Site, [HOUR, HOUR], times(2), [200, 200]));
  test("ban", (t) => compare(t, fastify9Site, [1, HOUR, { ban: 1 }], times(3), [200, 429, 403]));
});

describe("nest options", () => {
  test("blockDuration", (t) =>
    compare(t, nestSite, [1, HOUR, { blockDuration: 5 * HOUR }], times(3), [200, 429, 429]));

  test("onFailure is required", async (t) => {
    const redis = await kinds[0].client(t);
    assert.throws(() => new NestStorage({ redis }), /onFailure/);
  });
});
