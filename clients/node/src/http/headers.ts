// HTTP response headers. The "ietf" style serves readers of both drafts 10 and 12 of
// draft-ietf-httpapi-ratelimit-headers, each of which ignores the other's parameters.

import { inspect } from "node:util";
import { type Decision, isLease, isShadow, type Limit, PLACE_RETRY_MS } from "../decision";

export type Style = "ietf" | "x-ratelimit";

/** A limit, or as much of one as a decision that is not verbose can tell. */
type Shown = Omit<Limit, "key" | "unit" | "credit" | "warned"> & { unit?: string };

/** The most that a structured field can hold, and one less than `unlimited`. */
const MAX_FIELD_INTEGER = 1e15 - 1;

/**
 * Describes the tightest limit of the decisions, with Retry-After if waiting will help.
 * Shadow limits are left out, as far as the decisions were verbose.
 */
export function headers(
  decisions: Decision | readonly Decision[],
  style: Style = "ietf",
): Record<string, string> {
  checkStyle(style);
  const limits = [decisions].flat().flatMap(enforced);
  if (!limits.length) return {};

  const tightest = limits.reduce((best, limit) => (isTighter(limit, best) ? limit : best));
  const fields: Record<string, string> =
    style === "ietf"
      ? { "RateLimit-Policy": policies(limits), RateLimit: balance(tightest) }
      : {
          "X-RateLimit-Limit": String(tightest.limit),
          "X-RateLimit-Remaining": String(tightest.remaining),
          "X-RateLimit-Reset": String(seconds(tightest.resetMs)),
        };
  if (!tightest.allowed && tightest.waitMs < Infinity)
    fields["Retry-After"] = String(seconds(tightest.waitMs));
  return fields;
}

export function checkStyle(style: Style): void {
  if (style !== "ietf" && style !== "x-ratelimit") {
    throw new TypeError(`style is "ietf" or "x-ratelimit", not ${inspect(style)}`);
  }
}

export function seconds(ms: number): number {
  return Math.ceil(ms / 1000);
}

function enforced(decision: Decision): Shown[] {
  if (decision.error) return [];
  if (!decision.limits.length)
    return [{ ...decision, rule: "", cost: 1, periodMs: 0, nextMs: decision.resetMs }];
  const limits = decision.limits.filter((limit) => !isShadow(limit));
  return decision.status === "banned" ? limits : limits.map(withPlacesSoonFree);
}

function withPlacesSoonFree(limit: Limit): Shown {
  const isFull = isLease(limit) && !limit.allowed && limit.waitMs < Infinity;
  return isFull ? { ...limit, waitMs: PLACE_RETRY_MS, resetMs: PLACE_RETRY_MS } : limit;
}

/** The longest refusal comes first, then the limit with room for the fewest more such calls. */
function isTighter(one: Shown, other: Shown): boolean {
  if (one.allowed !== other.allowed) return other.allowed;
  if (!one.allowed) return one.waitMs > other.waitMs;
  const room = ({ remaining, cost }: Shown) => (cost ? Math.floor(remaining / cost) : Infinity);
  return one.cost || other.cost ? room(one) < room(other) : one.remaining < other.remaining;
}

/** What the limit lets through in a whole number of seconds. A bucket's `limit` is only its burst. */
function rate({ rule, limit, periodMs }: Shown): { quota: number; window: number } {
  const [algorithm, first, second] = rule.split(" ");
  const count = Number(
    algorithm === "GCRA" ? first : algorithm === "TOKEN" || algorithm === "LEAKY" ? second : limit,
  );
  const window = seconds(periodMs);
  const quota = window ? Math.floor((count * window * 1000) / periodMs) : count;
  return { quota: Math.min(quota, MAX_FIELD_INTEGER), window };
}

/** Made of the numbers that callers see anyway, since a rule's text would show its ban too. */
function name(limit: Shown): string {
  if (isLease(limit)) return `"${limit.limit}-at-once"`;
  const { quota, window } = rate(limit);
  return `"${quota}${limit.unit ? `-${limit.unit}` : ""}${window ? `-in-${window}s` : ""}"`;
}

function policies(limits: Shown[]): string {
  return [...new Map(limits.map((limit) => [name(limit), policy(limit)])).values()].join(", ");
}

function policy(limit: Shown): string {
  if (isLease(limit)) return `${name(limit)};q=${limit.limit};qu="concurrent-requests"`;
  const { quota, window } = rate(limit);
  return `${name(limit)};q=${quota}${window ? `;w=${window}` : ""}${unitParameter(limit)}`;
}

/** `qu` may only hold a registered unit. */
function unitParameter({ unit = "requests" }: Shown): string {
  if (unit === "requests") return "";
  return `;${unit === "content-bytes" ? "qu" : "ratelimit-unit"}="${unit}"`;
}

/** Draft 10's `r` and `t` are draft 12's `a` and `w`. */
function balance(limit: Shown): string {
  const left = Math.min(limit.remaining, MAX_FIELD_INTEGER);
  const time = seconds(!limit.allowed ? limit.waitMs : isLease(limit) ? 0 : limit.nextMs);
  const parameters =
    time && time < Infinity ? `r=${left};t=${time};a=${left};w=${time}` : `r=${left};a=${left}`;
  return `${name(limit)};${parameters}`;
}
