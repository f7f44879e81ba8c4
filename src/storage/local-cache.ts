// The project's `.fde/` directory, which contains only data that can be regenerated.
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { computeHash, createNonce } from "../util/hash.ts";

/** The files that `writeCacheFile` accepts. Each is derived from code or metadata, and contains no row of any table. */
export const LOCAL_CACHE_FILES = [
  "additive-edits.json",
  "bundle.json",
  "first-periods.json",
  "fresh-months.json",
  "graphs.json",
  "no-late-data.json",
  "objects.json",
  "packages.json",
  "stamps.json",
  "tests.json",
  "workflows.json",
] as const;

type LocalCacheFile = (typeof LOCAL_CACHE_FILES)[number];

/** The project's bundled code, which the loader deletes as soon as it has imported it. */
type TempModuleFile = `${string}.mjs`;

export const getCacheDirectory = (projectDirectory: string): string => join(projectDirectory, ".fde");

export function writeCacheFile(projectDirectory: string, name: LocalCacheFile | TempModuleFile, text: string): string {
  const directory = getCacheDirectory(projectDirectory);
  if (!existsSync(join(directory, ".gitignore"))) {
    mkdirSync(directory, { recursive: true });
    writeFileSync(join(directory, ".gitignore"), "*\n");
  }
  const tempPath = join(directory, createNonce());
  writeFileSync(tempPath, text);
  renameSync(tempPath, join(directory, name));
  return join(directory, name);
}

/** Reads JSON that `writeCacheFile` wrote. Returns undefined if the file is absent or corrupt. */
export function readCacheFile<T>(projectDirectory: string, name: LocalCacheFile): T | undefined {
  try {
    return JSON.parse(readFileSync(join(getCacheDirectory(projectDirectory), name), "utf8"));
  } catch {
    return undefined;
  }
}

/** Hashes one build of a module. A bundle's import paths contain content hashes, so this covers its imports too. */
export const computeBuildHash = (moduleUrl: string): string => computeHash(readFileSync(new URL(moduleUrl)));
