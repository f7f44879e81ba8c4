// Iceberg and Delta tables over the lake's objects: publishing, checking and expiring them.

import { join } from "node:path";
import { Engine } from "../../engine/engine.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import type { Store } from "../../storage/store.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { FdeError } from "../../util/errors.ts";
import type { PublishFormats } from "../enabled-formats.ts";
import { getTablePrefix, type PublishedTable, type PublishOptions } from "../locations.ts";
import { commitTableVersion } from "./commit-version.ts";
import { planExpiry, type RetentionCutoff } from "./expire.ts";
import { loadTableFormat } from "./registry.ts";
import type { TableLocation } from "./table-format.ts";
import { findVerificationIssue } from "./verify.ts";
import {
  findLatestVersion,
  getVersionKey,
  listKeys,
  listVersionNumbers,
  readHint,
  readHintedVersion,
  removeTable,
} from "./versions.ts";

export interface TableJob extends PublishOptions {
  readonly store: Store;
  /** A published table in any other format is removed. */
  readonly formats: PublishFormats;
  readonly publishedTables: readonly PublishedTable[];
  readonly beforeWrite?: (() => Promise<void>) | undefined;
}

const TABLE_CONCURRENCY = 4;

async function mapTables<T>(
  job: TableJob,
  work: (location: TableLocation, listedKeys: string[] | undefined, isEnabled: boolean) => Promise<T>,
) {
  const { store, config, checksums, signal, formats, beforeWrite = async () => signal?.throwIfAborted() } = job;
  // The engine opens lazily, only for a checkpoint or a conversion.
  const engine = new Engine({ ...config, tempDir: join(store.scratch, "spill"), signal });
  try {
    return await mapConcurrently(job.publishedTables, TABLE_CONCURRENCY, async (publishedTable) => {
      const [format, keyPrefix] = [await loadTableFormat(publishedTable.format), getTablePrefix(publishedTable)];
      const location = {
        store,
        config,
        checksums,
        signal,
        engine,
        format,
        table: publishedTable.table,
        keyPrefix,
        beforeWrite,
      };
      return work(
        location,
        publishedTable.files?.map(({ key }) => key),
        formats.includes(publishedTable.format),
      );
    });
  } finally {
    await engine.close();
  }
}

/** The latest version of a table whose files are not listed is found from its hint, unless `shouldIgnoreHint`. */
export const publishTables = (job: TableJob, head: Snapshot, shouldIgnoreHint: boolean): Promise<unknown> =>
  mapTables(job, async (location, knownKeys, isEnabled) => {
    const listedKeys = knownKeys ?? (shouldIgnoreHint ? await listKeys(location) : undefined);
    return isEnabled ? commitTableVersion(location, head, listedKeys) : removeTable(location, listedKeys ?? []);
  });

export const removeTables = (job: TableJob): Promise<unknown> =>
  mapTables(job, (location, listedKeys = []) => removeTable(location, listedKeys));

/** Returns an issue, or undefined if it is valid, for each table of `job`. */
export const verifyTables = (job: TableJob, head: Snapshot) =>
  mapTables(job, (location, listedKeys = [], isEnabled) =>
    findVerificationIssue(location, head, listedKeys, isEnabled),
  );

/** Returns the names of the tables of `job` that have at least one version. */
export async function listTablesWithVersions(job: TableJob): Promise<string[]> {
  const names = await mapTables(job, async (location) => {
    const hasVersion = (await readHint(location)) || listVersionNumbers(location, await listKeys(location)).length > 0;
    return hasVersion ? [location.table] : [];
  });
  return names.flat();
}

/** Returns the latest version, if any, of each table of `job`, with its key. Writes nothing. Throws if one is corrupt. */
export const readLatestVersions = (job: TableJob) =>
  mapTables(job, async (location) => {
    const hintedVersion = await readHintedVersion(location);
    const { latest, errorMessage } = hintedVersion ? { latest: hintedVersion } : await findLatestVersion(location);
    if (errorMessage)
      throw new FdeError("system", `Cannot read ${location.keyPrefix}: ${errorMessage}. Run "fde verify --repair".`);
    return latest && { ...latest, key: getVersionKey(location, latest.number) };
  });

/** Returns the keys to delete. Unless `isDryRun`, no retained version then needs them or an object pending deletion. */
export async function expireTables(job: TableJob, cutoff: RetentionCutoff, isDryRun: boolean): Promise<string[]> {
  const expiredByTable = await mapTables(job, async (location, listedKeys = [], isEnabled) => {
    if (!isEnabled) return listedKeys;
    const { expired, trimHistory } = await planExpiry(location, listedKeys, cutoff);
    if (!isDryRun) await trimHistory();
    return expired;
  });
  return expiredByTable.flat();
}
