// Detects published directories that were deleted outside fde, with one request for each table and format.
// A commit writes only the files that it changes, so it would otherwise leave such a directory partly filled.

import type { PartitionChange } from "../lake/changes.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { readCacheFile, writeCacheFile } from "../storage/local-cache.ts";
import { type Period, parsePeriod } from "../time/period.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import type { PublishFormats } from "./enabled-formats.ts";
import { getPublishedKey } from "./hive.ts";
import { getTablePrefix, HINT_NAMES, listPublishedTables } from "./locations.ts";

const CACHE_FILE = "first-periods.json";
const PROBE_CONCURRENCY = 32;

/** The first non-empty period of each chunk, by its ref. It saves reading the oldest pack in every run. */
type FirstPeriods = Record<string, Period>;

/**
 * Returns the key of the oldest Hive file of `table` that is not among `pendingKeys`. No unfinished publisher writes or
 * deletes that file, so it is absent only if something else deleted it.
 */
async function findProbeKey(
  head: Snapshot,
  table: string,
  pendingKeys: ReadonlySet<string>,
  { cached, used }: { cached: FirstPeriods; used: FirstPeriods },
): Promise<string | undefined> {
  const manifest = await head.readManifest(table);
  if (!manifest) return undefined;
  const findSettledKey = (periods: readonly Period[]): string | undefined =>
    periods
      .map((period) => getPublishedKey({ table, grain: manifest.grain, period }))
      .find((key) => !pendingKeys.has(key));
  for (const ref of Object.values(manifest.chunks)) {
    const cachedPeriod = cached[ref];
    const periods =
      cachedPeriod !== undefined && findSettledKey([cachedPeriod])
        ? [cachedPeriod]
        : Object.entries((await head.read(ref)).partitions).flatMap(([label, { object }]) =>
            object ? [parsePeriod(label)] : [],
          );
    if (periods[0] !== undefined) used[ref] = periods[0];
    const key = findSettledKey(periods);
    if (key) return key;
  }
  return undefined;
}

export interface DeletedDirectories {
  /** The tables whose Hive directories were deleted. */
  readonly hiveTables: readonly string[];
  /** The key prefixes of the deleted Iceberg and Delta tables. */
  readonly tablePrefixes: readonly string[];
}

/** `pendingChanges` are the Hive files that this publisher or an unfinished one writes. */
export async function findDeletedDirectories(
  head: Snapshot,
  formats: PublishFormats,
  pendingChanges: readonly PartitionChange[],
  projectDirectory: string | undefined,
): Promise<DeletedDirectories> {
  const tables = await mapConcurrently(Object.keys(head.tables), PROBE_CONCURRENCY, async (table) => {
    const manifest = await head.readManifest(table);
    return manifest?.owner || manifest?.view ? [] : [table];
  }).then((names) => names.flat());
  const pendingKeys = new Set(pendingChanges.map(getPublishedKey));
  const cached = (projectDirectory && readCacheFile<FirstPeriods>(projectDirectory, CACHE_FILE)) || {};
  const used: FirstPeriods = {};
  const [hiveTables, tablePrefixes] = await Promise.all([
    mapConcurrently(formats.includes("hive") ? tables : [], PROBE_CONCURRENCY, async (table) => {
      const key = await findProbeKey(head, table, pendingKeys, { cached, used });
      return key && !(await head.store.stat(key)) ? [table] : [];
    }),
    mapConcurrently(listPublishedTables(formats, tables), PROBE_CONCURRENCY, async (publishedTable) => {
      const keyPrefix = getTablePrefix(publishedTable);
      return (await head.store.stat(keyPrefix + HINT_NAMES[publishedTable.format])) ? [] : [keyPrefix];
    }),
  ]);
  if (projectDirectory && Object.keys(used).some((ref) => !(ref in cached)))
    writeCacheFile(projectDirectory, CACHE_FILE, JSON.stringify(used));
  return { hiveTables: hiveTables.flat(), tablePrefixes: tablePrefixes.flat() };
}
