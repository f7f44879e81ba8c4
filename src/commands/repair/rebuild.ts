// Recomputes the partitions that corruption may have affected. The planner then finds their readers stale, wherever
// a digest has changed.

import type { RepairPolicy } from "../../executor/build.ts";
import { LocalExecutor } from "../../executor/local-executor.ts";
import { type Graph, getOwnerName, getTable, isView } from "../../graph/types.ts";
import { type Finding, getDeliveriesByRawKey } from "../../lake/verify.ts";
import { loadLakeGraph } from "../../pipeline/aliasing.ts";
import { executeTables } from "../../pipeline/execute-tables.ts";
import { resolveLedgerScopes } from "../../pipeline/ledger-scopes.ts";
import { prepareCommit } from "../../pipeline/prepare-commit.ts";
import { buildRequest } from "../../pipeline/request.ts";
import { createRunContext } from "../../pipeline/run-context.ts";
import type { Session } from "../../pipeline/session.ts";
import { commitAndPublish } from "../../pipeline/transaction.ts";
import type { PartitionPlan, PlanLookup, TablePlan } from "../../planner/partition-plan.ts";
import { includeDownstream, listInputNames } from "../../planner/request.ts";
import { formatPeriod } from "../../time/period.ts";
import { getOrCreate } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import type { RowMismatch } from "../recompute.ts";

export interface RebuildScope {
  /** Objects and raw copies that are corrupt, or were. Every partition that read one of them is recomputed. */
  readonly suspectKeys: ReadonlySet<string>;
  /** Those of `suspectKeys` that could not be restored. */
  readonly invalidKeys: ReadonlySet<string>;
  /** Partitions that `--recompute` found wrong. */
  readonly mismatches: readonly RowMismatch[];
}

export interface RebuildResult {
  readonly rebuiltCount: number;
  /** Partitions that may contain wrong rows and could not be recomputed. */
  readonly findings: readonly Finding[];
}

/** A file that a partition reads: its key before this repair, and its key now. */
interface InputFile {
  readonly previousKey: string | undefined;
  readonly key: string | undefined;
  readonly isChanged: boolean;
}

function listInputFiles(
  { period, task }: PartitionPlan,
  { table, deliveryIndex }: TablePlan,
  getPlan: PlanLookup,
): InputFile[] {
  if (table.kind === "source") {
    const slices = deliveryIndex?.slicesByPeriod.get(period) ?? [];
    return slices.map(({ delivery: { raw } }) => ({ previousKey: raw, key: raw, isChanged: false }));
  }
  return (task?.inputRanges ?? []).flatMap(({ from, to }, index) => {
    const input = getPlan(assertDefined(table.inputs[index], "model input").table);
    return input.partitionPlans.slice(from, to).flatMap((partitionPlan) => {
      if (isView(input.table)) return listInputFiles(partitionPlan, input, getPlan);
      const previous = input.stored.partitions.get(partitionPlan.period);
      const isRecovered = partitionPlan.action === "computed" && input.stored.failures.has(partitionPlan.period);
      return {
        previousKey: previous?.object,
        key: partitionPlan.partition?.object,
        isChanged: Boolean(partitionPlan.changed) || isRecovered,
      };
    });
  });
}

/** Returns true if a source table has a suspect raw copy, whose corrupt bytes may have assigned a row to any period. */
const hasSuspectDelivery = ({ deliveryIndex }: TablePlan, { suspectKeys }: RebuildScope): boolean =>
  [...(deliveryIndex?.slicesByPeriod.values() ?? [])].flat().some(({ delivery: { raw = "" } }) => suspectKeys.has(raw));

/** Filled by the policy while the plan is executed. */
interface Decisions {
  /** The table name and period of each forced rebuild. */
  readonly attempted: Set<string>;
  /** Partitions that need a rebuild but read a file that is still invalid. */
  readonly skipped: Finding[];
}

