// An Express application behind the middleware.

import express, { type RequestHandler } from "express";
import { createClient } from "redis";
import { type Options, rateLimit } from "./limiter.js";

const { REDIS_URL: url, PORT: port, ON_FAILURE: onFailure, TIMEOUT_MS = "100" } = process.env;
if (!url || !port || (onFailure !== "open" && onFailure !== "closed")) {
  throw new Error("set REDIS_URL, PORT, and ON_FAILURE to 'open' or 'closed'");
}

// Calls must not pile up: they fail at once while Redis is away, and past a bound while it hangs.
const redis = createClient({ url, disableOfflineQueue: true, commandsQueueMaxLength: 10_000 });
redis.on("error", (error) => console.error(`redis: ${String(error)}`));
// Not awaited, so that we start without Redis too. The client keeps trying.
void redis.connect();

const limit = (rule: string, key: Options["key"]) =>
  rateLimit({ redis, rule, key, onFailure, timeoutMs: Number(TIMEOUT_MS) });
const hello: RequestHandler = (_, response) => response.type("text").send("hello\n");

const app = express();

// This is the peer's address. Behind a proxy, name the proxy in Express's "trust proxy".
const byAddress = limit("api", ({ ip = "" }) => `api:${ip}`);
app.get("/", byAddress, hello);

// Guesses at one account share a limit, wherever they come from.
const byAccount = limit("login", ({ query: { user } }) => `login:${typeof user === "string" ? user : ""}`);
app.get("/login", byAccount, hello);

app.listen(Number(port), "127.0.0.1", (error) => {
  if (error) throw error;
});
