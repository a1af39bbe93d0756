// An Express application behind the package's middleware.

import express, { type Request, type RequestHandler } from "express";
import { createClient } from "redis";
import { clientAddress, Limiter, limitRequests } from "redis-ratelimit-client";

const { REDIS_URL: url, PORT: port, ON_FAILURE: onFailure, TIMEOUT_MS = "250", CACHE_MS = "1000" } = process.env;
if (!url || !port || (onFailure !== "open" && onFailure !== "closed")) {
  throw new Error("set REDIS_URL, PORT, and ON_FAILURE to 'open' or 'closed'");
}

// The limiter connects by itself, with this client's settings. So we start without Redis too.
const redis = createClient({ url });
const limiter = new Limiter({ redis, onFailure, timeoutMs: Number(TIMEOUT_MS), cacheRefusalsMs: Number(CACHE_MS) });

/** The limit and the password check must both use this, so that they mean the same account. */
function account({ query: { user } }: Request): string {
  return typeof user === "string" ? user.normalize("NFKC").trim().toLowerCase() : "";
}

// The default key is the peer's address. Behind a proxy, name the proxy in Express's "trust proxy".
const byAddress = limitRequests({ limiter, plan: "api", style: "x-ratelimit" });

// Guesses at one account share a limit, wherever they come from. A login with no name counts by its address.
const byAccount = limitRequests({
  limiter,
  plan: "login",
  key: (request: Request) => account(request) || null,
  also: [{ name: "nameless", plan: "login", key: (request) => (account(request) ? null : clientAddress(request)) }],
  style: "x-ratelimit",
});

const hello: RequestHandler = (_, response) => response.type("text").send("hello\n");

const app = express();
app.get("/", byAddress, hello);
app.get("/login", byAccount, hello);
app.listen(Number(port), "127.0.0.1", (error) => {
  if (error) throw error;
});
