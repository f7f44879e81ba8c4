// Encodes the state and row count of every partition of a table compactly.
import type { PartitionPlan, State, TablePlan } from "../../planner/partition-plan.ts";
import { addMonths, floorToPeriod, type Grain, getPeriodEnd, type Period } from "../../time/period.ts";

export interface Calendar {
  readonly grain: Grain;
  /** Ranges of consecutive periods in one state, in order: the first period, and each row count (-1 if not stored). */
  readonly ranges: readonly { readonly state: State; readonly from: Period; readonly rows: readonly number[] }[];
  /** The number of waiting periods after the last range. */
  readonly laterWaiting: number;
}

/** Lists only the first waiting periods, so that an input that stopped years ago does not fill the calendar. */
function listFirstWaitingPartitions({ table: { grain }, calendar: { waiting } }: TablePlan): PartitionPlan[] {
  if (!waiting) return [];
  const cutoffPeriod = addMonths(floorToPeriod("month", waiting.from), grain === "month" ? 12 : 1);
  const isRecent = waiting.to < addMonths(cutoffPeriod, 1);
  const partitionPlans: PartitionPlan[] = [];
  for (let period = waiting.from; period <= waiting.to && (isRecent || period < cutoffPeriod); ) {
    partitionPlans.push({ period, state: "waiting" });
    period = getPeriodEnd(grain, period);
  }
  return partitionPlans;
}

export function buildCalendar(plan: TablePlan): Calendar {
  const { grain } = plan.table;
  const waitingPartitions = listFirstWaitingPartitions(plan);
  const partitionPlans = new Map(
    [...waitingPartitions, ...plan.partitionPlans, ...plan.orphans].map((partitionPlan) => [
      partitionPlan.period,
      partitionPlan,
    ]),
  );
  const ranges: { state: State; from: Period; rows: number[] }[] = [];
  let nextPeriod: Period | undefined;
  for (const { period, state } of [...partitionPlans.values()].sort((a, b) => a.period - b.period)) {
    if (period !== nextPeriod || ranges.at(-1)?.state !== state) ranges.push({ state, from: period, rows: [] });
    ranges.at(-1)?.rows.push(plan.stored.partitions.get(period)?.rows ?? -1);
    nextPeriod = getPeriodEnd(grain, period);
  }
  return { grain, ranges, laterWaiting: (plan.calendar.waiting?.count ?? 0) - waitingPartitions.length };
}
