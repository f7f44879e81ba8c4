// Executes `run` on a cron schedule until the process stops. One loop runs every step in sequence, so none overlap.

import { statSync } from "node:fs";
import { join } from "node:path";
import { executeRun } from "../commands/backfill.ts";
import { type Collected, runGc } from "../commands/gc.ts";
import type { RunRecord } from "../definition/hooks.ts";
import { CONFIG_FILE } from "../definition/loader/load.ts";
import { redactMessage } from "../definition/secrets/redact.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import { reportInvalidDefinitions } from "../pipeline/hooks.ts";
import { type Definitions, type SessionOptions, withSession } from "../pipeline/session.ts";
import { type Fault, FdeError, getErrorMessage, throwUsageError } from "../util/errors.ts";
import {
  type Clock,
  GC_INTERVAL_MS,
  getBackoffMs,
  getCronExpression,
  getNextRunTime,
  MAX_SLEEP_MS,
  systemClock,
} from "./cron.ts";
import { createMetrics, recordRun, type SchedulerMetrics, serveMetrics } from "./metrics.ts";

type EventPayload =
  | {
      readonly event: "started";
      readonly schedule: string;
      readonly timezone: string;
      readonly listening?: string | undefined;
    }
  | { readonly event: "running" | "reloaded" | "stopped" }
  | { readonly event: "waiting"; readonly until: string; readonly retry: number }
  | ({ readonly event: "ran" } & RunRecord)
  | ({ readonly event: "collected" } & Collected)
  | { readonly event: "failed"; readonly step: "run" | "gc"; readonly fault: Fault; readonly error: string }
  | { readonly event: "broken"; readonly error: string; readonly notes: readonly string[] };

/** A line of the scheduler's log. */
export type ScheduleEvent = { readonly time: string; readonly level: "info" | "warn" | "error" } & EventPayload;

export interface ScheduleOptions {
  /** `PORT` or `HOST:PORT`, on which to serve /healthz and /metrics. Without a host it is loopback. */
  readonly listen?: string | number | undefined;
  readonly onEvent?: ((event: ScheduleEvent) => void) | undefined;
  readonly clock?: Clock | undefined;
}

interface Scheduler {
  readonly dir: string;
  readonly options: SessionOptions;
  readonly clock: Clock;
  readonly loadDefinitions: () => Promise<Definitions>;
  readonly log: (level: ScheduleEvent["level"], payload: EventPayload) => void;
  readonly metrics: SchedulerMetrics;
}

async function reloadDefinitions({ loadDefinitions, log, metrics, options }: Scheduler): Promise<void> {
  const serializeSource = ({ loaded, graph }: Definitions): string =>
    JSON.stringify([loaded.code, loaded.sqlFiles, graph.aliases]);
  try {
    const next = await loadDefinitions();
    if (metrics.definitionError || serializeSource(next) !== serializeSource(metrics.definitions))
      log("info", { event: "reloaded" });
    [metrics.definitions, metrics.definitionError] = [next, undefined];
  } catch (cause) {
    const error = `The last valid definitions stay in use. ${redactMessage(getErrorMessage(cause))}`;
    const notes =
      error === metrics.definitionError
        ? []
        : await reportInvalidDefinitions(metrics.definitions, "schedule", error, options);
    metrics.definitionError = error;
    log("error", { event: "broken", error, notes });
  }
}

/** Logs `error` and returns its kind. An unexpected error counts as a system error, since it may be transient. */
function logFailure({ log, options }: Scheduler, step: "run" | "gc", error: unknown): Fault {
  const errorKind = error instanceof FdeError ? error.fault : "system";
  if (!options.signal?.aborted)
    log("error", { event: "failed", step, fault: errorKind, error: redactMessage(getErrorMessage(error)) });
  return errorKind;
}

/** Executes one run. Returns true if it failed and a retry may succeed. */
async function runOnce(scheduler: Scheduler): Promise<boolean> {
  const { dir, options, clock, log, metrics } = scheduler;
  let record: RunRecord | undefined;
  const onRecord = (run: RunRecord): void => {
    record = run;
    log(run.ok ? (run.alerts.length + run.notes.length > 0 ? "warn" : "info") : "error", { event: "ran", ...run });
  };
  metrics.isRunning = true;
  log("info", { event: "running" });
  const now = clock === systemClock ? undefined : new Date(clock.now());
  const outcome = await withSession(dir, metrics.definitions, { ...options, now }, true, (session) =>
    executeRun(session, { command: "schedule", allowsRestatement: false, onRecord }, { capture: true }),
  ).catch((error) => logFailure(scheduler, "run", error));
  recordRun(metrics, clock.now(), record, typeof outcome === "string" ? undefined : outcome);
  if (typeof outcome === "string") return outcome === "system";
  return outcome.problems.some(({ isPassing }) => isPassing);
}

