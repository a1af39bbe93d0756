// Policies are configuration, which Redis does not replicate: each node must be told.

import { checkOptions, duration } from "./check";
import { Connection } from "./redis/connection";
import { type Address, type Driver, HOME, type RedisClient } from "./redis/driver";
import { driverOf } from "./redis/router";

export class PolicyError extends Error {
  override readonly name = "PolicyError";

  /** `nodes` has each node's digest, or the error that it gave. */
  constructor(readonly nodes: ReadonlyMap<string, string | Error>) {
    super([...nodes].map(([node, outcome]) => `${node}: ${String(outcome)}`).join("; "));
  }
}

/**
 * Sets the policies on a server, on every node of a cluster, or on Sentinel's primary and its replicas, and
 * returns their digest. Every node is tried. Unless all then have the same digest, it throws `PolicyError`.
 */
export async function setPolicies(
  redis: RedisClient,
  text: string,
  options: { timeoutMs?: number } = {},
): Promise<string> {
  const { timeoutMs = 5000 } = checkOptions(options, ["timeoutMs"]);
  duration("timeoutMs", timeoutMs, 1);
  const driver = driverOf(redis);
  const visits = new Map<Address, Promise<string | Error>>();
  /** The ids of the cluster's nodes that have answered, under whatever address. */
  const reached = new Set<string>();
  const members: Member[] = [];

  async function setOn(address: Address): Promise<string> {
    const node = new Connection(driver, address);
    const timer = setTimeout(() => node.close(new Error(`no reply in ${timeoutMs} ms`)), timeoutMs);
    try {
      for (const member of await membersKnownTo(node, driver)) {
        if (member.isMyself) reached.add(member.id);
        else members.push(member);
      }
      await node.send(["CONFIG", "SET", "ratelimit.policies", text]);
      return digestIn(String(await node.send(["INFO", "ratelimit"])));
    } finally {
      clearTimeout(timer);
      node.close();
    }
  }

  async function visit(addresses: Address[]): Promise<void> {
    for (const address of addresses) {
      if (!visits.has(address)) visits.set(address, setOn(address).catch(asOutcome));
    }
    for (const outcome of visits.values()) await outcome;
  }

  // The client's own list lacks new replicas, and primaries that have no slots yet.
  const known = driver.cluster?.nodes() ?? [];
  await visit(known.length ? known : [HOME]);
  await visit(members.filter(({ id }) => !reached.has(id)).map(({ address }) => driver.locate(address)));

  const outcomes = new Map<string, string | Error>();
  for (const [address, outcome] of visits) outcomes.set(address || "server", await outcome);
  const [digest, ...others] = new Set(outcomes.values());
  if (typeof digest !== "string" || others.length) throw new PolicyError(outcomes);
  return digest;
}

const asOutcome = (error: Error) => error;

function digestIn(info: string): string {
  const digest = /^ratelimit_policies_digest:(\w+)/m.exec(info)?.[1];
  if (!digest) throw new Error("the module reports no policies_digest, so it is older than this client");
  return digest;
}

interface Member {
  id: string;
  address: Address;
  isMyself: boolean;
}

async function membersKnownTo(node: Connection, { cluster, isSentinel }: Driver): Promise<Member[]> {
  if (cluster) return clusterMembers(String(await node.send(["CLUSTER", "NODES"])));
  return isSentinel ? replicas(String(await node.send(["INFO", "replication"]))) : [];
}

/** A line of CLUSTER NODES starts `id ip:port@bus[,hostname] flags`. */
function clusterMembers(text: string): Member[] {
  return [...text.matchAll(/^(\w+) (\S*):(\d+)@\d+,?([^\s,]*)\S* (\S+)/gm)]
    .filter(([, , , , , flags = ""]) => !/handshake|noaddr/.test(flags))
    .map(([, id = "", ip, port, hostname, flags = ""]) => ({
      id,
      address: `${hostname || ip}:${port}`,
      isMyself: flags.includes("myself"),
    }));
}

function replicas(info: string): Member[] {
  return [...info.matchAll(/^slave\d+:ip=([^,]+),port=(\d+)/gm)].map(([id, ip, port]) => ({
    id,
    address: `${ip}:${port}`,
    isMyself: false,
  }));
}
