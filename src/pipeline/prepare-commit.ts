// Turns executed plans into the next commit.

import { listAliasedTables } from "../graph/aliases.ts";
import { isView } from "../graph/types.ts";
import { listPartitionChanges, type PartitionChange } from "../lake/changes.ts";
import { buildChunks } from "../lake/chunk-writer.ts";
import { createPack, type Pack } from "../lake/documents.ts";
import type { LedgerEntry } from "../lake/ledger.ts";
import { assignBranch } from "../lake/ledger-branches.ts";
import { extendLedger } from "../lake/ledger-pages.ts";
import type { Root } from "../lake/log.ts";
import type { Failure, Manifest, Partition, StoredTable } from "../lake/manifest.ts";
import { encodeManifest } from "../lake/manifest-codec.ts";
import { type PendingCommit, replaceBranchTables } from "../lake/snapshot.ts";
import { recordInputs } from "../planner/late-data/former-inputs.ts";
import type { PlanLookup, TablePlan } from "../planner/partition-plan.ts";
import type { Period } from "../time/period.ts";
import { assertDefined } from "../util/errors.ts";
import { recordPreviousTargets } from "./alias-history.ts";
import { readLakeAliases } from "./alias-switch.ts";
import type { RunContext } from "./run-context.ts";
import { buildInlineViewSql } from "./view-sql.ts";

/** Returns the table to store for `plan`, and adds its changed chunks to `pack`. */
function buildStoredTable(
  plan: TablePlan,
  plans: PlanLookup,
  previous: StoredTable | undefined,
  pack: Pack,
  timezone: string,
  commitSeq: number,
  sourceGlobs: Manifest["sourceGlobs"],
): StoredTable {
  const { table, version, previousGrainTable, partitionPlans, orphans } = plan;
  // The table keeps its previous grain until every partition is built at the new grain.
  if (
    previousGrainTable &&
    (plan.keepsOldGrain || partitionPlans.some(({ state }) => state !== "fresh" && state !== "waiting"))
  ) {
    const chunks = buildChunks(previousGrainTable.manifest.grain, previousGrainTable, previous, pack);
    return { ...previousGrainTable, manifest: { ...previousGrainTable.manifest, chunks } };
  }
  const contents = { partitions: new Map<Period, Partition>(), failures: new Map<Period, Failure>() };
  for (const { period, partition, failure } of isView(table) ? [] : partitionPlans.concat(orphans)) {
    if (partition) contents.partitions.set(period, partition);
    if (failure) contents.failures.set(period, failure);
  }
  const chunks = buildChunks(table.grain, contents, previous, pack);
  return {
    ...contents,
    unread: plan.stored.unread,
    manifest: {
      grain: table.grain,
      columns: version.columns,
      owner: table.owner,
      view: buildInlineViewSql(plan, plans, timezone),
      trackedSince: plan.trackedSince ?? commitSeq,
      sourceGlobs: table.kind === "source" ? (sourceGlobs ?? previous?.manifest.sourceGlobs) : undefined,
      recordedInputs: recordInputs(plan, plans, contents.partitions.values()),
      chunks,
    },
  };
}

/** Serializes the stored fields of a manifest whose change needs a commit. */
function serializeForComparison(table: StoredTable | undefined): string {
  const stored = table && encodeManifest(table.manifest);
  return JSON.stringify([stored?.chunks ?? {}, stored?.view, stored?.alias]);
}

export interface PreparedCommit {
  /** Undefined if the run changes nothing. */
  readonly pendingCommit: PendingCommit | undefined;
  /** The chunks of each planned table after the run, whether or not it needs a commit. */
  readonly chunks: ReadonlyMap<string, Manifest["chunks"]>;
}

/** Builds, in memory, the commit that stores `plans` and appends `added` to the ledger. */
export async function prepareCommit(
  {
    snapshot,
    graph,
    getStoredName,
    removedNames,
  }: Pick<RunContext, "snapshot" | "graph" | "getStoredName" | "removedNames">,
  command: string,
  plans: ReadonlyMap<string, TablePlan>,
  added: readonly LedgerEntry[],
  globsByTable?: ReadonlyMap<string, readonly string[]>,
): Promise<PreparedCommit> {
  const pack = createPack();
  const commitSeq = (snapshot.commit?.seq ?? 0) + 1;
  /** Reads table `name` from the snapshot, skipping the months that were not read for `reference`. */
  const readMatchingMonths = (reference: TablePlan["stored"] | undefined, name: string) =>
    snapshot.readTable(name, (month) => !reference?.unread.includes(month));
  const nextTables = new Map<string, StoredTable | undefined>(removedNames.map((name) => [name, undefined]));
  for (const [name, plan] of plans) {
    const previous = await readMatchingMonths(plan.stored, getStoredName(name));
    nextTables.set(
      name,
      buildStoredTable(
        plan,
        (input) => assertDefined(plans.get(input), "table plan"),
        previous,
        pack,
        graph.config.timezone,
        commitSeq,
        globsByTable?.get(name),
      ),
    );
  }
  const chunks = new Map(
    [...plans.keys()].map((name) => [name, assertDefined(nextTables.get(name), "stored table").manifest.chunks]),
  );
  for (const { name, alias, table } of listAliasedTables(graph)) {
    const aliasTarget = nextTables.get(table.name);
    if (aliasTarget) nextTables.set(name, { ...aliasTarget, manifest: { ...aliasTarget.manifest, alias } });
  }
  const tables = new Map(Object.entries(snapshot.tables));
  const changes: PartitionChange[][] = [];
  let needsCommit = added.length > 0;
  for (const [name, table] of nextTables) {
    const previous = await readMatchingMonths(table, name);
    const isUnchanged = serializeForComparison(previous) === serializeForComparison(table);
    if (table && !(isUnchanged && previous)) tables.set(name, pack.add(encodeManifest(table.manifest)));
    if (!table) tables.delete(name);
    if (!isUnchanged) changes.push(listPartitionChanges(name, previous, table));
    needsCommit ||= !isUnchanged;
  }
  if (!needsCommit) return { pendingCommit: undefined, chunks };
  const ledger = await extendLedger(snapshot.read, snapshot.root.ledger, assignBranch(added, snapshot.branch), pack);
  const root: Root = { ...replaceBranchTables(snapshot, Object.fromEntries(tables)), ledger };
  const previousAliasTargets = recordPreviousTargets(snapshot, await readLakeAliases(snapshot, {}), graph.aliases);
  return { pendingCommit: { command, changes: changes.flat(), pack, root: { ...root, previousAliasTargets } }, chunks };
}
