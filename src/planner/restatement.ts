// Decides which partitions of one table a request may restate, force or remove.

import { getOwnerName, isView } from "../graph/types.ts";
import type { Partition } from "../lake/manifest.ts";
import { getPeriodEnd, getPeriodStart, type Period } from "../time/period.ts";
import type { PartitionPlan, PlanLookup, TablePlan } from "./partition-plan.ts";
import { OUTSIDE_HISTORY_REASON } from "./reasons.ts";
import { listInputNames, type Request } from "./request.ts";
import type { TableScope } from "./table-scope.ts";

export interface RestatementPolicy {
  /** Whether the current definition may replace the one that `period` was built with. */
  readonly allowsRestatement: (period: Period) => boolean;
  readonly isForced: (period: Period) => boolean;
  /** Partitions of two grains cannot share a table, so a new grain needs a backfill of every built partition. */
  readonly keepsOldGrain: boolean;
  /** Plans a stored partition that a build from an empty lake would not produce. */
  readonly planOrphan: (period: Period, partition: Partition, reason: string) => PartitionPlan;
}

export const DEFINITION_CHANGED_REASON = "its definition changed";

/** Tests whether the run removes a partition of the table. A view has none, so its inputs are tested. */
const hasRemovals = ({ table, orphans, partitionPlans }: TablePlan, getPlan: PlanLookup): boolean =>
  isView(table)
    ? listInputNames(table).some((name) => hasRemovals(getPlan(name), getPlan))
    : [orphans, partitionPlans].some((plans) => plans.some(({ action }) => action === "remove"));

export function createRestatementPolicy(
  request: Request,
  { table, isNeeded, previousGrainTable, upgrades }: TableScope,
  plans: PlanLookup,
): RestatementPolicy {
  const { grain, start, end = Infinity } = table;
  const { from, to } = request.span;
  const overlapsRequest = (period: Period): boolean =>
    isNeeded && getPeriodStart(grain, period) < to && getPeriodEnd(grain, period) > from;
  const allowsRestatement = (period: Period): boolean => request.allowsRestatement && overlapsRequest(period);
  const inputs = listInputNames(table).flatMap((name) => (name === table.name ? [] : [plans(name)]));
  const hasRemovedInput = inputs.some((input) => hasRemovals(input, plans));
  // An input that has never had a partition is probably a mistake, so the built partitions are retained.
  const shouldRetain =
    !hasRemovedInput && inputs.some((input) => input.calendar.periods.length === 0 && !input.table.owner);
  const oldGrain = previousGrainTable?.manifest.grain ?? grain;
  const isWithinRequest = (period: Period): boolean =>
    getPeriodStart(oldGrain, period) >= from && getPeriodEnd(oldGrain, period) <= to;
  return {
    allowsRestatement,
    isForced: (period) => request.force && request.tables.has(getOwnerName(table)) && overlapsRequest(period),
    keepsOldGrain:
      previousGrainTable !== undefined &&
      !(request.allowsRestatement && isNeeded && [...previousGrainTable.partitions.keys()].every(isWithinRequest)),
    planOrphan(period, partition, reason) {
      const isTruncated = grain !== "all" && (getPeriodEnd(grain, period) <= start || period >= end);
      const isCausedByEdit = isTruncated || partition.version.definitionHash !== table.definitionHash;
      // An added lookup can make a period wait for its new input. An upgrade must not remove it for that reason.
      const isUpgraded = upgrades?.has(period) && !isTruncated && (table.kind === "source" || hasRemovedInput);
      if (isCausedByEdit && !allowsRestatement(period) && !isUpgraded)
        return { period, state: "outdated", reason: DEFINITION_CHANGED_REASON, partition };
      if (shouldRetain || !(overlapsRequest(period) || hasRemovedInput))
        return { period, state: "stale", reason, partition };
      // No input lost a partition, so an edit that the definition hash omits, such as another input table, is the cause.
      const hasOtherInputs = table.kind === "model" && !hasRemovedInput;
      if (hasOtherInputs && !allowsRestatement(period)) return { period, state: "outdated", reason, partition };
      return {
        period,
        state: "waiting",
        reason: isTruncated ? OUTSIDE_HISTORY_REASON : reason,
        action: "remove",
        changed: true,
        isCausedByEdit: isTruncated || hasOtherInputs || (isCausedByEdit && !isUpgraded && !hasRemovedInput),
      };
    },
  };
}
