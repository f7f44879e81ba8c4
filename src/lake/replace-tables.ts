import { deduplicate, getOwnProperty } from "../util/collections.ts";
import { listPartitionChanges } from "./changes.ts";
import { createPack } from "./documents.ts";
import type { Branch } from "./log.ts";
import { type PendingCommit, replaceBranchTables, type Snapshot } from "./snapshot.ts";

/** Prepares the commit that sets the tables of `base` to `tables`, read from `source`. Undefined if none differs. */
export async function replaceTables(
  base: Snapshot,
  source: Snapshot,
  tables: Branch["tables"],
  command: string,
): Promise<PendingCommit | undefined> {
  const changedNames = deduplicate([...Object.keys(base.tables), ...Object.keys(tables)]).filter(
    (name) => getOwnProperty(base.tables, name) !== getOwnProperty(tables, name),
  );
  const changes = [];
  for (const name of changedNames) {
    changes.push(
      listPartitionChanges(
        name,
        await base.readTable(name),
        getOwnProperty(tables, name) ? await source.readTable(name) : undefined,
      ),
    );
  }
  return changedNames.length > 0
    ? { command, pack: createPack(), root: replaceBranchTables(base, tables), changes: changes.flat() }
    : undefined;
}
