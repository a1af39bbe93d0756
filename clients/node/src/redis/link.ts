// The calls to one node: the connection that they share, and whether the node counts as failed.

import { setTimeout as sleep } from "node:timers/promises";
import { Connection } from "./connection";
import type { Address, Driver, Words } from "./driver";
import { NotSent, ReplyError } from "./errors";
import { Watchdog } from "./watchdog";

/** The least time that a failed node gets to accept a connection. Nobody waits for that. */
const RECONNECT_MS = 2000;
const PAUSE_MS = 100;
const PING_MS = 1000;

export interface Sending {
  /** Says that a cluster redirected the command here with ASK. */
  asking?: boolean;
  /** For a command that blocks, which gets a connection to itself. An abort closes that. */
  blocksUntil?: AbortSignal;
}

export class Link {
  readonly #driver: Driver;
  readonly #address: Address;
  readonly #timeoutMs: number;
  readonly #watchdog: Watchdog;
  readonly #blocked = new Set<Connection>();
  #shared: Connection | undefined;
  #pings: NodeJS.Timeout | undefined;
  /** While this is set, calls get it at once. */
  #failure: Error | undefined;
  #isWanted = false;

  constructor(driver: Driver, address: Address, timeoutMs: number) {
    this.#driver = driver;
    this.#address = address;
    this.#timeoutMs = timeoutMs;
    this.#watchdog = new Watchdog(timeoutMs, (error) => this.#fail(error));
  }

  /** Why a call would fail at once. Asking keeps up the attempts to reconnect. */
  failure(): Error | undefined {
    this.#isWanted = true;
    return this.#failure;
  }

  async send(words: Words, { asking, blocksUntil }: Sending = {}): Promise<unknown> {
    const failure = this.failure();
    if (failure) throw failure;
    if (blocksUntil) return this.#block(words, asking, blocksUntil);

    if (!this.#shared || this.#shared.reason) this.#shared = this.#connect(this.#watchdog.heard);
    const connection = this.#shared;
    try {
      return await this.#watchdog.watch(sendOn(connection, words, asking));
    } catch (error) {
      if (!connection.wasOpened) this.#fail(error as Error);
      // A demoted primary: the next connection finds the new one.
      if (error instanceof ReplyError && error.code === "READONLY") connection.close(error);
      throw error;
    }
  }

  /** Closes the connection, unless it is in use. A later call opens another. */
  rest(): void {
    this.#isWanted = false;
    if (this.#watchdog.isIdle) this.#shared?.close();
  }

  /** Silence is normal here, so pings on the shared connection stand in for the reply. */
  async #block(words: Words, asking: boolean | undefined, signal: AbortSignal): Promise<unknown> {
    signal.throwIfAborted();
    const connection = this.#connect();
    const abort = () => connection.close(new Error("the wait was given up"));
    signal.addEventListener("abort", abort);
    this.#blocked.add(connection);
    this.#pings ??= setInterval(() => void this.send(["PING"]).catch(() => {}), PING_MS);
    try {
      return await sendOn(connection, words, asking);
    } finally {
      signal.removeEventListener("abort", abort);
      connection.close();
      this.#blocked.delete(connection);
      if (!this.#blocked.size) this.#pings = void clearInterval(this.#pings);
    }
  }

  #fail(error: Error): void {
    if (this.#failure) return;
    this.#failure = unsent(error);
    for (const connection of [this.#shared, ...this.#blocked]) connection?.close(error);
    void this.#recover();
  }

  /** Reconnects until that works. If nobody is asking, it stops, and leaves the next caller to find out. */
  async #recover(): Promise<void> {
    do {
      this.#isWanted = false;
      await sleep(PAUSE_MS, undefined, { ref: false });
      const connection = (this.#shared = this.#connect());
      const patienceMs = Math.max(this.#timeoutMs, RECONNECT_MS);
      const timer = setTimeout(() => connection.close(this.#failure), patienceMs).unref();
      this.#failure = await connection.opened.then(() => undefined, unsent);
      clearTimeout(timer);
    } while (this.#failure && this.#isWanted);
    this.#failure = undefined;
  }

  #connect(onProgress?: () => void): Connection {
    return new Connection(this.#driver, this.#address, onProgress);
  }
}

function sendOn(connection: Connection, words: Words, asking = false): Promise<unknown> {
  if (asking) connection.send(["ASKING"]).catch(() => {});
  return connection.send(words);
}

function unsent(error: Error): Error {
  return error instanceof ReplyError || error instanceof NotSent ? error : new NotSent(error.message);
}
