// A graph is JSON, so it refers to a `map` function only by its hash.

import type { Declaration, LoadedProject } from "../../definition/loader/load.ts";
import type { MapFunction } from "../../definition/models.ts";
import { createLazy } from "../../util/concurrency.ts";
import { assertDefined, hasErrorKind, type Problem } from "../../util/errors.ts";
import { computeHash, hashJson } from "../../util/hash.ts";

/** Each hash is computed before the function's first call, which may change the variables that it closes over. */
const hashes = new WeakMap<object, string>();

/** A `map` stage, which may not be validated yet. */
interface MapStage {
  readonly fn: MapFunction;
  readonly reads?: unknown;
  readonly columns?: unknown;
  readonly version?: unknown;
}

const stageHashes = new WeakMap<MapStage, string>();

function listMapStages(definition: unknown): MapStage[] {
  const { kind, fn, stages } = Object(definition);
  if (kind === "map" && typeof fn === "function") return [definition as MapStage];
  return Array.isArray(stages) ? stages.flat(Infinity).flatMap(listMapStages) : [];
}

const getSignature = ({ reads, columns }: MapStage): string =>
  JSON.stringify([[reads].flat().sort(), Object.keys(Object(columns)).sort()]);

/**
 * Returns the hash of each `map` of `model`. It is empty for a function that `hashFunctions` reported as an error.
 *
 * Results are shared by hash, so a `version` is qualified by an identity that no other stage has: the model's name and
 * the stage's index among the model's maps with the same signature. Their count is included so that a stage never takes
 * over the index, and with it the results, of one that was inserted or removed before it.
 */
function listStageHashes(model: Declaration): { stage: MapStage; hash: string }[] {
  const stages = listMapStages(model);
  const signatures = stages.map(getSignature);
  return stages.map((stage, index) => {
    if (stage.version === undefined) return { stage, hash: hashes.get(stage.fn) ?? "" };
    const signature = getSignature(stage);
    const peers = [...signatures.keys()].filter((other) => signatures[other] === signature);
    return { stage, hash: hashJson([stage.version, model.name, signature, peers.indexOf(index), peers.length]) };
  });
}

const VERSION_HINT = 'To decide yourself when its results are outdated, give the map a version, as in version: "1".';

/** Returns a function that loads the parser on its first call. */
export const createFunctionHasherLoader = (dir: string, { code = "", trace }: LoadedProject) =>
  createLazy(async () =>
    (await import("./hash.ts")).createFunctionHasher(dir, code, assertDefined(trace, "load trace")),
  );

/** Hashes the functions without a `version`, and returns a problem per failure. Only those load the parser. */
export async function hashFunctions(dir: string, project: LoadedProject): Promise<Problem[]> {
  const getHasher = createFunctionHasherLoader(dir, project);
  const problems: Problem[] = [];
  for (const { file, value } of project.tables) {
    for (const { fn, version } of listMapStages(value)) {
      try {
        if (version === undefined && !hashes.has(fn)) hashes.set(fn, await (await getHasher())(fn));
      } catch (error) {
        if (!hasErrorKind(error, "usage")) throw error;
        problems.push({ file, table: String(value.name), message: `map: ${error.message} ${VERSION_HINT}` });
      }
    }
  }
  return problems;
}

/** Hashes `value` with its functions. JSON would omit a function, and with it a misspelled option that holds one. */
export const hashWithFunctions = (value: unknown): string =>
  computeHash(JSON.stringify(value, (_, item) => (typeof item === "function" ? `function ${hashes.get(item)}` : item)));

/** Must precede `getStageHash` for the stages of `model`, which validation has copied for each position. */
export function assignStageHashes(model: Declaration): void {
  for (const { stage, hash } of listStageHashes(model)) stageHashes.set(stage, hash);
}

export const getStageHash = (stage: MapStage): string => assertDefined(stageHashes.get(stage), "hash of a map stage");

export const findStageByHash = (declaration: Declaration, hash: string): MapStage =>
  assertDefined(
    listStageHashes(declaration).find((entry) => entry.hash === hash),
    "map stage with the given hash",
  ).stage;
