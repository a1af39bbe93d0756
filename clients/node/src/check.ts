// Checks of what the application passes. They throw in the caller, before anything is sent.

import { inspect } from "node:util";

const DAY_MS = 86_400_000;
export const MAX_DURATION_MS = 3650 * DAY_MS;
/** A server closes the connection on a huge argument, and that would look like an outage. */
const MAX_TEXT_BYTES = 65_536;

/** A misspelt option would otherwise be a limit that silently does something else. */
export function checkOptions<T extends object>(options: T, known: readonly (keyof T)[]): T {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw new TypeError(`options are an object with any of ${known.join(", ")}, not ${inspect(options)}`);
  }
  for (const name in options) {
    if (!known.includes(name)) throw new TypeError(`unknown option ${name}: expected ${known.join(", ")}`);
  }
  return options;
}

export function text(name: string, value: unknown): string {
  if (typeof value !== "string") throw new TypeError(`${name} must be a string, not ${inspect(value)}`);
  if (value.length > MAX_TEXT_BYTES / 3 && Buffer.byteLength(value) > MAX_TEXT_BYTES)
    throw new RangeError(`${name} is over ${MAX_TEXT_BYTES} bytes`);
  return value;
}

export function identifier(id: unknown): string {
  const checked = text("id", id);
  if (!checked || Buffer.byteLength(checked) > 128) throw new RangeError("an id is 1 to 128 bytes");
  return checked;
}

/** The duration as the module reads it. */
export function duration(name: string, ms: number, least = 0, most = DAY_MS): string {
  if (!(typeof ms === "number" && ms >= least && ms <= most)) {
    throw new RangeError(`${name} is from ${least} to ${most}, not ${inspect(ms)}`);
  }
  return `${Math.ceil(ms)}ms`;
}
