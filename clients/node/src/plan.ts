// The little that we read of a plan. The module parses the rest.

/** The name in `api: 100/minute`, or in a bare `api`. */
export function nameOf(plan: string): string | undefined {
  return /^\s*([\w.-]{1,64})\s*(?::|$)/.exec(plan)?.[1];
}

export function isName(text: string): boolean {
  return /^[\w.-]{1,64}$/.test(text);
}

/** One of the units that its limits count, if it names any. */
export function unitIn(plan: string): string | undefined {
  return /\sOF\s+([\w.-]+)/i.exec(plan)?.[1];
}
