import { inspect } from "node:util";
import { Accounts, CONNECTION_OPTIONS, type ConnectionOptions } from "./accounts";
import { newCache } from "./cache";
import { SHORT_KEEP_MS, type Call, type CallOptions, newCall, receipted, WORK_KEEP_MS } from "./call";
import { checkOptions, duration, identifier, MAX_DURATION_MS, text } from "./check";
import { type Cost, costText, counts } from "./cost";
import { Decider } from "./decider";
import type { Decision } from "./decision";
import { FAILURE_OPTIONS, type FailureOptions, Failures } from "./failure";
import { type Inspection, parseInspection } from "./inspection";
import { type Charge, Job, Refused, type Services } from "./job";
import { Line } from "./line";
import { Settlements } from "./settlements";
import { Stock } from "./stock";
import { awaitTurn, type Patience } from "./turn";

export type LimiterOptions = ConnectionOptions & FailureOptions;

export interface TakeOptions extends CallOptions {
  /** Puts every limit in the decision's `limits`, which costs the server more. */
  verbose?: boolean;
  /** Draws units in chunks of this many, and spends them in the process. */
  prefetch?: number;
}

export type PeekOptions = Pick<CallOptions, "cost" | "also" | "anchor">;
export type TakeUpToOptions = Pick<CallOptions, "id" | "keepMs" | "anchor">;
export type ChargeOptions = CallOptions & Patience;
export type WaitOptions = Omit<ChargeOptions, "also"> & { maxWaitMs: number };
export type SettleOptions = PeekOptions & { id: string };
export type CancelOptions = Omit<SettleOptions, "cost">;

const CALL_OPTIONS = ["cost", "also", "id", "keepMs", "anchor"] as const;
const TAKE_OPTIONS = [...CALL_OPTIONS, "verbose", "prefetch"] as const;
const CHARGE_OPTIONS = [...CALL_OPTIONS, "maxWaitMs", "signal"] as const;

/** The server's default. */
const OWN_KEEP_MS = 300_000;
const MAX_PREFETCH = 1e9;

export class Limiter {
  readonly #accounts: Accounts;
  readonly #services: Services;
  readonly #decider: Decider;
  readonly #line: Line;
  readonly #stocks = newCache<Stock>();

  constructor(options: LimiterOptions) {
    checkOptions(options, [...CONNECTION_OPTIONS, ...FAILURE_OPTIONS]);
    const [failures, accounts] = [new Failures(options), new Accounts(options)];
    const settlements = new Settlements(accounts, failures);
    this.#accounts = accounts;
    this.#services = { accounts, failures, settlements };
    this.#decider = new Decider(accounts, failures, settlements);
    this.#line = new Line(accounts);
  }

  /** Charges every limit of the plan, or none. It never sleeps. */
  async take(key: string, plan: string, options: TakeOptions = {}): Promise<Decision> {
    const call = newCall(key, plan, checkOptions(options, TAKE_OPTIONS));
    if (options.prefetch) return this.#stock(call, options.prefetch).take(options.prefetch);
    if (!options.verbose && call.targets.length === 1) call.detail = "BRIEF"; // It describes only one key.
    return this.#decider.decide(call);
  }

  /** What `take` would say. It changes nothing. */
  async peek(key: string, plan: string, options: PeekOptions = {}): Promise<Decision> {
    return this.#decider.peek(newCall(key, plan, checkOptions(options, ["cost", "also", "anchor"])));
  }

  /** Takes as much of `count` as there is room for, which the decision gives as `granted`. */
  async takeUpTo(key: string, plan: string, count: number, options: TakeUpToOptions = {}): Promise<Decision> {
    checkOptions(options, ["id", "keepMs", "anchor"]);
    return this.#decider.decide(newCall(key, plan, { ...options, cost: [count, {}] }, ["UPTO"]));
  }

