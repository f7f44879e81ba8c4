// Computes the one backfill that applies all late data. Pure.
//
// A backfill restates every outdated partition in its span, in the tables that it names and in all that they read. That
// can be late data for an outdated reader, and it can need a column from an outdated input, so the backfill is extended
// until neither case remains.

import { getOwnerName, isView } from "../../graph/types.ts";
import { getPeriodEnd, getPeriodStart, type Span, UNBOUNDED_SPAN } from "../../time/period.ts";
import { assertDefined } from "../../util/errors.ts";
import type { PartitionPlan, PlanLookup, TablePlan } from "../partition-plan.ts";
import { includeUpstream } from "../request.ts";
import { ChangeIndex, createChangeTest, listInputEdges } from "./change-index.ts";
import { ColumnDemand } from "./column-demand.ts";
import { isLeftWithLateData } from "./detect.ts";

export interface Repair {
  /** User-visible table names. A hidden table is named by its owner. */
  readonly tables: readonly string[];
  readonly span: Span;
}

/** The backfill so far. `revision` increases whenever it grows. */
class RepairBuilder {
  revision = 0;
  readonly #plans: readonly TablePlan[];
  readonly #owners = new Set<string>();
  #requiredTables = new Set<string>();
  #span: Span | undefined;

  constructor(plans: readonly TablePlan[]) {
    this.#plans = plans;
  }

  /** Tests whether the backfill restates the partition. */
  includes({ table, previousGrainTable }: TablePlan, { period }: PartitionPlan): boolean {
    const { from, to } = this.#span ?? UNBOUNDED_SPAN;
    if (!this.#requiredTables.has(table.name)) return false;
    if (previousGrainTable) return this.#span === UNBOUNDED_SPAN;
    return getPeriodStart(table.grain, period) < to && getPeriodEnd(table.grain, period) > from;
  }

  addTable({ table, previousGrainTable }: TablePlan): void {
    if (previousGrainTable && this.#span !== UNBOUNDED_SPAN) this.#setSpan(UNBOUNDED_SPAN);
    if (this.#owners.has(getOwnerName(table))) return;
    this.#owners.add(getOwnerName(table));
    const tables = this.#plans.map((plan) => plan.table);
    const selectedNames = tables.flatMap((candidate) =>
      this.#owners.has(getOwnerName(candidate)) ? [candidate.name] : [],
    );
    this.#requiredTables = includeUpstream({ tables }, selectedNames);
    this.revision++;
  }

  addPartitionPlan(plan: TablePlan, { period }: PartitionPlan): void {
    this.addTable(plan);
    const { grain } = plan.table;
    if (grain === "all") return;
    const { from, to } = this.#span ?? { from: Infinity, to: -Infinity };
    const end = getPeriodEnd(grain, period);
    if (period < from || end > to) this.#setSpan({ from: Math.min(from, period), to: Math.max(to, end) });
  }

  build(): Repair {
    return { tables: [...this.#owners], span: this.#span ?? UNBOUNDED_SPAN };
  }

  #setSpan(span: Span): void {
    this.#span = span;
    this.revision++;
  }
}

/** Adds the outdated partitions that the backfill affects, and those that would block it. */
function extendRepair(repair: RepairBuilder, timezone: string, plans: ReadonlyMap<string, TablePlan>): void {
  const getPlan: PlanLookup = (name) => assertDefined(plans.get(name), "table plan");
  const changeIndexes = new Map<string, ChangeIndex>();
  const rebuilt = new Set<PartitionPlan>();
  for (const [name, plan] of plans) {
    const changeIndex = new ChangeIndex();
    changeIndexes.set(name, changeIndex);
    const readsChange = createChangeTest(listInputEdges(timezone, plan.table, getPlan), changeIndexes);
    const visitPartition = (partitionPlan: PartitionPlan): boolean => {
      const isOutdated = partitionPlan.state === "outdated";
      const isAffected = (isOutdated && repair.includes(plan, partitionPlan)) || readsChange(partitionPlan.period);
      if (isAffected && isOutdated) repair.addPartitionPlan(plan, partitionPlan);
      if (isAffected) rebuilt.add(partitionPlan);
      return isAffected;
    };
    for (const partitionPlan of plan.partitionPlans) changeIndex.append(visitPartition(partitionPlan));
    for (const partitionPlan of plan.orphans)
      if (visitPartition(partitionPlan)) changeIndex.addRemoval(partitionPlan.period);
  }
  const demand = new ColumnDemand(timezone, getPlan);
  for (const plan of [...plans.values()].reverse()) {
    for (const [index, partitionPlan] of [...plan.partitionPlans.entries()].reverse()) {
      const isUnmet = demand.isUnmet(plan, index);
      if (isUnmet && partitionPlan.state === "outdated" && !isView(plan.table))
        repair.addPartitionPlan(plan, partitionPlan);
      if (isUnmet || rebuilt.has(partitionPlan)) demand.addReader(plan, partitionPlan.period);
    }
  }
}

/** Returns the backfill that applies the late data in `plans`, which are in dependency order. */
export function planRepair(timezone: string, plans: ReadonlyMap<string, TablePlan>): Repair {
  const repair = new RepairBuilder([...plans.values()]);
  for (const plan of plans.values()) {
    if (!plan.hasLateData) continue;
    repair.addTable(plan);
    for (const partitionPlan of [...plan.partitionPlans, ...plan.orphans].filter(isLeftWithLateData))
      repair.addPartitionPlan(plan, partitionPlan);
  }
  for (let revision = 0; revision < repair.revision; extendRepair(repair, timezone, plans)) revision = repair.revision;
  return repair.build();
}
