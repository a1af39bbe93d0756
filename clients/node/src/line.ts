// Waits for a place under a LEASE.
//
// Only the server knows when one comes free, and BLOCK takes up a connection until then. So one caller for each
// key stands in the server's line, and the others queue behind it here.

import type { Accounts } from "./accounts";
import type { Call } from "./call";
import type { Decision } from "./decision";
import { isMistake } from "./errors";
import { pause } from "./pause";

const MAX_CONNECTIONS = 64;
/** How soon a caller that could not block asks again. */
const POLL_MS = 250;
/** A reply that is this late has been lost. */
const GRACE_MS = 10_000;

export class Line {
  readonly #accounts: Accounts;
  /** For each key, what resolves when all who have queued so far are gone. */
  readonly #queues = new Map<string, Promise<unknown>>();
  #connections = 0;

  constructor(accounts: Accounts) {
    this.#accounts = accounts;
  }

  /** The server's answer, or `undefined` if the caller should ask again. An abort rejects. */
  async wait(call: Call, leftMs: () => number, signal?: AbortSignal): Promise<Decision | undefined> {
    const key = call.targets[0][0];
    const ahead = this.#queues.get(key);
    const gone = new AbortController();
    const queue = Promise.all([ahead, new Promise((resolve) => (gone.signal.onabort = resolve))]).then(() => {
      if (this.#queues.get(key) === queue) this.#queues.delete(key);
    });
    this.#queues.set(key, queue);

    const leave = () => gone.abort();
    const deadline = setTimeout(leave, leftMs() + GRACE_MS);
    signal?.addEventListener("abort", leave);
    try {
      signal?.throwIfAborted();
      if (ahead) await Promise.race([ahead, pause(leftMs(), gone.signal)]);
      const decision = await this.#block(call, leftMs(), gone.signal);
      if (!decision) await pause(Math.min(POLL_MS, leftMs()), gone.signal);
      signal?.throwIfAborted();
      return decision;
    } finally {
      signal?.removeEventListener("abort", leave);
      clearTimeout(deadline);
      leave();
    }
  }

  async #block(call: Call, ms: number, signal: AbortSignal): Promise<Decision | undefined> {
    if (!ms || this.#connections >= MAX_CONNECTIONS) return undefined;
    this.#connections++;
    try {
      return await this.#accounts.ask({ ...call, mode: ["BLOCK", `${ms}ms`], isCacheable: false }, signal);
    } catch (error) {
      if (isMistake(error)) throw error;
      return undefined; // If this is an outage, the next call on the shared connection will say so.
    } finally {
      this.#connections--;
    }
  }
}