  /** Books a turn and sleeps until it. If that is over `maxWaitMs` away, it refuses at once. */
  async wait(key: string, plan: string, options: WaitOptions): Promise<Decision> {
    const call = waitingCall(key, plan, options);
    duration("maxWaitMs", options.maxWaitMs);
    const keepMs = call.isOwnId ? OWN_KEEP_MS : SHORT_KEEP_MS;
    return awaitTurn(this.#decider, this.#line, receipted(call, keepMs), options);
  }

  /** Charges an estimate and runs `work`, or throws `Refused`. The lease is held for as long as `work` runs. */
  async charge<T>(
    key: string,
    plan: string,
    options: ChargeOptions,
    work: (charge: Charge) => T | PromiseLike<T>,
  ): Promise<T> {
    const call = receipted(waitingCall(key, plan, options), WORK_KEEP_MS);
    if (typeof work !== "function") throw new TypeError(`work must be a function, not ${inspect(work)}`);
    const decision = await awaitTurn(this.#decider, this.#line, call, options);
    if (!decision.allowed) throw new Refused(decision);
    return new Job(this.#services, call, decision).run(work);
  }

  /** Says what the work of an id cost in all, and frees its lease. Any process may do so. */
  async settle(key: string, plan: string, options: SettleOptions): Promise<Decision> {
    identifier(checkOptions(options, ["id", "cost", "also", "anchor"]).id);
    const call = receipted(newCall(key, plan, options), WORK_KEEP_MS);
    return this.#services.settlements.settle(call, call.cost);
  }

  /** Settles an id at no cost. */
  async cancel(key: string, plan: string, options: CancelOptions): Promise<Decision> {
    identifier(checkOptions(options, ["id", "also", "anchor"]).id);
    return this.#services.settlements.cancel(receipted(newCall(key, plan, options), WORK_KEEP_MS));
  }

  // The rest decide nothing, so they ignore `onFailure`, and reject in an outage.

  /** Forgets the key's usage, and keeps its plans and credit. True if there was any. */
  async reset(key: string): Promise<boolean> {
    return Number(await this.#accounts.change("RL.RESET", key)) > 0;
  }

  /** Refuses every call on the key for at least `ms`, and returns the time left. */
  async ban(key: string, ms: number): Promise<number> {
    return Number(await this.#accounts.change("RL.BAN", key, duration("ms", ms, 1, MAX_DURATION_MS)));
  }

  /** True if it lifted a ban. */
  async unban(key: string): Promise<boolean> {
    return Number(await this.#accounts.change("RL.UNBAN", key)) > 0;
  }

  /** Makes `name` mean `plan` on this key, for good or for `ttlMs`. */
  async assign(
    key: string,
    name: string,
    plan: string,
    options: { anchor?: string; ttlMs?: number } = {},
  ): Promise<void> {
    const { anchor, ttlMs } = checkOptions(options, ["anchor", "ttlMs"]);
    const terms = [...(anchor === undefined ? [] : ["ANCHOR", text("anchor", anchor)]), ...lasting(ttlMs)];
    await this.#accounts.change("RL.ASSIGN", key, text("name", name), text("plan", plan), ...terms);
  }

  /** Removes the name's assignments, or only its temporary one, and returns how many there were. */
  async unassign(key: string, name: string, options: { temporary?: boolean } = {}): Promise<number> {
    const terms = checkOptions(options, ["temporary"]).temporary ? ["TEMPORARY"] : [];
    return Number(await this.#accounts.change("RL.UNASSIGN", key, text("name", name), ...terms));
  }

  /** Adds credit in one unit, once for each id, and returns the credit now held in that unit. */
  async grant(key: string, id: string, amount: Cost, options: { ttlMs?: number } = {}): Promise<number> {
    const terms = [costText(counts(amount)), ...lasting(checkOptions(options, ["ttlMs"]).ttlMs)];
    return Number(await this.#accounts.change("RL.GRANT", key, identifier(id), ...terms));
  }

  /** Ends a grant, and returns the units that were left of it. */
  async revoke(key: string, id: string): Promise<number> {
    return Number(await this.#accounts.change("RL.REVOKE", key, identifier(id)));
  }

  /** What the key holds, or `null` if it holds nothing. */
  async inspect(key: string): Promise<Inspection | null> {
    const reply = await this.#accounts.send("RL.INSPECT", key, "VERBOSE");
    return reply === null ? null : parseInspection(reply);
  }

  #stock(call: Call, prefetch: number): Stock {
    if (!Number.isInteger(prefetch) || prefetch < 1 || prefetch > MAX_PREFETCH) {
      throw new RangeError(`prefetch is a whole number up to 10^9, not ${inspect(prefetch)}`);
    }
    const { targets, cost, id, anchor } = call;
    if ((cost.size && costText(cost) !== "1") || id !== undefined || targets.length > 1) {
      throw new RangeError("prefetch is for calls on one key that cost 1 and have no id");
    }
    const name = `${targets[0][1]}\0${anchor}\0${targets[0][0]}`;
    let stock = this.#stocks.get(name);
    if (!stock) {
      stock = new Stock((units) => this.#decider.decide({ ...call, mode: ["UPTO"], cost: counts(units) }));
      this.#stocks.set(name, stock);
    }
    return stock;
  }
}

function waitingCall(key: string, plan: string, options: ChargeOptions): Call {
  const call = newCall(key, plan, checkOptions(options, CHARGE_OPTIONS));
  if (options.maxWaitMs === undefined) return call;
  duration("maxWaitMs", options.maxWaitMs);
  if (call.targets.length > 1)
    throw new RangeError("a call with also can't wait: one key would hold up the others");
  return call;
}

function lasting(ttlMs: number | undefined): string[] {
  return ttlMs === undefined ? [] : ["FOR", duration("ttlMs", ttlMs, 1, MAX_DURATION_MS)];
}
