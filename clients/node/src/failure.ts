// What to do in an outage.

import { inspect } from "node:util";
import type { Call } from "./call";
import { plainCount } from "./cost";
import { type Decision, withoutVerdict } from "./decision";
import { isMistake } from "./errors";

export type OnFailure = "open" | "closed";

export interface FailureOptions {
  /** In an outage, "open" allows the work and "closed" refuses it. */
  onFailure: OnFailure;
  /** Hears of each call that got no verdict, and of each bill or lease that is lost. The default is `console.error`. */
  onError?: (error: Error) => void;
}

export const FAILURE_OPTIONS = ["onFailure", "onError"] as const;

export class Failures {
  readonly areOpen: boolean;
  /** Tells of a call that got no verdict. */
  readonly report: (error: Error) => void;
  /** Tells of a bill or a lease that is lost. The log leaves out none of these. */
  readonly reportLoss: (message: string) => void;

  constructor({ onFailure, onError }: FailureOptions) {
    if (onFailure !== "open" && onFailure !== "closed") {
      throw new TypeError(`onFailure is "open" or "closed", not ${inspect(onFailure)}`);
    }
    this.areOpen = onFailure === "open";
    this.report = onError ?? failureLog();
    this.reportLoss = (message) =>
      onError ? onError(new Error(message)) : console.error(`redis-ratelimit: ${message}`);
  }

  /** The decision for a call that failed with `error`. A mistake gets none, and is thrown again. */
  decide(call: Call, error: unknown): Decision {
    if (isMistake(error)) throw error;
    this.report(error as Error);
    return withoutVerdict(this.areOpen, plainCount(call.cost), error as Error);
  }
}

const MAX_A_SECOND = 10;

/** Logs why there was no verdict: each reason at most once a second. */
export function failureLog(): (error: Error) => void {
  const logged = new Set<string>();
  return (error) => {
    const reason = String(error);
    if (logged.has(reason) || logged.size >= MAX_A_SECOND) return;
    logged.add(reason);
    setTimeout(() => logged.delete(reason), 1000).unref();
    console.error(`redis-ratelimit: no rate limit verdict: ${JSON.stringify(reason)}`);
  };
}
