// Caches for the results of asynchronous functions.

/** Creates a cache that stores the result for the most recent key. A rejected result is evicted. */
export function memoizeLast<T>(): (key: string, compute: () => Promise<T>) => Promise<T> {
  let last: { key: string; value: Promise<T> } | undefined;
  return (key, compute) => {
    if (last?.key === key) return last.value;
    const entry = { key, value: compute() };
    entry.value.catch(() => {
      if (last === entry) last = undefined;
    });
    last = entry;
    return entry.value;
  };
}

const CACHE_DURATION_MS = { min: 300, max: 10_000 };

/**
 * Caches each result of `compute` for ten times its duration, so that polling a large lake uses a tenth of a core.
 * The shorter of the last two durations is used, so one slow call, as after an edit, does not delay the next.
 */
export function throttleAdaptive<T>(compute: () => Promise<T>): () => Promise<T> {
  let last: { value: Promise<T>; expiresAt: number; durationMs: number } | undefined;
  return () => {
    const startedAt = performance.now();
    if (last && startedAt < last.expiresAt) return last.value;
    const previousDurationMs = last?.durationMs ?? 0;
    const entry = { value: compute(), expiresAt: Infinity, durationMs: 0 };
    const setExpiry = (): void => {
      entry.durationMs = performance.now() - startedAt;
      const cacheMs = 10 * Math.min(previousDurationMs, entry.durationMs);
      entry.expiresAt = performance.now() + Math.min(CACHE_DURATION_MS.max, Math.max(CACHE_DURATION_MS.min, cacheMs));
    };
    entry.value.then(setExpiry, setExpiry);
    last = entry;
    return entry.value;
  };
}
