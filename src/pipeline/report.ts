// Summarizes plans as plain values: partition ranges, counts and problems.

import { getOwnerName, isView } from "../graph/types.ts";
import { listSkippedDays } from "../planner/calendar.ts";
import { isLeftWithLateData } from "../planner/late-data/detect.ts";
import type { PartitionPlan, State, TablePlan } from "../planner/partition-plan.ts";
import { formatPeriod, type Grain } from "../time/period.ts";
import { groupBy, sumBy } from "../util/collections.ts";

/** A range of consecutive partitions with the same state, action and reason. */
export interface Stretch {
  readonly state: State;
  readonly from: string;
  readonly to: string;
  readonly count: number;
  readonly reason?: string | undefined;
  readonly action?: PartitionPlan["action"];
  /** Set on outdated partitions that have late data. */
  readonly hasLateData?: true;
}

export interface PartitionCounts {
  /** Partitions that were computed. */
  readonly computed: number;
  /** Partitions whose result was stored or cached. */
  readonly reused: number;
  readonly failed: number;
  readonly blocked: number;
  readonly waiting: number;
  /** Partitions that were up to date already. */
  readonly fresh: number;
  readonly outdated: number;
  readonly removed: number;
}

export interface RunProblem {
  readonly table: string;
  readonly state: "failed" | "blocked" | "outdated" | "unswitched";
  /** The first and last affected partitions, and their count. An invalid file may affect none. */
  readonly from?: string | undefined;
  readonly to?: string | undefined;
  readonly count: number;
  readonly message: string;
  /** Whether the error is transient, such as a machine or network failure. */
  readonly isPassing?: boolean;
  /** For `outdated`: the backfill that applies the late data. */
  readonly command?: string;
}

const listPlansByPeriod = (
  { partitionPlans, orphans }: TablePlan,
  others: readonly PartitionPlan[] = [],
): readonly PartitionPlan[] =>
  orphans.length + others.length > 0
    ? [...partitionPlans, ...orphans, ...others].sort((a, b) => a.period - b.period)
    : partitionPlans;

export function groupPartitionRanges(plan: TablePlan): Stretch[] {
  const { grain } = plan.table;
  const groups: PartitionPlan[][] = [];
  for (const partitionPlan of listPlansByPeriod(plan, listSkippedDays(plan.calendar))) {
    const groupStart = groups.at(-1)?.[0];
    const isSameGroup =
      groupStart?.state === partitionPlan.state &&
      groupStart.action === partitionPlan.action &&
      groupStart.reason === partitionPlan.reason;
    if (isSameGroup && isLeftWithLateData(groupStart) === isLeftWithLateData(partitionPlan))
      groups.at(-1)?.push(partitionPlan);
    else groups.push([partitionPlan]);
  }
  const ranges = groups.flatMap((group) =>
    group.slice(0, 1).map((partitionPlan): Stretch => {
      const { state, reason, action } = partitionPlan;
      return {
        state,
        ...describeRange(grain, group),
        reason,
        action,
        ...(isLeftWithLateData(partitionPlan) && { hasLateData: true }),
      };
    }),
  );
  const { waiting } = plan.calendar;
  if (!waiting) return ranges;
  return [
    ...ranges,
    { state: "waiting", ...waiting, from: formatPeriod(grain, waiting.from), to: formatPeriod(grain, waiting.to) },
  ];
}

const describeRange = (
  grain: Grain,
  partitionPlans: readonly PartitionPlan[],
): Pick<Stretch, "from" | "to" | "count"> => ({
  from: formatPeriod(grain, partitionPlans[0]?.period ?? 0),
  to: formatPeriod(grain, partitionPlans.at(-1)?.period ?? 0),
  count: partitionPlans.length,
});

/** Returns the partition plans that the request covers: those requested, and those affected downstream. */
const listAffectedPlans = ({ partitionPlans, orphans, requestedRange }: TablePlan): PartitionPlan[] =>
  partitionPlans
    .filter(
      (partitionPlan, index) =>
        partitionPlan.action || partitionPlan.isAffected || (index >= requestedRange.from && index < requestedRange.to),
    )
    .concat(orphans);

export function countPartitions(plan: TablePlan, waitingInSpan: number): PartitionCounts {
  const affectedPlans = listAffectedPlans(plan);
  // Most partitions of a long history are unchanged, so they are filtered out once, before the counts.
  const remainingPlans = affectedPlans.filter(({ state, action }) => state !== "fresh" || action);
  const countWhere = (predicate: (partitionPlan: PartitionPlan) => boolean): number =>
    sumBy(remainingPlans, (partitionPlan) => Number(predicate(partitionPlan)));
  return {
    computed: countWhere(({ action }) => action === "computed"),
    reused: countWhere(({ action }) => action === "reused"),
    failed: countWhere(({ state }) => state === "failed"),
    blocked: countWhere(({ state }) => state === "blocked"),
    waiting: countWhere(({ state, action }) => state === "waiting" && !action) + waitingInSpan,
    fresh: affectedPlans.length - remainingPlans.length,
    outdated: countWhere(({ state, action }) => state === "outdated" && !action),
    removed: countWhere(({ action }) => action === "remove"),
  };
}

/** Returns one problem per cause of failed or blocked partitions, and one per invalid file that is not such a cause. */
export function listRunProblems(plan: TablePlan): RunProblem[] {
  const table = getOwnerName(plan.table);
  const unbuiltPlans = listAffectedPlans(plan).filter(({ state }) => state === "failed" || state === "blocked");
  // One cause can block thousands of partitions whose reasons differ only in the input period, so digits are ignored.
  const plansByCause = groupBy(unbuiltPlans, ({ state, reason = "" }) =>
    state === "failed" ? reason : reason.replace(/\d/g, ""),
  );
  const problems = [...plansByCause.values()].flatMap((partitionPlans) =>
    partitionPlans.slice(0, 1).map(
      ({ state, reason = "" }): RunProblem => ({
        table,
        state: state === "failed" ? state : "blocked",
        ...(plan.table.owner || plan.table.grain === "all"
          ? { count: 0 }
          : describeRange(plan.table.grain, partitionPlans)),
        message: reason,
      }),
    ),
  );
  const fileErrors = (plan.isNeeded ? (plan.deliveryIndex?.problems ?? []) : []).map(
    ({ path, message, isPassing }) => ({
      message: `${path}: ${message}`,
      isPassing,
    }),
  );
  const transientMessages = new Set(fileErrors.flatMap(({ message, isPassing }) => (isPassing ? [message] : [])));
  const unreportedFileProblems = fileErrors
    .filter(({ message }) => !plansByCause.has(message))
    .map(({ message }): RunProblem => ({ table, state: "failed", count: 0, message }));
  return [...problems, ...unreportedFileProblems].map((problem) =>
    transientMessages.has(problem.message) ? { ...problem, isPassing: true } : problem,
  );
}

/** Tests whether reports list the table, which excludes hidden tables. */
export const isListed = ({ table }: TablePlan): boolean => !table.owner;

export const isStored = (plan: TablePlan): boolean => isListed(plan) && !isView(plan.table);
