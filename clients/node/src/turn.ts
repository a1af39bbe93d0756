// Waits until a call may go: for its turn, for a ban to end, and for a place.

import type { Receipted } from "./call";
import { isFree } from "./cost";
import type { Decider } from "./decider";
import { type Decision, isLease } from "./decision";
import type { Line } from "./line";
import { pause } from "./pause";

const BAN_LOOK_MS = 1000;

export interface Patience {
  /** Waits for at most this long, in place of being refused. */
  maxWaitMs?: number;
  /** Ends the wait. The call rejects with the signal's reason, and is undone unless it has an `id`. */
  signal?: AbortSignal;
}

export async function awaitTurn(
  decider: Decider,
  line: Line,
  call: Receipted,
  { maxWaitMs, signal }: Patience,
): Promise<Decision> {
  signal?.throwIfAborted();
  const deadline = performance.now() + (maxWaitMs ?? 0);
  const leftMs = () => Math.max(Math.ceil(deadline - performance.now()), 0);
  const reserving = (ms: number) => (maxWaitMs === undefined ? [] : ["RESERVE", `${Math.ceil(ms)}ms`]);

  /** A ban can be lifted early. We look with PEEK, which counts as no refusal. */
  async function sitOut(ban: Decision): Promise<void> {
    while (isShortBan(ban, leftMs())) {
      await pause(Math.min(ban.waitMs, BAN_LOOK_MS), signal);
      signal?.throwIfAborted();
      ban = await decider.peek(call);
    }
  }

  /** The decision that gave the turn for which we are sleeping. */
  let booking: Decision | undefined;
  let decision: Decision | undefined = await decider.decide({ ...call, mode: reserving(maxWaitMs ?? 0) });
  try {
    for (;;) {
      if (leftMs() && lacksOnlyPlace(decision)) {
        booking = decision = undefined; // While it is in line, we can't tell whether it has been charged.
        decision = await line.wait(call, leftMs, signal);
      }
      signal?.throwIfAborted();
      if (decision) {
        if (booking && turnStands(call, decision)) return { ...booking, waitMs: 0 };
        if (!isWorthSleeping(decision, leftMs())) break;
        booking = decision.allowed ? decision : undefined;
        await (booking ? pause(booking.waitMs, signal) : sitOut(decision));
        signal?.throwIfAborted();
      }
      // A ban may have taken the turn meanwhile. If it has not, this is a repeat, and costs nothing.
      decision = await decider.decide({ ...call, mode: reserving(leftMs()), isCacheable: false });
    }
  } catch (error) {
    await decider.undo(call, booking ?? decision);
    throw error;
  }
  if (!decision.allowed) await decider.undo(call, booking ?? decision);
  return decision;
}

/** Turns never move, so a wait that a repeat still shows is only the two clocks differing. A free call has no receipt. */
function turnStands({ cost }: Receipted, { error, status, allowed }: Decision): boolean {
  return Boolean(error) || status === "repeated" || (allowed && isFree(cost));
}

function lacksOnlyPlace({ status, waitMs, limits }: Decision): boolean {
  return (
    status === "limited" && waitMs < Infinity && limits.every((limit) => limit.allowed || isLease(limit))
  );
}

function isWorthSleeping(decision: Decision, leftMs: number): boolean {
  return decision.allowed ? decision.waitMs > 0 : isShortBan(decision, leftMs);
}

function isShortBan({ status, waitMs }: Decision, leftMs: number): boolean {
  return status === "banned" && waitMs <= leftMs;
}
