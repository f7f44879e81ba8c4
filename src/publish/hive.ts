import type { PartitionChange } from "../lake/changes.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { getLatestName, parseLatestName, type View } from "../query/views.ts";
import { formatMonth, formatPartitionPath, parsePartitionPath } from "../time/period.ts";
import { groupBy } from "../util/collections.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { createLatestChange, findLatestView } from "./latest.ts";
import { type LatestFileContext, writeLatestFile } from "./latest-file.ts";

export const VIEWS_KEY = "views.sql";
export const LIVE_VIEWS_KEY = "views-live.sql";

/** Each `_latest` file is written by a DuckDB statement. */
const LATEST_CONCURRENCY = 4;

export const getPublishedKey = ({ table, grain, period }: PartitionChange): string =>
  `${table}/${formatPartitionPath(grain, period)}data.parquet`;

export interface HiveFile {
  readonly key: string;
  /** Absent for a file that fde did not write. */
  readonly change?: PartitionChange | undefined;
  /** What a partition's file or a `_latest` file must contain. Both are absent for a file that should not exist. */
  readonly object?: string | undefined;
  readonly latestView?: View | undefined;
}

/**
 * Lists each Parquet file that exists in the directories of `tables` and of their `_latest` files and, if
 * `isHiveEnabled`, each that should exist.
 */
export async function listHiveFiles(
  head: Snapshot,
  tables: readonly string[],
  isHiveEnabled: boolean,
): Promise<HiveFile[]> {
  const files = new Map<string, Omit<HiveFile, "key">>();
  const addExistingFile = (key: string, change: PartitionChange | undefined): void => {
    if (key.endsWith(".parquet")) files.set(key, change && getPublishedKey(change) === key ? { change } : {});
  };
  for (const table of tables) {
    const stored = await head.readTable(table);
    if (stored?.manifest.owner) continue;
    for (const { key } of await head.store.list(`${table}/`)) {
      const parsed = parsePartitionPath(key.slice(table.length + 1, -"data.parquet".length));
      addExistingFile(key, parsed && { table, ...parsed });
    }
    const latestChange = createLatestChange(table);
    for (const { key } of await head.store.list(`${latestChange.table}/`)) addExistingFile(key, latestChange);
    if (!stored || !isHiveEnabled) continue;
    const latestView = await findLatestView(head, getLatestName(table));
    if (latestView) files.set(getPublishedKey(latestChange), { change: latestChange, latestView });
    for (const [period, { object }] of stored.partitions) {
      const change = { table, grain: stored.manifest.grain, period };
      if (object) files.set(getPublishedKey(change), { change, object });
    }
  }
  return [...files].map(([key, file]) => ({ key, ...file }));
}

/**
 * Updates the Hive files of `changes` to match `snapshot`, or deletes them if `isHiveEnabled` is false.
 * Returns false if an object is missing.
 */
export async function publishHiveFiles(
  snapshot: Snapshot,
  context: LatestFileContext,
  changes: readonly PartitionChange[],
  isHiveEnabled: boolean,
  beforeWrite: (done: number, total: number) => Promise<void>,
): Promise<boolean> {
  const { store } = snapshot;
  const objectByKey = new Map<string, string | undefined>();
  const latestViewByKey = new Map<string, View>();
  for (const [name, tableChanges] of groupBy(changes, ({ table }) => table)) {
    const latestOf = parseLatestName(name);
    const latestView = latestOf && isHiveEnabled && (await findLatestView(snapshot, name));
    if (latestView) {
      latestViewByKey.set(getPublishedKey(createLatestChange(latestOf)), latestView);
      continue;
    }
    const months = new Set(tableChanges.map(({ grain, period }) => formatMonth(grain, period)));
    const table = isHiveEnabled ? await snapshot.readTable(name, (month) => months.has(month)) : undefined;
    for (const change of tableChanges) {
      const key = getPublishedKey(change);
      // After a change of grain, a day and a month can have the same directory.
      const isCurrentKey = table && key === getPublishedKey({ ...change, grain: table.manifest.grain });
      objectByKey.set(key, isCurrentKey ? table.partitions.get(change.period)?.object : undefined);
    }
  }
  await beforeWrite(0, objectByKey.size);
  await store.delete([...objectByKey].flatMap(([key, object]) => (object ? [] : [key])));
  let doneCount = 0;
  const copied = await mapConcurrently([...objectByKey], 32, async ([key, object]) => {
    await beforeWrite(doneCount++, objectByKey.size);
    return !object || store.copy(object, key);
  });
  const written = await mapConcurrently([...latestViewByKey], LATEST_CONCURRENCY, async ([key, view]) => {
    await beforeWrite(doneCount, objectByKey.size);
    return writeLatestFile(store, context, view, key);
  });
  return [...copied, ...written].every(Boolean);
}