function createPolicy(scope: RebuildScope, { attempted, skipped }: Decisions): RepairPolicy {
  const { suspectKeys, invalidKeys, mismatches } = scope;
  const mismatched = new Set(mismatches.map(({ table, period }) => `${table} ${period}`));
  const suspectSources = new Map<string, boolean>();
  const overridePlan: RepairPolicy["overridePlan"] = (partitionPlan, plan, getPlan) => {
    const { table } = plan;
    if (!partitionPlan.task || isView(table)) return partitionPlan;
    const inputs = listInputFiles(partitionPlan, plan, getPlan);
    const isForced =
      mismatched.has(`${table.name} ${partitionPlan.period}`) ||
      invalidKeys.has(partitionPlan.partition?.object ?? "") ||
      (Boolean(partitionPlan.partition ?? partitionPlan.failure) &&
        inputs.some(({ previousKey = "" }) => suspectKeys.has(previousKey)));
    const isAffected =
      partitionPlan.action === "build" &&
      (inputs.some(({ isChanged }) => isChanged) ||
        getOrCreate(suspectSources, table.name, () => hasSuspectDelivery(plan, scope)));
    if (!isForced && !isAffected) return { ...partitionPlan, action: undefined };
    const invalidKey = inputs.find(({ key = "" }) => invalidKeys.has(key))?.key;
    if (isForced && !invalidKey) attempted.add(`${table.name} ${partitionPlan.period}`);
    if (!invalidKey) return { ...partitionPlan, action: "build", forced: isForced };
    const where = `${table.name} ${formatPeriod(table.grain, partitionPlan.period)}`;
    if (isForced) skipped.push({ where, message: `it cannot be rebuilt until ${invalidKey} is restored.` });
    return { ...partitionPlan, action: undefined };
  };
  return { overridePlan, refreshesUdfResults: mismatches.length > 0 };
}

/** Reports failed rebuilds, and the affected tables with partitions that only a backfill may compute. */
function findUnrepairedPartitions(
  graph: Graph,
  plans: readonly TablePlan[],
  scope: RebuildScope,
  { attempted }: Decisions,
): Finding[] {
  const failures = plans.flatMap(({ table, partitionPlans }) =>
    partitionPlans
      .filter(({ action, period }) => action === "failed" && attempted.has(`${table.name} ${period}`))
      .map(({ period, reason }) => ({
        where: `${table.name} ${formatPeriod(table.grain, period)}`,
        message: assertDefined(reason, "failure reason"),
      })),
  );
  const hasSuspectObject = ({ stored }: TablePlan): boolean =>
    [...stored.partitions.values()].some(({ object = "" }) => scope.suspectKeys.has(object));
  const corruptTables = new Set(plans.filter(hasSuspectObject).map(({ table }) => table.name));
  const readers = plans.filter(
    (plan) => hasSuspectDelivery(plan, scope) || listInputNames(plan.table).some((name) => corruptTables.has(name)),
  );
  const affectedTables = includeDownstream(
    graph,
    readers.map(({ table }) => table.name),
  );
  const outdated = plans
    .filter(
      ({ table, partitionPlans }) =>
        affectedTables.has(table.name) && partitionPlans.some(({ state }) => state === "outdated"),
    )
    .map(({ table }) => ({
      where: table.name,
      message: `its outdated partitions may have been computed from a corrupt file. Run "fde backfill ${getOwnerName(table)}", then "fde verify --repair".`,
    }));
  return [...failures, ...outdated];
}

/** Reads no new landing file, pulls from no source, and applies no edited definition. */
export async function rebuildPartitions(session: Session, scope: RebuildScope): Promise<RebuildResult> {
  const restoredKeys = new Set([...scope.suspectKeys].filter((key) => !scope.invalidKeys.has(key)));
  const { graph, plans, decisions } = await commitAndPublish(session, async (head) => {
    const lakeGraph = await loadLakeGraph(session, head);
    // Batching may be the cause of a mismatch.
    const graph =
      scope.mismatches.length > 0 ? { ...lakeGraph, config: { ...lakeGraph.config, batchLimit: 1 } } : lakeGraph;
    const hasSourceMismatch = scope.mismatches.some(({ table }) => getTable(session.graph, table).kind === "source");
    const reprofiledKeys = hasSourceMismatch ? new Set((await getDeliveriesByRawKey(head)).keys()) : restoredKeys;
    const services = { ...session.services, reprofiledKeys };
    const decisions: Decisions = { attempted: new Set(), skipped: [] };
    const request = buildRequest({ ...session, graph }, {}, false);
    const context = await createRunContext({ services }, head, { graph, request });
    const { scopes, deliveries } = await resolveLedgerScopes(context);
    const policy = createPolicy(scope, decisions);
    const plans = await executeTables(context, scopes, deliveries, new LocalExecutor(graph, services), policy);
    const { pendingCommit } = await prepareCommit(context, "verify --repair", plans, []);
    return { pendingCommit, graph, plans, decisions };
  });
  const tablePlans = [...plans.values()];
  return {
    rebuiltCount: tablePlans
      .flatMap(({ partitionPlans }) => partitionPlans)
      .filter(({ action }) => action === "computed").length,
    findings: [...decisions.skipped, ...findUnrepairedPartitions(graph, tablePlans, scope, decisions)],
  };
}
