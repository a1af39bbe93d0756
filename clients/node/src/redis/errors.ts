/** An error that Redis replied with, whichever library read it. The command changed nothing. */
export class ReplyError extends Error {
  override readonly name = "ReplyError";

  constructor(
    message: string,
    readonly isFromLogin = false,
  ) {
    super(message);
  }

  /** The first word, such as "ERR" or "WRONGTYPE". */
  get code(): string {
    return this.message.split(" ", 1)[0]!;
  }
}

/** The node could not be reached, so the command was never sent. */
export class NotSent extends Error {}

export function mayHaveRun(error: Error): boolean {
  return !(error instanceof ReplyError || error instanceof NotSent);
}
