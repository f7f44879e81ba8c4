// What can affect a function beyond the code that it names: other top-level statements and their order, packages,
// environment variables, files and the machine's time zone. The result contains secrets, so only its hash may be
// stored.
import { realpathSync } from "node:fs";
import { basename, relative, sep } from "node:path";
import type { AnyNode } from "acorn";
import { getImportTime } from "../../definition/loader/import-times.ts";
import {
  type Input,
  isApplicationVariable,
  type LoadTrace,
  packageLoads,
  readEnvInput,
  readFileInput,
} from "../../definition/loader/load-trace.ts";
import { deduplicate, getOrCreate } from "../../util/collections.ts";
import { assertDefined, throwUsageError } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import { findCallInputs } from "./call-inputs.ts";
import { computeCoverage, type ReachableCode } from "./coverage.ts";
import { analyzeEffects, type Effect } from "./effects.ts";
import { selectLoadReads } from "./load-inputs.ts";
import { encodeMachineZone, hasLocalTimeWord } from "./machine-zone.ts";
import { PackageIndex } from "./packages.ts";
import type { Program } from "./program.ts";
import { canonicalizeNode } from "./syntax.ts";
import { Variables } from "./variables.ts";

export interface HashedCode extends ReachableCode {
  /** The number that replaces each variable in the first part of the hash. */
  readonly variableIds: ReadonlyMap<string, number>;
  readonly topLevel: Readonly<Record<string, unknown>>;
}

/** The state in which this process first saw each module that Node caches. */
const loadedStates = new Map<string, string>();

/** Node would run the old module, and its results would be stored under the hash of the new one. */
function throwStaleModuleError(path: string): never {
  return throwUsageError(
    `${path} has changed since this process loaded it, and Node cannot load it again. Restart the process.`,
  );
}

function checkModuleState(path: string, state: string): void {
  if (getOrCreate(loadedStates, path, () => state) !== state) throwStaleModuleError(path);
}

function checkPackages(dir: string, specifiers: readonly string[], packageIndex: PackageIndex): void {
  for (const specifier of specifiers) {
    const importedAt = getImportTime(dir, specifier) ?? Infinity;
    for (const { directory, digest, changedAt } of packageIndex.listClosure([specifier])) {
      // A package that no function used until now has no recorded state, but other code may have imported it.
      if (!loadedStates.has(directory) && importedAt < changedAt && changedAt <= Date.now())
        throwStaleModuleError(directory);
      checkModuleState(directory, digest);
    }
  }
}

/** Encodes the covered statements that the first part of the hash lacks, or whose order matters, in bundle order. */
function encodeStatements(
  hashedCode: HashedCode,
  covered: ReadonlySet<AnyNode>,
  { program }: Variables,
  effects: ReadonlyMap<AnyNode, Effect>,
): unknown[] {
  const getEffect = (statement: AnyNode): Effect => assertDefined(effects.get(statement), "effect of a statement");
  const getDefinedNames = (statement: AnyNode) =>
    assertDefined(program.statements.get(statement), "names of a statement");
  const statements = [...program.statements.keys()].filter((statement) => covered.has(statement));
  const writers = statements.filter((statement) => getEffect(statement).writes.size > 0);
  // The first part has the order of one variable's writers, but not whether a definition reads it before or after them.
  const readsWrittenState = (statement: AnyNode): boolean =>
    getDefinedNames(statement).length > 0 &&
    writers.some(
      (writer) =>
        getDefinedNames(writer).length === 0 &&
        // A writer that uses the defined variable can only come after the definition.
        !getDefinedNames(statement).some((name) => getEffect(writer).reads.has(name)) &&
        [...getEffect(statement).reads].some((state) => getEffect(writer).writes.has(state)),
    );
  const isMissing = (statement: AnyNode): boolean => !hashedCode.hashedStatements.has(statement);
  if (!statements.some((statement) => isMissing(statement) || readsWrittenState(statement))) return [];
  const ids = new Map(hashedCode.variableIds);
  const encodeName = (name: string): unknown =>
    program.getStatements(name) ? getOrCreate(ids, name, () => -ids.size - 1) : (program.foreign.get(name) ?? name);
  return statements
    .filter((statement) => isMissing(statement) || getEffect(statement).reads.size > 0)
    .map((statement) => canonicalizeNode(statement, encodeName));
}

