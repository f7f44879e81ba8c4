const MAX_BACKOFF_MS = 2_000;

/** Returns the delay after the failure of `attempt`, counted from 1. It doubles from `initialMs`, with jitter. */
export const computeBackoffMs = (attempt: number, initialMs: number): number =>
  Math.min(MAX_BACKOFF_MS, initialMs * 2 ** (attempt - 1)) * (0.5 + Math.random() / 2);
