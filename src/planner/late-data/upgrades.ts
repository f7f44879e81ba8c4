// Selects the outdated partitions that a run rebuilds to apply late data: those whose edit only adds columns.

import { isView } from "../../graph/types.ts";
import type { Period } from "../../time/period.ts";
import { getOrCreate } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import type { PartitionPlan, PlanLookup, TablePlan } from "../partition-plan.ts";
import { ChangeIndex, createChangeTest, listInputEdges } from "./change-index.ts";
import { ColumnDemand } from "./column-demand.ts";
import type { LateDataContext } from "./detect.ts";

/** Returns the periods to upgrade, by table. `plans` are in dependency order, and come from `detectLateData`. */
export async function selectUpgrades(
  { timezone, isAdditiveEdit }: LateDataContext,
  plans: ReadonlyMap<string, TablePlan>,
): Promise<Map<string, Set<Period>>> {
  const getPlan: PlanLookup = (name) => assertDefined(plans.get(name), "table plan");
  const upgrades = new Map<string, Set<Period>>();
  /** Tests whether a run may rebuild the partition, and records the upgrade if it is outdated. */
  const selectForRebuild = async (
    { table }: TablePlan,
    { state, action, partition, period }: PartitionPlan,
  ): Promise<boolean> => {
    if (isView(table)) return true;
    if (!partition || state === "failed") return false;
    if (state !== "outdated" || action) return true;
    if (!(await isAdditiveEdit(table, partition.version))) return false;
    getOrCreate(upgrades, table.name, () => new Set()).add(period);
    return true;
  };

  // Downstream: the partitions with late data, and those that read them.
  const changeIndexes = new Map<string, ChangeIndex>();
  const rebuilt = new Set<PartitionPlan>();
  for (const [name, plan] of plans) {
    const changeIndex = new ChangeIndex();
    changeIndexes.set(name, changeIndex);
    const readsChange = createChangeTest(listInputEdges(timezone, plan.table, getPlan), changeIndexes);
    const isAffected = ({ hasLateData, period }: PartitionPlan): boolean => hasLateData || readsChange(period);
    for (const partitionPlan of plan.partitionPlans) {
      if (isAffected(partitionPlan) && (await selectForRebuild(plan, partitionPlan))) rebuilt.add(partitionPlan);
      changeIndex.append(rebuilt.has(partitionPlan));
    }
    for (const partitionPlan of plan.orphans)
      if (isAffected(partitionPlan) && (await selectForRebuild(plan, partitionPlan)))
        changeIndex.addRemoval(partitionPlan.period);
  }

  // Upstream: the input partitions from which the rebuilt partitions need a new column.
  const demand = new ColumnDemand(timezone, getPlan);
  for (const plan of [...plans.values()].reverse()) {
    for (const [index, partitionPlan] of [...plan.partitionPlans.entries()].reverse()) {
      if (rebuilt.has(partitionPlan) || (demand.isUnmet(plan, index) && (await selectForRebuild(plan, partitionPlan))))
        demand.addReader(plan, partitionPlan.period);
    }
  }
  return upgrades;
}
