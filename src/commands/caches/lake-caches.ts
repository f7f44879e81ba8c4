// The caches in the lake.

import type { Table } from "../../graph/types.ts";
import { listProfileDirectories } from "../../ingest/profile/profile-cache.ts";
import { planResultCompaction } from "../../lake/compact-results.ts";
import { getKeyBasename, HEAD_HINT_KEY, KEY_PREFIXES } from "../../lake/keys.ts";
import { findExpiredUdfFiles, isUdfResultKey } from "../../lake/udf-cache.ts";
import type { ObjectInfo, Store } from "../../storage/store.ts";
import { groupBy } from "../../util/collections.ts";
import type { ManagedCache } from "./managed-cache.ts";

/** No commit references a temporary file, so only its age shows that its writer has exited. */
const TEMP_FILE_MAX_AGE_MS = 7 * 24 * 3_600_000;

async function listOldFiles(store: Store, keyPrefix: string, cutoff: number): Promise<ObjectInfo[]> {
  return (await store.list(keyPrefix)).filter(({ modified }) => modified <= cutoff);
}

async function deleteFiles(store: Store, files: readonly ObjectInfo[]): Promise<string[]> {
  const keys = files.map(({ key }) => key);
  await store.delete(keys);
  return keys;
}

function excludeTableProfiles(tables: readonly Table[], files: readonly ObjectInfo[]): ObjectInfo[] {
  const keyPrefixes = listProfileDirectories(tables);
  return files.filter(({ key }) => !keyPrefixes.some((prefix) => key.startsWith(prefix)));
}

const resultCache: ManagedCache = {
  root: "lake",
  path: KEY_PREFIXES.results,
  mayContainRowData: true,
  async findGarbage({ store, cutoff, retained }) {
    const { expired, merge } = await planResultCompaction(
      store,
      await listOldFiles(store, KEY_PREFIXES.results, cutoff),
      retained.keys,
    );
    return { files: expired, compact: merge };
  },
  purge: async ({ store }) => deleteFiles(store, await store.list(KEY_PREFIXES.results)),
};

const profileCache: ManagedCache = {
  root: "lake",
  path: KEY_PREFIXES.profiles,
  mayContainRowData: true,
  async findGarbage({ store, tables, cutoff }) {
    // Without a source table, as when the definitions fail to load, it is unknown which profiles are in use.
    if (listProfileDirectories(tables).length === 0) return { files: [] };
    return { files: excludeTableProfiles(tables, await listOldFiles(store, KEY_PREFIXES.profiles, cutoff)) };
  },
  purge: async ({ store, unaffectedTables }) =>
    deleteFiles(store, excludeTableProfiles(unaffectedTables, await store.list(KEY_PREFIXES.profiles))),
};

const udfCache: ManagedCache = {
  root: "lake",
  path: KEY_PREFIXES.udfCache,
  mayContainRowData: true,
  async findGarbage({ store, cutoff, retained }) {
    const files = await store.list(KEY_PREFIXES.udfCache);
    return { files: findExpiredUdfFiles(files, retained.definitionHashes, ({ modified }) => modified <= cutoff) };
  },
  // Outputs can be expensive to recompute, so a function's outputs are retained if only unaffected tables have used them.
  async purge({ store, unaffectedTables }) {
    const unaffectedHashes = new Set(unaffectedTables.map(({ definitionHash }) => definitionHash));
    const mayBeAffected = (files: readonly ObjectInfo[]): boolean => {
      const definitionHashes = files.filter(({ key }) => !isUdfResultKey(key)).map(({ key }) => getKeyBasename(key));
      return definitionHashes.length === 0 || definitionHashes.some((hash) => !unaffectedHashes.has(hash));
    };
    const filesByFunction = groupBy(await store.list(KEY_PREFIXES.udfCache), ({ key }) => key.replace(/[^/]*$/, ""));
    return deleteFiles(store, [...filesByFunction.values()].filter(mayBeAffected).flat());
  },
};

const tempFiles: ManagedCache = {
  root: "lake",
  path: KEY_PREFIXES.temp,
  mayContainRowData: true,
  findGarbage: async ({ store }) => ({
    files: await listOldFiles(store, KEY_PREFIXES.temp, Date.now() - TEMP_FILE_MAX_AGE_MS),
  }),
  purge: async ({ store }) => deleteFiles(store, await store.list(KEY_PREFIXES.temp)),
};

const headHint: ManagedCache = { root: "lake", path: HEAD_HINT_KEY, mayContainRowData: false };

export const LAKE_CACHES: readonly ManagedCache[] = [resultCache, profileCache, udfCache, tempFiles, headHint];
