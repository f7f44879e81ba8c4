// Computes when the scheduler runs.
import { setTimeout as sleep } from "node:timers/promises";
import { findNextTick } from "../definition/cron.ts";
import type { Graph } from "../graph/types.ts";

export interface Clock {
  /** Milliseconds since 1970. It may jump either way. */
  readonly now: () => number;
  /** Resolves after about `ms` milliseconds, or as soon as `signal` aborts. */
  readonly sleep: (ms: number, signal: AbortSignal | undefined) => Promise<unknown>;
}

export const systemClock: Clock = {
  now: Date.now,
  sleep: (ms, signal) => sleep(ms, undefined, { signal }).catch(() => undefined),
};

/** Returns the configured schedule. The default is hourly if any table is hourly, else daily, since no source is coarser than a day. */
export const getCronExpression = ({ config, tables }: Graph): string =>
  config.schedule ?? (tables.some(({ grain }) => grain === "hour") ? "5 * * * *" : "5 0 * * *");

export const getNextRunTime = (graph: Graph, instant: number): number =>
  findNextTick(getCronExpression(graph), graph.config.timezone, instant) ?? Infinity;

/** Returns the retry delay: 10 seconds, doubled for each further failure, up to an hour. */
export const getBackoffMs = (failureCount: number): number => Math.min(10_000 * 2 ** (failureCount - 1), 3_600_000);

/** Limits each sleep, because timers pause during system suspend, ignore clock adjustments, and overflow at 25 days. */
export const MAX_SLEEP_MS = 30_000;

/** Less than a day, so that a nightly schedule runs gc every night, even when daylight saving time shortens the day. */
export const GC_INTERVAL_MS = 22 * 3_600_000;
