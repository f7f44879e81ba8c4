// Wraps a run with its hooks and its history record.

import type { RunRecord, RunStart, TableRun } from "../definition/hooks.ts";
import { redactMessage } from "../definition/secrets/redact.ts";
import { getOwnerName } from "../graph/types.ts";
import { createRunKey, writeRun } from "../lake/runs.ts";
import { type TablePlan, wasBuilt } from "../planner/partition-plan.ts";
import { sumBy } from "../util/collections.ts";
import { getErrorMessage, hasErrorKind } from "../util/errors.ts";
import { formatRange } from "../util/format.ts";
import { computeAlerts } from "./alerts.ts";
import { callHooks, describeRunFailure, getHooks } from "./hooks.ts";
import { isListed, type RunProblem } from "./report.ts";
import type { RunSpec } from "./run-options.ts";
import type { Report } from "./run-report.ts";
import type { Session } from "./session.ts";

export interface FinishedRun {
  readonly report: Report;
  readonly plans: readonly TablePlan[];
}

/** Limits the size of each run record when thousands of files are invalid. */
const MAX_ERRORS_PER_TABLE = 20;

const roundToMilliseconds = (seconds: number): number => Math.round(seconds * 1000) / 1000;

const formatProblem = (problem: RunProblem): string =>
  `${formatRange(problem)} ${problem.state}: ${redactMessage(problem.message)}`.trimStart();

function summarizeTables({ report, plans }: FinishedRun): RunRecord["tables"] {
  const names = new Set([
    ...plans.filter(isListed).map(({ table }) => table.name),
    ...report.problems.map(({ table }) => table),
  ]);
  const entries = [...names].map((name): [string, TableRun] => {
    const tablePlans = plans.filter(({ table }) => getOwnerName(table) === name);
    const builtPartitions = tablePlans
      .filter(isListed)
      .flatMap(({ partitionPlans }) => partitionPlans.filter(wasBuilt));
    const errors = report.problems.filter(({ table }) => table === name).map(formatProblem);
    const overflowLines =
      errors.length > MAX_ERRORS_PER_TABLE ? [`and ${errors.length - MAX_ERRORS_PER_TABLE} more`] : [];
    const { computed = 0, reused = 0 } = report.tables[name] ?? {};
    const totals = {
      rows: sumBy(builtPartitions, ({ partition }) => partition?.rows ?? 0),
      bytes: sumBy(builtPartitions, ({ partition }) => partition?.bytes ?? 0),
      seconds: roundToMilliseconds(sumBy(tablePlans, ({ seconds = 0 }) => seconds)),
    };
    return [
      name,
      { computed, reused, ...totals, errors: [...errors.slice(0, MAX_ERRORS_PER_TABLE), ...overflowLines] },
    ];
  });
  return Object.fromEntries(
    entries.filter(([, { computed, reused, errors }]) => computed + reused + errors.length > 0),
  );
}

/**
 * Calls `executeRun` between the hooks, and saves its record. An error in a hook or in saving becomes a note, so that
 * it cannot hide a commit.
 */
export async function withRunHistory(
  session: Session,
  spec: RunSpec,
  executeRun: () => Promise<FinishedRun>,
): Promise<Report> {
  const { loaded, branch, graph, now, services } = session;
  const { store, signal } = services;
  const hooks = getHooks(loaded);
  const startTime = performance.now();
  const start: RunStart = { command: spec.command, lake: store.url, branch, startedAt: new Date().toISOString() };
  const key = createRunKey(start.startedAt);
  const notes = await callHooks("beforeRun", hooks.beforeRun, start, signal);

  const finishRun = async (outcome: Omit<RunRecord, keyof RunStart | "seconds" | "notes">, shouldSave: boolean) => {
    const run = { ...start, seconds: roundToMilliseconds((performance.now() - startTime) / 1000), ...outcome, notes };
    const saveRecord = () =>
      writeRun(store, key, run).then(
        () => true,
        (error) => void notes.push(`This run is missing from the history: ${redactMessage(getErrorMessage(error))}`),
      );
    const isInHistory = shouldSave && (await saveRecord());
    const hookWarnings = [
      ...(run.ok ? [] : await callHooks<RunRecord>("onFailure", hooks.onFailure, run, signal)),
      ...(await callHooks<RunRecord>("afterRun", hooks.afterRun, run, signal)),
    ];
    notes.push(...hookWarnings);
    if (isInHistory && hookWarnings.length > 0) await saveRecord();
    spec.onRecord?.(run);
  };

  const finished = await executeRun().catch(async (error) => {
    // After a usage error, such as an unsupported lake format, nothing is written to the lake.
    if (!signal?.aborted) await finishRun(describeRunFailure(error), !hasErrorKind(error, "usage"));
    throw error;
  });
  const { report, plans } = finished;
  notes.unshift(...report.notes.map(redactMessage));
  const alerts = computeAlerts(plans, graph.config, now)
    .filter(({ kind }) => kind !== "lapsed")
    .map((alert) => ({ ...alert, message: redactMessage(alert.message) }));
  await finishRun({ ok: report.ok, commit: report.commit, tables: summarizeTables(finished), alerts }, true);
  return { ...report, notes };
}
