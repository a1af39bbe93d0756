// Settles and cancels ids. Both are safe to send twice, so one that meets an outage is sent until it arrives.

import { setTimeout as sleep } from "node:timers/promises";
import type { Accounts } from "./accounts";
import { about, type Receipted, type Target } from "./call";
import { corrected, costText, type Counts, NO_COUNTS } from "./cost";
import { combined, type Decision } from "./decision";
import { isMistake } from "./errors";
import type { Failures } from "./failure";

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 5000;
const MAX_PENDING = 10_000;

/** For each settlement that is being retried, what reports it lost. */
const pending = new Set<(reason: string) => void>();
const reportPending = () => pending.forEach((lose) => lose("the process is exiting"));

export class Settlements {
  readonly #accounts: Accounts;
  readonly #failures: Failures;

  constructor(accounts: Accounts, failures: Failures) {
    this.#accounts = accounts;
    this.#failures = failures;
  }

  /** With `mayLackReceipt`, a key that has no receipt is charged the cost now. */
  settle(call: Receipted, cost: Counts, mayLackReceipt = false): Promise<Decision> {
    const what = `settlement${cost.size ? ` at ${costText(cost)}` : ""}`;
    return this.#onEachKey(call, what, async (target) => {
      const settle = () => this.#accounts.giveBack(about(call, target, ["SETTLE", call.id], cost));
      let decision = await settle();
      if (decision.allowed || !cost.size) return decision;
      if (mayLackReceipt) {
        await this.#accounts.ask({
          ...about(call, target, ["FORCE"], corrected(call.cost, cost)),
          id: call.id,
        });
        decision = await settle();
      }
      if (!decision.allowed) this.#reportLost(call, target, what, "its receipt has gone");
      return decision;
    });
  }

  cancel(call: Receipted): Promise<Decision> {
    return this.#onEachKey(call, "cancellation", (target) =>
      this.#accounts.giveBack(about(call, target, ["CANCEL", call.id], NO_COUNTS)),
    );
  }

  /** Resolves after the first try. */
  async #onEachKey(
    call: Receipted,
    what: string,
    send: (target: Target) => Promise<Decision>,
  ): Promise<Decision> {
    const tries = call.targets.map((target) =>
      send(target).catch((error: unknown) => {
        const lose = (reason: string) => this.#reportLost(call, target, what, reason);
        if (!isMistake(error)) void retry(() => send(target), call.keepMs, lose);
        return this.#failures.decide(call, error);
      }),
    );
    return combined(await Promise.all(tries));
  }

  #reportLost({ id }: Receipted, [key]: Target, what: string, reason: string): void {
    this.#failures.reportLoss(
      `lost the ${what} of id ${JSON.stringify(id)} on ${JSON.stringify(key)}: ${reason}`,
    );
  }
}

/** It does not keep the process alive. */
async function retry(
  send: () => Promise<unknown>,
  forMs: number,
  lose: (reason: string) => void,
): Promise<void> {
  if (pending.size >= MAX_PENDING) return lose(`${MAX_PENDING} others are waiting for Redis`);
  if (pending.add(lose).size === 1) process.on("exit", reportPending);
  const deadline = performance.now() + forMs;
  try {
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
      await sleep(pauseMs, undefined, { ref: false });
      try {
        return void (await send());
      } catch (error) {
        if (isMistake(error) || performance.now() >= deadline) return lose(String(error));
      }
    }
  } finally {
    pending.delete(lose);
    if (!pending.size) process.off("exit", reportPending);
  }
}
