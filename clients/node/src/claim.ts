// The right to run a job that has the application's own id, and a lease.
//
// To the module, a second delivery of the job is a repeat, which shares the first one's place. So a worker
// also holds a claim: a lease of one place, on a key of its own.

import { randomUUID } from "node:crypto";
import type { Accounts } from "./accounts";
import { about, type Receipted } from "./call";
import { duration } from "./check";
import { NO_COUNTS } from "./cost";
import { type Decision, isLease, type Limit, parsePlain } from "./decision";
import { pause } from "./pause";

/** How long a worker that has crashed can keep its job from the others. */
const LONGEST_TTL_MS = 30_000;
/** By then a lease of 1 ms has lapsed, even if the timer fires early. */
const LAPSE_MS = 3;

export class Claim {
  readonly ttlMs: number;
  readonly #accounts: Accounts;
  readonly #call: Receipted;
  readonly #leases: Limit[];
  readonly #key: string;
  readonly #holder = randomUUID();

  /** There is none unless the id is the application's, and the decision shows a lease. */
  static of(accounts: Accounts, call: Receipted, { limits }: Decision): Claim | undefined {
    const leases = limits.filter(isLease);
    return call.isOwnId && leases.length ? new Claim(accounts, call, leases) : undefined;
  }

  private constructor(accounts: Accounts, call: Receipted, leases: Limit[]) {
    this.ttlMs = Math.min(LONGEST_TTL_MS, ...leases.map(({ periodMs }) => periodMs));
    this.#accounts = accounts;
    this.#call = call;
    this.#leases = leases;
    this.#key = `${leases[0]!.key}:running:${call.id}`;
  }

  /** Takes or renews it. False if another worker has it. */
  async hold(): Promise<boolean> {
    const reply = await this.#accounts.send("RL.ACQUIRE", this.#key, "1", `${this.ttlMs}ms`, this.#holder);
    return parsePlain(reply, 1).allowed;
  }

  /** Frees the job's places and leaves its id open, by renewing its leases for 1 ms and outwaiting that. */
  async freePlaces(): Promise<void> {
    const mode = ["EXTEND", this.#call.id, "KEEP", duration("keepMs", this.#call.keepMs)];
    for (const { key, limit } of this.#leases) {
      await this.#accounts.giveBack(about(this.#call, [key, `LEASE ${limit} 1ms`], mode, NO_COUNTS));
    }
    await pause(LAPSE_MS);
  }

  async release(): Promise<void> {
    await this.#accounts.send("RL.RELEASE", this.#key, this.#holder);
  }
}
