// Plans whole tables, one partition after another. Pure.

import { isSelfReferencing } from "../graph/types.ts";
import type { Period } from "../time/period.ts";
import { assertDefined } from "../util/errors.ts";
import type { PartitionPlan, PlanLookup, TablePlan, Task } from "./partition-plan.ts";
import { createPartitionPlanner, type PartitionPlanner } from "./plan-partition.ts";
import type { Request } from "./request.ts";
import type { TableScope } from "./table-scope.ts";

/** Returns the plan that replaces `partitionPlan`. `plan` contains the table's earlier partitions. */
export type PlanOverride = (partitionPlan: PartitionPlan, plan: TablePlan, plans: PlanLookup) => PartitionPlan;

export interface PlanOptions {
  readonly timezone: string;
  readonly request: Request;
  readonly overridePlan?: PlanOverride | undefined;
}

/** Holds one table's plan while its partitions are planned and their results are applied. */
export class TablePlanner {
  /** The plan so far, without orphaned partitions. */
  readonly plan: TablePlan;
  /** Returns `plan` or the plan of an upstream table. */
  readonly getPlan: PlanLookup;
  readonly #partitionPlans: PartitionPlan[] = [];
  /** The calendar index of each period that has a task. */
  readonly #taskIndexes = new Map<Period, number>();
  readonly #partitionPlanner: PartitionPlanner;
  readonly #overridePlan: PlanOverride | undefined;

  constructor(options: PlanOptions, scope: TableScope, upstreamPlans: ReadonlyMap<string, TablePlan>) {
    this.plan = { ...scope, partitionPlans: this.#partitionPlans, orphans: [] };
    this.getPlan = (name) =>
      name === scope.table.name ? this.plan : assertDefined(upstreamPlans.get(name), "table plan");
    this.#partitionPlanner = createPartitionPlanner(options.timezone, options.request, scope, this.getPlan);
    this.#overridePlan = options.overridePlan;
  }

  /**
   * Plans every partition, and yields the tasks to execute. A model that reads itself yields one task at a time, so
   * that its result can be applied before the next partition is planned. Any other table yields all its tasks at once.
   */
  *planTasks(): Generator<readonly Task[]> {
    const isSequential = isSelfReferencing(this.plan.table);
    const tasks: Task[] = [];
    for (const index of this.plan.calendar.periods.keys()) {
      const defaultPlan = this.#partitionPlanner.planPartition(index);
      const partitionPlan = this.#overridePlan?.(defaultPlan, this.plan, this.getPlan) ?? defaultPlan;
      this.#partitionPlans.push(partitionPlan);
      if (partitionPlan.action !== "build" || !partitionPlan.task) continue;
      this.#taskIndexes.set(partitionPlan.period, index);
      if (isSequential) yield [partitionPlan.task];
      else tasks.push(partitionPlan.task);
    }
    if (tasks.length > 0) yield tasks;
  }

  /** `period` must be that of a yielded task. */
  getPartitionPlan(period: Period): PartitionPlan {
    return assertDefined(
      this.#partitionPlans[assertDefined(this.#taskIndexes.get(period), "task index")],
      "partition plan",
    );
  }

  replacePartitionPlan(partitionPlan: PartitionPlan): void {
    this.#partitionPlans[assertDefined(this.#taskIndexes.get(partitionPlan.period), "task index")] = partitionPlan;
  }

  getFinalPlan(): TablePlan {
    return { ...this.plan, orphans: this.#partitionPlanner.orphans };
  }
}

/** Returns each table's plan with no task executed. `scopeByTable` must be in dependency order. */
export function planTables(
  options: PlanOptions,
  scopeByTable: ReadonlyMap<string, TableScope>,
): Map<string, TablePlan> {
  const plans = new Map<string, TablePlan>();
  for (const [name, scope] of scopeByTable) {
    const planner = new TablePlanner(options, scope, plans);
    // Exhausts the generator, which plans every partition.
    Array.from(planner.planTasks());
    plans.set(name, planner.getFinalPlan());
  }
  return plans;
}
