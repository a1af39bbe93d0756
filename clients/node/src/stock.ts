// Units drawn ahead for one key and plan.

import type { Decision } from "./decision";

const LAPSE_MS = 1000;

/** Asks for up to that many units. */
type Draw = (units: number) => Promise<Decision>;

interface Caller {
  resolve(decision: Decision): void;
  reject(error: unknown): void;
}

export class Stock {
  readonly #draw: Draw;
  readonly #waiting: Caller[] = [];
  #decision: Decision | undefined;
  #drawn = 0;
  #left = 0;
  #lapsesAt = 0;

  constructor(draw: Draw) {
    this.#draw = draw;
  }

  /** Spends a unit. At most `chunk - 1` are ever left in stock. */
  take(chunk: number): Decision | Promise<Decision> {
    if (this.#decision && this.#left && performance.now() < this.#lapsesAt) {
      this.#left--;
      return this.#decision;
    }
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ resolve, reject }) > 1) return;
      this.#serve(chunk).catch((error) => this.#waiting.splice(0).forEach((caller) => caller.reject(error)));
    });
  }

  /** One draw at a time, for all who wait and for some who have yet to come. */
  async #serve(chunk: number): Promise<void> {
    while (this.#waiting.length) {
      const now = performance.now();
      // Twice a draw that ran out in time, or else what was used of it. So a quiet key draws 1.
      const expected = (this.#drawn - this.#left) * (now < this.#lapsesAt ? 2 : 1);
      const ahead = Math.max(Math.min(expected, chunk) - 1, 0);
      this.#left = 0;
      const drawn = await this.#draw(this.#waiting.length + ahead);
      const granted = drawn.error ? 0 : drawn.granted;
      const decision = forOneUnit(drawn);
      const served = this.#waiting.splice(0, granted || Infinity);
      this.#decision = decision;
      this.#drawn = granted;
      this.#left = Math.max(granted - served.length, 0);
      this.#lapsesAt = now + LAPSE_MS;
      for (const caller of served) caller.resolve(decision);
    }
  }
}

/** Each caller spends one unit, whatever the draw cost. */
function forOneUnit(drawn: Decision): Decision {
  const limits = drawn.limits.map((limit) => ({ ...limit, cost: Math.min(limit.cost, 1) }));
  return { ...drawn, granted: Math.min(drawn.granted, 1), limits };
}
