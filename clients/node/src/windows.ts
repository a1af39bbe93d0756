// Fixed windows as the frameworks' stores see them: a count of hits, which the framework compares with its
// limit. Without a verdict these reject, and the framework's own setting decides what happens.

import { inspect } from "node:util";
import { Accounts, CONNECTION_OPTIONS, type ConnectionOptions } from "./accounts";
import { type Call, newCall } from "./call";
import { MAX_DURATION_MS, text } from "./check";
import { counts, MAX_COUNT } from "./cost";
import type { Decision } from "./decision";
import { isMistake } from "./errors";
import { failureLog } from "./failure";
import { DEFAULT_PREFIX } from "./http/keys";

export interface StoreOptions extends ConnectionOptions {
  /** Goes before each key, after the client's own `keyPrefix`. The default starts with "ratelimit:". */
  prefix?: string;
}

export interface Tally {
  /** False if the module refused the hit, and so did not count it. */
  allowed: boolean;
  hits: number;
  /** Until the window or the ban ends. */
  resetMs: number;
}

export const STORE_OPTIONS = [...CONNECTION_OPTIONS, "prefix"] as const;

/** Keeps apart the keys of limiters that nothing else names, such as a site's and its login's. */
export function scopeOf(limit: unknown, window: unknown): string {
  const part = (value: unknown) => (typeof value === "function" ? "varies" : String(value));
  return `${part(limit)}/${part(window)}:`;
}

export class Windows {
  prefix: string;
  readonly #accounts: Accounts;
  readonly #log = failureLog();

  constructor(options: StoreOptions) {
    this.prefix = text("prefix", options.prefix ?? DEFAULT_PREFIX);
    this.#accounts = new Accounts(options);
  }

  /** With a `limit` of Infinity every hit is counted, and only a ban refuses one. */
  async hit(key: string, windowMs: number, limit: number, banMs = 0): Promise<Tally> {
    const plan = rule(windowMs, limit) + (banMs > 0 ? ` BAN ${span(banMs)}` : "");
    const decision = await this.#accounts.ask(this.#call(key, plan));
    if (decision.allowed) return tally(decision);
    // Nothing passes a limit of 0, but the frameworks need a time to show.
    const resetMs = decision.waitMs < Infinity ? decision.waitMs : banMs || Number(windowMs);
    return { allowed: false, hits: decision.limit + 1, resetMs };
  }

  /** For a framework that lets a request through on any error. Only an outage may do that, so a mistake refuses. */
  refuseMistake(error: unknown, windowMs: number, limit: number): Tally {
    if (!isMistake(error)) throw error;
    this.#log(error as Error);
    return {
      allowed: false,
      hits: Math.min(Math.floor(limit), MAX_COUNT) + 1,
      resetMs: Number(windowMs) || 0,
    };
  }

  async read(key: string, windowMs: number): Promise<Tally> {
    const call = this.#call(key, rule(windowMs, Infinity));
    return tally(await this.#accounts.ask({ ...call, cost: counts(0), isCacheable: false }));
  }

  async refund(key: string, windowMs: number): Promise<Tally> {
    const call = this.#call(key, rule(windowMs, Infinity));
    return tally(await this.#accounts.giveBack({ ...call, mode: ["REFUND"], isCacheable: false }));
  }

  /** Refuses the key for at least that long, and returns the time left. */
  async ban(key: string, ms: number): Promise<number> {
    return Number(await this.#accounts.send("RL.BAN", this.prefix + key, span(ms)));
  }

  async reset(key: string): Promise<void> {
    await this.#accounts.change("RL.RESET", this.prefix + key);
  }

  #call(key: string, plan: string): Call {
    return { ...newCall(this.prefix + key, plan, {}), detail: undefined };
  }
}

function tally({ allowed, limit, remaining, resetMs }: Decision): Tally {
  return { allowed, hits: limit - remaining, resetMs };
}

/** The frameworks refuse if `hits > limit`. So 2.5 is 2, "5" is 5, -1 is 0, and NaN is no limit. */
function rule(windowMs: number, limit: number): string {
  return `FIXED ${limit < MAX_COUNT ? Math.max(Math.floor(limit), 0) : MAX_COUNT} ${span(windowMs)}`;
}

function span(ms: number): string {
  if (!(ms >= 0)) throw new RangeError(`a window is a number of milliseconds, not ${inspect(ms)}`);
  return `${Math.min(Math.max(Math.ceil(ms), 1), MAX_DURATION_MS)}ms`;
}
