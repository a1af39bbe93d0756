// When a response is over, and when its handler is.

import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { MAX_TIMER_MS } from "../pause";

/** A stream whose client has left is seldom ended: its handler just stops writing. */
const STREAM_SILENCE_MS = 5000;

export const OVER = new Error("the response is over");

/**
 * Aborts with `OVER` once the response has been sent, or its client has left. A signal is slow to make, so only
 * requests that wait get one.
 */
export function whenOver({ socket }: IncomingMessage, response: ServerResponse): AbortSignal {
  if (socket.destroyed || response.closed) return AbortSignal.abort(OVER);
  const controller = new AbortController();
  const abort = () => {
    socket.off("close", abort);
    controller.abort(OVER);
  };
  response.once("close", abort);
  // A pipelined request's response has no socket yet, and would never hear that it closed.
  if (!response.socket) socket.once("close", abort);
  return controller.signal;
}

/**
 * Resolves when the handler is done. One whose client has left runs on, and no event tells when it ends the
 * response, so we watch its calls. If it makes none for `patienceMs`, it has given up.
 */
export async function whenHandled(
  response: ServerResponse,
  over: AbortSignal,
  patienceMs: number,
): Promise<void> {
  if (!over.aborted) await once(over, "abort");
  if (response.writableEnded) return;
  const silenceMs = Math.min(patienceMs, response.headersSent ? STREAM_SILENCE_MS : MAX_TIMER_MS);
  await new Promise<void>((resolve) => {
    const timer = setTimeout(resolve, silenceMs).unref();
    const finish = () => {
      clearTimeout(timer);
      resolve();
    };
    before(response, "write", () => timer.refresh());
    before(response, "end", finish);
    before(response, "destroy", finish);
  });
}

function before(response: ServerResponse, method: "write" | "end" | "destroy", listener: () => void): void {
  const original = response[method].bind(response) as (...args: unknown[]) => never;
  response[method] = (...args: unknown[]) => {
    listener();
    return original(...args);
  };
}
