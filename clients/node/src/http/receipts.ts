// Which requests need an id. A receipt makes a key larger and keeps it for longer, so most leave none.
//
// Only an id can free a place, or give back the turn of a client that leaves. And only Redis knows what a name
// means, so its replies teach us. A policy gives a lease to every key of a plan, and an assignment to one. We
// guess the first, and remember the key too, so that its next call need not teach us at the others' expense.

import { newCache } from "../cache";
import type { Target } from "../call";
import type { Decision } from "../decision";
import { rulesOf } from "../rules";

export class Receipts {
  readonly #needed = newCache<true>();

  areNeeded(targets: readonly Target[]): boolean {
    return this.#needed.size > 0 && namesOf(targets).some((name) => this.#needed.get(name));
  }

  learn(targets: readonly Target[], { plan }: Decision): void {
    if (!plan) return;
    const areNeeded = rulesOf(plan).some(({ algorithm }) => algorithm === "LEASE" || algorithm === "LEAKY");
    if (areNeeded === this.areNeeded(targets)) return;
    for (const name of namesOf(targets)) {
      if (areNeeded) this.#needed.set(name, true);
      else this.#needed.delete(name);
    }
  }
}

function namesOf(targets: readonly Target[]): string[] {
  return [JSON.stringify(targets.map(([, plan]) => plan)), JSON.stringify(targets)];
}
