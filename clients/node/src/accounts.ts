// Asks Redis about keys of one slot. A mistake rejects with UsageError or SetupError, and an outage with any
// other error.

import { newCache } from "./cache";
import { type Call, type Target, wordsOf } from "./call";
import { duration, text } from "./check";
import { plainCount } from "./cost";
import { type Decision, parseBrief, parsePlain, parseVerbose } from "./decision";
import { classified, isUnknownPolicy, SetupError } from "./errors";
import { isName } from "./plan";
import type { RedisClient } from "./redis/driver";
import { Router } from "./redis/router";
import { Refusals } from "./refusals";

export interface ConnectionOptions {
  redis: RedisClient;
  /** A node has failed when it is silent for this long. The default is 250. */
  timeoutMs?: number;
  /** A refusal is repeated without asking Redis for at most this long. The default is 1000. */
  cacheRefusalsMs?: number;
}

export const CONNECTION_OPTIONS = ["redis", "timeoutMs", "cacheRefusalsMs"] as const;

export class Accounts {
  readonly #router: Router;
  readonly #refusals: Refusals;
  /** The plans that have had a verdict, and whether each is known to mean something on every key. */
  readonly #proven = newCache<{ forEveryKey: boolean }>();

  constructor({ redis, timeoutMs = 250, cacheRefusalsMs = 1000 }: ConnectionOptions) {
    duration("timeoutMs", timeoutMs, 1);
    duration("cacheRefusalsMs", cacheRefusalsMs);
    this.#router = Router.of(redis, timeoutMs);
    this.#refusals = new Refusals(cacheRefusalsMs);
  }

  /** The call, as one for each slot that it has keys in. They come in the order of their first keys. */
  bySlot(call: Call): Call[] {
    const groups = new Map<number, [Target, ...Target[]]>();
    for (const target of call.targets) {
      const slot = this.#router.slotOf(target[0]);
      if (!groups.get(slot)?.push(target)) groups.set(slot, [target]);
    }
    return [...groups.values()].map((targets) => ({ ...call, targets }));
  }

  /** A call that may block gives `blocksUntil`, and gets a connection to itself. */
  async ask(call: Call, blocksUntil?: AbortSignal): Promise<Decision> {
    const refusal = this.#refusals.recall(call);
    if (refusal) return refusal;

    const { prefix } = this.#router;
    let reply: unknown;
    try {
      reply = await this.#router.send(wordsOf(call, prefix), blocksUntil);
    } catch (error) {
      throw this.#explained(call, error as Error);
    }
    const decision = parse(reply, call, prefix);
    this.#refusals.remember(call, decision);
    for (const target of call.targets) if (!this.#proven.get(target[1])) await this.#prove(target);
    return decision;
  }

  /** Asks something that may make room on the call's key. */
  giveBack(call: Call): Promise<Decision> {
    return this.#refusals.forgetting(call.targets[0][0], () => this.ask(call));
  }

  /** Sends a command that has a key, and no plan to be judged by. */
  async send(command: string, key: string, ...args: string[]): Promise<unknown> {
    const sent = this.#router.send([command, this.#router.prefix + text("key", key), ...args]);
    return sent.catch((error: Error) => Promise.reject(classified(error)));
  }

  /** Sends a command that may make room on its key. */
  change(command: string, key: string, ...args: string[]): Promise<unknown> {
    return this.#refusals.forgetting(key, () => this.send(command, key, ...args));
  }

  /** A node that rejects a plan which has worked is not a mistake in the program: something broke. */
  #explained({ targets }: Call, error: Error): Error {
    const mistake = classified(error);
    const hasWorked = ([, plan]: Target) => {
      const proof = this.#proven.get(plan);
      return proof && (proof.forEveryKey || !isUnknownPolicy(error));
    };
    return mistake instanceof SetupError && targets.every(hasWorked) ? error : mistake;
  }

  /** A bare name may owe its verdict to this key's assignment, and other keys must not fail open for that. */
  async #prove([key, plan]: Target): Promise<void> {
    const proof = { forEveryKey: !isName(plan.trim()) };
    this.#proven.set(plan, proof);
    if (proof.forEveryKey) return;
    const sent = this.#router.send(["RL.TAKE", `${this.#router.prefix}${key}:probe`, plan, "PEEK"]);
    proof.forEveryKey = await sent.then(
      () => true,
      () => false,
    );
  }
}

function parse(reply: unknown, call: Call, prefix: string): Decision {
  if (!call.detail) return parsePlain(reply, plainCount(call.cost));
  return call.detail === "BRIEF" ? parseBrief(reply, call) : parseVerbose(reply, prefix);
}
