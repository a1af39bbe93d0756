// One connection, from its first byte to its last. It sends each command at most once, and never reconnects.

import type { Address, Copy, Driver, Words } from "./driver";
import { NotSent, ReplyError } from "./errors";

export class Connection {
  /** Resolves once it has logged in. */
  readonly opened: Promise<Copy>;
  /** Why it closed. */
  reason: Error | undefined;
  #copy: Copy | undefined;
  #isOpen = false;
  #abandon: (reason: Error) => void = () => {};

  /** `onProgress` hears that the server has accepted it, and then that it has logged in. */
  constructor(driver: Driver, address: Address, onProgress = () => {}) {
    this.opened = new Promise((resolve, reject) => {
      this.#abandon = reject;
      this.#open(driver, address, onProgress).then(resolve, (error: Error) => this.close(error));
    });
    this.opened.catch(() => {}); // Those who send hear of it.
  }

  /** Whether it ever logged in. */
  get wasOpened(): boolean {
    return this.#isOpen;
  }

  async send(words: Words): Promise<unknown> {
    const copy = await this.opened;
    try {
      return await copy.send(words);
    } catch (error) {
      if (copy.isReply(error as Error)) throw new ReplyError((error as Error).message);
      this.close(error as Error);
      throw this.reason!;
    }
  }

  /** The commands that have had no reply fail with `reason`. */
  close(reason = new Error("the connection was closed")): void {
    if (this.reason) return;
    if (this.#copy?.isReply(reason)) this.reason = new ReplyError(reason.message, !this.#isOpen);
    else
      this.reason = this.#isOpen ? reason : new NotSent(reason.message || String(reason), { cause: reason });
    this.#abandon(this.reason);
    this.#copy?.close();
  }

  async #open(driver: Driver, address: Address, onProgress: () => void): Promise<Copy> {
    const copy = await driver.copy(address);
    if (this.reason) throw this.reason;
    this.#copy = copy;
    copy.events.on("connect", () => (this.reason ? copy.close() : onProgress()));
    copy.events.on("error", (error) => this.close(error));
    copy.events.on("end", () => this.close());
    await copy.connect();
    this.#isOpen = true;
    onProgress();
    return copy;
  }
}
