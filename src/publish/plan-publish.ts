// Determines which published files a writer must update, and in which formats.

import type { PartitionChange } from "../lake/changes.ts";
import { KEY_PREFIXES } from "../lake/keys.ts";
import { MAIN_BRANCH, type Root } from "../lake/log.ts";
import { isCommitConflict, type PendingCommit, type Snapshot } from "../lake/snapshot.ts";
import type { ObjectInfo } from "../storage/store.ts";
import { deduplicate, getOwnProperty } from "../util/collections.ts";
import { type DeletedDirectories, findDeletedDirectories } from "./deleted-files.ts";
import {
  areFormatsRecorded,
  hasMainBranch,
  listRecordedFormats,
  mergeFormats,
  type PublishFormats,
} from "./enabled-formats.ts";
import { LIVE_VIEWS_KEY, listHiveFiles, VIEWS_KEY } from "./hive.ts";
import { readIntents } from "./intents.ts";
import { createLatestChange } from "./latest.ts";
import type { PublishedTable } from "./locations.ts";

/** The published files and tables that may differ from the head. */
export interface PublishWork {
  readonly formats: PublishFormats;
  /** Hive files. They are deleted if `formats` does not include "hive". */
  readonly changes: readonly PartitionChange[];
  /** The tables that the commit changes. Their `_latest` files and tables are updated if the newest partition differs. */
  readonly changedTables: readonly string[];
  /** Whether to check every Iceberg and Delta table, including those that are corrupt or must be removed. */
  readonly needsFullScan: boolean;
}

/** Publishing that no commit causes. It includes `views.sql` and every Iceberg and Delta table. */
export interface Repairs {
  readonly changes: readonly PartitionChange[];
  /** Tables that must be deleted and published again. */
  readonly corruptTables?: readonly PublishedTable[];
  /** Formats that the lake stops publishing. */
  readonly removedFormats?: PublishFormats;
}

export interface PublishPlan {
  /** Undefined if there is nothing to publish. */
  readonly work: PublishWork | undefined;
  /** The keys of the abandoned intents whose changes `work` includes. */
  readonly abandonedIntentKeys: readonly string[];
  /** The listing of the intents directory, if the formats of `work` differ from those recorded there. */
  readonly outdatedFormatListing: readonly ObjectInfo[] | undefined;
  /** The lake's formats that the config omits. */
  readonly unlistedFormats: PublishFormats;
  /** The deleted directories and files that `work` restores. */
  readonly restoredPaths: readonly string[];
}

export function listChangedTables(before: Root, after: Root): string[] {
  const [oldTables = {}, newTables = {}] = [before, after].map(({ branches }) => branches[MAIN_BRANCH]?.tables);
  return deduplicate([...Object.keys(oldTables), ...Object.keys(newTables)]).filter(
    (name) => getOwnProperty(oldTables, name) !== getOwnProperty(newTables, name),
  );
}

const NO_DIRECTORIES: DeletedDirectories = { hiveTables: [], tablePrefixes: [] };

export async function planPublish(
  base: Snapshot,
  { configFormats, projectDirectory }: { configFormats: PublishFormats; projectDirectory: string | undefined },
  pendingCommit: PendingCommit | undefined,
  repairs: Repairs | undefined,
): Promise<PublishPlan> {
  const { store } = base;
  const isMain = base.branch === MAIN_BRANCH;
  const listing = await store.list(KEY_PREFIXES.intents);
  const [unfinishedIntents, recordedFormats] = [await readIntents(store, listing), listRecordedFormats(base, listing)];
  // A branch may use a different config, which must not change the published formats.
  const formats = mergeFormats(recordedFormats, isMain ? configFormats : []).filter(
    (format) => !repairs?.removedFormats?.includes(format),
  );
  const haveFormatsChanged = isMain && !areFormatsRecorded(listing, formats) && hasMainBranch(pendingCommit ?? base);
  const isHiveEnabled = formats.includes("hive");
  const pendingChanges = [
    ...unfinishedIntents.flatMap((intent) => intent.changes),
    ...(repairs?.changes ?? []),
    ...(isMain && isHiveEnabled ? (pendingCommit?.changes ?? []) : []),
  ];

  const isPublished = isMain && hasMainBranch(base);
  const keptFormats = formats.filter((format) => recordedFormats.includes(format));
  const [deleted, rootFiles] = await Promise.all([
    isPublished
      ? findDeletedDirectories(base, keptFormats, pendingChanges, projectDirectory).catch(async (error) =>
          // gc has deleted the metadata of `base`. The writer of the later commit has made this check.
          (await isCommitConflict(store, base.commit, error)) ? NO_DIRECTORIES : Promise.reject(error),
        )
      : NO_DIRECTORIES,
    isPublished ? store.list("", 1) : undefined,
  ]);
  const isMissing = (scriptKey: string): boolean => rootFiles?.every(({ key }) => key !== scriptKey) ?? false;
  // Every commit writes the script.
  const isViewsScriptDeleted = !pendingCommit && isMissing(VIEWS_KEY);
  // Release 0.1.0 published neither this script nor any `_latest`.
  const isLatestUnpublished = isMissing(LIVE_VIEWS_KEY);
  const restoredPaths = [
    ...deleted.hiveTables.map((table) => `${table}/`),
    ...deleted.tablePrefixes,
    ...(isViewsScriptDeleted ? [VIEWS_KEY] : []),
  ];

  const isHiveToggled = isMain && recordedFormats.includes("hive") !== isHiveEnabled;
  const hiveFiles = await listHiveFiles(
    base,
    isHiveToggled ? Object.keys(base.tables) : deleted.hiveTables,
    isHiveEnabled,
  );
  const changedTables = pendingCommit ? listChangedTables(base.root, pendingCommit.root) : [];
  const changes = [
    ...pendingChanges,
    ...hiveFiles.flatMap(({ change }) => change ?? []),
    ...(isLatestUnpublished && isHiveEnabled ? Object.keys(base.tables).map(createLatestChange) : []),
  ];
  const needsFullScan =
    haveFormatsChanged ||
    unfinishedIntents.length > 0 ||
    repairs !== undefined ||
    restoredPaths.length > 0 ||
    isLatestUnpublished;
  return {
    work: needsFullScan || pendingCommit ? { formats, changes, changedTables, needsFullScan } : undefined,
    abandonedIntentKeys: unfinishedIntents.flatMap(({ key, isAbandoned }) => (isAbandoned ? [key] : [])),
    outdatedFormatListing: haveFormatsChanged ? listing : undefined,
    unlistedFormats: isMain ? formats.filter((format) => !configFormats.includes(format)) : [],
    // An unfinished publisher may not have created a table or the script yet.
    restoredPaths: unfinishedIntents.length > 0 ? restoredPaths.slice(0, deleted.hiveTables.length) : restoredPaths,
  };
}
