// Applications that differ only in their limiter: ours, or rate-limiter-flexible in the same place.

import "reflect-metadata";
import { once } from "node:events";
import type { Server, ServerResponse } from "node:http";
import fastifyRateLimit, { type FastifyRateLimitStoreCtor } from "@fastify/rate-limit";
import { Controller, Get, Module } from "@nestjs/common";
import { APP_GUARD, NestFactory } from "@nestjs/core";
import { ThrottlerGuard, ThrottlerModule, type ThrottlerStorage } from "@nestjs/throttler";
import express, { type RequestHandler } from "express";
import { rateLimit, type Store } from "express-rate-limit";
import Fastify, { type FastifyInstance, type onRequestHookHandler } from "fastify";
import type { RateLimiterRedis } from "rate-limiter-flexible";
import { Limiter, limitRequests, type RedisClient } from "redis-ratelimit-client";
import { ExpressStore } from "redis-ratelimit-client/express";
import { fastifyStore } from "redis-ratelimit-client/fastify";
import { NestStorage } from "redis-ratelimit-client/nest";
import { HOST } from "./servers.js";

export const [LIMIT, WINDOW_MS] = [1e9, 60_000];

type Start = () => Promise<Server>;

/** For each place, how to start it with theirs and with ours. */
export function sites(redis: RedisClient, theirs: RateLimiterRedis): Record<string, [Start, Start]> {
  const options = { redis, timeoutMs: 60_000 };
  const limiter = new Limiter({ ...options, onFailure: "closed" });
  const limit = limitRequests({ limiter, plan: `FIXED ${LIMIT} ${WINDOW_MS}ms` });

  /** It sets the headers that rate-limiter-flexible's manual suggests for an allowed request. */
  function theirLimit(address: string, response: ServerResponse, next: (error?: Error) => void): void {
    theirs.consume(address).then(({ remainingPoints, msBeforeNext }) => {
      response.setHeader("X-RateLimit-Limit", LIMIT);
      response.setHeader("X-RateLimit-Remaining", remainingPoints);
      response.setHeader("X-RateLimit-Reset", Math.ceil((Date.now() + msBeforeNext) / 1000));
      next();
    }, next);
  }

  const theirExpressStore: Store = {
    async increment(key) {
      const { consumedPoints, msBeforeNext } = await theirs.consume(key);
      return { totalHits: consumedPoints, resetTime: new Date(Date.now() + msBeforeNext) };
    },
    decrement: async (key) => void (await theirs.reward(key)),
    resetKey: async (key) => void (await theirs.delete(key)),
  };

  class TheirFastifyStore {
    incr(key: string, callback: (error: Error | null, count?: { current: number; ttl: number }) => void) {
      theirs
        .consume(key)
        .then((hit) => callback(null, { current: hit.consumedPoints, ttl: hit.msBeforeNext }), callback);
    }
    child = () => this;
  }

  const theirNestStorage: ThrottlerStorage = {
    async increment(key) {
      const { consumedPoints, msBeforeNext } = await theirs.consume(key);
      const timeToExpire = Math.ceil(msBeforeNext / 1000);
      return { totalHits: consumedPoints, timeToExpire, isBlocked: false, timeToBlockExpire: 0 };
    },
  };

  const withStore = (store: Store) => onExpress(rateLimit({ store, limit: LIMIT, windowMs: WINDOW_MS }));
  const withHook = (hook: onRequestHookHandler) => onFastify((app) => app.addHook("onRequest", hook));
  const withPlugin = (store: FastifyRateLimitStoreCtor) =>
    onFastify((app) => app.register(fastifyRateLimit, { store, max: LIMIT, timeWindow: WINDOW_MS }));
  return {
    "`limitRequests` in Express": [
      onExpress((request, response, next) => theirLimit(request.ip!, response, next)),
      onExpress(limit),
    ],
    "`limitRequests` in Fastify": [
      withHook((request, reply, done) => theirLimit(request.ip, reply.raw, done)),
      withHook((request, reply, done) => limit(request.raw, reply.raw, done)),
    ],
    "the store for express-rate-limit": [withStore(theirExpressStore), withStore(new ExpressStore(options))],
    "the store for @fastify/rate-limit": [withPlugin(TheirFastifyStore), withPlugin(fastifyStore(options))],
    "the storage for @nestjs/throttler": [
      onNest(theirNestStorage),
      onNest(new NestStorage({ ...options, onFailure: "closed" })),
    ],
  };
}

const onExpress = (limit: RequestHandler) => async () => {
  const server = express()
    .use(limit)
    .get("/", (_, response) => response.send("hello"))
    .listen(0, HOST);
  await once(server, "listening");
  return server;
};

const onFastify = (limit: (app: FastifyInstance) => unknown) => async () => {
  const app = Fastify();
  await limit(app);
  await app.get("/", () => "hello").listen({ host: HOST, port: 0 });
  return app.server;
};

const onNest = (storage: ThrottlerStorage) => async () => {
  @Controller()
  class Hello {
    @Get()
    hello() {
      return "hello";
    }
  }
  @Module({
    imports: [ThrottlerModule.forRoot({ storage, throttlers: [{ limit: LIMIT, ttl: WINDOW_MS }] })],
    controllers: [Hello],
    providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }],
  })
  class App {}
  return (await (await NestFactory.create(App, { logger: false })).listen(0, HOST)) as Server;
};
