// The inputs that all steps of one attempt share.

import type { LoadedProject } from "../definition/loader/load.ts";
import { getLakeTableName, listAliasedTables } from "../graph/aliases.ts";
import { type Graph, getTable } from "../graph/types.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { checkPartitionCount } from "../planner/calendar.ts";
import { includeDownstream, includeUpstream, type Request } from "../planner/request.ts";
import { floorToPeriod, type Period } from "../time/period.ts";
import { getFirstOpenHour } from "../time/zone.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { readLakeAliases } from "./alias-switch.ts";
import type { RunTarget } from "./aliasing.ts";
import type { RunOptions } from "./run-options.ts";
import type { SessionServices } from "./services.ts";
import type { Session } from "./session.ts";

export interface RunContext {
  readonly services: SessionServices;
  /** The project's definitions. Without them, late data is not applied to partitions whose table was edited. */
  readonly loaded: LoadedProject | undefined;
  readonly snapshot: Snapshot;
  readonly request: Request;
  readonly projectGraph: Graph;
  /** The tables of `projectGraph` that the run may change or read. */
  readonly graph: Graph;
  /** The requested tables and their transitive inputs. */
  readonly requiredTables: ReadonlySet<string>;
  /** Returns the name under which `snapshot` stores a table of `graph`. An alias switch changes it. */
  readonly getStoredName: (table: string) => string;
  /** The names that the commit removes from the lake: dropped aliases, and the old names of renamed tables. */
  readonly removedNames: readonly string[];
  readonly changesAliases: boolean;
  /** The day for which undated dumps are captured. Undefined if they are not captured. */
  readonly captureDay: Period | undefined;
}

/** Returns yesterday in the project's time zone. Returns undefined if `now` is given without `capture`. */
export function getCaptureDay(
  { graph, now, usesSystemClock }: Session,
  { capture }: RunOptions = {},
): Period | undefined {
  return usesSystemClock || capture
    ? floorToPeriod("day", getFirstOpenHour(graph.config.timezone, now)) - 24
    : undefined;
}

/** Lists the other models with outdated partitions that read a `selected` table, so that their late data is recorded. */
async function listFormerReaders(
  snapshot: Snapshot,
  { tables }: Graph,
  selected: ReadonlySet<string>,
  getStoredName: (table: string) => string,
): Promise<string[]> {
  const candidates = tables.filter(({ kind, name }) => kind === "model" && !selected.has(name));
  const readerNames = await mapConcurrently(candidates, 16, async ({ name }) => {
    const { recordedInputs = {} } = (await snapshot.readManifest(getStoredName(name))) ?? {};
    const inputs = Object.values(recordedInputs).flat();
    return inputs.some((input) => selected.has(input.table)) ? [name] : [];
  });
  return readerNames.flat();
}

/** Selects the tables that `target` affects, and maps them to their names in `snapshot`. */
export async function createRunContext(
  { services, loaded }: { readonly services: SessionServices; readonly loaded?: LoadedProject },
  snapshot: Snapshot,
  { graph: projectGraph, request }: RunTarget,
  captureDay?: Period,
): Promise<RunContext> {
  const storedAliases = await readLakeAliases(snapshot, {});
  const renamedTables = projectGraph.tables.flatMap(({ name, defined }) =>
    name === getLakeTableName(defined, storedAliases) ? [] : [name],
  );
  const newAliasTargets = listAliasedTables(projectGraph).flatMap(({ alias, table }) =>
    storedAliases[alias.name] === alias.target ? [] : [table.name],
  );
  const droppedAliases = Object.keys(storedAliases).filter((name) => !Object.hasOwn(projectGraph.aliases, name));

  const requiredTables = includeUpstream(projectGraph, request.tables);
  // Building a required table can make its readers stale, and those may read other tables too.
  const readers = includeDownstream(projectGraph, requiredTables);
  const getStoredName = (name: string): string => getLakeTableName(getTable(projectGraph, name).defined, storedAliases);
  const formerReaders = await listFormerReaders(snapshot, projectGraph, readers, getStoredName);
  const selected = includeUpstream(projectGraph, [...readers, ...formerReaders, ...renamedTables, ...newAliasTargets]);
  const graph = { ...projectGraph, tables: projectGraph.tables.filter(({ name }) => selected.has(name)) };
  for (const table of graph.tables) checkPartitionCount(table, { timezone: graph.config.timezone, now: request.now });

  return {
    services,
    loaded,
    snapshot,
    request,
    projectGraph,
    graph,
    requiredTables,
    getStoredName,
    removedNames: [...droppedAliases, ...renamedTables.map(getStoredName)],
    changesAliases: renamedTables.length + newAliasTargets.length + droppedAliases.length > 0,
    captureDay,
  };
}
