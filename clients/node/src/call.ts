// A call on one key or several, and its words.

import { randomUUID } from "node:crypto";
import { inspect } from "node:util";
import { duration, identifier, text } from "./check";
import { type Cost, costText, type Counts, counts } from "./cost";
import { unitIn } from "./plan";
import type { Words } from "./redis/driver";

export type Target = readonly [key: string, plan: string];

export interface CallOptions {
  /** The default is 1. */
  cost?: Cost;
  /** More keys, each with its plan. All are charged the cost, or none is. */
  also?: readonly Target[];
  /** Names the work, so that it is charged once. It must never come from an end user. */
  id?: string;
  /** How long the server remembers the id. */
  keepMs?: number;
  /** The date on which the plan's months start, such as "2026-01-31". */
  anchor?: string;
}

export interface Call {
  targets: readonly [Target, ...Target[]];
  cost: Counts;
  /** Such as `PEEK`, or `RESERVE 5s`. */
  mode: readonly string[];
  /** The form of the reply. Without one it is the five integers. */
  detail: "BRIEF" | "VERBOSE" | undefined;
  anchor: string | undefined;
  id: string | undefined;
  /** The application chose the id, and may come back with it. So it must never be cancelled. */
  isOwnId: boolean;
  keepMs: number | undefined;
  /** Whether a recent refusal may answer it. Not if it might be a repeat, which passes where a new call can't. */
  isCacheable: boolean;
}

export type Receipted = Call & { id: string; keepMs: number };

/** For an id that is needed only while its call lasts. */
export const SHORT_KEEP_MS = 30_000;
/** For an id that names some work. */
export const WORK_KEEP_MS = 600_000;

export function newCall(key: string, plan: string, options: CallOptions, mode: readonly string[] = []): Call {
  const { cost, also = [], id, keepMs, anchor } = options;
  if (keepMs !== undefined) duration("keepMs", keepMs, 1);
  const call: Call = {
    targets: [target([key, plan]), ...also.map(target)],
    cost: counts(cost),
    mode,
    detail: "VERBOSE",
    anchor: anchor === undefined ? undefined : text("anchor", anchor),
    id: id === undefined ? undefined : identifier(id),
    isOwnId: id !== undefined,
    keepMs,
    isCacheable: id === undefined,
  };
  if (also.length) checkSeveral(call);
  return call;
}

/** The call with an id, so that it can be settled or cancelled. */
export function receipted(call: Call, keepMs: number): Receipted {
  return { ...call, id: call.id ?? randomUUID(), keepMs: call.keepMs ?? keepMs };
}

/** A call about what `call` charged to one of its keys. Only `SETTLE` has a cost. */
export function about(call: Call, target: Target, mode: readonly string[], cost: Counts): Call {
  return { ...call, targets: [target], mode, cost, id: undefined, isCacheable: false };
}

export function wordsOf({ targets, cost, mode, detail, anchor, id, keepMs }: Call, prefix: string): Words {
  const options = [...mode];
  if (id !== undefined) options.push("ID", id);
  if (id !== undefined && keepMs) options.push("KEEP", duration("keepMs", keepMs));
  if (anchor !== undefined) options.push("ANCHOR", anchor);
  if (detail) options.push(detail);
  if (targets.length === 1) {
    if (cost.size) options.push("COST", costText(cost));
    return ["RL.TAKE", prefix + targets[0][0], targets[0][1], ...options];
  }
  const charges = targets.flatMap(([key, plan]) => [prefix + key, plan, costText(cost) || defaultCost(plan)]);
  return ["RL.CHECK", ...charges, ...(options.length ? [options.join(" ")] : [])];
}

/** RL.CHECK can't leave a cost out, and a plain count alone is an error if every limit counts a unit. */
function defaultCost(plan: string): string {
  const unit = unitIn(plan);
  return unit ? `1,${unit}=0` : "1";
}

function target(pair: Target): Target {
  if (!Array.isArray(pair) || pair.length !== 2) {
    throw new TypeError(`also is a list of [key, plan], and can't hold ${inspect(pair)}`);
  }
  return [text("key", pair[0]), text("plan", pair[1])];
}

function checkSeveral({ targets, id, anchor }: Call): void {
  if (new Set(targets.map(([key]) => key)).size < targets.length) {
    throw new RangeError("a call names each key once: put that key's limits in one plan");
  }
  // RL.CHECK takes its options as one argument, which it splits.
  if (/\s/.test(`${id}${anchor}`)) throw new RangeError("with also, an id or an anchor can't hold a space");
}
