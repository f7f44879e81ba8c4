// The list of all caches, and the two passes over it: garbage collection and the purge after an erasure.

import type { Table } from "../../graph/types.ts";
import { findGarbage } from "../../lake/gc.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import { LAKE_CACHES } from "./lake-caches.ts";
import { LOCAL_CACHES } from "./local-caches.ts";
import type { CacheGarbage, ManagedCache, PurgeContext } from "./managed-cache.ts";

export const MANAGED_CACHES: readonly ManagedCache[] = [...LAKE_CACHES, ...LOCAL_CACHES];

/** Like `findGarbage`, with every cache's garbage added to `files`. Call `compactCaches` before deleting them. */
export async function findLakeAndCacheGarbage(head: Snapshot, tables: readonly Table[], cutoff: number) {
  const { retained, ...lakeGarbage } = await findGarbage(head, cutoff);
  const cacheGarbage: CacheGarbage[] = [];
  for (const cache of MANAGED_CACHES) {
    if (retained && cache.findGarbage)
      cacheGarbage.push(await cache.findGarbage({ store: head.store, tables, cutoff, retained }));
  }
  return {
    ...lakeGarbage,
    files: [...lakeGarbage.files, ...cacheGarbage.flatMap(({ files }) => files)],
    compactCaches: async (): Promise<void> => {
      for (const { compact } of cacheGarbage) await compact?.();
    },
  };
}

/** Purges every cache that may contain row data, and returns the keys deleted from the lake. */
export async function purgeCaches(context: PurgeContext): Promise<string[]> {
  const deletedKeys: (readonly string[])[] = [];
  for (const cache of MANAGED_CACHES) {
    if (cache.mayContainRowData) deletedKeys.push(await cache.purge(context));
  }
  return deletedKeys.flat();
}
