// Decides a call on any number of keys: all are charged, or none.

import type { Accounts } from "./accounts";
import { SHORT_KEEP_MS, type Call, receipted, WORK_KEEP_MS } from "./call";
import { Claim } from "./claim";
import { combined, type Decision, isLease } from "./decision";
import { UsageError } from "./errors";
import type { Failures } from "./failure";
import { mayHaveRun } from "./redis/errors";
import type { Settlements } from "./settlements";

export class Decider {
  readonly #accounts: Accounts;
  readonly #failures: Failures;
  readonly #settlements: Settlements;

  constructor(accounts: Accounts, failures: Failures, settlements: Settlements) {
    this.#accounts = accounts;
    this.#failures = failures;
    this.#settlements = settlements;
  }

  /** A mistake rejects, and an outage follows `onFailure`. */
  decide(call: Call): Promise<Decision> {
    const parts = call.targets.length > 1 ? this.#accounts.bySlot(call) : [];
    return parts.length > 1 ? this.#decideInTurn(parts) : this.#ask(call);
  }

  async peek(call: Call): Promise<Decision> {
    return combined(await this.#peekAt(this.#accounts.bySlot(call)));
  }

  /** Gives back what a call may have taken, now that its work won't run. It does not reject. */
  async undo(asked: Call, decision?: Decision): Promise<void> {
    const mayBeCharged = !decision || (decision.error ? mayHaveRun(decision.error) : decision.allowed);
    if (!mayBeCharged || asked.id === undefined) return;
    const call = receipted(asked, WORK_KEEP_MS);
    try {
      if (!call.isOwnId) return void (await this.#settlements.cancel(call));
      // A cancelled id is refused from then on. So the charge stands, and pays for the next delivery.
      const claim = decision && Claim.of(this.#accounts, call, decision);
      if (!claim || !(await claim.hold())) return;
      await claim.freePlaces();
      await claim.release();
    } catch (error) {
      this.#failures.report(error as Error);
    }
  }

  /** No command spans slots, so each is charged in turn, and a refusal undoes the earlier ones. */
  async #decideInTurn(parts: Call[]): Promise<Decision> {
    if (parts[0]!.isOwnId) {
      // Its charges can't be undone, so look before making any.
      const refusal = (await this.#peekAt(parts.slice(1))).find(({ allowed }) => !allowed);
      if (refusal) return refusal;
    }

    const asked: [Call, Decision][] = [];
    let outcome: Decision | undefined;
    try {
      for (const part of parts) {
        const lendsId = part.id === undefined && part !== parts.at(-1);
        const call = lendsId ? receipted(part, SHORT_KEEP_MS) : part;
        const decision = await this.#ask(call);
        asked.push([call, decision]);
        if (lendsId && decision.limits.some(isLease))
          throw new UsageError("a plan with LEASE needs an id: use charge");
        if (!decision.allowed) break;
      }
      return (outcome = combined(asked.map(([, decision]) => decision)));
    } finally {
      if (!outcome?.allowed) await Promise.all(asked.map(([call, decision]) => this.undo(call, decision)));
    }
  }

  #peekAt(parts: Call[]): Promise<Decision[]> {
    return Promise.all(parts.map((part) => this.#ask({ ...part, mode: ["PEEK"], isCacheable: false })));
  }

  #ask(call: Call): Promise<Decision> {
    return this.#accounts.ask(call).catch((error: unknown) => this.#failures.decide(call, error));
  }
}
