// A `version` replaces a function's fingerprint in every cache key, so a branch could store other outputs under main's
// keys. A branch therefore tags what it caches with the function's actual fingerprint. Any session reads the untagged
// entries, which main wrote, and those with its own tag.

import { createFunctionHasherLoader, findStageByHash } from "../../compiler/udf/user-functions.ts";
import type { Declaration, LoadedProject } from "../../definition/loader/load.ts";
import type { MapFunction } from "../../definition/models.ts";
import type { MapCall, Table } from "../../graph/types.ts";
import type { CacheScope } from "../../lake/cache-scope.ts";
import { MAIN_BRANCH } from "../../lake/log.ts";
import { getOrCreate } from "../../util/collections.ts";
import { createLazy } from "../../util/concurrency.ts";
import { hasErrorKind } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";

/** Returns the scope of results that depend on `calls`, by default all of `table`'s. Undefined if none has a `version`. */
export type CacheScopeResolver = (table: Table, calls?: readonly MapCall[]) => CacheScope | undefined;

export function createCacheScopeResolver(
  dir: string,
  project: LoadedProject,
  branch: string,
  getDeclaration: (table: Table) => Declaration,
): CacheScopeResolver {
  const loadHasher = createFunctionHasherLoader(dir, project);
  const fingerprints = new Map<MapFunction, Promise<string>>();
  const getFingerprint = (fn: MapFunction): Promise<string> =>
    getOrCreate(fingerprints, fn, async () =>
      // The outputs of a function that cannot be fingerprinted are private to the branch.
      (await loadHasher())(fn).catch((error) =>
        hasErrorKind(error, "usage") ? `branch ${branch}` : Promise.reject(error),
      ),
    );
  return (table, calls = (table.kind === "model" && table.calls) || []) => {
    const stages = calls
      .map(({ hash }) => findStageByHash(getDeclaration(table), hash))
      .filter(({ version }) => version !== undefined);
    if (stages.length === 0) return undefined;
    return {
      writesTagged: branch !== MAIN_BRANCH,
      getTag: createLazy(async () => hashJson(await Promise.all(stages.map(({ fn }) => getFingerprint(fn))))),
    };
  };
}
