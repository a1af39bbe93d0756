export type Fields = Readonly<Record<string, unknown>>;

/** A map in a reply, by name. RESP2 sends it as flat pairs. */
export function fieldsOf(map: unknown): Fields {
  if (!Array.isArray(map)) return map as Fields;
  const fields: Record<string, unknown> = {};
  for (let index = 0; index < map.length; index += 2) fields[map[index] as string] = map[index + 1];
  return fields;
}

/** The module says -1 for "never". */
export function timeOf(field: unknown): number {
  return Number(field) < 0 ? Infinity : Number(field);
}

export function textOf(field: unknown): string | undefined {
  return (field as string | null) ?? undefined;
}

export function numberOf(field: unknown): number | undefined {
  return field === null || field === undefined ? undefined : Number(field);
}

export function listOf<T>(field: unknown, read: (entry: Fields) => T): T[] {
  return ((field ?? []) as unknown[]).map((entry) => read(fieldsOf(entry)));
}
