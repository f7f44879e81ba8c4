// Identifies what is published as `<table>_latest`: the rows of the table's newest partition. No table has such a name.

import type { PartitionChange } from "../lake/changes.ts";
import { parseKeyHash } from "../lake/keys.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { findViews, getLatestName, type View } from "../query/views.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { hashJson } from "../util/hash.ts";

/** Returns the change whose published key is `<table>_latest/data.parquet`, so that intents list it as any other file. */
export const createLatestChange = (table: string): PartitionChange => ({
  table: getLatestName(table),
  grain: "all",
  period: 0,
});

/** Returns the view `name`, which ends in `_latest`, or undefined if its table is absent, internal or a view. */
export async function findLatestView(snapshot: Snapshot, name: string): Promise<View | undefined> {
  const view = (await findViews(snapshot, [name])).at(-1);
  return view?.manifest.view ? undefined : view;
}

export const getLatestObject = (view: View | undefined): string | undefined => view?.partitions[0]?.[1].object;

/** Hashes all that determines the columns and the rows of `view`. Without rows, its period is irrelevant. */
export function hashLatestView({ manifest, partitions }: View): string {
  const [period, partition] = partitions[0] ?? [];
  const columns = (partition?.version ?? manifest).columns.map(({ name, type }) => [name, type]);
  return hashJson([manifest.grain, columns, partition?.object ? [period, parseKeyHash(partition.object)] : []]);
}

/** Returns those of `tables` whose newest partition differs between `before` and `after`. */
export async function filterLatestChanged(
  before: Snapshot,
  after: Snapshot,
  tables: readonly string[],
): Promise<string[]> {
  const readIdentity = async (snapshot: Snapshot, table: string): Promise<string> => {
    const view = await findLatestView(snapshot, getLatestName(table));
    // An Iceberg table references the object by its key.
    return view ? `${hashLatestView(view)} ${getLatestObject(view)}` : "";
  };
  const changedTables = await mapConcurrently(tables, 16, async (table) => {
    // gc may have deleted the metadata of `before`. The table then counts as changed.
    const previousIdentity = await readIdentity(before, table).catch(() => undefined);
    return previousIdentity === (await readIdentity(after, table)) ? [] : [table];
  });
  return changedTables.flat();
}
