// Decisions a second and server CPU, beside rate-limiter-flexible: `make bench-node`.

import assert from "node:assert/strict";
import { Redis } from "ioredis";
import { RateLimiterRedis, RateLimiterRes } from "rate-limiter-flexible";
import { createClient } from "redis";
import { Limiter, type RedisClient, type TakeOptions } from "redis-ratelimit-client";
import { HOST, Server } from "./servers.js";

const [ROUNDS, ROUND_MS, CALLERS] = [15, 200, 50];
const WORKLOADS = {
  plain: { limit: 1e9, keys: 1000 },
  flood: { limit: 100, keys: 1 },
  "hot key": { limit: 1e9, keys: 1 },
};

type Decide = (key: string) => Promise<unknown>;

const server = await Server.start();

/** The first is the baseline. */
function contenders(redis: RedisClient, workload: string, limit: number): Record<string, Decide> {
  const theirs = (options = {}): Decide => {
    const useRedisPackage = !(redis instanceof Redis);
    const limiter = new RateLimiterRedis({
      storeClient: redis,
      useRedisPackage,
      points: limit,
      duration: 60,
      ...options,
    });
    return (key) => limiter.consume(key).catch((refusal) => assert.ok(refusal instanceof RateLimiterRes));
  };
  const ours = (options: TakeOptions = {}): Decide => {
    const limiter = new Limiter({ redis, onFailure: "closed", timeoutMs: 60_000, onError: assert.ifError });
    const plan = `FIXED ${limit} 1m`;
    return (key) => limiter.take(key, plan, options);
  };
  const [baseline, take] = [{ "rate-limiter-flexible": theirs() }, { "`take`": ours() }];
  if (workload === "plain")
    return { ...baseline, ...take, "`take`, `verbose: false`": ours({ verbose: false }) };
  if (workload === "hot key") {
    const prefetches = [100, 1000].map(
      (prefetch) => [`\`take\`, \`prefetch: ${prefetch}\``, ours({ prefetch })] as const,
    );
    return { ...baseline, ...take, ...Object.fromEntries(prefetches) };
  }
  return {
    ...baseline,
    "the same, `inMemoryBlockOnConsumed`": theirs({ inMemoryBlockOnConsumed: limit }),
    ...take,
  };
}

async function serverCpu(): Promise<number> {
  return (await server.stat("cpu", /used_cpu_sys:(\S+)/)) + (await server.stat("cpu", /used_cpu_user:(\S+)/));
}

async function measure(decide: Decide, keys: string[]): Promise<{ rate: number; cpu: number }> {
  const [cpu, start] = [await serverCpu(), performance.now()];
  let count = 0;
  const caller = async () => {
    while (performance.now() < start + ROUND_MS) await decide(keys[count++ % keys.length]);
  };
  await Promise.all(Array.from({ length: CALLERS }, caller));
  const rate = (count * 1000) / (performance.now() - start);
  return { rate, cpu: (((await serverCpu()) - cpu) * 1e6) / count };
}

const median = (values: number[]) => values.sort((a, b) => a - b)[values.length >> 1];

const nodeRedis = await createClient({ socket: { host: HOST, port: server.port } }).connect();
const ioredis = new Redis(server.port, HOST);

console.log("| client | workload | caller | decisions a second | times the baseline | server µs each |");
console.log("|---|---|---|--:|--:|--:|");
for (const [client, redis] of Object.entries({ "node-redis": nodeRedis, ioredis })) {
  for (const [workload, { limit, keys }] of Object.entries(WORKLOADS)) {
    const rows = Object.entries(contenders(redis, workload, limit)).map(([name, decide], row) => ({
      name,
      decide,
      keys: Array.from({ length: keys }, (_, index) => `${row}:${index}`),
      rounds: [] as { rate: number; cpu: number }[],
    }));
    await server.admin.flushall();
    for (let round = 0; round < ROUNDS; round++) {
      for (const { decide, keys, rounds } of rows) rounds.push(await measure(decide, keys));
    }
    for (const { name, rounds } of rows) {
      const rate = Math.round(median(rounds.map(({ rate }) => rate))).toLocaleString("en");
      const ratio = median(rounds.map(({ rate }, round) => rate / rows[0].rounds[round].rate)).toFixed(2);
      const cpu = median(rounds.map(({ cpu }) => cpu)).toFixed(2);
      console.log(`| ${client} | ${workload} | ${name} | ${rate} | ${ratio} | ${cpu} |`);
    }
  }
}

nodeRedis.destroy();
ioredis.disconnect();
await server.close();
