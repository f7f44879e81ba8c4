// Reads what another process has built but not yet committed. A writer stores results after each batch, and stores its
// run record last.
import { readdirSync, statSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import type { RunRecord } from "../../definition/hooks.ts";
import type { Graph } from "../../graph/types.ts";
import { KEY_PREFIXES } from "../../lake/keys.ts";
import type { TableContents } from "../../lake/manifest.ts";
import { getResultsDirectoryName, readResults } from "../../lake/result-cache.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import type { Store } from "../../storage/store.ts";
import { isCurrentProcessName, isOrphan } from "../../storage/temp-directory.ts";
import { HOUR_MS, type Period } from "../../time/period.ts";
import { getOrCreate, groupBy, sumBy } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";

/** The row count of each period built so far, by table name. */
export type BuiltRowCounts = ReadonlyMap<string, ReadonlyMap<Period, number>>;

export interface Activity {
  readonly tables: readonly { readonly table: string; readonly built: number; readonly rows: number }[];
}

/** An S3 writer's results are its only sign of activity. It counts as running for this long after its last result. */
const WRITER_IDLE_TIMEOUT_MS = 120_000;

/**
 * Returns true if another process has a temporary directory in this local lake, as each writer does until it exits.
 * A directory that a crash on another machine left behind is ignored after an hour.
 */
function hasWriter({ scratch }: Store): boolean {
  const parent = dirname(scratch);
  const getModificationTime = (path: string): number => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return (getModificationTime(parent) ? readdirSync(parent) : []).some(
    (name) =>
      !isCurrentProcessName(name) && !isOrphan(name) && getModificationTime(join(parent, name)) > Date.now() - HOUR_MS,
  );
}

/** Creates a function that returns the row counts built so far, or undefined if no run is active. It caches result files. */
export function createActivityReader() {
  const resultsByKey = new Map<string, Promise<TableContents["partitions"]>>();
  return async (
    head: Snapshot,
    { tables }: Graph,
    lastRun: RunRecord | undefined,
  ): Promise<BuiltRowCounts | undefined> => {
    const { store } = head;
    const isLocalLake = isAbsolute(store.url);
    const allFiles = isLocalLake && !hasWriter(store) ? undefined : await store.list(KEY_PREFIXES.results);
    const lastRunEndMs = lastRun ? Date.parse(lastRun.startedAt) + lastRun.seconds * 1000 : 0;
    const recentFiles = allFiles?.filter(({ modified }) => modified > lastRunEndMs) ?? [];
    if (
      !allFiles ||
      !(isLocalLake || recentFiles.some(({ modified }) => modified > Date.now() - WRITER_IDLE_TIMEOUT_MS))
    ) {
      resultsByKey.clear();
      return undefined;
    }
    const filesByVersion = groupBy(recentFiles, ({ key }) => key.slice(KEY_PREFIXES.results.length).split("/")[0]);
    const readCachedResults = (key: string) => getOrCreate(resultsByKey, key, () => readResults(store, key));
    const builtRowCounts = new Map<string, Map<Period, number>>();
    for (const { name, ...version } of tables.filter(({ owner }) => !owner)) {
      const resultFiles = filesByVersion.get(getResultsDirectoryName(version)) ?? [];
      for (const results of await mapConcurrently(resultFiles, 16, ({ key }) => readCachedResults(key))) {
        // Skip results that are already committed: gc merged them, or the store's clock is ahead of their run's.
        const storedPartitions = isLocalLake ? undefined : (await head.readTable(name))?.partitions;
        if ([...results].some(([period, { object }]) => object && storedPartitions?.get(period)?.object === object))
          continue;
        for (const [period, { rows }] of results) getOrCreate(builtRowCounts, name, () => new Map()).set(period, rows);
      }
    }
    return isLocalLake || builtRowCounts.size > 0 ? builtRowCounts : undefined;
  };
}

export const summarizeActivity = (builtRowCounts: BuiltRowCounts): Activity => ({
  tables: [...builtRowCounts].map(([table, rowCounts]) => ({
    table,
    built: rowCounts.size,
    rows: sumBy(rowCounts.values(), (count) => count),
  })),
});
