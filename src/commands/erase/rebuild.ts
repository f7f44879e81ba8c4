// Rebuilds main from the redacted deliveries, and removes each partition that may still contain the records.

import { LocalExecutor } from "../../executor/local-executor.ts";
import { type Graph, getOwnerName, isView } from "../../graph/types.ts";
import { listInputReaders } from "../../ingest/erasure/filter.ts";
import { TargetResolver } from "../../ingest/erasure/targets.ts";
import { type Erasure, wasRedacted } from "../../lake/ledger.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import { findUndefinedTables, loadLakeGraph } from "../../pipeline/aliasing.ts";
import { checkExcludedDeliveries } from "../../pipeline/excluded-deliveries.ts";
import { executeTables, inspectTables } from "../../pipeline/execute-tables.ts";
import { resolveLedgerScopes } from "../../pipeline/ledger-scopes.ts";
import { prepareCommit } from "../../pipeline/prepare-commit.ts";
import { checkRemovals, throwIfRefused } from "../../pipeline/removals.ts";
import { buildRequest } from "../../pipeline/request.ts";
import { createRunContext } from "../../pipeline/run-context.ts";
import type { Session } from "../../pipeline/session.ts";
import { type PartitionPlan, type TablePlan, wasBuilt } from "../../planner/partition-plan.ts";
import { loadFullTableState } from "../../planner/prune-months.ts";
import { OUTSIDE_HISTORY_REASON } from "../../planner/reasons.ts";
import { includeDownstream } from "../../planner/request.ts";
import { formatPeriod } from "../../time/period.ts";
import { mapConcurrently } from "../../util/concurrency.ts";

export interface ErasureScope {
  readonly graph: Graph;
  /** The source tables whose records have the erased field. */
  readonly searchedTables: ReadonlySet<string>;
  /** The tables that may contain the records, or data derived from them. */
  readonly affectedTables: ReadonlySet<string>;
  /** The tables with partitions built by an earlier definition, which may have read any input. */
  readonly outdated: readonly string[];
  /** The tables that exist in the lake but not in the project, and therefore cannot be rebuilt. */
  readonly undefinedTables: readonly string[];
}

/** Finds the tables that `erasure` affects. `paths` are the deliveries that are about to be redacted. */
export async function resolveErasureScope(
  session: Session,
  head: Snapshot,
  erasure: Erasure,
  paths: readonly string[],
): Promise<ErasureScope> {
  const graph = await loadLakeGraph(session, head);
  const ledger = await head.readLedger();
  const redactedPaths = ledger.flatMap((entry) =>
    entry.kind === "delivery" && wasRedacted(entry) ? [entry.path] : [],
  );
  const affectedPaths = [...paths, ...redactedPaths];
  const resolver = new TargetResolver([erasure], ledger);
  const readers = listInputReaders(session.services, graph);
  const searchedTables = new Set(
    readers.filter((reader) => resolver.resolveTargets([reader]).targets.length > 0).map(({ table }) => table.name),
  );
  const sources = readers
    .filter(({ table, match }) => searchedTables.has(table.name) || affectedPaths.some(match))
    .map(({ table }) => table.name);
  const outdatedNames = await mapConcurrently(graph.tables, 16, async ({ name, definitionHash, schemaHash }) => {
    const storedPartitions = [...((await head.readTable(name))?.partitions.values() ?? [])];
    return storedPartitions.some(
      ({ version }) => version.definitionHash !== definitionHash || version.schemaHash !== schemaHash,
    )
      ? [name]
      : [];
  });
  return {
    graph,
    searchedTables,
    affectedTables: includeDownstream(graph, [...sources, ...outdatedNames.flat()]),
    outdated: outdatedNames.flat(),
    undefinedTables: findUndefinedTables(head, graph),
  };
}

export interface Removal {
  readonly table: string;
  readonly partition: string;
  readonly reason: string;
}

const mayContainErasedRows = ({ state, partition }: PartitionPlan): boolean =>
  state !== "fresh" && partition !== undefined;

/** Returns a copy of `plan` in which partitions that are not fresh lose their previously stored rows. */
function removeUnrebuiltPartitions(plan: TablePlan): TablePlan {
  const clearPartition = (partitionPlan: PartitionPlan): PartitionPlan =>
    mayContainErasedRows(partitionPlan) ? { ...partitionPlan, partition: undefined } : partitionPlan;
  return {
    ...plan,
    previousGrainTable: undefined,
    partitionPlans: plan.partitionPlans.map(clearPartition),
    orphans: plan.orphans.map(clearPartition),
  };
}

const listRemovals = ({ table, partitionPlans, orphans }: TablePlan): Removal[] =>
  [...partitionPlans, ...orphans].filter(mayContainErasedRows).map(({ period, state, reason = state }) => {
    return { table: getOwnerName(table), partition: formatPeriod(table.grain, period), reason };
  });

export function createRebuildContext(session: Session, head: Snapshot, { graph, affectedTables }: ErasureScope) {
  const request = { ...buildRequest({ ...session, graph }, {}, true), tables: affectedTables, keepsPeriods: true };
  return createRunContext({ services: session.services }, head, { graph, request });
}

/** The rebuild applies the checkout's edits. Throws a usage error if a backfill would refuse them as removals. */
export async function checkRebuildRemovals(session: Session, head: Snapshot, erasure: Erasure): Promise<void> {
  const context = await createRebuildContext(session, head, await resolveErasureScope(session, head, erasure, []));
  const { scopes, deliveries } = await resolveLedgerScopes(context);
  throwIfRefused((await checkExcludedDeliveries(context, await loadFullTableState(context), deliveries)).refusals);
  // The erasure's plan already lists the tables with new logic, whose partitions it rebuilds or removes.
  const plans = [...(await inspectTables(context, scopes, deliveries))].map(([name, plan]): [string, TablePlan] => [
    name,
    {
      ...plan,
      partitionPlans: plan.partitionPlans.filter(({ action }) => action !== "remove"),
      orphans: plan.orphans.filter(({ reason }) => reason === OUTSIDE_HISTORY_REASON),
    },
  ]);
  throwIfRefused((await checkRemovals(context, new Map(plans), deliveries)).refusals);
}

export async function rebuildAffectedTables(session: Session, head: Snapshot, erasure: Erasure) {
  const scope = await resolveErasureScope(session, head, erasure, []);
  const { graph, affectedTables, undefinedTables } = scope;
  const { services } = session;
  const context = await createRebuildContext(session, head, scope);
  const { scopes, deliveries } = await resolveLedgerScopes(context);
  const executedPlans = [
    ...(await executeTables(context, scopes, deliveries, new LocalExecutor(graph, services))).values(),
  ];
  const isAffected = ({ table }: TablePlan): boolean => affectedTables.has(table.name) && !isView(table);
  const plans = new Map(
    executedPlans.map((plan) => [plan.table.name, isAffected(plan) ? removeUnrebuiltPartitions(plan) : plan]),
  );
  const commitContext = { ...context, getStoredName: (name: string) => name, removedNames: undefinedTables };
  const { pendingCommit } = await prepareCommit(commitContext, `erase ${erasure.column}`, plans, []);
  const counts = executedPlans.map(({ table, partitionPlans }) => {
    const builtPlans = partitionPlans.filter(wasBuilt);
    return [table.name, table.owner ? 0 : builtPlans.length] as const;
  });
  return {
    pendingCommit,
    graph,
    affectedTables,
    rebuilt: Object.fromEntries(counts.filter(([, count]) => count > 0)),
    removed: executedPlans.filter(isAffected).flatMap(listRemovals),
  };
}
