// What the server decided.

import type { Call } from "./call";
import { plainCount } from "./cost";
import { type Fields, fieldsOf, listOf, numberOf, textOf, timeOf } from "./reply";
import { rulesOf, SEPARATOR } from "./rules";

/** The module's own, or "failed" without a verdict, or "running" for a job that another worker has. */
export type Status =
  | "allowed"
  | "repeated"
  | "shadowed"
  | "limited"
  | "banned"
  | "settled"
  | "extended"
  | "unknown-id"
  | "failed"
  | "running";

interface Verdict {
  /** Whether the work may go ahead. */
  readonly allowed: boolean;
  readonly limit: number;
  readonly remaining: number;
  /** If refused, until the same call passes, or `Infinity`. If allowed, until its turn. */
  readonly waitMs: number;
  /** Until the whole limit is available. */
  readonly resetMs: number;
}

/** One limit of a plan, as the call left it. */
export interface Limit extends Verdict {
  readonly key: string;
  readonly rule: string;
  readonly unit: string | undefined;
  readonly cost: number;
  readonly periodMs: number;
  /** Until `remaining` next rises. */
  readonly nextMs: number;
  /** Under CREDIT, what the key holds in this unit. Only a verbose call learns it. */
  readonly credit: number | undefined;
  /** Under WARN, the percentage of which this call warned, or 0. Only a verbose call learns it. */
  readonly warned: number | undefined;
}

/** The numbers are those of the plan's deciding limit. */
export interface Decision extends Verdict {
  readonly status: Status;
  /** The plain count that was charged. */
  readonly granted: number;
  /** The limits that applied, after assignments and policies, as the module writes them. */
  readonly plan: string;
  /** Every limit of every key. For a `take` on one key it is only the deciding limit, unless that is `verbose`. */
  readonly limits: readonly Limit[];
  /** Why there is no verdict. Then `allowed` follows `onFailure`, and the numbers are 0. */
  readonly error?: Error;
}

/** When to ask again for a place. A lease's own wait is its ttl, but places are usually freed long before. */
export const PLACE_RETRY_MS = 1000;

const NO_LIMITS: readonly Limit[] = Object.freeze([]);

export function isLease(limit: { rule: string }): boolean {
  return limit.rule.startsWith("LEASE ");
}

export function withoutVerdict(allowed: boolean, count: number, error: Error): Decision {
  const numbers = { limit: 0, remaining: 0, waitMs: 0, resetMs: 0, granted: allowed ? count : 0 };
  return { allowed, status: "failed", ...numbers, plan: "", limits: NO_LIMITS, error };
}

/** The same decision, told that much later. */
export function later(decision: Decision, ms: number): Decision {
  const less = (time: number) => Math.max(time - ms, 0);
  const aged = <T extends Verdict>(it: T): T => ({
    ...it,
    waitMs: less(it.waitMs),
    resetMs: less(it.resetMs),
  });
  const limits = decision.limits.map((limit) => ({ ...aged(limit), nextMs: less(limit.nextMs) }));
  return { ...aged(decision), limits };
}

/** One decision for calls on several keys: a refusal, or else a failure, or else the fewest remaining. */
export function combined(decisions: readonly Decision[]): Decision {
  const deciding =
    decisions.find(({ allowed }) => !allowed) ??
    decisions.find(({ error }) => error) ??
    decisions.reduce((best, other) => (other.remaining < best.remaining ? other : best));
  const waitMs = deciding.allowed ? Math.max(...decisions.map(({ waitMs }) => waitMs)) : deciding.waitMs;
  const plan = decisions.flatMap(({ plan }) => plan || []).join(SEPARATOR);
  return { ...deciding, waitMs, plan, limits: decisions.flatMap(({ limits }) => limits) };
}

/** Reads the five integers, which have no names. `count` is the plain cost that was asked. */
export function parsePlain(reply: unknown, count: number): Decision {
  const [limited, limit, remaining, waitMs, resetMs] = reply as unknown[];
  const allowed = !Number(limited);
  return {
    allowed,
    status: allowed ? "allowed" : "limited",
    limit: Number(limit),
    remaining: Number(remaining),
    waitMs: timeOf(waitMs),
    resetMs: Number(resetMs),
    granted: allowed ? count : 0,
    plan: "",
    limits: NO_LIMITS,
  };
}

type BriefReply = unknown[] & { 5: Status; 9: string };

/** Reads a BRIEF reply, which has no names either. */
export function parseBrief(reply: unknown, { targets, cost }: Call): Decision {
  const { allowed, limit, remaining, waitMs, resetMs, granted } = parsePlain(reply, plainCount(cost));
  const { 5: status, 6: nextMs, 7: periodMs, 8: position, 9: plan } = reply as BriefReply;
  const { text: rule, unit } = rulesOf(plan)[Number(position)]!;
  const deciding: Limit = {
    key: targets[0][0],
    rule,
    unit,
    cost: unit ? (cost.get(unit) ?? 0) : plainCount(cost),
    allowed,
    limit,
    remaining,
    waitMs,
    resetMs,
    periodMs: Number(periodMs),
    nextMs: Number(nextMs),
    credit: undefined,
    warned: undefined,
  };
  return { allowed, status, limit, remaining, waitMs, resetMs, granted, plan, limits: [deciding] };
}

/** `prefix` is the client's `keyPrefix`, which is taken off the keys. */
export function parseVerbose(reply: unknown, prefix: string): Decision {
  const fields = fieldsOf(reply);
  const limits = listOf(fields.limits, (entry) => parseLimit(entry, prefix));
  return {
    allowed: !Number(fields.limited),
    status: fields.status as Status,
    limit: Number(fields.limit),
    remaining: Number(fields.remaining),
    waitMs: timeOf(fields.wait_ms),
    resetMs: Number(fields.reset_ms),
    granted: Number(fields.granted),
    plan: limits.map(({ rule }) => rule).join(SEPARATOR),
    limits,
  };
}

function parseLimit(entry: Fields, prefix: string): Limit {
  return {
    key: (entry.key as string).slice(prefix.length),
    rule: entry.rule as string,
    unit: textOf(entry.unit),
    cost: Number(entry.cost),
    allowed: !Number(entry.limited),
    limit: Number(entry.limit),
    remaining: Number(entry.remaining),
    waitMs: timeOf(entry.wait_ms),
    resetMs: Number(entry.reset_ms),
    periodMs: Number(entry.period_ms),
    nextMs: Number(entry.next_ms),
    credit: numberOf(entry.credit),
    warned: numberOf(entry.warned),
  };
}
