import type { LoadedProject } from "../definition/loader/load.ts";
import { type Aliases, type Graph, getTable } from "../graph/types.ts";
import { computeBuildHash, getCacheDirectory, readCacheFile, writeCacheFile } from "../storage/local-cache.ts";
import type { UnitCache } from "./compile.ts";
import { hashFunctions, hashWithFunctions } from "./udf/user-functions.ts";

const CACHE_FILE = "graphs.json";

/** While a promotion is pending, the project's aliases and the lake's each need a graph. */
const MAX_CACHED_GRAPHS = 2;

interface CacheEntry {
  readonly key: string;
  readonly graph: Graph;
  /** The names of each unit's tables, by a hash of all that they were compiled from. */
  readonly units: Record<string, readonly string[]>;
}

/**
 * Returns the project's graph. If its definitions are unchanged, this loads neither the compiler nor DuckDB. After an
 * edit, it compiles only the affected units.
 */
export async function loadGraph(dir: string, project: LoadedProject, aliases: Aliases): Promise<Graph> {
  const problems = [...project.problems, ...(await hashFunctions(dir, project))];
  const loaded = { ...project, code: undefined, trace: undefined, problems };
  const commonInputs = [computeBuildHash(import.meta.url), loaded.config, Object.entries(aliases).sort()];
  const key = hashWithFunctions([commonInputs, loaded]);
  const entries = readCacheFile<CacheEntry[]>(dir, CACHE_FILE) ?? [];
  const cachedEntry = entries.find((entry) => entry.key === key);
  if (cachedEntry) return cachedEntry.graph;

  const units: CacheEntry["units"] = {};
  const unitCache: UnitCache = async (unitInputs, compile) => {
    const hash = hashWithFunctions([commonInputs, unitInputs]);
    const previousEntry = entries.find((entry) => entry.units[hash]);
    const tables = previousEntry?.units[hash]?.map((name) => getTable(previousEntry.graph, name)) ?? (await compile());
    units[hash] = tables.map(({ name }) => name);
    return tables;
  };
  const graph = await (await import("./compile.ts")).compileProject(loaded, aliases, getCacheDirectory(dir), unitCache);
  writeCacheFile(dir, CACHE_FILE, JSON.stringify([{ key, graph, units }, ...entries].slice(0, MAX_CACHED_GRAPHS)));
  return graph;
}
