// Limits the cost of a run to the months that changed. The fingerprints of fresh months are cached on this machine.
// Without the cache, every month is read and planned, with the same result.

import { type Graph, isView, type Table } from "../graph/types.ts";
import type { Manifest, StoredTable } from "../lake/manifest.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { computeBuildHash, readCacheFile, writeCacheFile } from "../storage/local-cache.ts";
import { formatMonth, type Period } from "../time/period.ts";
import { getOwnProperty, groupBy } from "../util/collections.ts";
import { createLazy, mapConcurrently } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { needsAllPartitions } from "./calendar.ts";
import { computeMonthFingerprints, listMonths, type Month } from "./month-fingerprint.ts";
import type { PartitionPlan, TablePlan } from "./partition-plan.ts";
import type { Request } from "./request.ts";
import { computeTableScopes, type ScopeInputs, type TableScope } from "./table-scope.ts";

const CACHE_FILE = "fresh-months.json";

interface FreshMonth {
  readonly fingerprint: string;
  readonly chunk: string | undefined;
  /** Whether it has a partition that was built before the watermark reached its period. */
  readonly builtBeforeWatermark: boolean;
}

/** Keyed by table name, then by month. */
type FreshMonths = Record<string, Record<string, FreshMonth>>;

const getBuildHash = createLazy(() => computeBuildHash(import.meta.url));

function readFreshMonths(dir: string): FreshMonths {
  const cached = readCacheFile<{ buildHash: string; freshMonths: FreshMonths }>(dir, CACHE_FILE);
  return cached?.buildHash === getBuildHash() ? cached.freshMonths : {};
}

/** Tests whether a partition is fresh and has passed the current assertions. Otherwise a backfill must check it. */
const isFreshAndChecked = ({ state, task, partition }: PartitionPlan): boolean =>
  state === "fresh" && (!task?.assertionHash || task.assertionHash === partition?.assertionHash);

export interface TableStateContext {
  readonly services: { readonly dir: string };
  readonly snapshot: Snapshot;
  readonly graph: Graph;
  readonly request: Request;
  /** Returns the name under which `snapshot` stores a table. */
  readonly getStoredName: (table: string) => string;
  /** Whether an alias in `graph` differs from the lake's. */
  readonly changesAliases: boolean;
  readonly captureDay: Period | undefined;
}

export interface TableState {
  /** Each table's stored partitions: at least the months that its calendar and its next capture depend on. */
  readonly stored: ScopeInputs["stored"];
  /** The cached fingerprints of fresh months. Undefined if no month is to be pruned. */
  readonly freshMonths: FreshMonths | undefined;
}

export interface TableScopes {
  /** Each holds the stored partitions of the months to plan, and of the months that those read. */
  readonly scopeByTable: ReadonlyMap<string, TableScope>;
  /** The input of `recordFreshMonths`. Undefined if no month was to be pruned. */
  readonly pruning: { readonly freshMonths: FreshMonths; readonly months: readonly Month[] } | undefined;
}

const findFreshMonth = (freshMonths: FreshMonths, table: string, month: string): FreshMonth | undefined =>
  getOwnProperty(freshMonths, table)?.[month];

async function readTables(
  graph: Graph,
  readTable: (table: Table) => Promise<StoredTable | undefined>,
): Promise<ScopeInputs["stored"]> {
  return new Map(
    await mapConcurrently(graph.tables, 16, async (table) => [table.name, await readTable(table)] as const),
  );
}

/** Reads every month of every table, so that each partition is planned. */
export async function loadFullTableState({ snapshot, graph, getStoredName }: TableStateContext): Promise<TableState> {
  return {
    stored: await readTables(graph, ({ name }) => snapshot.readTable(getStoredName(name))),
    freshMonths: undefined,
  };
}

/** Reads each table, except the months that were fresh in an earlier run and whose chunk has not changed since. */
export async function loadTableState(context: TableStateContext): Promise<TableState> {
  const { services, snapshot, graph, request, getStoredName, captureDay } = context;
  // A forced run rebuilds fresh months, and an alias switch compares the old and the new table period by period.
  if (request.force || context.changesAliases) return loadFullTableState(context);
  const freshMonths = readFreshMonths(services.dir);
  const stored = await readTables(graph, async ({ name, grain }) => {
    const chunks = Object.entries((await snapshot.readManifest(getStoredName(name)))?.chunks ?? {});
    const unchangedMonths = chunks.flatMap(([month, ref]) =>
      findFreshMonth(freshMonths, name, month)?.chunk === ref ? [month] : [],
    );
    const lastBuiltBeforeWatermark = unchangedMonths.findLast(
      (month) => findFreshMonth(freshMonths, name, month)?.builtBeforeWatermark,
    );
    const requiredMonths = [
      unchangedMonths.at(-1),
      lastBuiltBeforeWatermark,
      captureDay === undefined ? undefined : formatMonth(grain, captureDay),
    ];
    const unread = new Set(unchangedMonths.filter((month) => !requiredMonths.includes(month)));
    const table = await snapshot.readTable(getStoredName(name), (month) => !unread.has(month));
    return table?.manifest.grain === grain ? table : snapshot.readTable(getStoredName(name));
  });
  return { stored, freshMonths };
}

