// Caches the key of a lake state that has no late data, so that an idle run does not check every outdated partition.

import type { Graph } from "../graph/types.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { computeBuildHash, readCacheFile, writeCacheFile } from "../storage/local-cache.ts";
import { createLazy } from "../util/concurrency.ts";
import { hashJson } from "../util/hash.ts";

const CACHE_FILE = "no-late-data.json";

export interface LateDataCache {
  readonly isKnownClean: () => boolean;
  readonly recordClean: () => void;
}

/** Valid for a run that adds no ledger entry and changes no partition, whose late data depends on nothing but the key. */
export function createLateDataCache(
  projectDirectory: string,
  graph: Graph,
  { commit, branch }: Snapshot,
): LateDataCache {
  const getKey = createLazy(() => hashJson([computeBuildHash(import.meta.url), graph, commit?.id, branch]));
  return {
    isKnownClean: () => readCacheFile<string>(projectDirectory, CACHE_FILE) === getKey(),
    recordClean: () => void writeCacheFile(projectDirectory, CACHE_FILE, JSON.stringify(getKey())),
  };
}
