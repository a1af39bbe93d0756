// A charge while its work runs: keeps its leases and receipts alive, and closes them at the end.

import type { Accounts } from "./accounts";
import { about, type Receipted } from "./call";
import { duration } from "./check";
import { Claim } from "./claim";
import { type Cost, counts, isFree, NO_COUNTS } from "./cost";
import { type Decision, isLease, PLACE_RETRY_MS } from "./decision";
import { UsageError } from "./errors";
import type { Failures } from "./failure";
import { mayHaveRun } from "./redis/errors";
import type { Settlements } from "./settlements";

/** An estimate that has been charged. It stands unless it is settled or cancelled. */
export interface Charge {
  /** With this, `Limiter.settle` can settle it from anywhere. */
  readonly id: string;
  readonly decision: Decision;
  /** True once the lease or the receipt could not be kept. Others may have the place, so the work should stop. */
  readonly isLost: boolean;
  /** Says what the work cost in all, and frees the lease. A unit that is left out stays as charged. */
  readonly settle: (cost: Cost) => Promise<Decision>;
  /** Gives back all that was charged, in every unit, and frees the lease. */
  readonly cancel: () => Promise<Decision>;
}

/** Thrown by `charge` in place of running its work. */
export class Refused extends Error {
  override readonly name = "Refused";

  constructor(readonly decision: Decision) {
    super(REASONS[decision.status] ?? "rate limit exceeded", { cause: decision.error });
  }
}

const REASONS: Partial<Record<Decision["status"], string>> = {
  failed: "no rate limit verdict",
  running: "this job is already running",
  settled: "this job has already been settled",
};

/** So two renewals can fail before anything lapses. */
const RENEWALS_A_TTL = 3;
const SHORTEST_PAUSE_MS = 10;
const RETRY_MS = 1000;

export interface Services {
  accounts: Accounts;
  failures: Failures;
  settlements: Settlements;
}

export class Job implements Charge {
  readonly id: string;
  readonly decision: Decision;
  isLost = false;
  readonly #services: Services;
  readonly #call: Receipted;
  readonly #claim: Claim | undefined;
  /** "closed" means settled at the estimate, because the work ended without saying more. */
  #state: "open" | "settled" | "closed" = "open";
  #isRunning = true;
  /** The time between renewals. */
  #pauseMs: number;
  #timer: NodeJS.Timeout | undefined;

  constructor(services: Services, call: Receipted, decision: Decision) {
    this.id = call.id;
    this.decision = decision;
    this.#services = services;
    this.#call = call;
    this.#claim = Claim.of(services.accounts, call, decision);
    this.#pauseMs = this.#pauseFor([decision]);
  }

  async run<T>(work: (charge: Charge) => T | PromiseLike<T>): Promise<T> {
    const { failures } = this.#services;
    const refusal = this.#claim && (await this.#tryClaim(this.#claim));
    if (refusal) throw new Refused(refusal);

    if (this.decision.limits.length && !isFree(this.#call.cost)) this.#renewAfter(this.#pauseMs);
    let hasFailed = true;
    try {
      const result = await work(this);
      hasFailed = false;
      return result;
    } finally {
      this.#isRunning = false;
      clearTimeout(this.#timer);
      await this.#close(hasFailed).catch(failures.report);
      await this.#claim?.release().catch(failures.report);
    }
  }

  readonly settle = async (cost: Cost): Promise<Decision> => {
    if (cost === undefined) throw new TypeError("settle needs a cost");
    const actual = counts(cost);
    const mayLackReceipt = Boolean(this.decision.error) || isFree(this.#call.cost);
    return this.#finish(() => this.#services.settlements.settle(this.#call, actual, mayLackReceipt));
  };

  readonly cancel = (): Promise<Decision> =>
    this.#finish(() => this.#services.settlements.cancel(this.#call));

  async #finish(send: () => Promise<Decision>): Promise<Decision> {
    if (this.#state === "closed")
      throw new UsageError("too late to settle or cancel: the work ended at its estimate");
    const before = this.#state;
    this.#state = "settled";
    try {
      return await send();
    } catch (error) {
      this.#state = before;
      if (!this.#isRunning) await this.#close(false); // The work did not wait for us.
      throw error;
    }
  }

  /** Why the job may not run, if it may not. */
  async #tryClaim(claim: Claim): Promise<Decision | undefined> {
    try {
      if (!(await claim.hold())) {
        return { ...this.decision, allowed: false, status: "running", waitMs: PLACE_RETRY_MS, granted: 0 };
      }
      // Since the verdict, another delivery may have settled the id, or freed the place that they shared.
      const refusal = (await this.#extend()).find(
        ({ allowed, status }) => !allowed && status !== "unknown-id",
      );
      if (refusal) await claim.release();
      return refusal;
    } catch (error) {
      const decision = this.#services.failures.decide(this.#call, error);
      return decision.allowed ? undefined : decision;
    }
  }

  /** Frees the leases. Work that failed under the application's id may be delivered again, so that stays open. */
  async #close(hasFailed: boolean): Promise<void> {
    const { error, limits } = this.decision;
    if (this.#state !== "open") return;
    if (hasFailed && this.#call.isOwnId) return this.#claim?.freePlaces();
    if (!limits.some(isLease) && !(error && mayHaveRun(error))) return;
    this.#state = "closed";
    await this.#services.settlements.settle(this.#call, NO_COUNTS);
  }

  #renewAfter(ms: number): void {
    if (this.#isRunning) this.#timer = setTimeout(() => void this.#renew(), ms).unref();
  }

  async #renew(): Promise<void> {
    if (this.#state !== "open") return this.#renewAfter(this.#pauseMs); // The settlement may yet be rejected.
    try {
      const [isClaimed = true, decisions] = await Promise.all([this.#claim?.hold(), this.#extend()]);
      if (!isClaimed || decisions.some(({ allowed, status }) => !allowed && status !== "settled"))
        this.#lose();
      this.#pauseMs = this.#pauseFor(decisions); // The plan may have changed.
      this.#renewAfter(this.#pauseMs);
    } catch (error) {
      this.#services.failures.report(error as Error);
      this.#renewAfter(Math.min(this.#pauseMs, RETRY_MS));
    }
  }

  #extend(): Promise<Decision[]> {
    const mode = ["EXTEND", this.id, "KEEP", duration("keepMs", this.#call.keepMs)];
    const calls = this.#call.targets.map((target) => about(this.#call, target, mode, NO_COUNTS));
    return Promise.all(calls.map((call) => this.#services.accounts.ask(call)));
  }

  #lose(): void {
    if (this.isLost || !this.#isRunning) return;
    this.isLost = true;
    const [id, key] = [this.id, this.#call.targets[0][0]].map((text) => JSON.stringify(text));
    this.#services.failures.reportLoss(
      `lost the lease or the receipt of id ${id} on ${key}, whose work is running`,
    );
  }

  #pauseFor(decisions: Decision[]): number {
    const leases = decisions.flatMap(({ limits }) => limits.filter(isLease));
    const ttlMs = Math.min(
      this.#call.keepMs,
      this.#claim?.ttlMs ?? Infinity,
      ...leases.map(({ periodMs }) => periodMs),
    );
    return Math.max(ttlMs / RENEWALS_A_TTL, SHORTEST_PAUSE_MS);
  }
}
