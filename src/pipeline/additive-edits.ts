// Caches which edits only add columns, since the proof loads the compiler and DuckDB.

import type { LoadedProject } from "../definition/loader/load.ts";
import type { Graph, Table } from "../graph/types.ts";
import type { Services } from "../ingest/context.ts";
import type { Version } from "../lake/manifest.ts";
import type { AdditiveEditTest } from "../planner/late-data/detect.ts";
import { computeBuildHash, readCacheFile, writeCacheFile } from "../storage/local-cache.ts";
import { getOrCreate } from "../util/collections.ts";
import { createLazy } from "../util/concurrency.ts";
import { hashJson } from "../util/hash.ts";

const CACHE_FILE = "additive-edits.json";

interface CachedProofs {
  /** A hash of fde's build and of the project's graph. */
  readonly key: string;
  readonly results: Record<string, boolean>;
}

const preservesColumns = (table: Table, { columns, key }: Version): boolean =>
  key.join() === table.key.join() &&
  columns.every(({ name, type }) => table.columns.some((column) => column.name === name && column.type === type));

/** Creates a test of whether an edit only adds columns. Without `loaded`, no definition edit can be proved additive. */
export function createAdditiveEditTest(
  services: Services<"dir" | "engine">,
  graph: Graph,
  loaded: LoadedProject | undefined,
): AdditiveEditTest {
  const readCache = createLazy((): CachedProofs => {
    const key = hashJson([computeBuildHash(import.meta.url), graph]);
    const cached = readCacheFile<CachedProofs>(services.dir, CACHE_FILE);
    return cached?.key === key ? cached : { key, results: {} };
  });
  const checkAdditiveEdit = async (table: Table, version: Version, editId: string): Promise<boolean> => {
    if (!preservesColumns(table, version)) return false;
    // The table's definition is unchanged, so its new columns come from an input.
    if (version.definitionHash === table.definitionHash) return true;
    if (!loaded) return false;
    const cache = readCache();
    const cachedResult = cache.results[editId];
    if (cachedResult !== undefined) return cachedResult;
    const { proveAdditiveEdit } = await import("../compiler/additive/prove.ts");
    const isAdditive = await proveAdditiveEdit({ graph, engine: services.engine, loaded }, table, version);
    cache.results[editId] = isAdditive;
    writeCacheFile(services.dir, CACHE_FILE, JSON.stringify(cache));
    return isAdditive;
  };
  const resultsByEdit = new Map<string, Promise<boolean>>();
  return (table, version) => {
    const editId = `${table.name} ${version.definitionHash} ${version.schemaHash}`;
    return getOrCreate(resultsByEdit, editId, () => checkAdditiveEdit(table, version, editId));
  };
}
