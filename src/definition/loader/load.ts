import { existsSync, readdirSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { writeCacheFile } from "../../storage/local-cache.ts";
import { TempFiles } from "../../storage/temp-directory.ts";
import { deduplicateBy } from "../../util/collections.ts";
import { createLazy } from "../../util/concurrency.ts";
import {
  assertDefined,
  DefinitionError,
  getErrorMessage,
  hasCode,
  type Problem,
  throwUsageError,
} from "../../util/errors.ts";
import { computeHash, createNonce } from "../../util/hash.ts";
import * as builders from "../builders.ts";
import { registerProjectInputs } from "../secrets/redact.ts";
import { listProjectInputs } from "../secrets/values.ts";
import { API_SYMBOL, bundleProject, isTestFile } from "./bundle.ts";
import { recordImportTimes } from "./import-times.ts";
import { LoadTrace } from "./load-trace.ts";

export const CONFIG_FILE = "fde.config.ts";

export interface Declaration {
  readonly kind: string;
  readonly name?: unknown;
}

/** The contents of a project's files, before validation. */
export interface LoadedProject {
  readonly config: unknown;
  readonly tables: readonly { readonly file: string; readonly value: Declaration }[];
  readonly sqlFiles: readonly { readonly file: string; readonly text: string }[];
  readonly problems: readonly Problem[];
  /** The bundle that contains the project's functions. */
  readonly code?: string | undefined;
  /** What the bundle read while it loaded. */
  readonly trace?: LoadTrace | undefined;
}

type Loader = () => Promise<Record<string, unknown>>;

const isDeclaration = (value: unknown): value is Declaration =>
  typeof value === "object" && value !== null && "kind" in value;

function listSchemaFiles(dir: string): string[] {
  if (!existsSync(join(dir, "schemas"))) return [];
  return readdirSync(join(dir, "schemas"), { recursive: true, encoding: "utf8" })
    .map((path) => `schemas/${path.replaceAll("\\", "/")}`)
    .filter((path) => !/\/(\.|node_modules\/)|\.(d|spec)\.ts$/.test(path))
    .sort();
}

interface Evaluation {
  readonly trace: LoadTrace;
  /** Runs the entry files in order, once. */
  readonly runModules: () => Promise<PromiseSettledResult<Record<string, unknown>>[]>;
}

async function runInOrder(loaders: readonly Loader[]): ReturnType<Evaluation["runModules"]> {
  const results = [];
  for (const load of loaders) results.push(...(await Promise.allSettled([load()])));
  return results;
}

async function evaluateBundle(dir: string, code: string): Promise<Evaluation> {
  Object.assign(globalThis, { [API_SYMBOL]: builders });
  // The file is inside the project so that its packages resolve, and has a unique name so that Node evaluates it again.
  // Node cannot import anything, including packages, from a POSIX directory with a backslash in its path.
  const hasBackslash = pathToFileURL(realpathSync(dir)).href.includes("%5C");
  const tempFiles = hasBackslash ? TempFiles.createInSystemDirectory("fde-") : undefined;
  const fileName = `${createNonce()}.mjs` as const;
  const path = writeCacheFile(tempFiles?.directory ?? dir, fileName, code);
  const trace = new LoadTrace(fileName);
  try {
    const loaders: Loader[] = (await trace.record(() => import(pathToFileURL(path).href))).default;
    recordImportTimes(dir, code);
    return { trace, runModules: createLazy(() => trace.record(() => runInOrder(loaders))) };
  } finally {
    if (tempFiles) tempFiles.removeAll();
    else rmSync(path);
  }
}

/**
 * Node never frees a module, so a long-lived process evaluates its project again only when the code has changed, or an
 * environment variable or a file that the code read.
 */
export type ModuleCache = Map<string, Evaluation>;

/** All are discarded together, because one evaluation may have read a variable that another set. */
function discardIfStale(moduleCache: ModuleCache): void {
  const traces = [...moduleCache.values()].map(({ trace }) => trace);
  if (traces.every((trace) => trace.isCurrent())) return;
  for (const trace of traces.reverse()) trace.restoreEnvironment();
  moduleCache.clear();
}

async function getEvaluation(dir: string, modules: readonly string[], moduleCache: ModuleCache) {
  const { code } = await bundleProject(dir, modules);
  const evaluation = moduleCache.get(computeHash(code)) ?? (await evaluateBundle(dir, code));
  moduleCache.set(computeHash(code), evaluation);
  return { code, files: modules, ...evaluation };
}

function toProblems(file: string, error: unknown): readonly Problem[] {
  if (error instanceof DefinitionError) return error.problems;
  const hint = hasCode(error, "ERR_MODULE_NOT_FOUND") ? ". Install it in the project, with npm install." : "";
  return [{ file, message: getErrorMessage(error).replace(/ imported from .*/s, "") + hint }];
}

/** One invalid file or import fails the whole bundle, so this adds such files to `problems` and loads the others. */
async function evaluateValidModules(
  dir: string,
  modules: readonly string[],
  moduleCache: ModuleCache,
  problems: Problem[],
) {
  const validFiles: string[] = [];
  for (const file of modules) {
    await getEvaluation(dir, [file], moduleCache).then(
      () => validFiles.push(file),
      (error) => problems.push(...toProblems(file, error)),
    );
  }
  return getEvaluation(dir, validFiles, moduleCache);
}

/** Returns the exports of each of `modules`. A file that fails to load is omitted, and reported in `problems`. */
async function loadModules(dir: string, modules: readonly string[], moduleCache: ModuleCache) {
  const problems: Problem[] = [];
  discardIfStale(moduleCache);
  const { code, files, trace, runModules } = await getEvaluation(dir, modules, moduleCache).catch(() =>
    evaluateValidModules(dir, modules, moduleCache, problems),
  );
  const exported = new Map<string, Record<string, unknown>>();
  for (const [index, result] of (await runModules()).entries()) {
    const file = assertDefined(files[index], "module file");
    if (result.status === "fulfilled") exported.set(file, result.value);
    else problems.push(...toProblems(file, result.reason));
  }
  registerProjectInputs(listProjectInputs(code, trace));
  const listDeclarations = (kindPattern: RegExp): LoadedProject["tables"] => {
    const fileByDeclaration = new Map<Declaration, string>();
    for (const [file, values] of exported) {
      for (const value of Object.values(values).flat(Infinity).filter(isDeclaration)) {
        if (kindPattern.test(String(value.kind)) && !fileByDeclaration.has(value)) fileByDeclaration.set(value, file);
      }
    }
    return [...fileByDeclaration].map(([value, file]) => ({ file, value }));
  };
  // Several files may import the same invalid file.
  return { code, trace, exported, listDeclarations, problems: deduplicateBy(problems) };
}

export async function loadProject(
  dir: string,
  moduleCache: ModuleCache,
  scope: "all" | "config" = "all",
): Promise<LoadedProject> {
  if (!existsSync(join(dir, CONFIG_FILE))) {
    throwUsageError(
      `There is no ${CONFIG_FILE} in ${dir}. Pass the project directory with -C, or create a project with "fde init".`,
    );
  }
  const files = scope === "all" ? listSchemaFiles(dir).filter((file) => !isTestFile(file)) : [];
  const modules = [CONFIG_FILE, ...files.filter((file) => file.endsWith(".ts"))];
  const { code, trace, exported, listDeclarations, problems } = await loadModules(dir, modules, moduleCache);
  const readSqlFile = (file: string) => ({ file, text: new TextDecoder().decode(readFileSync(join(dir, file))) });
  return {
    // Null if the file failed to load, in which case `problems` has the error.
    config: exported.has(CONFIG_FILE) ? exported.get(CONFIG_FILE)?.default : null,
    tables: listDeclarations(/^(event|entity|model)$/),
    sqlFiles: files.filter((file) => file.endsWith(".sql")).map(readSqlFile),
    problems,
    code,
    trace,
  };
}

/** Returns the tests that a project's files export, without validating them. */
export async function loadTests(dir: string): Promise<LoadedProject["tables"]> {
  const files = listSchemaFiles(dir).filter(isTestFile);
  if (files.length === 0) return [];
  const { listDeclarations, problems } = await loadModules(dir, files, new Map());
  if (problems.length > 0) throw new DefinitionError(problems);
  return listDeclarations(/^test$/);
}
