import { LRUCache } from "lru-cache";

/** A map that keeps its 10,000 most recent entries, or fewer if requests make the keys long. */
export function newCache<V extends NonNullable<unknown>>(): LRUCache<string, V> {
  return new LRUCache<string, V>({
    max: 10_000,
    maxSize: 5_000_000,
    sizeCalculation: (_, key) => key.length + 1,
  });
}
