import { ALIASES_FILE } from "../definition/loader/aliases.ts";
import { checkDefinitions } from "../definition/loader/definitions.ts";
import type { LoadedProject } from "../definition/loader/load.ts";
import type { Definition } from "../definition/validate.ts";
import { Engine } from "../engine/engine.ts";
import { FIRST_VERSION_SUFFIX, findAliasError, resolveTableNames } from "../graph/aliases.ts";
import { checkPublishable } from "../graph/table-format-types.ts";
import type { Aliases, Graph, Table } from "../graph/types.ts";
import { deduplicate, sortTopologically } from "../util/collections.ts";
import { awaitAll, createLimiter, mapConcurrently } from "../util/concurrency.ts";
import { assertDefined, DefinitionError, FdeError, type Problem, throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import type { CompileContext } from "./context.ts";
import { resolveTimeZone } from "./time-zone.ts";
import { createTypeReader } from "./type-reader.ts";
import { compileUnit, listDefinedTables, type ParsedUnit, parseUnit } from "./units.ts";

interface Unit {
  readonly file: string;
  readonly definition: Definition;
}

/** Returns a unit's tables from an earlier compilation with the same `inputs`, config and aliases, or else calls `compile`. */
export type UnitCache = (inputs: unknown, compile: () => Promise<Table[]>) => Promise<Table[]>;

function describeUnknownTable(name: string, knownNames: readonly string[]): string {
  const baseName = name.replace(/_latest$/, "");
  if (knownNames.includes(baseName))
    return `a model cannot read "${name}", which changes with time. Read "${baseName}".`;
  if (/[/.]/.test(name)) return `"${name}" is not a table of this project. Declare files as an event or an entity.`;
  return `there is no table "${name}". ${suggestName(name, knownNames)}`;
}

/** The result of compiling one unit. */
interface UnitResult {
  readonly tables: readonly Table[];
  readonly problems: readonly Problem[];
}

/** Most of the time is spent in DuckDB's parser and binder, which run concurrently on Node's thread pool. */
const COMPILE_CONCURRENCY = 4;

const createProblem = ({ file, definition }: Unit, message: string): Problem => ({
  file,
  table: definition.name,
  message: message.replace(/\s*\n\s*/g, " "),
});

async function collectProblems(unit: Unit, callback: () => unknown): Promise<Problem[]> {
  try {
    await callback();
    return [];
  } catch (error) {
    if (!(error instanceof FdeError)) throw error;
    return [createProblem(unit, error.message)];
  }
}

/** Finds which unit defines each name, and what each unit reads. */
async function parseUnits(engine: Engine, declaredUnits: readonly Unit[], definedNames: ReadonlyMap<string, string>) {
  const [units, parsedUnits] = [new Map<string, Unit>(), new Map<Unit, ParsedUnit>()];
  const registerUnit = async (unit: Unit): Promise<void> => {
    for (const name of listDefinedTables(unit.definition).map(({ name, suffix }) => name + suffix)) {
      if (units.has(name))
        throwUsageError(`"${name}" is already defined in ${units.get(name)?.file}. Rename one of them.`);
      if (name.endsWith("_latest"))
        throwUsageError('names that end in "_latest" are reserved for views. Rename the table.');
      units.set(name, unit);
    }
    const parsedUnit = await parseUnit(engine, unit.definition);
    const selfAlias = parsedUnit.reads.find((name) => definedNames.get(name) === unit.definition.name);
    const fix = `Read "${selfAlias}${FIRST_VERSION_SUFFIX}" for the first version.`;
    if (selfAlias) throwUsageError(`it reads "${selfAlias}", which now means this table itself. ${fix}`);
    parsedUnits.set(unit, parsedUnit);
  };
  const problems = await mapConcurrently(declaredUnits, COMPILE_CONCURRENCY, (unit) =>
    collectProblems(unit, () => registerUnit(unit)),
  );
  return { units, parsed: parsedUnits, problems: problems.flat() };
}

/** Compiles each unit as soon as its inputs are compiled. The results do not depend on the order of completion. */
async function compileUnits(
  declaredUnits: readonly Unit[],
  aliases: Aliases,
  baseContext: Pick<CompileContext, "engine" | "config">,
  unitCache: UnitCache,
  isAlreadyReported: (name: string) => boolean,
): Promise<UnitResult[]> {
  const definedTables = declaredUnits.flatMap(({ definition }) => listDefinedTables(definition));
  const definedNames = resolveTableNames(definedTables, aliases);
  const { units, parsed: parsedUnits, problems } = await parseUnits(baseContext.engine, declaredUnits, definedNames);
  const getUnit = (name: string | undefined): Unit =>
    assertDefined(units.get(assertDefined(name, "table name")), "unit");
  const listInputNames = (unit: Unit): string[] =>
    (parsedUnits.get(unit)?.reads ?? [])
      .map((name) => definedNames.get(name) ?? name)
      .filter((name) => units.get(name) !== unit);
  const { order, cycles } = sortTopologically(new Map([...units].map(([name, unit]) => [name, listInputNames(unit)])));
  for (const cycle of cycles)
    problems.push(createProblem(getUnit(cycle[0]), `tables read each other: ${cycle.join(" -> ")}.`));

  const compiledTables = new Map<string, Table>();
  const getTable = (name: string): Table =>
    assertDefined(compiledTables.get(assertDefined(definedNames.get(name), "defined name")), "compiled table");
  const sharedContext = { ...baseContext, readType: createTypeReader(baseContext.engine), getTable };
  const knownNames = [...units.keys(), ...Object.keys(aliases)];
  const compileOneUnit = async (unit: Unit): Promise<UnitResult> => {
    const [parsedUnit, inputNames, tables] = [parsedUnits.get(unit), listInputNames(unit), [] as Table[]];
    const missingNames = inputNames.filter((name) => !compiledTables.has(name));
    if (missingNames.length > 0 || !parsedUnit || parsedUnit.reads.some((name) => !definedNames.has(name))) {
      const unknownNames = missingNames.filter((name) => !knownNames.includes(name) && !isAlreadyReported(name));
      return {
        tables,
        problems: unknownNames.map((name) => createProblem(unit, describeUnknownTable(name, knownNames))),
      };
    }
    const inputs = [unit, inputNames.map((name) => compiledTables.get(name))];
    const compile = () => compileUnit(unit.definition, parsedUnit, aliases, { ...sharedContext, file: unit.file });
    const unitProblems = await collectProblems(unit, async () => tables.push(...(await unitCache(inputs, compile))));
    for (const table of tables) {
      compiledTables.set(table.defined.name + table.defined.suffix, table);
      unitProblems.push(...(await collectProblems(unit, () => checkPublishable(table, baseContext.config.publish))));
    }
    return { tables, problems: unitProblems };
  };
  const [results, runLimited] = [new Map<Unit | undefined, Promise<UnitResult>>(), createLimiter(COMPILE_CONCURRENCY)];
  for (const unit of deduplicate(order.map(getUnit))) {
    const inputResults = Promise.all(listInputNames(unit).map((name) => results.get(units.get(name))));
    const result = inputResults.then(() => runLimited(() => compileOneUnit(unit)));
    results.set(unit, result);
  }
  return [{ tables: [], problems }, ...(await awaitAll(results.values()))];
}

/** Binds every table in DuckDB, without data. Throws one `DefinitionError` that lists every problem. */
export async function compileProject(
  loaded: LoadedProject,
  aliases: Aliases,
  tempDir: string,
  unitCache: UnitCache = (_, compile) => compile(),
): Promise<Graph> {
  const {
    config: declaredConfig,
    tables: declaredUnits,
    problems: definitionProblems,
  } = await checkDefinitions(loaded);
  const { config, zoneOffsets, problems: zoneProblems } = await resolveTimeZone(declaredConfig, tempDir);
  // An invalid definition is already reported, so references to its tables are not reported again.
  const isAlreadyReported = (name: string): boolean =>
    definitionProblems.some(({ table = name }) => name === table || name.startsWith(`${table}_`));
  const names = declaredUnits.map(({ definition }) => definition.name);
  const aliasProblems = Object.entries(aliases).flatMap(([alias, target]) => {
    const message = findAliasError(alias, target, aliases, names);
    return message && !isAlreadyReported(target) ? [{ file: ALIASES_FILE, message }] : [];
  });
  const engine = new Engine({ timezone: config.timezone, tempDir, threads: 1 });
  const results = await compileUnits(declaredUnits, aliases, { engine, config }, unitCache, isAlreadyReported).finally(
    () => engine.close(),
  );
  const problems = [
    ...zoneProblems,
    ...definitionProblems,
    ...aliasProblems,
    ...results.flatMap((result) => result.problems),
  ];
  if (problems.length > 0) throw new DefinitionError(problems);
  return { config, aliases, zoneOffsets, tables: results.flatMap(({ tables }) => tables) };
}
