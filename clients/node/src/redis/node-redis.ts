import { type Address, type AddressMap, type Copy, type Driver, type Emitter, type Words } from "./driver";
import { endpoint, HOME, mapped } from "./driver";

interface Base extends Emitter {
  _keyPrefix?: string | Buffer;
}

interface Client extends Base {
  options?: { socket?: object };
  isOpen: boolean;
  duplicate(options: object): Client;
  connect(): Promise<unknown>;
  sendCommand(words: Words): Promise<unknown>;
  unref(): void;
  destroy(): void;
}

interface Node {
  address: Address;
  client?: Client;
}

interface Cluster extends Base {
  _options?: { nodeAddressMap?: AddressMap };
  slots: ({ master: Node } | undefined)[];
  masters: Node[];
  nodeClient(node: Node): Client | Promise<Client>;
}

interface Sentinel extends Base {
  getSentinelNode: unknown;
  _execute<T>(isReadonly: false, use: (primary: Client) => Promise<T>): Promise<T>;
}

export type NodeRedis = Client | Cluster | Sentinel;

const SETTINGS = {
  commandsQueueMaxLength: undefined,
  clientSideCache: undefined,
  pingInterval: undefined,
  readonly: false,
  commandOptions: { timeout: undefined },
};

export function nodeRedisDriver(redis: NodeRedis): Driver {
  const common = {
    prefix: String(redis._keyPrefix ?? ""),
    locate: (address: Address) => address,
    onClose: (listener: () => void) => void redis.on("masters" in redis ? "disconnect" : "end", listener),
    isSentinel: "getSentinelNode" in redis,
  };
  if ("getSentinelNode" in redis) {
    return {
      ...common,
      copy: (address) => redis._execute(false, (primary) => Promise.resolve(copy(primary, address))),
    };
  }
  if (!("masters" in redis)) return { ...common, copy: (address) => Promise.resolve(copy(redis, address)) };

  const locate = (address: Address) => mapped(redis._options?.nodeAddressMap, address);
  return {
    ...common,
    locate,
    async copy(address) {
      const node = redis.masters.find(({ client }) => client) ?? redis.masters[0];
      if (!node) throw new Error("the cluster client is not connected");
      return copy(node.client ?? (await redis.nodeClient(node)), address);
    },
    cluster: {
      ownerOf(slot) {
        const shard = redis.slots[slot];
        return shard && locate(shard.master.address);
      },
      nodes: () => redis.masters.map(({ address }) => locate(address)),
    },
  };
}

function copy(model: Client, address: Address): Copy {
  const socket = { ...model.options?.socket, reconnectStrategy: false, socketTimeout: undefined };
  const where =
    address === HOME ? { socket } : { socket: { ...socket, ...endpoint(address) }, url: undefined };
  const client = model.duplicate({ ...SETTINGS, ...where });
  return {
    events: client,
    connect: () => client.connect().then(() => client.unref()),
    send: (words) => client.sendCommand(words),
    close: () => void (client.isOpen && client.destroy()),
    isReply: (error) => ["SimpleError", "BlobError"].includes(error.constructor.name),
  };
}
