import { getErrorMessage, hasErrorKind } from "./errors.ts";

export type Limiter = <T>(task: () => Promise<T>) => Promise<T>;

/** Returns a function that runs at most `concurrency` tasks at a time, in submission order. */
export function createLimiter(concurrency: number): Limiter {
  const queue: (() => void)[] = [];
  let [runningCount, nextIndex] = [0, 0];
  return async (task) => {
    if (runningCount < concurrency) runningCount++;
    else await new Promise<void>((resolve) => queue.push(resolve));
    try {
      return await task();
    } finally {
      if (nextIndex < queue.length) queue[nextIndex++]?.();
      else runningCount--;
    }
  };
}

/** Like `Promise.all`, but waits for every task to settle before it rejects. */
export async function awaitAll<T>(tasks: Iterable<Promise<T>>): Promise<T[]> {
  return (await Promise.allSettled(tasks)).map((result) => {
    if (result.status === "rejected") throw result.reason;
    return result.value;
  });
}

/** Maps at most `concurrency` items at a time, and starts no more after a failure. */
export async function mapConcurrently<T, R>(
  items: readonly T[],
  concurrency: number,
  mapItem: (item: T) => Promise<R>,
): Promise<R[]> {
  const results: R[] = [];
  let nextIndex = 0;
  const runWorker = async (): Promise<void> => {
    try {
      for (let index = nextIndex++; index < items.length; index = nextIndex++)
        results[index] = await mapItem(items[index] as T);
    } finally {
      nextIndex = items.length;
    }
  };
  await awaitAll(Array.from({ length: Math.min(concurrency, items.length) }, runWorker));
  return results;
}

/** Processes `items` as one batch, and bisects it after a `data` error. Calls `handleFailure` for each failing item. */
export async function bisectDataErrors<T, R>(
  items: readonly T[],
  processBatch: (items: readonly T[]) => Promise<R[]>,
  handleFailure: (item: T, message: string) => R | Promise<R>,
): Promise<R[]> {
  try {
    return await processBatch(items);
  } catch (error) {
    if (!hasErrorKind(error, "data")) throw error;
    if (items.length === 1) return [await handleFailure(items[0] as T, getErrorMessage(error))];
    const middle = items.length >>> 1;
    const firstResults = await bisectDataErrors(items.slice(0, middle), processBatch, handleFailure);
    return firstResults.concat(await bisectDataErrors(items.slice(middle), processBatch, handleFailure));
  }
}

/** Returns a function that calls `createValue` on its first call and caches the result. */
export function createLazy<T>(createValue: () => T): () => T {
  let cached: { value: T } | undefined;
  return () => {
    cached ??= { value: createValue() };
    return cached.value;
  };
}

/** Returns a chunk size from `min` to `max` that splits `total` evenly among `concurrency` workers. */
export const getBalancedSize = (
  total: number,
  concurrency: number,
  { min, max }: { min: number; max: number },
): number => Math.max(min, total / (concurrency * Math.max(1, Math.ceil(total / max / concurrency))));
