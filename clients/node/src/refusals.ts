// Each key's latest refusal, so that a flood is answered without asking Redis.

import { newCache } from "./cache";
import type { Call } from "./call";
import { costText } from "./cost";
import { type Decision, isLease, later } from "./decision";

export class Refusals {
  readonly #keepMs: number;
  readonly #byKey = newCache<{ question: string; decision: Decision; at: number }>();

  constructor(keepMs: number) {
    this.#keepMs = keepMs;
  }

  /** The key's latest refusal, if it answered the same question and still holds. */
  recall(call: Call): Decision | undefined {
    const refusal = this.#suits(call) && this.#byKey.get(call.targets[0][0]);
    if (!refusal || refusal.question !== questionOf(call)) return undefined;
    const age = Math.floor(performance.now() - refusal.at);
    // The server rounds a wait up, so its last millisecond may be over already.
    return age < Math.min(refusal.decision.waitMs - 1, this.#keepMs)
      ? later(refusal.decision, age)
      : undefined;
  }

  remember(call: Call, decision: Decision): void {
    if (decision.allowed || !this.#suits(call)) return;
    // A lease's wait is its ttl, but its place is usually freed long before.
    if (decision.limits.some((limit) => isLease(limit) && !limit.allowed)) return;
    this.#byKey.set(call.targets[0][0], { question: questionOf(call), decision, at: performance.now() });
  }

  /** Runs something that may make room on the key. */
  async forgetting<T>(key: string, change: () => Promise<T>): Promise<T> {
    this.#byKey.delete(key);
    try {
      return await change();
    } finally {
      this.#byKey.delete(key); // A call that was sent before the change may have been refused meanwhile.
    }
  }

  #suits({ isCacheable, targets }: Call): boolean {
    return isCacheable && targets.length === 1 && this.#keepMs > 0;
  }
}

/** Equal for calls on one key that would get the same answer. */
function questionOf({ targets: [[, plan]], cost, mode, detail, anchor }: Call): string {
  const isUsual = detail === "BRIEF" && !cost.size && !mode.length && anchor === undefined;
  const asked = mode[0] === "UPTO" ? "" : costText(cost); // UPTO is refused as a cost of 1, whatever it asks.
  return isUsual ? plan : `${plan}\n${asked} ${mode.join()} ${detail} ${anchor}`;
}
