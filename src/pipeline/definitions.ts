// Reads a project's definitions as they are at the time of each call.

import { loadGraph } from "../compiler/graph-cache.ts";
import { readAliases } from "../definition/loader/aliases.ts";
import { loadProject, type ModuleCache } from "../definition/loader/load.ts";
import type { Aliases, Graph } from "../graph/types.ts";
import { registerZoneOffsets } from "../time/zone-offsets.ts";
import { getOrCreate } from "../util/collections.ts";
import { DefinitionError } from "../util/errors.ts";
import { checkDestinations } from "./destinations.ts";
import type { Definitions } from "./session.ts";
import { checkStoredSql } from "./stored-sql-check.ts";

export function createDefinitionsLoader(dir: string, lake: string | undefined) {
  const moduleCache: ModuleCache = new Map();
  const loadModules = (scope: "all" | "config") => loadProject(dir, moduleCache, scope);
  /** Loads and compiles the definitions under `aliasOverride`, which defaults to the contents of `aliases.json`. */
  const readDefinitions = async (scope: "all" | "config", aliasOverride?: Aliases): Promise<Definitions> => {
    const loaded = await loadModules(scope);
    const graphs = new Map<string, Promise<Graph>>();
    const loadGraphWithAliases = (aliases: Aliases) =>
      getOrCreate(graphs, JSON.stringify(aliases), async () => {
        const graph = await loadGraph(dir, loaded, scope === "all" ? aliases : {});
        registerZoneOffsets(graph.config.timezone, graph.zoneOffsets);
        return graph;
      });
    return {
      loaded,
      loadGraphWithAliases,
      graph: await loadGraphWithAliases(scope === "all" ? (aliasOverride ?? readAliases(dir)) : {}),
    };
  };
  return {
    loadModules,
    readDefinitions,
    /** Throws a `DefinitionError` if any definition or destination is invalid. */
    loadDefinitions: async (): Promise<Definitions> => {
      const definitions = await readDefinitions("all");
      checkStoredSql(definitions);
      return checkDestinations(dir, definitions, lake);
    },
    /** Falls back to the config alone, so that the lake can be read and maintained while a definition is invalid. */
    loadDefinitionsOrConfig: (): Promise<Definitions> =>
      readDefinitions("all").catch((error) =>
        error instanceof DefinitionError ? readDefinitions("config") : Promise.reject(error),
      ),
  };
}
