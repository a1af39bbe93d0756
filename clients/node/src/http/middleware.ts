// A middleware for Express, or for anything else that passes Node's request and response and a `next`.

import { type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import { inspect } from "node:util";
import { newCache } from "../cache";
import { BRIEF_KEEP_MS, type Target, WORK_KEEP_MS } from "../call";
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
import { whenHandled, whenOver } from "./response";

type Of<Request, T> = (request: Request) => T | PromiseLike<T>;

/** Whom a middleware counts, and under what plan. */
export interface Scope<Request> {
  plan: string | Of<Request, string>;
  /** The default is `clientAddress`. A request whose key is `null` is not limited by this plan. */
  key?: Of<Request, string | null>;
  /** Goes in the keys, and names a plan that has no name. The default is the plan's name, or else its text. */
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
  /** Lets the handler settle the cost, through `chargeOf(response)`. */
  settles?: boolean;
  /** Holds a request for up to this long, in place of refusing it. */
  maxWaitMs?: number;
  style?: Style;
}

type Next = (error?: unknown) => void;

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

const decisions = new WeakMap<ServerResponse, Decision[]>();
const charges = new WeakMap<ServerResponse, Charge | undefined>();

/** The decisions that `limitRequests` has made for a response so far. */
export function decisionsOf(response: ServerResponse): readonly Decision[] {
  return decisions.get(response) ?? [];
}

/** The charge of the latest `limitRequests` that `settles`. There is none if the request's key was `null`. */
export function chargeOf(response: ServerResponse): Charge | undefined {
  if (charges.has(response)) return charges.get(response);
  throw new TypeError("to settle a request, give its limitRequests the option settles: true");
}

/** Charges each request, and holds the plan's lease until the handler is done. */
export function limitRequests<Request extends IncomingMessage>(
  options: MiddlewareOptions<Request>,
): (request: Request, response: ServerResponse, next: Next) => void {
  const {
    limiter,
    also = [],
    prefix = DEFAULT_PREFIX,
    settles,
    maxWaitMs,
    style = "ietf",
  } = checked(options);
  const byAddress = watchfulClientAddress();
  /** Plans that hold a place or a turn, which only a call with an id can give back. Others leave no receipt. */
  const needId = newCache<true>();

  async function targetsOf(request: Request): Promise<Target[]> {
    const targets = [];
    for (const scope of [options, ...also]) {
      const key = await (scope.key ?? byAddress)(request);
      if (key === null) continue;
      const caller = { key, plan: await valueOf(scope.plan, request), name: scope.name };
      targets.push(targetOf(caller, prefix, isPreflight(request)));
    }
    return targets;
  }

  async function handle(request: Request, response: ServerResponse, next: Next, signal: AbortSignal) {
    const [first, ...others] = await targetsOf(request);
    if (settles) charges.set(response, undefined);
    if (!first) return next();
    const terms = {
      also: others,
      cost: await valueOf(options.cost, request),
      anchor: await valueOf(options.anchor, request),
    };
    const plans = [first, ...others].map(([, plan]) => plan).join("\n");

    function note(decision: Decision): void {
      if (holdsSomething(decision)) needId.set(plans, true);
      else if (!decision.error) needId.delete(plans);
      describe(response, decision, style);
    }

    signal.throwIfAborted();
    if (!settles && maxWaitMs === undefined && !needId.has(plans)) {
      // A plan with a lease rejects this. A real mistake is rejected again below.
      const decision = await limiter.take(...first, terms).catch(ignoreUsageError);
      if (decision) {
        note(decision);
        if (!decision.allowed) return refuse(response, decision);
        if (decision.waitMs) await pause(decision.waitMs, signal);
        signal.throwIfAborted();
        return next();
      }
    }

    const keepMs = settles ? WORK_KEEP_MS : BRIEF_KEEP_MS;
    try {
      await limiter.charge(...first, { ...terms, keepMs, maxWaitMs, signal }, async (charge) => {
        note(charge.decision);
        if (settles) charges.set(response, charge);
        next();
        const ttls = charge.decision.limits.filter(isLease).map(({ periodMs }) => periodMs);
        if (ttls.length || settles)
          await whenHandled(response, signal, ttls.length ? Math.min(...ttls) : keepMs);
      });
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      note(error.decision);
      refuse(response, error.decision);
    }
  }

  return (request, response, next) => {
    const signal = whenOver(request, response);
    handle(request, response, next, signal).catch((error: unknown) => {
      if (signal.aborted && error === signal.reason) return;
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

function valueOf<Request, T>(option: T | Of<Request, T>, request: Request): T | PromiseLike<T> {
  return typeof option === "function" ? (option as Of<Request, T>)(request) : option;
}

function holdsSomething({ limits }: Decision): boolean {
  return limits.some((limit) => isLease(limit) || limit.rule.startsWith("LEAKY "));
}

function ignoreUsageError(error: unknown): undefined {
  if (!(error instanceof UsageError)) throw error;
}

function describe(response: ServerResponse, decision: Decision, style: Style): void {
  decisions.set(response, [...decisionsOf(response), decision]);
  if (response.headersSent) return;
  for (const field of Object.entries(headers(decisionsOf(response), style))) response.setHeader(...field);
}

function refuse(response: ServerResponse, { error }: Decision): void {
  if (response.headersSent) return void response.end();
  response.statusCode = error ? 503 : 429;
  response.setHeader("Content-Type", "text/plain").end(STATUS_CODES[response.statusCode]);
}
