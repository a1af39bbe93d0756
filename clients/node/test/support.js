// Each kind of client, with its default settings, and HTTP on loopback.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { after } from "node:test";
import * as io from "ioredis";
import * as io5 from "ioredis5";
import { createClient, createCluster, createSentinel } from "redis";
import * as redis5 from "redis5";
import { Limiter } from "redis-ratelimit-client";
import { Cluster, HOST, PATIENCE_MS, Sentinel, Server, waitUntil } from "./servers.js";

const quiet = (client) => client.on("error", () => {});

async function nodeRedis(t, client) {
  t.after(() => client.destroy());
  return quiet(client).connect();
}

async function ioredis(t, client) {
  t.after(() => client.disconnect());
  await waitUntil(() => quiet(client.removeAllListeners("error")).status === "ready");
  return client;
}

export const connect = {
  "node-redis": (t, { port }, options) =>
    nodeRedis(t, createClient({ socket: { host: HOST, port }, ...options })),
  "node-redis cluster": (t, { port }, options) =>
    nodeRedis(t, createCluster({ rootNodes: [{ socket: { host: HOST, port } }], ...options })),
  ioredis: (t, { port }, options) => ioredis(t, new io.Redis(port, HOST, options)),
  "ioredis cluster": (t, { port }, options) => ioredis(t, new io.Cluster([{ host: HOST, port }], options)),
};

/** The oldest releases that the package declares. */
export const connectOldest = {
  "node-redis 5": (t, { port }) => nodeRedis(t, redis5.createClient({ socket: { host: HOST, port } })),
  "node-redis 5 cluster": (t, { port }) =>
    nodeRedis(t, redis5.createCluster({ rootNodes: [{ socket: { host: HOST, port } }] })),
  "ioredis 5": (t, { port }) => ioredis(t, new io5.Redis(port, HOST)),
  "ioredis 5 cluster": (t, { port }) => ioredis(t, new io5.Cluster([{ host: HOST, port }])),
};

export const connectSentinel = {
  "node-redis": (t, { port }) =>
    nodeRedis(t, createSentinel({ name: Sentinel.NAME, sentinelRootNodes: [{ host: HOST, port }] })),
  ioredis: (t, { port }) =>
    ioredis(t, new io.Redis({ name: Sentinel.NAME, sentinels: [{ host: HOST, port }] })),
};

/** A server and a cluster for one file of tests, and the four kinds of client with what each connects to. */
export async function startAll() {
  const [server, cluster] = [await Server.start(), await Cluster.start()];
  after(() => Promise.all([server.close(), cluster.close()]));
  const kinds = Object.keys(connect).map((name) => {
    const target = name.endsWith("cluster") ? cluster : server;
    const client = (t, options) => connect[name](t, target, options);
    const limiter = async (t, options) => patientLimiter(await client(t), options);
    return { name, target, client, limiter };
  });
  return { server, cluster, kinds };
}

export const PATIENT = { timeoutMs: PATIENCE_MS };

export function patientLimiter(redis, options) {
  return new Limiter({ redis, onFailure: "closed", onError() {}, ...PATIENT, ...options });
}

export const newKey = () => randomUUID();

export async function inTurn(count, work) {
  const results = [];
  for (let index = 0; index < count; index++) results.push(await work(index));
  return results;
}

export const atOnce = (count, work) => Promise.all(Array.from({ length: count }, (_, index) => work(index)));

/** A promise that the test resolves by calling `open`. */
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

export const allowed = (decisions) => decisions.filter((decision) => decision.allowed).length;

/** Serves a request listener, and returns its URL. */
export async function serve(t, listener) {
  const server = createServer(listener).listen(0, HOST);
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://${HOST}:${server.address().port}`;
}

export async function get(url, options) {
  const response = await fetch(url, options);
  return {
    status: response.status,
    headers: Object.fromEntries(response.headers),
    body: await response.text(),
  };
}

export const status = async (url) => (await get(url)).status;
