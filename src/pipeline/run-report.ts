// Builds the report of a run or a dry run from its plans.

import { getOwnerName } from "../graph/types.ts";
import type { Commit } from "../lake/log.ts";
import { listSkippedDays } from "../planner/calendar.ts";
import { isPending, type TablePlan } from "../planner/partition-plan.ts";
import type { Request } from "../planner/request.ts";
import { formatPeriod, type Period } from "../time/period.ts";
import { sumBy } from "../util/collections.ts";
import type { BlockedSwitch } from "./aliasing.ts";
import type { ExportReport } from "./destinations.ts";
import { listLateData } from "./late-data-report.ts";
import type { Removal } from "./removals.ts";
import {
  countPartitions,
  groupPartitionRanges,
  isListed,
  isStored,
  listRunProblems,
  type PartitionCounts,
  type RunProblem,
  type Stretch,
} from "./report.ts";
import type { RunSpec } from "./run-options.ts";
import type { Session } from "./session.ts";

export interface TableReport extends PartitionCounts {
  /** In a dry run: how many partitions would be built, how many more might be, and why. */
  readonly build?: number;
  readonly maybe?: number;
  readonly plan?: readonly Stretch[];
}

export interface Report extends ExportReport {
  readonly commit: number | null;
  readonly dryRun: boolean;
  readonly tables: Readonly<Record<string, TableReport>>;
  /** The stored partitions that are removed or emptied. Absent if there are none. */
  readonly removals?: readonly Removal[];
}

/** Counts the waiting periods of the table's calendar that lie within the span of `request`. */
function countWaitingPeriods({ calendar: { waiting }, isNeeded }: TablePlan, { span }: Request): number {
  if (!waiting || !isNeeded) return 0;
  const hoursPerPeriod = waiting.count > 1 ? (waiting.to - waiting.from) / (waiting.count - 1) : 1;
  const countBefore = (hour: number): number =>
    Math.min(waiting.count, Math.max(0, Math.ceil((hour - waiting.from) / hoursPerPeriod)));
  return countBefore(span.to) - countBefore(span.from);
}

const isRequested = ({ isNeeded }: TablePlan, { span }: Request, period: Period): boolean =>
  isNeeded && period >= span.from && period < span.to;

/** Names the tenants or globs that a table waits for although its others have delivered. */
function listLateSourceNotes(plan: TablePlan, request: Request): string[] {
  const { table, calendar, deliveryIndex } = plan;
  if (table.kind !== "source" || table.holdsRejects || table.holdsRepeatedHours) return [];
  const { waiting, incompleteDays = [], completeUntil } = calendar;
  const isPartlyDelivered =
    table.mergeStrategy !== "dump" &&
    deliveryIndex?.sourceWatermarks.some(({ watermark }) => watermark > completeUntil);
  const candidates = waiting && isPartlyDelivered ? [[waiting.from, waiting.reason] as const] : [...incompleteDays];
  return candidates
    .filter(([period]) => isRequested(plan, request, period))
    .slice(0, 1)
    .map(([period, reason]) => `${getOwnerName(table)} ${formatPeriod(table.grain, period)} is waiting: ${reason}.`);
}

function createTableReport(plan: TablePlan, request: Request, dryRun: boolean): TableReport {
  const skippedDays = listSkippedDays(plan.calendar).filter(({ period }) => isRequested(plan, request, period));
  const counts = countPartitions(plan, countWaitingPeriods(plan, request) + skippedDays.length);
  if (!dryRun) return counts;
  const countActions = (kind: string): number => sumBy(plan.partitionPlans, ({ action }) => Number(action === kind));
  const retryCount = sumBy(plan.partitionPlans, (partitionPlan) =>
    Number(partitionPlan.state === "failed" && isPending(partitionPlan)),
  );
  return {
    ...counts,
    failed: counts.failed - retryCount,
    build: countActions("build"),
    maybe: countActions("maybe"),
    plan: groupPartitionRanges(plan).filter(({ action }) => action),
  };
}

export interface RunOutcome {
  readonly request: Request;
  readonly plans: ReadonlyMap<string, TablePlan>;
  readonly removals: readonly Removal[];
  readonly notes: readonly string[];
  readonly blockedSwitch: BlockedSwitch | undefined;
  readonly commit: Commit | undefined;
  readonly dryRun: boolean;
}

export function createReport(session: Session, spec: RunSpec, outcome: RunOutcome): Report {
  const { request, removals, notes, blockedSwitch, commit, dryRun } = outcome;
  const plans = [...outcome.plans.values()];
  const switchProblems =
    blockedSwitch?.names.map((table): RunProblem => {
      const message = `the alias was not switched, because ${blockedSwitch.reason}.`;
      return { table, state: "unswitched", count: 0, message };
    }) ?? [];
  const problems = [
    ...plans.filter((plan) => isStored(plan) || !isListed(plan)).flatMap(listRunProblems),
    // A retraction succeeds once it is in the ledger, so it lists the outdated tables in a note instead.
    ...(spec.entries ? [] : listLateData(session, outcome.plans)),
    ...(spec.promotedAliases ? switchProblems : []),
  ];
  const tables = plans.filter(isListed).map((plan) => [plan.table.name, createTableReport(plan, request, dryRun)]);
  return {
    ok: problems.length === 0,
    commit: commit?.seq ?? null,
    dryRun,
    tables: Object.fromEntries(tables),
    ...(removals.length > 0 && { removals }),
    problems,
    notes: [
      ...notes,
      ...plans.flatMap((plan) => listLateSourceNotes(plan, request)),
      ...(spec.promotedAliases ? [] : switchProblems.map(({ table, message }) => `${table}: ${message}`)),
    ],
  };
}
