// Tells a node that has gone silent from a process that is busy.
//
// A timeout around each call would also count the wait behind other calls and for a busy event loop. So a
// burst, which is when a limit matters, would make it fail open. Here only silence is a failure: no reply to
// any call, while the event loop was free to read one.

/** The timeout passes in steps, so a handler that blocks the event loop cannot use it all up. */
const STEPS = 10;
/** What a step counts for if the loop was never idle. Above 0, so that a busy process gives up in the end. */
const BUSY_SHARE = 0.1;

export class Watchdog {
  readonly #timeoutMs: number;
  readonly #bark: (error: Error) => void;
  #awaited = 0;
  #silentMs = 0;
  #heardInStep = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(timeoutMs: number, bark: (error: Error) => void) {
    this.#timeoutMs = timeoutMs;
    this.#bark = bark;
  }

  get isIdle(): boolean {
    return !this.#awaited;
  }

  /** Watches until `reply` settles, and keeps the process alive until then, as our sockets do not. */
  async watch<T>(reply: Promise<T>): Promise<T> {
    if (!this.#awaited++) (this.#timer ?? this.#step()).ref();
    try {
      return await reply;
    } finally {
      this.heard();
      if (!--this.#awaited) this.#timer?.unref();
    }
  }

  readonly heard = (): void => {
    this.#silentMs = 0;
    this.#heardInStep = true;
  };

  #step(): NodeJS.Timeout {
    const [stepMs, before] = [this.#timeoutMs / STEPS, performance.eventLoopUtilization()];
    this.#heardInStep = false;
    return (this.#timer = setTimeout(() => {
      this.#timer = undefined;
      if (!this.#awaited) return;
      const { idle } = performance.eventLoopUtilization(before);
      if (!this.#heardInStep) this.#silentMs += Math.min(Math.max(idle, stepMs * BUSY_SHARE), stepMs);
      if (this.#silentMs >= this.#timeoutMs)
        this.#bark(new Error(`no reply from Redis in ${this.#timeoutMs} ms`));
      this.#step();
    }, stepMs));
  }
}
