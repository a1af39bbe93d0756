// A storage for @nestjs/throttler.

import { checkOptions } from "./check";
import { isMistake } from "./errors";
import { FAILURE_OPTIONS, type FailureOptions, Failures } from "./failure";
import { seconds } from "./http/headers";
import { STORE_OPTIONS, type StoreOptions, type Tally, Windows } from "./windows";

/** The throttler has no setting for a storage that fails, so the choice is made here. */
export type NestStorageOptions = StoreOptions & FailureOptions;

/** Times are in seconds. */
interface StorageRecord {
  totalHits: number;
  timeToExpire: number;
  isBlocked: boolean;
  timeToBlockExpire: number;
}

export class NestStorage {
  readonly #windows: Windows;
  readonly #failures: Failures;

  constructor(options: NestStorageOptions) {
    this.#failures = new Failures(checkOptions(options, [...STORE_OPTIONS, ...FAILURE_OPTIONS]));
    this.#windows = new Windows(options);
  }

  async increment(
    key: string,
    ttlMs: number,
    limit: number,
    blockMs: number,
    name: string,
  ): Promise<StorageRecord> {
    const { allowed, hits, resetMs } = await this.#windows
      .hit(`${name}:${key}`, ttlMs, limit, blockMs)
      .catch((error: Error): Tally => {
        if (isMistake(error)) throw error;
        this.#failures.report(error);
        if (!this.#failures.areOpen) throw error;
        return { allowed: true, hits: 0, resetMs: 0 };
      });
    const timeToExpire = seconds(resetMs);
    return {
      totalHits: hits,
      timeToExpire,
      isBlocked: !allowed,
      timeToBlockExpire: allowed ? 0 : timeToExpire,
    };
  }
}
