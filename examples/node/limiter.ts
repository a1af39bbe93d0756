// An Express middleware that applies RL.CHECK to each request.

import { setTimeout as sleep } from "node:timers/promises";
import type { Request, RequestHandler } from "express";

type Verdict = [limited: number, limit: number, remaining: number, waitMs: number, resetMs: number];

export interface Options {
  /** A node-redis client. */
  redis: { sendCommand(words: string[]): Promise<unknown> };
  /** A policy's name, or a rule such as "GCRA 10 1s". */
  rule: string;
  key: (request: Request) => string;
  /** Without a verdict in time, "open" serves the request and "closed" answers 503. */
  onFailure: "open" | "closed";
  timeoutMs: number;
}

export function rateLimit({ redis, rule, key, onFailure, timeoutMs }: Options): RequestHandler {
  return async (request, response, next) => {
    // Outside the `try`, so that a request which breaks `key` cannot make us fail open.
    const call = ["RL.CHECK", key(request), rule, "1"];
    let verdict: Verdict;
    try {
      verdict = (await within(timeoutMs, redis.sendCommand(call))) as Verdict;
    } catch (error) {
      console.error(`no rate limit verdict: ${String(error)}`);
      if (onFailure === "open") next();
      else response.sendStatus(503);
      return;
    }

    const [limited, limit, remaining, waitMs, resetMs] = verdict;
    response.set({
      "X-RateLimit-Limit": limit,
      "X-RateLimit-Remaining": remaining,
      "X-RateLimit-Reset": Math.ceil(resetMs / 1000),
    });
    if (limited) {
      // At -1, no wait will help.
      if (waitMs >= 0) response.set({ "Retry-After": Math.ceil(waitMs / 1000) });
      response.sendStatus(429);
      return;
    }
    if (waitMs > 0) await sleep(waitMs); // A LEAKY rule gives each request its turn.
    next();
  };
}

/** By default, node-redis's own timeout covers the wait to send a call, but not its reply. */
function within<T>(ms: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no reply in ${ms} ms`)), ms);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