/** Computes each table's periods and requested range, and prunes the months whose fingerprint is unchanged. */
export async function resolveTableScopes(
  context: TableStateContext,
  state: TableState,
  deliveryIndexes: ScopeInputs["deliveryIndexes"],
): Promise<TableScopes> {
  const { snapshot, graph, request, getStoredName } = context;
  const stored = await readTables(graph, async (table) => {
    const { name } = table;
    const deliveryIndex = deliveryIndexes.get(name);
    return table.kind === "source" && deliveryIndex && needsAllPartitions(table, deliveryIndex)
      ? snapshot.readTable(getStoredName(name))
      : state.stored.get(name);
  });
  const scopeByTable = computeTableScopes({ graph, request, stored, deliveryIndexes });
  if (!state.freshMonths) return { scopeByTable, pruning: undefined };
  return pruneUnchangedMonths(context, state.freshMonths, stored, scopeByTable);
}

async function pruneUnchangedMonths(
  { snapshot, graph, getStoredName }: TableStateContext,
  freshMonths: FreshMonths,
  stored: ScopeInputs["stored"],
  scopeByTable: ReadonlyMap<string, TableScope>,
): Promise<TableScopes> {
  const months = listMonths(graph.config.timezone, scopeByTable);
  const fingerprints = computeMonthFingerprints(months, {
    getChunkRef: ({ table, name }) => stored.get(table)?.manifest.chunks[name],
    isFresh: ({ table, name }, getFingerprint) => {
      const cached = findFreshMonth(freshMonths, table, name);
      return cached !== undefined && cached.fingerprint === getFingerprint();
    },
  });
  // A view's SQL is generated from all of its periods.
  const isPruned = (month: Month): boolean =>
    fingerprints.has(month) && !isView(assertDefined(scopeByTable.get(month.table), "table scope").table);
  const inputMonths = new Set(months.flatMap((month) => (isPruned(month) ? [] : month.reads)));
  const prunedMonths = groupBy(months.filter(isPruned), ({ table }) => table);
  const reloaded = await readTables(graph, async ({ name }) => {
    const unusedMonths = prunedMonths.get(name)?.flatMap((month) => (inputMonths.has(month) ? [] : [month.name])) ?? [];
    const unread = new Set(unusedMonths.filter((month) => stored.get(name)?.unread.includes(month)));
    return snapshot.readTable(getStoredName(name), (month) => !unread.has(month));
  });
  const pruneScope = (name: string, scope: TableScope): TableScope => ({
    ...scope,
    stored: scope.stored === stored.get(name) ? assertDefined(reloaded.get(name), "stored table") : scope.stored,
    freshRanges: prunedMonths.get(name) ?? [],
  });
  return {
    scopeByTable: new Map([...scopeByTable].map(([name, scope]) => [name, pruneScope(name, scope)])),
    pruning: { freshMonths, months },
  };
}

/** Caches the fingerprints of the months that `plans` leave fresh. `chunks` are each table's chunks after the run. */
export function recordFreshMonths(
  { services, graph }: TableStateContext,
  { pruning }: TableScopes,
  plans: ReadonlyMap<string, TablePlan>,
  chunks: ReadonlyMap<string, Manifest["chunks"]>,
): void {
  if (!pruning) return;
  const { freshMonths, months } = pruning;
  const getPartitionPlans = ({ table, from, to }: Month): PartitionPlan[] =>
    assertDefined(plans.get(table), "table plan").partitionPlans.slice(from, to);
  const getChunkRef = ({ table, name }: Month): string | undefined =>
    assertDefined(chunks.get(table), "table chunks")[name];
  const hasOrphan = ({ table, name }: Month): boolean => {
    const { orphans, table: definition } = assertDefined(plans.get(table), "table plan");
    return orphans.some(({ period }) => formatMonth(definition.grain, period) === name);
  };
  const fingerprints = computeMonthFingerprints(months, {
    getChunkRef,
    isFresh: (month) => getPartitionPlans(month).every(isFreshAndChecked) && !hasOrphan(month),
  });
  const nextFreshMonths: FreshMonths = {
    ...freshMonths,
    ...Object.fromEntries(graph.tables.map(({ name }) => [name, {}])),
  };
  for (const [month, fingerprint] of fingerprints) {
    const previous = findFreshMonth(freshMonths, month.table, month.name);
    assertDefined(nextFreshMonths[month.table], "fresh months")[month.name] =
      previous?.fingerprint === fingerprint
        ? previous
        : {
            fingerprint,
            chunk: getChunkRef(month),
            builtBeforeWatermark: getPartitionPlans(month).some(({ partition }) => partition?.builtBeforeWatermark),
          };
  }
  if (JSON.stringify(nextFreshMonths) !== JSON.stringify(freshMonths))
    writeCacheFile(
      services.dir,
      CACHE_FILE,
      JSON.stringify({ buildHash: getBuildHash(), freshMonths: nextFreshMonths }),
    );
}
