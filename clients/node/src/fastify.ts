// A store for @fastify/rate-limit.

import type { LRUCache } from "lru-cache";
import { newCache } from "./cache";
import { checkOptions } from "./check";
import { scopeOf, STORE_OPTIONS, type StoreOptions, type Tally, Windows } from "./windows";

export type { StoreOptions };

interface Settings {
  max?: unknown;
  timeWindow?: unknown;
  ban?: number;
  skipOnError?: boolean;
  continueExceeding?: boolean;
  exponentialBackoff?: boolean;
  routeInfo?: { method?: string | string[]; url?: string };
}

interface Count {
  current: number;
  ttl: number;
}

type Callback = (error: Error | null, count?: Count) => void;

export interface FastifyStore {
  incr(key: string, callback: Callback, windowMs: number, max: number): void;
  read(key: string, callback: Callback, windowMs: number, max: number): void;
  decr(key: string, callback: Callback, windowMs: number, max: number): void;
  child(settings: object): FastifyStore;
}

/** Makes the class that the plugin takes as its `store`. */
export function fastifyStore(options: StoreOptions): new (settings: object) => FastifyStore {
  const shared: Shared = { windows: new Windows(checkOptions(options, STORE_OPTIONS)), excesses: newCache() };
  return class extends Store {
    constructor(settings: object) {
      super(shared, settings, "");
    }
  };
}

interface Excess {
  hits: number;
  until: number;
}

interface Shared {
  windows: Windows;
  /** How far past its limit this process has seen each key go. The module does not count refused hits. */
  excesses: LRUCache<string, Excess>;
}

class Store implements FastifyStore {
  readonly #shared: Shared;
  readonly #settings: Settings;
  readonly #route: string;

  constructor(shared: Shared, settings: Settings, route: string) {
    this.#shared = shared;
    this.#settings = settings;
    this.#route = route;
  }

  incr(key: string, callback: Callback, third: number, fourth: number): void {
    const [windowMs, max] = windowAndMax(this.#settings, third, fourth);
    const counted = this.#hit(this.#route + key, windowMs, max).catch((error: unknown) => {
      if (!this.#settings.skipOnError) throw error;
      return count(this.#shared.windows.refuseMistake(error, windowMs, max), max);
    });
    tell(callback, counted);
  }

  read(key: string, callback: Callback, windowMs: number, max: number): void {
    tell(
      callback,
      this.#shared.windows.read(this.#route + key, windowMs).then((tally) => count(tally, max)),
    );
  }

  decr(key: string, callback: Callback, windowMs: number, max: number): void {
    tell(callback, this.#refund(this.#route + key, windowMs, max));
  }

  child(settings: Settings): FastifyStore {
    const { method, url } = settings.routeInfo ?? {}; // The plugin's `rateLimit(options)` has no route.
    const scope = url ? `${String(method)}${url}-` : scopeOf(settings.max, settings.timeWindow);
    return new Store(this.#shared, settings, this.#route + scope);
  }

  async #hit(key: string, windowMs: number, max: number): Promise<Count> {
    const { windows, excesses } = this.#shared;
    const { ban = -1, continueExceeding, exponentialBackoff } = this.#settings;
    // Refused hits count towards `ban`, and towards the higher limit that a function may give next.
    const countsAll = ban >= 0 || typeof this.#settings.max === "function";
    const { allowed, hits, resetMs } = await windows.hit(key, windowMs, countsAll ? Infinity : max);
    const extendsWindow = continueExceeding || exponentialBackoff;
    if (allowed && !(hits > max && extendsWindow)) {
      excesses.delete(key);
      return { current: hits, ttl: resetMs };
    }

    const excess = { hits: (this.#excess(key)?.hits ?? 0) + 1, until: performance.now() + resetMs };
    excesses.set(key, excess);
    const current = Math.min(max, hits - 1) + excess.hits;
    if (!extendsWindow) return { current, ttl: resetMs };
    const ttl = await windows.ban(key, continueExceeding ? windowMs : windowMs * 2 ** (excess.hits - 1));
    excess.until = performance.now() + ttl;
    return { current, ttl };
  }

  /** A hit that was refused has nothing to give back. */
  async #refund(key: string, windowMs: number, max: number): Promise<Count> {
    const excess = this.#excess(key);
    if (excess?.hits)
      return { current: max + --excess.hits, ttl: Math.ceil(excess.until - performance.now()) };
    return count(await this.#shared.windows.refund(key, windowMs), max);
  }

  #excess(key: string): Excess | undefined {
    const excess = this.#shared.excesses.get(key);
    return excess && performance.now() < excess.until ? excess : undefined;
  }
}

/** Version 9 passes `max` and `ban`, where later ones pass the window and `max`. Only the values tell which. */
function windowAndMax({ timeWindow, max, ban }: Settings, third: number, fourth: number): [number, number] {
  const isVersion9 =
    typeof timeWindow === "number" && fourth === ban && (third !== timeWindow || third === max || fourth < 0);
  return isVersion9 ? [timeWindow, third] : [third, fourth];
}

/** A banned key is just past its limit. */
function count({ allowed, hits, resetMs }: Tally, max: number): Count {
  return { current: allowed ? hits : max + 1, ttl: resetMs };
}

function tell(callback: Callback, result: Promise<Count>): void {
  result.then((value) => callback(null, value), callback);
}
