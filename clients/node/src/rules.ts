// The limits of a plan, read from the canonical text that the module replies with. Each text is read once.

import { newCache } from "./cache";

export interface Rule {
  readonly text: string;
  readonly algorithm: string;
  /** What it lets through in a period, which for a bucket is not its size. */
  readonly count: number;
  /** It does not change with the calendar: a day has 24 hours, and a month 30 days. */
  readonly periodMicros: number;
  /** If the period is in calendar months. */
  readonly months: number | undefined;
  readonly unit: string | undefined;
  readonly isShadow: boolean;
}

export const SEPARATOR = ", ";

const MS_IN = { ms: 1, s: 1e3, m: 60e3, h: 3600e3, d: 86_400e3, w: 7 * 86_400e3, mo: 30 * 86_400e3 };
const UNIT = / OF (\S+)/;

const known = newCache<readonly Rule[]>();

export function rulesOf(plan: string): readonly Rule[] {
  let rules = known.get(plan);
  if (!rules) known.set(plan, (rules = plan.split(SEPARATOR).map(ruleOf)));
  return rules;
}

function ruleOf(text: string): Rule {
  const [algorithm = "", ...words] = text.split(" ");
  const [count, period = ""] = algorithm === "TOKEN" || algorithm === "LEAKY" ? words.slice(1) : words;
  const [length, timeUnit] = [parseFloat(period), period.replace(/[\d.]+/, "") as keyof typeof MS_IN];
  return {
    text,
    algorithm,
    count: Number(count),
    periodMicros: Math.round(length * MS_IN[timeUnit] * 1000),
    months: timeUnit === "mo" ? length : undefined,
    unit: UNIT.exec(text)?.[1],
    isShadow: text.replace(UNIT, "").includes(" SHADOW"), // A unit may be named SHADOW too.
  };
}
