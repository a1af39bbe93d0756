// Tells mistakes, which throw, from outages, which follow `onFailure`.

import { ReplyError } from "./redis/errors";

/** Redis rejected the call itself, as for a misspelt plan, or a key that holds something else. */
export class UsageError extends Error {
  override readonly name = "UsageError";
}

/** The node is not set up for the call: it lacks the module or the policy, or does not let this user in. */
export class SetupError extends Error {
  override readonly name = "SetupError";
}

const OUTAGE =
  /^(LOADING|BUSY|OOM|READONLY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|MISCONF|NOREPLICAS|UNBLOCKED|ERR max number of clients)\b/;
/** A request may choose the key, so a NOPERM that is about a key is not among these. */
const SETUP = /^(NOAUTH|WRONGPASS|DENIED|MOVED|ASK|ERR unknown command|NOPERM .* to run the)\b/;
/** Before it, RL.CHECK may say which key's plan it means. */
const UNKNOWN_POLICY = /^ERR ([^']*: )?unknown policy '/;

/** Our checks of arguments throw TypeError and RangeError. */
export function isMistake(error: unknown): boolean {
  return [UsageError, SetupError, TypeError, RangeError].some((kind) => error instanceof kind);
}

export function isUnknownPolicy({ message }: Error): boolean {
  return UNKNOWN_POLICY.test(message);
}

/** The error as a mistake, if it is one. A reply that we don't know is one, so that it can't fail open. */
export function classified(error: Error): Error {
  if (!(error instanceof ReplyError) || OUTAGE.test(error.message)) return error;
  const isSetup = error.isFromLogin || SETUP.test(error.message) || isUnknownPolicy(error);
  return new (isSetup ? SetupError : UsageError)(error.message);
}
