import type { Socket } from "node:net";
import { type Address, type AddressMap, type Copy, type Driver, type Emitter, type Words } from "./driver";
import { endpoint, HOME, mapped } from "./driver";

interface Options {
  keyPrefix?: string | Buffer;
  natMap?: AddressMap;
}

interface Client extends Emitter {
  options: Options & { host?: string; port?: number; sentinels?: unknown; sentinelCommandTimeout?: number };
  stream: Socket;
  duplicate(options: object): Client;
  connect(): Promise<void>;
  call(...words: Words): Promise<unknown>;
  disconnect(): void;
}

interface Cluster extends Emitter {
  options: Options;
  slots: (Address[] | undefined)[];
  nodes(): Client[];
  ping(): Promise<unknown>;
}

export type Ioredis = Client | Cluster;

const SETTINGS = {
  lazyConnect: true,
  retryStrategy: null,
  sentinelRetryStrategy: null,
  reconnectOnError: null,
  failoverDetector: false,
  commandTimeout: undefined,
  socketTimeout: undefined,
  disconnectTimeout: 0,
  enableAutoPipelining: false,
  keyPrefix: "",
  readOnly: false,
};

/** By default, ioredis waits for ever on a Sentinel that has frozen. */
const SENTINEL_TIMEOUT_MS = 1000;

export function ioredisDriver(redis: Ioredis): Driver {
  const common = {
    prefix: String(redis.options.keyPrefix ?? ""),
    locate: (address: Address) => mapped(redis.options.natMap, address),
    onClose: (listener: () => void) => void redis.on("end", listener),
  };
  if (!("slots" in redis)) {
    const isSentinel = Boolean(redis.options.sentinels);
    return { ...common, isSentinel, copy: (address) => Promise.resolve(copy(redis, address)) };
  }

  let model: Client | undefined;
  return {
    ...common,
    isSentinel: false,
    async copy(address) {
      if (!model && !redis.nodes().length) await redis.ping(); // Waits for the first connection.
      model = redis.nodes()[0] ?? model;
      if (!model) throw new Error("the cluster client is not connected");
      return copy(model, address);
    },
    cluster: {
      ownerOf: (slot) => redis.slots[slot]?.[0],
      nodes: () => redis.nodes().map(({ options }) => `${options.host}:${options.port}`),
    },
  };
}

function copy(model: Client, address: Address): Copy {
  const client = model.duplicate({
    ...SETTINGS,
    sentinelCommandTimeout: model.options.sentinelCommandTimeout ?? SENTINEL_TIMEOUT_MS,
    ...(address !== HOME && { ...endpoint(address), sentinels: null }),
  });
  return {
    events: client,
    connect: () => client.connect().then(() => void client.stream.unref()),
    send(words) {
      gatherWrites(client.stream);
      return client.call(...words);
    },
    close: () => client.disconnect(),
    isReply: (error) => error.name === "ReplyError",
  };
}

/** ioredis makes a system call for each command. This makes one for each turn of the event loop, as node-redis does. */
function gatherWrites(socket: Socket): void {
  if (socket.writableCorked) return;
  socket.cork();
  setImmediate(() => socket.uncork());
}
