// How limits are named and described in RateLimit-Policy.

import { newCache } from "../cache";
import { type Rule, rulesOf } from "../rules";

interface Policies {
  /** Of the enforced limits, in quotes. They are made of numbers, since a rule's text would show its ban too. */
  readonly names: readonly string[];
  readonly field: string;
}

/** The most that a structured field can hold, and one less than `unlimited`. */
export const MAX_FIELD_INTEGER = 1e15 - 1;

const known = newCache<Policies>();

/** `plan` is canonical text. */
export function policiesOf(plan: string): Policies {
  let policies = known.get(plan);
  if (!policies) {
    const enforced = rulesOf(plan).filter(({ isShadow }) => !isShadow);
    const byName = new Map(enforced.map(policy)); // Names may not repeat.
    const field = [...byName].map(([name, parameters]) => `${name};${parameters}`).join(", ");
    known.set(plan, (policies = { names: [...byName.keys()], field }));
  }
  return policies;
}

function policy({ algorithm, count, periodMicros, months, unit }: Rule): [name: string, parameters: string] {
  if (algorithm === "LEASE") {
    return [`"${count}-at-once"`, `q=${Math.min(count, MAX_FIELD_INTEGER)};qu="concurrent-requests"`];
  }
  // A window is a whole number of seconds, so the quota is scaled to that.
  const window = Math.ceil(periodMicros / 1e6);
  const scaled = (BigInt(count) * BigInt(window * 1e6)) / BigInt(periodMicros);
  const quota = Math.min(Number(scaled), MAX_FIELD_INTEGER);
  return [
    `"${quota}${unit ? `-${unit}` : ""}-in-${months ? `${months}mo` : `${window}s`}"`,
    `q=${quota};w=${window}${unitParameter(unit)}`,
  ];
}

/** `qu` may only hold a registered unit. */
function unitParameter(unit = "requests"): string {
  if (unit === "requests") return "";
  return `;${unit === "content-bytes" ? "qu" : "ratelimit-unit"}="${unit}"`;
}
