// Lists the stored partitions that a run removes or empties, and refuses those removals that an edit causes.

import { isPulled } from "../graph/source-inputs.ts";
import { getOwnerName, isView } from "../graph/types.ts";
import type { IngestResult } from "../ingest/ingest.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import type { Partition } from "../lake/manifest.ts";
import type { LedgerChangeReader } from "../planner/late-data/unseen-deliveries.ts";
import { isPending, type PartitionPlan, type TablePlan } from "../planner/partition-plan.ts";
import { GRAIN_CHANGED_REASON, OUTSIDE_HISTORY_REASON } from "../planner/reasons.ts";
import { includeUpstream, listInputNames } from "../planner/request.ts";
import { floorToPeriod, formatPeriod, type Grain, getPeriodEnd, getPeriodStart, type Period } from "../time/period.ts";
import { compareAscending, countBelow, getOrCreate, sumBy } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";
import { formatCount, formatRange } from "../util/format.ts";
import { createLedgerChangeReader } from "./ledger-changes.ts";
import type { RunContext } from "./run-context.ts";

/** A range of consecutive stored partitions that lose all their rows for the same reason. */
export interface Removal {
  readonly table: string;
  /** `maybeEmptied` occurs only in a dry run: an input is removed or emptied, and the result is not computed yet. */
  readonly change: "removed" | "emptied" | "maybeEmptied";
  readonly from: string;
  readonly to: string;
  readonly count: number;
  /** The rows that the partitions had before the run. */
  readonly rows: number;
  readonly reason: string;
}

interface PartitionLoss extends Pick<Removal, "change" | "reason" | "rows"> {
  readonly grain: Grain;
  readonly period: Period;
  readonly isCausedByEdit?: boolean | undefined;
}

export interface RemovalCheck {
  readonly removals: readonly Removal[];
  /** Has a message if an edit would remove partitions without `allowsRemoval`. */
  readonly refusals: readonly string[];
}

function listEditRemovals(grain: Grain, partitions: Iterable<[Period, Partition]>, reason: string): PartitionLoss[] {
  return [...partitions].map(([period, { rows }]) => ({
    change: "removed",
    grain,
    period,
    rows,
    reason,
    isCausedByEdit: true,
  }));
}

/** Returns the partitions of the table's previous grain that no partition of its new grain overlaps. */
function listGrainLosses({ table, previousGrainTable, keepsOldGrain, partitionPlans }: TablePlan): PartitionLoss[] {
  const willBeBuilt = (plan: PartitionPlan): boolean => plan.state === "fresh" || isPending(plan);
  const isComplete = partitionPlans.every((plan) => plan.state === "waiting" || willBeBuilt(plan));
  if (!previousGrainTable || keepsOldGrain || !isComplete) return [];
  const { grain } = previousGrainTable.manifest;
  const periods = partitionPlans.filter(willBeBuilt).map(({ period }) => period);
  const isCovered = (period: Period): boolean =>
    grain === "all" || table.grain === "all"
      ? periods.length > 0
      : countBelow(periods, floorToPeriod(table.grain, period)) < countBelow(periods, getPeriodEnd(grain, period));
  const uncovered = [...previousGrainTable.partitions].filter(([period]) => !isCovered(period));
  return listEditRemovals(grain, uncovered, `${GRAIN_CHANGED_REASON}, and no new partition covers it`);
}

/** Returns the partitions that the lake stores for a table that is now defined as a view. */
async function listViewLosses({ snapshot, getStoredName }: RunContext, { table }: TablePlan): Promise<PartitionLoss[]> {
  const stored = await snapshot.readTable(getStoredName(table.name));
  return stored ? listEditRemovals(stored.manifest.grain, stored.partitions, "it is now a view") : [];
}

/** Predicts whether a partition that is not computed yet will be empty. */
function predictEmptying(
  { table, deliveryIndex }: TablePlan,
  period: Period,
  inputLosses: readonly (readonly PartitionLoss[])[],
): Removal["change"] | undefined {
  if (table.kind === "source") {
    if (deliveryIndex?.slicesByPeriod.get(period)?.some(({ rows }) => rows > 0)) return undefined;
    // A dry run does not pull, so a database or a function may still deliver rows.
    return table.sourceInputs.some(isPulled) ? "maybeEmptied" : "emptied";
  }
  // A window can read any earlier or later period of an input, so each pending reader is listed.
  return inputLosses.some((losses) => losses.length > 0) ? "maybeEmptied" : undefined;
}

function explainEmptying({ table, deliveryIndex }: TablePlan, period: Period): string {
  if (table.kind !== "source") return "its inputs or its logic changed";
  const isSuperseded = deliveryIndex?.slicesByPeriod.get(period)?.some(({ supersedes }) => supersedes);
  return isSuperseded ? "newer versions of its rows are in other periods" : "no delivery has a row for it";
}

