export const deduplicate = <T>(items: Iterable<T>): T[] => [...new Set(items)];

/** Keeps the last item for each key, at the position of the first. `getKey` defaults to the item's JSON. */
export const deduplicateBy = <T>(items: readonly T[], getKey: (item: T) => unknown = JSON.stringify): T[] => [
  ...new Map(items.map((item) => [getKey(item), item])).values(),
];

export const toArray = <T>(value: T | readonly T[] | undefined): T[] =>
  value === undefined ? [] : Array.isArray(value) ? [...value] : [value as T];

/** Returns `record[key]`, ignoring inherited properties, for a user-supplied `key` such as "constructor". */
export const getOwnProperty = <T>(record: Readonly<Record<string, T>>, key: string): T | undefined =>
  Object.hasOwn(record, key) ? record[key] : undefined;

export function sumBy<T>(items: Iterable<T>, getAmount: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += getAmount(item);
  return total;
}

export function groupBy<T, K>(items: Iterable<T>, getKey: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) getOrCreate(groups, getKey(item), () => []).push(item);
  return groups;
}

export function getOrCreate<K, V>(map: Map<K, V>, key: K, createValue: () => V): V {
  const existing = map.get(key);
  if (existing !== undefined || map.has(key)) return existing as V;
  const created = createValue();
  map.set(key, created);
  return created;
}

/** Returns the number of items less than `value` in the ascending list `sorted`. */
export function countBelow(sorted: readonly number[], value: number): number {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((sorted[middle] as number) < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

export const compareAscending = <T extends number | string>(a: T, b: T): number => (a < b ? -1 : a > b ? 1 : 0);

/** Orders each name after its `dependencies`. Names on a cycle are omitted, and each cycle is returned as a path. */
export function sortTopologically(dependencies: ReadonlyMap<string, readonly string[]>): {
  order: string[];
  cycles: string[][];
} {
  const order = new Set<string>();
  const cycles: string[][] = [];
  const stack: string[] = [];
  const visited = new Set<string>();
  const visitName = (name: string): void => {
    if (stack.includes(name)) cycles.push([...stack.slice(stack.indexOf(name)), name]);
    if (visited.has(name) || !dependencies.has(name)) return;
    visited.add(name);
    stack.push(name);
    dependencies.get(name)?.forEach(visitName);
    stack.pop();
    if (!cycles.some((cycle) => cycle.includes(name))) order.add(name);
  };
  for (const name of dependencies.keys()) visitName(name);
  return { order: [...order], cycles };
}

/** Returns a record with the same keys, in the same order, and `transform` applied to each value. */
export const mapRecordValues = <T, U>(
  record: Readonly<Record<string, T>>,
  transform: (value: T) => U,
): Record<string, U> => Object.fromEntries(Object.entries(record).map(([key, value]) => [key, transform(value)]));
