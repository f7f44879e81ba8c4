// Verification and expiry of Iceberg and Delta tables, for `verify`, gc and `erase`.

import { KEY_PREFIXES } from "../lake/keys.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import type { Finding } from "../lake/verify.ts";
import type { ObjectInfo, Store } from "../storage/store.ts";
import { listMarkedFormats, readPublishFormats } from "./enabled-formats.ts";
import {
  getTablePrefix,
  listAllPublishedTables,
  listExistingTables,
  type PublishedTable,
  type PublishOptions,
} from "./locations.ts";
import type { RetentionCutoff } from "./table-format/expire.ts";
import { REPAIR_ADVICE } from "./verify.ts";

export interface TableFinding extends Finding {
  /** Set if the table must be deleted and published again. */
  readonly corruptTable?: PublishedTable | undefined;
}

/** Returns a finding, or undefined if it is valid, for each published table whose name `isSelected` accepts. */
export async function checkTables(head: Snapshot, options: PublishOptions, isSelected: (table: string) => boolean) {
  const formats = await readPublishFormats(head, options.config.publish);
  const publishedTables = (await listAllPublishedTables(head, formats)).filter(({ table }) => isSelected(table));
  if (publishedTables.length === 0) return [];
  const { verifyTables } = await import("./table-format/index.ts");
  const issues = await verifyTables({ ...options, store: head.store, formats, publishedTables }, head);
  return publishedTables.flatMap((publishedTable, index): (TableFinding | undefined)[] => {
    const issue = issues[index];
    // A view has no files and no issue, and is not counted.
    if (!issue) return publishedTable.files?.length ? [undefined] : [];
    return [
      {
        where: getTablePrefix(publishedTable),
        message: `${issue.message}. ${REPAIR_ADVICE}`,
        corruptTable: issue.isCorrupt ? publishedTable : undefined,
      },
    ];
  });
}

/** Expires the table versions before `cutoff`, unless `isDryRun`, and returns the files that can then be deleted. */
export async function findExpiredTableFiles(
  store: Store,
  options: PublishOptions,
  cutoff: RetentionCutoff,
  isDryRun = false,
): Promise<ObjectInfo[]> {
  const publishedTables = await listExistingTables(store);
  if (publishedTables.length === 0) return [];
  // Read after the tables are listed, because a format is recorded before its first file is written.
  const formats = listMarkedFormats(await store.list(KEY_PREFIXES.intents));
  const { expireTables } = await import("./table-format/index.ts");
  const expiredKeys = new Set(await expireTables({ ...options, store, formats, publishedTables }, cutoff, isDryRun));
  return publishedTables.flatMap(({ files = [] }) => files.filter(({ key }) => expiredKeys.has(key)));
}
