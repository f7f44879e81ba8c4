// Prevents a destination from writing files inside the lake, or files that the project's sources would match.

import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Graph } from "../../graph/types.ts";
import { isUrl } from "../../storage/registry.ts";
import { throwUsageError } from "../../util/errors.ts";
import { parsePathPattern } from "./path-pattern.ts";

const resolveRealPath = (path: string): string =>
  existsSync(path) || dirname(path) === path
    ? realpathSync(path)
    : join(resolveRealPath(dirname(path)), basename(path));

/** Returns the canonical path or URL of the directory `location`, with symbolic links resolved and a trailing `/`. */
export const resolveRealDirectory = (projectDirectory: string, location: string): string =>
  (isUrl(location) ? location : resolveRealPath(resolve(projectDirectory, location))).replace(/\/*$/, "/");

/** Returns a function that throws if fde must not write `file`, whose directory is from `resolveRealDirectory`. */
export function createFileGuard(projectDirectory: string, { tables }: Graph, lakeUrl: string): (file: string) => void {
  const lakeDirectory = resolveRealDirectory(projectDirectory, lakeUrl);
  const sources = tables.flatMap((table) =>
    (table.kind === "source" ? table.sourceInputs : []).map(({ glob }) => {
      const pattern = parsePathPattern(glob);
      return {
        ...pattern,
        glob,
        name: table.defined.name,
        directory: resolveRealDirectory(projectDirectory, pattern.base),
      };
    }),
  );
  return (file) => {
    if (file.startsWith(lakeDirectory))
      throwUsageError("its files would be inside the lake. Choose a path outside it.");
    const matchingSource = sources.find(
      ({ directory, base, match }) => file.startsWith(directory) && match(base + file.slice(directory.length)),
    );
    if (matchingSource)
      throwUsageError(
        `"${matchingSource.name}" would ingest its files, because they match ${matchingSource.glob}. Choose another path.`,
      );
  };
}
