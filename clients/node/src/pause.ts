import { setTimeout as sleep } from "node:timers/promises";

/** A longer timer would fire at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Sleeps, or less if the signal aborts. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return sleep(Math.min(ms, MAX_TIMER_MS), undefined, { signal }).catch(() => {});
}
