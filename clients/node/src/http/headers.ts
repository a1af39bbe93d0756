// HTTP response headers. The "ietf" style serves readers of both drafts 10 and 12 of
// draft-ietf-httpapi-ratelimit-headers, each of which ignores the other's parameters.

import { inspect } from "node:util";
import { type Decision, isLease, type Limit, PLACE_RETRY_MS } from "../decision";
import { rulesOf, SEPARATOR } from "../rules";
import { MAX_FIELD_INTEGER, policiesOf } from "./policy";

export type Style = "ietf" | "x-ratelimit";

/** Describes the tightest enforced limit of the decisions, with Retry-After if waiting will help. */
export function headers(
  decisions: Decision | readonly Decision[],
  style: Style = "ietf",
): Record<string, string> {
  checkStyle(style);
  let plans = "";
  let tightest: Limit | undefined;
  for (const { plan, status, limits } of "limits" in decisions ? [decisions] : decisions) {
    if (plan) plans += plans ? SEPARATOR + plan : plan;
    for (const limit of limits) {
      if (rulesOf(limit.rule)[0]!.isShadow) continue;
      const shown = status === "banned" ? limit : withPlacesSoonFree(limit);
      if (!tightest || isTighter(shown, tightest)) tightest = shown;
    }
  }
  if (!tightest) return {};

  const fields: Record<string, string> =
    style === "ietf"
      ? { "RateLimit-Policy": policiesOf(plans).field, RateLimit: balance(tightest) }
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

function withPlacesSoonFree(limit: Limit): Limit {
  const isFull = isLease(limit) && !limit.allowed && limit.waitMs < Infinity;
  return isFull ? { ...limit, waitMs: PLACE_RETRY_MS, resetMs: PLACE_RETRY_MS } : limit;
}

/** The longest refusal comes first, then the limit with room for the fewest more such calls. */
function isTighter(one: Limit, other: Limit): boolean {
  if (one.allowed !== other.allowed) return other.allowed;
  if (!one.allowed) return one.waitMs > other.waitMs;
  const room = ({ remaining, cost }: Limit) => (cost ? Math.floor(remaining / cost) : Infinity);
  return one.cost || other.cost ? room(one) < room(other) : one.remaining < other.remaining;
}

/** Draft 10's `r` and `t` are draft 12's `a` and `w`. */
function balance(limit: Limit): string {
  const left = Math.min(limit.remaining, MAX_FIELD_INTEGER);
  const time = seconds(!limit.allowed ? limit.waitMs : isLease(limit) ? 0 : limit.nextMs);
  const parameters =
    time && time < Infinity ? `r=${left};t=${time};a=${left};w=${time}` : `r=${left};a=${left}`;
  return `${policiesOf(limit.rule).names[0]};${parameters}`;
}