async function collectGarbage(scheduler: Scheduler): Promise<boolean> {
  const { dir, options, log, metrics } = scheduler;
  const outcome = await withSession(dir, metrics.definitions, options, false, (session) => runGc(session, {})).catch(
    (error) => void logFailure(scheduler, "gc", error),
  );
  if (outcome) log("info", { event: "collected", ...outcome });
  return Boolean(outcome);
}

function readConfigEtag(dir: string): string {
  const stats = statSync(join(dir, CONFIG_FILE), { throwIfNoEntry: false });
  return `${stats?.ino} ${stats?.size} ${stats?.mtimeMs}`;
}

/** Waits for the first tick after `runStart`, so that one run replaces all the ticks missed during the last run. */
async function waitForNextRun(
  scheduler: Scheduler,
  runStart: { time: number; configEtag: string },
  failureCount: number,
): Promise<void> {
  const { dir, options, clock, log, metrics } = scheduler;
  const scheduleNextRun = (after: number): void => {
    const retryAt = failureCount > 0 ? clock.now() + getBackoffMs(failureCount) : Infinity;
    metrics.dueAt = Math.min(getNextRunTime(metrics.definitions.graph, after), retryAt);
    log("info", { event: "waiting", until: new Date(metrics.dueAt).toJSON(), retry: failureCount });
  };
  let { time: lastCheckTime, configEtag } = runStart;
  scheduleNextRun(lastCheckTime);
  for (let now = clock.now(); now < metrics.dueAt && !options.signal?.aborted; now = clock.now()) {
    const currentEtag = readConfigEtag(dir);
    if (currentEtag !== configEtag) await reloadDefinitions(scheduler);
    if (currentEtag !== configEtag || now < lastCheckTime) scheduleNextRun(now);
    [lastCheckTime, configEtag] = [now, currentEtag];
    await clock.sleep(Math.min(metrics.dueAt - now, MAX_SLEEP_MS), options.signal);
  }
}

/** Resolves after `signal` aborts. Throws only if the scheduler cannot start. */
export async function runScheduler(
  dir: string,
  loadDefinitions: () => Promise<Definitions>,
  { listen, onEvent, clock = systemClock, ...options }: ScheduleOptions & SessionOptions,
): Promise<void> {
  if (options.now !== undefined)
    throwUsageError('A schedule follows the clock, and so takes no --now. Use "fde run --now".');
  const log: Scheduler["log"] = (level, payload) =>
    onEvent?.({ time: new Date(clock.now()).toISOString(), level, ...payload });
  const metrics = createMetrics(await loadDefinitions());
  // Reports an invalid lake or branch at startup, instead of in every run.
  await withSession(dir, metrics.definitions, options, false, async () => undefined);
  const scheduler = { dir, options, clock, loadDefinitions, log, metrics };
  const server = listen === undefined ? undefined : await serveMetrics(String(listen), metrics);
  try {
    const { graph } = metrics.definitions;
    log("info", {
      event: "started",
      schedule: getCronExpression(graph),
      timezone: graph.config.timezone,
      listening: server?.url,
    });
    const isMainBranch = (options.branch ?? MAIN_BRANCH) === MAIN_BRANCH;
    let [failureCount, collectedAt] = [0, -Infinity];
    while (!options.signal?.aborted) {
      const runStart = { time: clock.now(), configEtag: readConfigEtag(dir) };
      await reloadDefinitions(scheduler);
      failureCount = (await runOnce(scheduler)) ? failureCount + 1 : 0;
      const isGcDue = isMainBranch && failureCount === 0 && Math.abs(runStart.time - collectedAt) >= GC_INTERVAL_MS;
      if (isGcDue && !options.signal?.aborted && (await collectGarbage(scheduler))) collectedAt = runStart.time;
      if (!options.signal?.aborted) await waitForNextRun(scheduler, runStart, failureCount);
    }
  } finally {
    await server?.close();
  }
  log("info", { event: "stopped" });
}
