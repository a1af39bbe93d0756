// A store for express-rate-limit.

import { checkOptions } from "./check";
import { DEFAULT_PREFIX } from "./http/keys";
import { scopeOf, STORE_OPTIONS, type StoreOptions, type Tally, Windows } from "./windows";

export type { StoreOptions };

interface Settings {
  windowMs: number;
  limit: unknown;
  skipFailedRequests: boolean;
  skipSuccessfulRequests: boolean;
  passOnStoreError?: boolean;
}

interface Hits {
  totalHits: number;
  resetTime: Date;
}

export class ExpressStore {
  readonly #windows: Windows;
  readonly #hasOwnPrefix: boolean;
  #windowMs = NaN;
  #limit = Infinity;
  #passesOnError = false;

  constructor(options: StoreOptions) {
    this.#windows = new Windows(checkOptions(options, STORE_OPTIONS));
    this.#hasOwnPrefix = options.prefix !== undefined;
  }

  /** By this, express-rate-limit tells whether two stores count a request twice. */
  get prefix(): string {
    return this.#windows.prefix;
  }

  /**
   * The module enforces the limit if it can. But a function's value comes only after the hit, `decrement` is
   * called for refused requests too, and express-slow-down gives a limit of 0 and reads the count. In those cases
   * every hit is counted, and the middleware refuses.
   */
  init({ windowMs, limit, skipFailedRequests, skipSuccessfulRequests, passOnStoreError }: Settings): void {
    const countsAll =
      typeof limit === "function" || limit === 0 || skipFailedRequests || skipSuccessfulRequests;
    if (!this.#hasOwnPrefix) this.#windows.prefix = DEFAULT_PREFIX + scopeOf(limit, windowMs);
    this.#windowMs = windowMs;
    this.#limit = countsAll ? Infinity : Number(limit);
    this.#passesOnError = Boolean(passOnStoreError);
  }

  async increment(key: string): Promise<Hits> {
    try {
      return hits(await this.#windows.hit(key, this.#windowMs, this.#limit));
    } catch (error) {
      if (!this.#passesOnError) throw error;
      return hits(this.#windows.refuseMistake(error, this.#windowMs, this.#limit));
    }
  }

  async get(key: string): Promise<Hits | undefined> {
    const tally = await this.#windows.read(key, this.#windowMs);
    return tally.hits ? hits(tally) : undefined;
  }

  async decrement(key: string): Promise<void> {
    await this.#windows.refund(key, this.#windowMs);
  }

  resetKey(key: string): Promise<void> {
    return this.#windows.reset(key);
  }
}

function hits(tally: Tally): Hits {
  return { totalHits: tally.hits, resetTime: new Date(Date.now() + tally.resetMs) };
}
