import { inspect } from "node:util";

type Units = Readonly<Record<string, number>>;

/** A count, counts by unit, or both: `5`, `{ tokens: 1800 }` or `[2, { tokens: 1800 }]`. */
export type Cost = number | Units | readonly [number, Units];

/** A checked cost: each unit's count, with the plain count, if it was given, first and under `PLAIN`. */
export type Counts = ReadonlyMap<string, number>;

export const MAX_COUNT = 1e15;
export const NO_COUNTS: Counts = new Map();
const PLAIN = "";

export function counts(cost: Cost | undefined): Counts {
  if (cost === undefined) return NO_COUNTS;
  if (Array.isArray(cost) && cost.length === 2) return new Map([[PLAIN, count(cost[0])], ...units(cost[1])]);
  return new Map(isUnits(cost) ? units(cost) : [[PLAIN, count(cost)]]);
}

export function plainCount(cost: Counts): number {
  return cost.get(PLAIN) ?? 1;
}

/** The module keeps no receipt for a call that costs nothing. */
export function isFree(cost: Counts): boolean {
  return !plainCount(cost) && [...cost.values()].every((count) => !count);
}

/** The estimate, with whatever `actual` says in its place. */
export function corrected(estimate: Counts, actual: Counts): Counts {
  return new Map([...estimate, ...actual].sort(([one], [other]) => +(other === PLAIN) - +(one === PLAIN)));
}

export function costText(cost: Counts): string {
  return [...cost].map(([unit, count]) => (unit === PLAIN ? count : `${unit}=${count}`)).join();
}

/** A promise or a Map has no entries of its own, and must not pass for a cost that names no unit. */
function isUnits(cost: unknown): cost is Units {
  return Object.prototype.toString.call(cost) === "[object Object]";
}

function units(cost: unknown): [string, number][] {
  if (!isUnits(cost)) throw new RangeError(`a cost's units are an object, not ${inspect(cost)}`);
  return Object.entries(cost).map(([unit, value]) => {
    if (/^[\w.-]{1,64}$/.test(unit)) return [unit, count(value)];
    throw new RangeError(`a cost's unit is 1 to 64 of A-Z a-z 0-9 _ . -, not ${inspect(unit)}`);
  });
}

function count(value: unknown): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= 0 && value <= MAX_COUNT) return value;
  throw new RangeError(`a cost is a whole number from 0 to 10^15, not ${inspect(value)}`);
}
