// What we need of the application's client: its settings, and where its servers are.
//
// Calls go over connections of our own, copied from the client's. Its own would queue calls during an outage,
// resend them after one, and stay with a node that has frozen. Neither library is imported, so the
// application's copy is the only one.

/** From node-redis's `createClient`, `createCluster` or `createSentinel`, or an ioredis `Redis` or `Cluster`. */
export interface RedisClient {
  sendCommand(...args: never[]): unknown;
}

export type Words = [command: string, ...args: string[]];

/** `host:port`, or `HOME`. */
export type Address = string;

/** Wherever the client itself would connect: its server, Sentinel's primary, or any node of its cluster. */
export const HOME: Address = "";

export interface Driver {
  /** The client's `keyPrefix`, which our connections do not apply. */
  prefix: string;
  /** A copy of the client that has yet to connect. It never reconnects, resends or times out. */
  copy(address: Address): Promise<Copy>;
  /** Where to reach a node that the servers know by this address. */
  locate(announced: Address): Address;
  /** Calls `listener` when the application closes its client. */
  onClose(listener: () => void): void;
  isSentinel: boolean;
  cluster?: ClusterMap;
}

/** The cluster as the client last saw it, which may be out of date. */
export interface ClusterMap {
  ownerOf(slot: number): Address | undefined;
  nodes(): Address[];
}

export interface Copy {
  events: Emitter;
  /** Connects and logs in. From then on, the connection does not keep the process alive. */
  connect(): Promise<void>;
  send(words: Words): Promise<unknown>;
  close(): void;
  /** Whether the server said this, and not the library or the network. */
  isReply(error: Error): boolean;
}

export interface Emitter {
  on(event: string, listener: (error: Error) => void): unknown;
}

interface Endpoint {
  host: string;
  port: number;
}

/** node-redis's `nodeAddressMap`, or ioredis's `natMap`. */
export type AddressMap = Record<Address, Endpoint> | ((address: Address) => Endpoint | null | undefined);

export function mapped(map: AddressMap | undefined, address: Address): Address {
  const found = typeof map === "function" ? map(address) : map?.[address];
  return found ? `${found.host}:${found.port}` : address;
}

export function endpoint(address: Address): Endpoint {
  const colon = address.lastIndexOf(":");
  return { host: address.slice(0, colon), port: Number(address.slice(colon + 1)) };
}