function listPartitionLosses(plan: TablePlan, inputLosses: readonly (readonly PartitionLoss[])[]): PartitionLoss[] {
  const { grain } = plan.table;
  const plansWithAction = [...plan.partitionPlans.filter(({ action }) => action), ...plan.orphans];
  return plansWithAction.flatMap((partitionPlan): PartitionLoss[] => {
    const { period, action, partition, reason = "", isCausedByEdit } = partitionPlan;
    const rows = plan.stored.partitions.get(period)?.rows ?? 0;
    if (action === "remove") return [{ change: "removed", grain, period, rows, reason, isCausedByEdit }];
    if (rows === 0) return [];
    const change = isPending(partitionPlan)
      ? predictEmptying(plan, period, inputLosses)
      : partition?.rows === 0 && "emptied";
    return change ? [{ change, grain, period, rows, reason: explainEmptying(plan, period) }] : [];
  });
}

function groupLossRanges(table: string, losses: readonly PartitionLoss[]): Removal[] {
  const ranges: Removal[] = [];
  let previousEnd: number | undefined;
  for (const { change, reason, rows, grain, period } of losses.toSorted((a, b) =>
    compareAscending(a.period, b.period),
  )) {
    const label = formatPeriod(grain, period);
    const last = ranges.at(-1);
    const extendsLast =
      last?.change === change && last.reason === reason && previousEnd === getPeriodStart(grain, period);
    if (extendsLast) ranges[ranges.length - 1] = { ...last, to: label, count: last.count + 1, rows: last.rows + rows };
    else ranges.push({ table, change, from: label, to: label, count: 1, rows, reason });
    previousEnd = getPeriodEnd(grain, period);
  }
  return ranges;
}

export const formatRemoval = (removal: Removal): string =>
  `${[removal.table, formatRange(removal)].filter(Boolean).join(" ")} (${formatCount(removal.count, "partition")}, ${formatCount(removal.rows, "row")}): ${removal.reason}`;

/**
 * Returns the `losses` of `plan` that only an edit explains. An outdated partition can also lose its period because a
 * delivery upstream was retracted or replaced after it was built, which was requested already.
 */
async function selectEditLosses(
  { graph }: RunContext,
  { table, stored }: TablePlan,
  losses: readonly PartitionLoss[],
  readLedgerChanges: LedgerChangeReader,
): Promise<PartitionLoss[]> {
  const editLosses = losses.filter(({ isCausedByEdit }) => isCausedByEdit);
  if (editLosses.length === 0) return [];
  const upstreamNames = includeUpstream(graph, [table.name]);
  const sources = graph.tables
    .filter((source) => source.kind === "source")
    .filter(({ name, grain }) => upstreamNames.has(name) && grain !== "all");
  const resultsByCommit = new Map<number, Promise<boolean>>();
  const hasLaterRemoval = (commit: number): Promise<boolean> =>
    getOrCreate(resultsByCommit, commit, async () =>
      (await Promise.all(sources.map((source) => readLedgerChanges(source, commit)))).some(
        (changes) => changes.hasRemoval,
      ),
    );
  const selected: PartitionLoss[] = [];
  for (const loss of editLosses) {
    const commit = loss.reason === OUTSIDE_HISTORY_REASON ? undefined : stored.partitions.get(loss.period)?.commit;
    if (commit === undefined || !(await hasLaterRemoval(commit))) selected.push(loss);
  }
  return selected;
}

/** `plans` must be in dependency order. A branch is a sandbox, so only main refuses a removal. */
export async function checkRemovals(
  context: RunContext,
  plans: ReadonlyMap<string, TablePlan>,
  { added }: IngestResult,
): Promise<RemovalCheck> {
  const readLedgerChanges = createLedgerChangeReader(context.services, context.snapshot, added);
  const lossesByTable = new Map<string, PartitionLoss[]>();
  const removals: Removal[] = [];
  const editRemovals: Removal[] = [];
  for (const [name, plan] of plans) {
    const { table } = plan;
    const inputLosses = listInputNames(table).map((input) => lossesByTable.get(input) ?? []);
    const losses = isView(table)
      ? await listViewLosses(context, plan)
      : [...listGrainLosses(plan), ...listPartitionLosses(plan, inputLosses)];
    lossesByTable.set(name, isView(table) ? inputLosses.flat() : losses);
    if (table.owner) continue;
    removals.push(...groupLossRanges(getOwnerName(table), losses));
    const editLosses = await selectEditLosses(context, plan, losses, readLedgerChanges);
    editRemovals.push(...groupLossRanges(getOwnerName(table), editLosses));
  }
  const isAllowed = context.request.allowsRemoval || context.snapshot.branch !== MAIN_BRANCH;
  const losesRows = sumBy(removals, ({ change, rows }) => (change === "removed" ? rows : 0)) > 0;
  if (isAllowed || editRemovals.length === 0 || !losesRows) return { removals, refusals: [] };
  const message = [
    "this checkout would remove stored partitions:",
    ...editRemovals.map((removal) => `  ${formatRemoval(removal)}`),
    'To keep them, undo the edit or update the checkout. To remove them, run "fde backfill --allow-removal".',
  ];
  return { removals, refusals: [message.join("\n")] };
}

export function throwIfRefused(refusals: readonly string[]): void {
  if (refusals.length > 0) throwUsageError(`Nothing was committed, because ${refusals.join("\nAlso, ")}`);
}
