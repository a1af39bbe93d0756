// Sends each command to the node that has its key.

import { setTimeout as sleep } from "node:timers/promises";
import slotOf from "cluster-key-slot";
import {
  type Address,
  type ClusterMap,
  type Driver,
  endpoint,
  HOME,
  type RedisClient,
  type Words,
} from "./driver";
import { NotSent, ReplyError } from "./errors";
import { type Ioredis, ioredisDriver } from "./ioredis";
import { Link } from "./link";
import { type NodeRedis, nodeRedisDriver } from "./node-redis";

const MAX_HOPS = 16;
const TRY_AGAIN_MS = 20;

const routers = new WeakMap<RedisClient, Map<number, Router>>();

export function driverOf(redis: RedisClient): Driver {
  if (typeof redis?.sendCommand !== "function" || !("duplicate" in redis)) {
    throw new TypeError(
      "redis must come from node-redis's createClient, createCluster or createSentinel, or be an ioredis Redis or Cluster",
    );
  }
  return "createBuiltinCommand" in redis
    ? ioredisDriver(redis as unknown as Ioredis)
    : nodeRedisDriver(redis as unknown as NodeRedis);
}

export class Router {
  readonly #driver: Driver;
  readonly #timeoutMs: number;
  /** One for each node, so that a stalled node fails only its own keys. */
  readonly #links = new Map<Address, Link>();
  /** The slots that have moved, whether or not the application's client has noticed. */
  readonly #moved = new Map<number, Address>();

  /** Limiters and stores with the same client and timeout share their connections. */
  static of(redis: RedisClient, timeoutMs: number): Router {
    const byTimeout = routers.get(redis) ?? new Map<number, Router>();
    const router = byTimeout.get(timeoutMs) ?? new Router(driverOf(redis), timeoutMs);
    routers.set(redis, byTimeout.set(timeoutMs, router));
    return router;
  }

  private constructor(driver: Driver, timeoutMs: number) {
    this.#driver = driver;
    this.#timeoutMs = timeoutMs;
    driver.onClose(() => this.#links.forEach((link) => link.rest()));
  }

  /** Goes before every key. */
  get prefix(): string {
    return this.#driver.prefix;
  }

  /** One command can name keys that agree on this. */
  slotOf(key: string): number {
    return this.#driver.cluster ? slotOf(this.prefix + key) : 0;
  }

  /** The first argument is a key, with its prefix. See `Sending` for `blocksUntil`. */
  send(words: Words, blocksUntil?: AbortSignal): Promise<unknown> {
    const { cluster } = this.#driver;
    return cluster ? this.#route(cluster, words, blocksUntil) : this.#link(HOME).send(words, { blocksUntil });
  }

  /** A command that was redirected has not run, so following it never charges twice. */
  async #route(cluster: ClusterMap, words: Words, blocksUntil?: AbortSignal): Promise<unknown> {
    const slot = slotOf(words[1] ?? "");
    let [address, asking] = [this.#firstHop(cluster, slot), false];
    for (let hops = 1; ; hops++) {
      try {
        return await this.#link(address).send(words, { asking, blocksUntil });
      } catch (error) {
        if (!(error instanceof ReplyError) || hops === MAX_HOPS) throw error;
        if (error.code === "TRYAGAIN") {
          await sleep(TRY_AGAIN_MS); // The keys are in the middle of a migration.
          [address, asking] = [this.#firstHop(cluster, slot), false];
        } else if (error.code === "MOVED" || error.code === "ASK") {
          [address, asking] = [this.#target(error, address), error.code === "ASK"];
          if (!asking) this.#moved.set(slot, address);
          if (!asking && blocksUntil) throw new NotSent(error.message); // Part of its wait may be over.
        } else {
          throw error;
        }
      }
    }
  }

  /** The slot's owner. If that has failed, any other node, which redirects to a successor once there is one. */
  #firstHop(cluster: ClusterMap, slot: number): Address {
    const isUp = (address: Address) => !this.#links.get(address)?.failure();
    const owner = this.#moved.get(slot) ?? cluster.ownerOf(slot);
    if (owner && isUp(owner)) return owner;
    return [...cluster.nodes(), ...this.#links.keys()].find(isUp) ?? owner ?? HOME;
  }

  /** A redirection ends `host:port`, with no host if that is the sender's. */
  #target({ message }: ReplyError, sender: Address): Address {
    const announced = message.slice(message.lastIndexOf(" ") + 1);
    const { host, port } = endpoint(announced);
    return this.#driver.locate(host ? announced : `${endpoint(sender).host}:${port}`);
  }

  #link(address: Address): Link {
    let link = this.#links.get(address);
    if (!link) this.#links.set(address, (link = new Link(this.#driver, address, this.#timeoutMs)));
    return link;
  }
}
