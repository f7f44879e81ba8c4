import { existsSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { BuildFailure, Plugin } from "esbuild";
import { computeBuildHash, readCacheFile, writeCacheFile } from "../../storage/local-cache.ts";
import { DefinitionError } from "../../util/errors.ts";
import { suggestName } from "../../util/format.ts";
import { computeHash, hashJson } from "../../util/hash.ts";
import * as builders from "../builders.ts";
import { importMetaPlugin } from "./import-meta.ts";

export interface Bundle {
  /** An ES module whose default export has a loader for each entry file. */
  readonly code: string;
  /** The hash of every project file in it, and of the configuration that applies to those files, by path. */
  readonly hashes: Readonly<Record<string, string>>;
}

export const API_SYMBOL = Symbol.for("fde.api");

/** Defines `require`, which an ES module lacks, for the project's CommonJS files. */
const REQUIRE_BANNER = `import { createRequire as __fdeRequire } from "node:module"; var require = __fdeRequire(import.meta.url);`;

export const isTestFile = (path: string): boolean => path.endsWith(".test.ts");

const hashFileIfPresent = (path: string): string => (existsSync(path) ? computeHash(readFileSync(path)) : "");

/** The files, present or not, from which esbuild takes import aliases and compiler options for the file at `path`. */
function listConfigPaths(path: string): string[] {
  const parent = dirname(path);
  if (parent === path) return [];
  return [join(parent, "tsconfig.json"), join(parent, "package.json"), ...listConfigPaths(parent)];
}

/** Resolves `import "fde"` to the running copy of fde, whichever version the project has installed. */
const runningCopyPlugin: Plugin = {
  name: "fde",
  setup(build) {
    // One statement per builder, so that the hash of a function that uses one does not depend on the other builders.
    const contents = Object.keys(builders)
      .map((name) => `export const ${name} = globalThis[Symbol.for("${API_SYMBOL.description}")].${name};`)
      .join("\n");
    build.onResolve({ filter: /^fde$/ }, () => ({ path: "fde", namespace: "running" }));
    build.onLoad({ filter: /./, namespace: "running" }, () => ({ contents }));
  },
};

async function buildBundle(dir: string, entries: readonly string[]): Promise<Bundle> {
  const esbuild = await import("esbuild");
  const loaders = entries.map((file) => `() => import(${JSON.stringify(`./${file}`)})`);
  const hashes: Record<string, string> = {};
  // Files are hashed before esbuild reads them, so that the next build detects an edit made during this one.
  const hashFilesPlugin: Plugin = {
    name: "hashes",
    setup: ({ onLoad }) =>
      onLoad({ filter: /./, namespace: "file" }, ({ path }) => {
        hashes[path] = hashFileIfPresent(path);
        for (const configPath of listConfigPaths(path)) hashes[configPath] ??= hashFileIfPresent(configPath);
        return undefined;
      }),
  };
  try {
    const { outputFiles } = await esbuild.build({
      stdin: { contents: `export default [${loaders}];`, resolveDir: dir },
      absWorkingDir: dir,
      bundle: true,
      write: false,
      format: "esm",
      platform: "node",
      target: "node20",
      packages: "external",
      banner: { js: REQUIRE_BANNER },
      logLevel: "silent",
      plugins: [hashFilesPlugin, runningCopyPlugin, importMetaPlugin],
    });
    return { code: outputFiles.map(({ text }) => text).join(""), hashes };
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (!errors) throw error;
    throw new DefinitionError(
      errors.map(({ location, text }) => ({
        file: location ? `${location.file}:${location.line}:${location.column + 1}` : dir,
        message: text.replace(
          /^No matching export in "running:fde" for import "(.*)"/,
          (_, name) => `"fde" has no "${name}". ${suggestName(name, Object.keys(builders))}`,
        ),
      })),
    );
  }
}

/** Compiles the project's TypeScript into one module. Returns the cached bundle if none of its files has changed. */
export async function bundleProject(dir: string, entries: readonly string[]): Promise<Bundle> {
  const key = hashJson([computeBuildHash(import.meta.url), dir, entries]);
  const cacheFile = entries.some(isTestFile) ? "tests.json" : "bundle.json";
  const cached = readCacheFile<Bundle & { key: string }>(dir, cacheFile);
  const isCurrent = ([path, hash]: [string, string]): boolean => hashFileIfPresent(resolve(dir, path)) === hash;
  if (cached?.key === key && Object.entries(cached.hashes).every(isCurrent)) return cached;
  const bundle = await buildBundle(dir, entries);
  writeCacheFile(dir, cacheFile, JSON.stringify({ ...bundle, key }));
  return bundle;
}
