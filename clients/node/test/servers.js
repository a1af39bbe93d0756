// Real servers on loopback. RATELIMIT_MODULE names the library, and REDIS_SERVER the program.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";

export const HOST = "127.0.0.1";
/** No load on the machine makes this run out. */
export const PATIENCE_MS = 120_000;

export async function waitUntil(condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${condition}`);
    await sleep(10);
  }
}

async function freePort() {
  const listener = createServer().listen(0, HOST);
  await once(listener, "listening");
  const { port } = listener.address();
  await once(listener.close(), "close");
  return port;
}

export class Server {
  port = 0;
  /** @type {Redis} */
  admin;
  nodes = [this];

  static async start(...config) {
    assert.ok(process.env.RATELIMIT_MODULE, "RATELIMIT_MODULE must name the library");
    const server = new this();
    server.config = config;
    server.port = await freePort();
    server.directory = mkdtempSync(join(tmpdir(), "ratelimit-"));
    process.once("exit", () => server.process.kill("SIGKILL"));
    await server.restart();
    return server;
  }

  arguments() {
    return ["--save", "", "--loadmodule", process.env.RATELIMIT_MODULE];
  }

  async restart() {
    this.process = spawn(
      process.env.REDIS_SERVER ?? "redis-server",
      [...this.arguments(), "--bind", HOST, "--port", this.port, "--logfile", "log", ...this.config],
      { cwd: this.directory, stdio: "ignore" },
    );
    this.admin = new Redis(this.port, HOST, { retryStrategy: () => 10 }).on("error", () => {});
    await waitUntil(() => {
      if (this.process.exitCode !== null) assert.fail(readFileSync(join(this.directory, "log"), "utf8"));
      return this.admin.status === "ready";
    });
  }

  async kill() {
    this.admin.disconnect();
    if (this.process.kill("SIGKILL")) await once(this.process, "exit");
  }

  async close() {
    await this.kill();
    rmSync(this.directory, { recursive: true });
  }

  async whileStopped(work) {
    await this.kill();
    try {
      return await work();
    } finally {
      await this.restart();
      if (this.id) await waitUntil(() => this.isClusterUp());
    }
  }

  /** It keeps its connections and accepts new ones, but answers nothing. */
  async whileStalled(work) {
    this.process.kill("SIGSTOP");
    try {
      return await work();
    } finally {
      this.process.kill("SIGCONT");
    }
  }

  async isInSync() {
    return (await this.admin.info("replication")).includes("master_link_status:up");
  }

  async isClusterUp() {
    return (await this.admin.cluster("INFO")).includes("cluster_state:ok");
  }

  async owner() {
    return this;
  }

  async used(key, rule) {
    const [, limit, remaining] = await this.admin.call("RL.TAKE", key, rule, "COST", 0);
    return limit - remaining;
  }

  async stat(section, pattern) {
    return Number(pattern.exec(await this.admin.info(section))?.[1] ?? 0);
  }

  /** How many RL.TAKE have run. */
  calls() {
    return this.stat("commandstats", /cmdstat_rl\.take:calls=(\d+)/i);
  }
}

export class ServerWithoutModule extends Server {
  arguments() {
    return ["--save", ""];
  }
}

/** It watches a primary that has one replica, and fails over only when told to. */
export class Sentinel extends Server {
  static NAME = "main";

  static async start() {
    const primary = await Server.start("--repl-diskless-sync-delay", "0");
    const replica = await Server.start("--replicaof", HOST, primary.port);
    await waitUntil(() => replica.isInSync());
    const sentinel = await super.start();
    await sentinel.admin.sentinel("MONITOR", Sentinel.NAME, HOST, primary.port, 1);
    await sentinel.admin.sentinel("SET", Sentinel.NAME, "down-after-milliseconds", 600_000);
    await waitUntil(async () => (await sentinel.admin.sentinel("REPLICAS", Sentinel.NAME)).length);
    return Object.assign(sentinel, { nodes: [primary, replica] });
  }

  arguments() {
    writeFileSync(join(this.directory, "sentinel.conf"), "");
    return ["sentinel.conf", "--sentinel"];
  }

  async failOver() {
    const primaryPort = async () =>
      Number((await this.admin.sentinel("GET-MASTER-ADDR-BY-NAME", Sentinel.NAME))[1]);
    await waitUntil(async () => {
      if ((await primaryPort()) === this.nodes[1].port) return true;
      await this.admin.sentinel("FAILOVER", Sentinel.NAME).catch(() => {}); // It may not be ready, or have begun.
    });
  }

  async close() {
    for (const node of this.nodes) await node.close();
    await super.close();
  }
}

/** Two primaries with half of the slots each, and a replica of the first. */
export class Cluster {
  static async start() {
    const cluster = new Cluster();
    cluster.nodes = [];
    for (const slots of [[0, 8191], [8192, 16383], undefined]) await cluster.add(slots);
    const [first, , replica] = cluster.nodes;
    for (const node of cluster.nodes) await waitUntil(() => node.isClusterUp());
    await replica.admin.cluster("REPLICATE", first.id);
    await waitUntil(() => replica.isInSync());
    cluster.port = first.port;
    return cluster;
  }

  async add(slots) {
    const busPort = await freePort();
    const node = await Server.start(
      ...["--cluster-enabled", "yes", "--cluster-port", busPort, "--cluster-node-timeout", "600000"],
      ...["--repl-diskless-sync-delay", "0"],
    );
    Object.assign(node, { busPort, id: await node.admin.cluster("MYID") });
    await node.admin.cluster("SET-CONFIG-EPOCH", this.nodes.length + 1);
    if (slots) await node.admin.cluster("ADDSLOTSRANGE", ...slots);
    for (const other of this.nodes) await node.admin.cluster("MEET", HOST, other.port, other.busPort);
    this.nodes.push(node);
    for (const { admin } of this.nodes) {
      const knowsAll = (members) => this.nodes.every(({ id }) => members.includes(id));
      await waitUntil(async () => knowsAll(await admin.cluster("NODES")));
    }
    return node;
  }

  async close() {
    for (const node of this.nodes) await node.close();
  }

  async owner(key) {
    return this.nodes[(await this.nodes[2].admin.cluster("KEYSLOT", key)) >> 13];
  }

  async used(key, rule) {
    return (await this.owner(key)).used(key, rule);
  }

  async calls() {
    return (await this.nodes[0].calls()) + (await this.nodes[1].calls());
  }
}

/** Stands before a server. After `loseReply`, it cuts the connection in place of passing on a verdict. */
export async function lossyProxy(t, server) {
  let isArmed = false;
  const listener = createServer((client) => {
    const upstream = connect(server.port, HOST);
    let isDoomed = false;
    client.on("data", (bytes) => {
      if (isArmed && bytes.includes("RL.TAKE")) [isArmed, isDoomed] = [false, true];
      upstream.write(bytes);
    });
    upstream.on("data", (bytes) => (isDoomed ? client.destroy() : client.write(bytes)));
    client.on("close", () => upstream.destroy()).on("error", () => {});
    upstream.on("close", () => client.destroy()).on("error", () => {});
  });
  await once(listener.listen(0, HOST), "listening");
  t.after(() => listener.close());
  return { port: listener.address().port, loseReply: () => (isArmed = true) };
}
