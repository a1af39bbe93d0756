// Compiled and never run: the package's types must fit those of each client and framework.

import fastifyRateLimit from "@fastify/rate-limit";
import { ThrottlerModule } from "@nestjs/throttler";
import express, { type Request } from "express";
import { rateLimit } from "express-rate-limit";
import Fastify from "fastify";
import { Cluster, Redis } from "ioredis";
import { createClient, createCluster, createSentinel } from "redis";
import { Limiter, limitRequests, setPolicies } from "redis-ratelimit-client";
import { ExpressStore } from "redis-ratelimit-client/express";
import { fastifyStore } from "redis-ratelimit-client/fastify";
import { NestStorage } from "redis-ratelimit-client/nest";

for (const redis of [
  createClient(),
  createCluster({ rootNodes: [] }),
  createSentinel({ name: "main", sentinelRootNodes: [] }),
  new Redis(),
  new Cluster([]),
]) {
  const limiter = new Limiter({ redis, onFailure: "open" });
  (await limiter.charge("k", "pro", { cost: [2, { tokens: 5 }] }, () => "text")) satisfies string;
  (await limiter.take("k", "pro", { also: [["org", "pro"]] })).granted satisfies number;
  (await limiter.inspect("k"))?.grants[0]?.left satisfies number | undefined;
  (await setPolicies(redis, "")) satisfies string;
  express().use(limitRequests({ limiter, plan: "pro", key: (request: Request) => request.path }));
  express().get("/", limitRequests({ limiter, plan: "pro" }), (request, response) =>
    response.send(request.path),
  );
  express().use(rateLimit({ store: new ExpressStore({ redis }) }));
  await Fastify().register(fastifyRateLimit, { store: fastifyStore({ redis }) });
  ThrottlerModule.forRoot({ throttlers: [], storage: new NestStorage({ redis, onFailure: "open" }) });

  // @ts-expect-error: how to fail must be chosen.
  new Limiter({ redis });
}
