// A middleware's keys. Each has its own, so that two never share a meter, and a caller can't name any other.

import type { IncomingMessage } from "node:http";
import type { Target } from "../call";
import { text } from "../check";
import { nameOf } from "../plan";

export const DEFAULT_PREFIX = "ratelimit:";

export interface Caller {
  key: string;
  plan: string;
  name: string | undefined;
}

export function targetOf({ key, plan, name }: Caller, prefix: string, isPreflight: boolean): Target {
  const ownName = nameOf(text("plan", plan));
  const scope = name ?? ownName ?? plan.trim();
  const start = isPreflight
    ? `${prefix || DEFAULT_PREFIX}${scope}/preflight:`
    : prefix && `${prefix}${scope}:`;
  return [start + text("key", key), name && name !== ownName ? `${name}: ${plan}` : plan];
}

/** A browser sends these by itself, before the request that it means. */
export function isPreflight(request: IncomingMessage): boolean {
  if (request.method !== "OPTIONS") return false;
  return "origin" in request.headers && "access-control-request-method" in request.headers;
}
