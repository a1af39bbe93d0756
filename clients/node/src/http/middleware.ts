// A middleware for Express, or for anything else that passes Node's request and response and a `next`.

import { type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import { inspect } from "node:util";
import { SHORT_KEEP_MS, type Target, WORK_KEEP_MS } from "../call";
import { checkOptions, duration, text } from "../check";
import type { Cost } from "../cost";
import { type Decision, isLease } from "../decision";
import { UsageError } from "../errors";
import { type Charge, Refused } from "../job";
import type { Limiter } from "../limiter";
import { pause } from "../pause";
import { isName } from "../plan";
import { watchfulClientAddress } from "./address";
import { checkStyle, headers, type Style } from "./headers";
import { DEFAULT_PREFIX, isPreflight, targetOf } from "./keys";
import { Receipts } from "./receipts";
import { OVER, whenHandled, whenOver } from "./response";

type Of<Request, T> = (request: Request) => T | PromiseLike<T>;

/** Whom a middleware counts, and under what plan. */
export interface Scope<Request> {
  plan: string | Of<Request, string>;
  /** The default is `clientAddress`. A request whose key is `null` is not limited by this plan. */
  key?: Of<Request, string | null>;
  /** Goes in the keys, and before the plan. The default is the plan's name, or else its text. */
  name?: string;
}

export interface MiddlewareOptions<Request> extends Scope<Request> {
  limiter: Limiter;
  /** More keys. A request is charged to all of them, or to none. */
  also?: readonly Scope<Request>[];
  /** Keys are this, the name, a colon and the caller's key. The default is "ratelimit:", and "" is the bare key. */
  prefix?: string;
  cost?: Cost | Of<Request, Cost>;
  anchor?: string | Of<Request, string | undefined>;
  /** Lets the handler settle the cost, with `settle(response, cost)` or `cancel(response)`. */
  settles?: boolean;
  /** Holds a request for up to this long, in place of refusing it. */
  maxWaitMs?: number;
  style?: Style;
}

type Next = (error?: Error) => void;

const SCOPE_OPTIONS = ["plan", "key", "name"] as const;
const OPTIONS = [
  ...SCOPE_OPTIONS,
  "limiter",
  "also",
  "prefix",
  "cost",
  "anchor",
  "settles",
  "maxWaitMs",
  "style",
] as const;

// These are properties, since a WeakMap with an entry for each request slows the garbage collector.
const DECISIONS = Symbol("rate limit decisions");
const CHARGES = Symbol("rate limit charges");
type Noted = { [DECISIONS]?: Decision[] };
type Response = ServerResponse & Noted & { [CHARGES]?: Charge[]; locals?: object };

/** Express keeps a request's state in `locals`, and a new property on its response is slow. */
function notesOf(response: Response): Noted {
  return response.locals ?? response;
}

/** The decisions that `limitRequests` has made for a response so far. */
export function decisionsOf(response: Response): readonly Decision[] {
  return notesOf(response)[DECISIONS] ?? [];
}

/** Says what a request cost in all, to each `limitRequests` that `settles`. Gives a decision for each charge. */
export async function settle(response: Response, cost: Cost): Promise<Decision[]> {
  return Promise.all(chargesOf(response).map((charge) => charge.settle(cost)));
}

/** Gives back all that a request was charged by each `limitRequests` that `settles`. */
export async function cancel(response: Response): Promise<Decision[]> {
  return Promise.all(chargesOf(response).map((charge) => charge.cancel()));
}

function chargesOf(response: Response): Charge[] {
  const open = response[CHARGES];
  if (!open) throw new TypeError("to settle a request, give its limitRequests the option settles: true");
  return open;
}

/** Charges each request, and holds the plan's lease until the handler is done. */
export function limitRequests<Request extends IncomingMessage>(
  options: MiddlewareOptions<Request>,
): (request: Request, response: ServerResponse, next: Next) => void {
  const {
    limiter,
    also = [],
    prefix = DEFAULT_PREFIX,
    cost,
    anchor,
    settles,
    maxWaitMs,
    style = "ietf",
  } = checked(options);
  const [scopes, byAddress] = [[options, ...also], watchfulClientAddress()];
  const receipts = new Receipts();

  async function handle(request: Request, response: Response, next: Next): Promise<void> {
    const targets: Target[] = [];
    for (const { key: keyOf, plan: planOf, name } of scopes) {
      const key = keyOf ? await keyOf(request) : byAddress(request);
      if (key === null) continue;
      const plan = typeof planOf === "function" ? await planOf(request) : planOf;
      targets.push(targetOf({ key, plan, name }, prefix, isPreflight(request)));
    }
    const charges = settles ? (response[CHARGES] ??= []) : undefined;
    const first = targets[0];
    if (!first) return next();
    const terms = {
      also: targets.slice(1),
      cost: typeof cost === "function" ? await cost(request) : cost,
      anchor: typeof anchor === "function" ? await anchor(request) : anchor,
    };

    function note(decision: Decision): void {
      receipts.learn(targets, decision);
      describe(response, decision, style);
    }

    if (!settles && maxWaitMs === undefined && !receipts.areNeeded(targets)) {
      // A plan with a lease rejects this. A real mistake is rejected again below.
      const decision = await limiter.take(first[0], first[1], terms).catch(ignoreUsageError);
      if (decision) {
        note(decision);
        if (!decision.allowed) return refuse(response, decision);
        if (!decision.waitMs) return next();
        const over = whenOver(request, response);
        await pause(decision.waitMs, over);
        return over.aborted ? undefined : next();
      }
    }

    const [keepMs, signal] = [settles ? WORK_KEEP_MS : SHORT_KEEP_MS, whenOver(request, response)];
    try {
      await limiter.charge(...first, { ...terms, keepMs, maxWaitMs, signal }, async (charge) => {
        note(charge.decision);
        charges?.push(charge);
        next();
        const ttls = charge.decision.limits.filter(isLease).map(({ periodMs }) => periodMs);
        if (ttls.length || settles)
          await whenHandled(response, signal, ttls.length ? Math.min(...ttls) : keepMs);
      });
    } catch (error) {
      if (error === OVER) return;
      if (!(error instanceof Refused)) throw error;
      note(error.decision);
      refuse(response, error.decision);
    }
  }

  return (request, response, next) => {
    handle(request, response, next).catch((error?: Error) => {
      next(error || new Error("a function of limitRequests failed")); // Without an error, `next` would serve it.
    });
  };
}

function checked<Request>(options: MiddlewareOptions<Request>): MiddlewareOptions<Request> {
  const { limiter, also = [], prefix = "", maxWaitMs, style = "ietf" } = checkOptions(options, OPTIONS);
  if (typeof limiter?.charge !== "function")
    throw new TypeError(`limiter must be a Limiter, not ${inspect(limiter)}`);
  for (const { plan, name } of [options, ...also.map((scope) => checkOptions(scope, SCOPE_OPTIONS))]) {
    if (typeof plan !== "function") text("plan", plan);
    if (name !== undefined && !isName(text("name", name))) {
      throw new RangeError(`a name is 1 to 64 of A-Z a-z 0-9 _ . -, not ${inspect(name)}`);
    }
  }
  text("prefix", prefix);
  checkStyle(style);
  if (maxWaitMs !== undefined) duration("maxWaitMs", maxWaitMs);
  if (maxWaitMs !== undefined && also.length)
    throw new RangeError("a middleware with also can't have maxWaitMs");
  return options;
}

function ignoreUsageError(error: unknown): undefined {
  if (!(error instanceof UsageError)) throw error;
}

function describe(response: Response, decision: Decision, style: Style): void {
  const decisions = (notesOf(response)[DECISIONS] ??= []);
  decisions.push(decision);
  if (response.headersSent) return;
  const fields = headers(decisions, style);
  for (const name in fields) response.setHeader(name, fields[name]!);
}

function refuse(response: ServerResponse, { error }: Decision): void {
  if (response.headersSent) return void response.end();
  response.statusCode = error ? 503 : 429;
  response.setHeader("Content-Type", "text/plain").end(STATUS_CODES[response.statusCode]);
}