/** Encodes `inputs` independently of their order and of the location of `projectDirectory`. */
function encodeInputs(inputs: readonly Input[], projectDirectory: string): unknown[] {
  const paths = deduplicate(inputs.flatMap((input) => (input.kind === "file" ? input.path : [])));
  const encodePath = (path: string): unknown => {
    const directory = [projectDirectory, realpathSync(projectDirectory)].find((candidate) =>
      (path + sep).startsWith(candidate + sep),
    );
    if (directory) return relative(directory, path).replaceAll(sep, "/");
    return [basename(path), paths.filter((other) => basename(other) === basename(path)).indexOf(path)];
  };
  const encoded = inputs.map((input) =>
    input.kind === "env" ? [input.name, input.state ?? null] : [encodePath(input.path), input.access, input.state],
  );
  return deduplicate(encoded.map((entry) => JSON.stringify(entry))).sort();
}

/** Returns a function that lists the dependencies of one function of `program`. The list is empty for most. */
export function createDependencyCollector(dir: string, program: Program, trace: LoadTrace) {
  const packageIndex = new PackageIndex(dir);
  let analysis: { variables: Variables; effects: ReadonlyMap<AnyNode, Effect> } | undefined;

  return (hashedCode: HashedCode): unknown[] => {
    const variables = analysis?.variables ?? new Variables(program, hashedCode.topLevel);
    analysis ??= { variables, effects: analyzeEffects(variables) };
    const { effects } = analysis;
    const { statements, specifiers, words } = computeCoverage(hashedCode, variables, effects, packageIndex);
    const callInputs = findCallInputs({
      variables,
      words,
      closures: hashedCode.closures,
      coveredStatements: statements,
      getWriters: (state) => [...statements].filter((statement) => effects.get(statement)?.writes.has(state)),
      loadOffsets: trace.reads.flatMap(({ frames }) => frames[0]?.offset ?? []),
    });

    const allSpecifiers = [...specifiers, ...callInputs.packages];
    const packages = packageIndex.listClosure(allSpecifiers);
    checkPackages(dir, allSpecifiers, packageIndex);
    const packageDigests = packages.map(({ digest }) => digest);

    const packageEnvNames = new Set(packages.flatMap(({ envNames }) => envNames).filter(isApplicationVariable));
    const listEnvNames = (): string[] =>
      Object.keys(process.env)
        .filter((name) => packageEnvNames.has(name) || callInputs.envFilters.some((matches) => matches(name)))
        .sort();
    const envNames = listEnvNames();
    const requiredFiles = callInputs.requiredFiles.map((path) => readFileInput(path, "content"));
    for (const { input } of requiredFiles) if (input.kind === "file") checkModuleState(input.path, input.state);
    const callReads = [
      ...envNames.map(readEnvInput),
      ...callInputs.files.map(({ path, access, recursive }) =>
        readFileInput(path, access, recursive && access === "listing"),
      ),
      ...requiredFiles,
    ];
    const loadReads = selectLoadReads(trace.reads, program, statements, packages);
    const inputs = [...loadReads, ...callReads].map(({ input }) => input);

    // What a package read when it was imported cannot be read again. That includes the file of `dotenv/config`.
    const usesImportedEnv = inputs.some(
      (input) => input.kind === "env" && packageLoads.writtenVariables.has(input.name),
    );
    const importReads = packageLoads.reads.filter((read) =>
      read.input.kind === "file"
        ? loadReads.includes(read) ||
          (usesImportedEnv &&
            basename(read.input.path).startsWith(".env") &&
            read.input.path.startsWith(realpathSync(dir) + sep))
        : loadReads.includes(read) && !packageLoads.writtenVariables.has(read.input.name),
    );
    const stale = importReads.find(({ isCurrent }) => !isCurrent())?.input;
    if (stale) throwStaleModuleError(stale.kind === "file" ? stale.path : `the environment variable ${stale.name}`);

    // The function may cache what it reads, so a change needs a new evaluation as well as a new hash.
    trace.addCheck(
      () =>
        [...callReads, ...importReads].every(({ isCurrent }) => isCurrent()) &&
        hashJson(listEnvNames()) === hashJson(envNames) &&
        new PackageIndex(dir)
          .listClosure(allSpecifiers)
          .map(({ digest }) => digest)
          .join() === packageDigests.join(),
    );
    const usesLocalTime = hasLocalTimeWord(words) || packages.some((dependency) => dependency.usesLocalTime);
    return [
      ...encodeStatements(hashedCode, statements, variables, effects),
      ...packageDigests,
      ...encodeInputs(inputs, dir),
      ...(usesLocalTime ? encodeMachineZone() : []),
    ];
  };
}
