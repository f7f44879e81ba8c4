// Builds a request's tables, and applies late data to the partitions whose edit only adds columns.

import { detectLateData, type LateDataContext } from "../planner/late-data/detect.ts";
import { selectUpgrades } from "../planner/late-data/upgrades.ts";
import type { LateDataCache } from "../planner/late-data-cache.ts";
import type { PartitionPlan, TablePlan } from "../planner/partition-plan.ts";
import type { TableScope } from "../planner/table-scope.ts";
import { assertDefined } from "../util/errors.ts";

/** Merges two passes over a table. A result that `earlier` computed and `later` reused is reported as computed. */
function mergePasses(earlier: TablePlan, later: TablePlan): TablePlan {
  const mergePartitionPlan = (partitionPlan: PartitionPlan, index: number): PartitionPlan => {
    const { action, partition } = assertDefined(earlier.partitionPlans[index], "partition plan");
    const isSameResult =
      action === "computed" &&
      partitionPlan.action === "reused" &&
      partition?.inputs === partitionPlan.partition?.inputs;
    return isSameResult ? { ...partitionPlan, action } : partitionPlan;
  };
  return {
    ...later,
    partitionPlans: later.partitionPlans.map(mergePartitionPlan),
    seconds: (earlier.seconds ?? 0) + (later.seconds ?? 0),
  };
}

/** Tests whether the plans have outdated partitions, and change nothing. */
function isIdleWithOutdated(plans: readonly TablePlan[]): boolean {
  const hasPartitionPlan = (predicate: (partitionPlan: PartitionPlan) => boolean): boolean =>
    plans.some(({ partitionPlans, orphans }) => partitionPlans.some(predicate) || orphans.some(predicate));
  if (
    !hasPartitionPlan(({ state }) => state === "outdated") ||
    plans.some(({ previousGrainTable }) => previousGrainTable)
  )
    return false;
  return !hasPartitionPlan(({ action }) => action !== undefined);
}

const hasNoLateData = ({ hasLateData, partitionPlans }: TablePlan): boolean =>
  !hasLateData && !partitionPlans.some((partitionPlan) => partitionPlan.hasLateData);

const isBlockedWithLateData = ({ state, hasLateData }: PartitionPlan): boolean =>
  state === "blocked" && hasLateData === true;

const hasUnappliedLateData = ({ hasLateData, partitionPlans }: TablePlan): boolean =>
  hasLateData || partitionPlans.some(isBlockedWithLateData);

/**
 * Whether a partition has late data is known only once its inputs are built, and its rebuild may need a new column from
 * those inputs. So `runPass` is repeated until there are no more partitions to upgrade.
 */
export async function buildWithLateData(
  runPass: (scopeByTable: ReadonlyMap<string, TableScope>) => Promise<Map<string, TablePlan>>,
  scopeByTable: ReadonlyMap<string, TableScope>,
  context: LateDataContext,
  cache?: LateDataCache,
): Promise<Map<string, TablePlan>> {
  const upgradedScopes = new Map(scopeByTable);
  const firstPass = await runPass(scopeByTable);
  const isCacheable = cache !== undefined && isIdleWithOutdated([...firstPass.values()]);
  if (isCacheable && cache.isKnownClean()) return firstPass;
  let plans = await detectLateData(context, firstPass);
  if (isCacheable && [...plans.values()].every(hasNoLateData)) cache.recordClean();
  while ([...plans.values()].some(hasUnappliedLateData)) {
    let hasNewUpgrades = false;
    for (const [name, periods] of await selectUpgrades(context, plans)) {
      const scope = assertDefined(upgradedScopes.get(name), "table scope");
      const upgrades = new Set([...(scope.upgrades ?? []), ...periods]);
      hasNewUpgrades ||= upgrades.size > (scope.upgrades?.size ?? 0);
      upgradedScopes.set(name, { ...scope, upgrades });
    }
    if (!hasNewUpgrades) break;
    const nextPass = await runPass(upgradedScopes);
    for (const [name, plan] of plans)
      nextPass.set(name, mergePasses(plan, assertDefined(nextPass.get(name), "table plan")));
    plans = await detectLateData(context, nextPass);
  }
  return plans;
}
