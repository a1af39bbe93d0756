// Requests and decisions a second, beside rate-limiter-flexible: `make bench-node`.
// An argument picks the rows whose client or place matches it.

import assert from "node:assert/strict";
import { once } from "node:events";
import type { Server as HttpServer } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { Redis } from "ioredis";
import { RateLimiterRedis, RateLimiterRes } from "rate-limiter-flexible";
import { createClient } from "redis";
import { Limiter, type RedisClient, type TakeOptions } from "redis-ratelimit-client";
import { LIMIT, sites, WINDOW_MS } from "./bench-sites.js";
import { HOST, Server } from "./servers.js";

const [WARM_UPS, ROUNDS, ROUND_MS, CALLERS] = [8, 31, 100, 50];
const WORKLOADS: Record<string, { limit: number; keys: number; options?: TakeOptions }> = {
  "`take`, on 1,000 keys": { limit: LIMIT, keys: 1000 },
  "the same, with `verbose`": { limit: LIMIT, keys: 1000, options: { verbose: true } },
  "`take`, on one key over its limit": { limit: 100, keys: 1 },
  "`take`, on one key with `prefetch: 100`": { limit: LIMIT, keys: 1, options: { prefetch: 100 } },
};

/** Makes one call, for the caller with that number. */
type Work = (caller: number) => Promise<unknown>;

const wanted = new RegExp(process.argv[2] ?? "");
const server = await Server.start();

function baseline(redis: RedisClient, points: number): RateLimiterRedis {
  const [useRedisPackage, duration] = [!(redis instanceof Redis), WINDOW_MS / 1000];
  const blocking = points < LIMIT && { inMemoryBlockOnConsumed: points }; // Its own cache of refusals.
  return new RateLimiterRedis({ storeClient: redis, useRedisPackage, points, duration, ...blocking });
}

function deciding(redis: RedisClient, { limit, keys, options }: (typeof WORKLOADS)[string]): Work[] {
  const [theirs, plan] = [baseline(redis, limit), `FIXED ${limit} ${WINDOW_MS}ms`];
  const ours = new Limiter({ redis, onFailure: "closed", timeoutMs: 60_000, onError: assert.ifError });
  let count = 0;
  const key = () => String(count++ % keys);
  return [
    () => theirs.consume(key()).catch((refusal) => assert.ok(refusal instanceof RateLimiterRes)),
    () => ours.take(key(), plan, options),
  ];
}

/** Bare sockets, since an HTTP client would cost more than the application. A response comes in one piece. */
function requesting(site: HttpServer): Work {
  const { port } = site.unref().address() as AddressInfo;
  const sockets = Array.from({ length: CALLERS }, () => connect(port, HOST));
  site.keepAliveTimeout = 0;
  return async (caller) => {
    sockets[caller].write("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
    const [response] = (await once(sockets[caller], "data")) as [Buffer];
    assert.match(response.toString("latin1"), /^HTTP\/1.1 200 [^]*ratelimit[^]*hello$/i);
  };
}

/** Of this process and Redis together, in microseconds. */
async function cpuTime(): Promise<number> {
  const info = await server.admin.info("cpu");
  const [sys, user] = [/used_cpu_sys:(\S+)/, /used_cpu_user:(\S+)/].map((field) =>
    Number(field.exec(info)![1]),
  );
  const own = process.cpuUsage();
  return (sys + user) * 1e6 + own.system + own.user;
}

async function measure(work: Work): Promise<{ rate: number; cpu: number }> {
  const [cpu, start] = [await cpuTime(), performance.now()];
  let count = 0;
  const call = async (_: unknown, caller: number) => {
    for (; performance.now() < start + ROUND_MS; count++) await work(caller);
  };
  await Promise.all(Array.from({ length: CALLERS }, call));
  const rate = (count * 1000) / (performance.now() - start);
  return { rate, cpu: ((await cpuTime()) - cpu) / count };
}

async function compare(row: string, contenders: () => Promise<Work[]> | Work[]): Promise<void> {
  if (!wanted.test(row)) return;
  await server.admin.flushall();
  const [theirs, ours] = await contenders();
  const rounds: Record<"theirs" | "ours", { rate: number; cpu: number }>[] = [];
  for (let round = -WARM_UPS; round < ROUNDS; round++) {
    const pair =
      round % 2
        ? { theirs: await measure(theirs), ours: await measure(ours) }
        : { ours: await measure(ours), theirs: await measure(theirs) };
    if (round >= 0) rounds.push(pair);
  }
  const median = (of: (pair: (typeof rounds)[0]) => number) =>
    rounds.map(of).sort((a, b) => a - b)[ROUNDS >> 1];
  const figures = [
    Math.round(median(({ ours }) => ours.rate)).toLocaleString("en"),
    median(({ theirs, ours }) => ours.rate / theirs.rate).toFixed(2),
    median(({ theirs, ours }) => ours.cpu / theirs.cpu).toFixed(2),
  ];
  console.log(`| ${row} | ${figures.join(" | ")} |`);
}

const clients = {
  "node-redis": await createClient({ socket: { host: HOST, port: server.port } }).connect(),
  ioredis: new Redis(server.port, HOST),
};

console.log("| client | place | calls a second | times the baseline's | CPU time, times the baseline's |");
console.log("|---|---|--:|--:|--:|");
for (const [client, redis] of Object.entries(clients)) {
  for (const [place, starts] of Object.entries(sites(redis, baseline(redis, LIMIT)))) {
    await compare(`${client} | ${place}`, () => Promise.all(starts.map((start) => start().then(requesting))));
  }
  for (const [place, workload] of Object.entries(WORKLOADS)) {
    await compare(`${client} | ${place}`, () => deciding(redis, workload));
  }
}

clients["node-redis"].destroy();
clients.ioredis.disconnect();
await server.close();
process.exit();
