// Proves that an edit only adds columns: some parts of the current definition cannot affect the other columns, and
// without them it compiles to the stored `definitionHash`. A search selects the parts; only that comparison is trusted.

import { checkDefinitions } from "../../definition/loader/definitions.ts";
import type { LoadedProject } from "../../definition/loader/load.ts";
import type { Definition } from "../../definition/validate.ts";
import type { Engine } from "../../engine/engine.ts";
import type { Column } from "../../engine/types.ts";
import { resolveTableNames } from "../../graph/aliases.ts";
import { isSameName } from "../../graph/columns.ts";
import { type Graph, getTable, isView, type Table } from "../../graph/types.ts";
import { deduplicate, getOrCreate } from "../../util/collections.ts";
import { assertDefined, hasErrorKind } from "../../util/errors.ts";
import { parseModel } from "../models/model.ts";
import { createTypeReader } from "../type-reader.ts";
import { compileUnit, parseUnit } from "../units.ts";
import { omitKeys, type Reducer } from "./reduction.ts";
import { createSourceReducer } from "./sources.ts";
import { createSqlReducer } from "./sql.ts";
import { createStageReducer } from "./stages.ts";

export interface ProofContext {
  readonly graph: Graph;
  readonly engine: Engine;
  readonly loaded: LoadedProject;
}

/** A removable part of the definition of `table`, at `index` in its reducer. */
interface Part {
  readonly table: Table;
  readonly index: number;
  readonly columnName: string;
}

/** Bounds the time for which a run searches before it reports late data. */
const MAX_CANDIDATES = 200;

async function createReducer(engine: Engine, definition: Definition): Promise<Reducer> {
  if (definition.kind !== "model") return createSourceReducer(definition);
  return "from" in definition ? createStageReducer(definition) : createSqlReducer(engine, definition);
}

/** Returns `table` after the views that it reads, whose definition hashes are part of its own. */
function listWithViews(graph: Graph, table: Table): Table[] {
  const inputs = table.kind === "model" ? table.inputs.filter((input) => input.table !== table.name) : [];
  const views = inputs.map((input) => getTable(graph, input.table)).filter(isView);
  return deduplicate([...views.flatMap((view) => listWithViews(graph, view)), table]);
}

/** Yields the parts named after a new column, then variants in which one or two names or parts are toggled. */
function* generateCandidates(parts: readonly Part[], addedNames: readonly string[], storedNames: readonly string[]) {
  const selectParts = (names: readonly string[]): Part[] =>
    parts.filter(({ columnName }) => names.some((name) => isSameName(name, columnName)));
  const base = selectParts(addedNames);
  const stored = selectParts(storedNames);
  const intermediate = parts.filter((part) => !base.includes(part) && !stored.includes(part));
  const byName = deduplicate(intermediate.map(({ columnName }) => columnName)).map((name) => selectParts([name]));
  // Columns are usually appended, so the last parts are tried first.
  const toggles = [...byName.toReversed(), ...[...base, ...intermediate].map((part) => [part]).reverse()];
  const toggleParts = (list: readonly Part[], group: readonly Part[]): Part[] =>
    parts.filter((part) => list.includes(part) !== group.includes(part));
  yield base;
  for (const group of toggles) yield toggleParts(base, group);
  for (let count = 2; count <= byName.length; count++) yield toggleParts(base, byName.slice(-count).flat());
  for (const [index, first] of toggles.entries())
    for (const second of toggles.slice(index + 1)) yield toggleParts(toggleParts(base, first), second);
}

/** Removes the options that refer to a removed column or table. */
async function pruneOptions(
  engine: Engine,
  definition: Definition,
  addedNames: readonly string[],
): Promise<Definition> {
  if (definition.kind !== "model") return { ...definition, assertions: undefined };
  const { reads } = await parseModel(engine, definition);
  const ranges = omitKeys(definition.ranges, (name) => !reads.includes(name));
  const columns =
    definition.columns &&
    omitKeys(definition.columns, (name) => addedNames.some((addedName) => isSameName(addedName, name)));
  return { ...definition, ranges, columns, assertions: undefined };
}

/** Tests whether `current` reads the same columns as `reduced`, of the tables that both read. */
function readsSameColumns(current: Table, reduced: Table): boolean {
  if (current.kind !== "model" || reduced.kind !== "model") return true;
  return reduced.inputs.every(
    ({ table, columns }) =>
      JSON.stringify(current.inputs.find((input) => input.table === table)?.columns) === JSON.stringify(columns),
  );
}

/** Tests whether the current definition of `table` only adds columns to the stored `version`. */
export async function proveAdditiveEdit(
  { graph, engine, loaded }: ProofContext,
  table: Table,
  version: { readonly definitionHash: string; readonly columns: readonly Column[] },
): Promise<boolean> {
  const reducers = new Map<Table, Reducer>();
  const definitions = (await checkDefinitions(loaded)).tables.map(({ definition }) => definition);
  for (const member of listWithViews(graph, table)) {
    const definition = definitions.find(({ name }) => name === member.defined.name);
    reducers.set(member, await createReducer(engine, assertDefined(definition, "table definition")));
  }
  const parts = [...reducers].flatMap(([owner, { columnNames }]) =>
    columnNames.map((columnName, index): Part => ({ table: owner, index, columnName })),
  );
  const storedNames = version.columns.map(({ name }) => name);
  const addedNames = table.columns.map(({ name }) => name).filter((name) => !storedNames.includes(name));
  const getDefinedName = ({ defined }: Table): string => defined.name + defined.suffix;
  const resolvedNames = resolveTableNames(
    graph.tables.map(({ defined }) => defined),
    graph.aliases,
  );
  const baseContext = { engine, config: graph.config, readType: createTypeReader(engine) };

  /** Returns the definition hash of `table` without the `removed` parts, if the rest is unaffected by them. */
  const compileWithout = async (removed: readonly Part[]): Promise<string | undefined> => {
    const tables = new Map(graph.tables.map((graphTable) => [getDefinedName(graphTable), graphTable]));
    const resolveTable = (name: string): Table =>
      assertDefined(tables.get(assertDefined(resolvedNames.get(name), "resolved table name")), "input table");
    for (const [current, { reduce }] of reducers) {
      const removedFromTable = removed.filter((part) => part.table === current);
      const reduction = await reduce(new Set(removedFromTable.map(({ index }) => index)));
      if (!reduction) return undefined;
      const removedNames = current === table ? addedNames : removedFromTable.map(({ columnName }) => columnName);
      const definition = await pruneOptions(engine, reduction.definition, removedNames);
      const unitContext = { ...baseContext, file: current.file, getTable: resolveTable };
      const compiled = await compileUnit(definition, await parseUnit(engine, definition), graph.aliases, unitContext);
      const reduced = assertDefined(
        compiled.find(({ name }) => name === current.name),
        "reduced table",
      );
      if (reduction.dependsOnReadColumns && !readsSameColumns(current, reduced)) return undefined;
      tables.set(getDefinedName(current), reduced);
    }
    return tables.get(getDefinedName(table))?.definitionHash;
  };

  const results = new Map<string, Promise<string | undefined>>();
  for (const removed of generateCandidates(parts, addedNames, storedNames)) {
    const id = removed.map((part) => parts.indexOf(part)).join();
    const definitionHash = await getOrCreate(results, id, () =>
      compileWithout(removed).catch((error) =>
        hasErrorKind(error, "usage", "data") ? undefined : Promise.reject(error),
      ),
    );
    if (definitionHash === version.definitionHash) return true;
    if (results.size === MAX_CANDIDATES) break;
  }
  return false;
}
