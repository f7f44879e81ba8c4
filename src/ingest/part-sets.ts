// Decides from their paths which files belong together, and which are different data. Pure.

import { parsePathPattern } from "../connectors/files/path-pattern.ts";
import { isPulled } from "../graph/source-inputs.ts";
import { getOrCreate } from "../util/collections.ts";
import {
  getDirectory,
  getExportDirectory,
  getFileName,
  getVersionTokens,
  isInDatedDirectory,
  listPartitionDirectories,
  listTenantDirectories,
  parsePartName,
} from "./file-names.ts";

export interface PathClassifier {
  readonly isDated: (path: string) => boolean;
  /** Returns what `path` says about its rows. Files with different scopes are different data, even with equal bytes. */
  readonly getScope: (path: string) => string;
  /** Lists the plain directories of `path` that tell its rows from equal ones that are present at the same time. */
  readonly listTenants: (path: string) => string[];
  /** Identifies the files that one job overwrites together. Undefined for a file that stands alone. */
  readonly getPartSetKey: (path: string) => string | undefined;
  /** Identifies the files that are one delivery of a snapshot event. `hasOrder` is true if the table sets `order`. */
  readonly getSnapshotKey: (path: string, hasOrder: boolean) => string;
}

/** Classifies the paths that match `glob`. If `isSingleDump`, as for a static entity, a directory is one part set. */
export function createPathClassifier(glob: string, isSingleDump = false): PathClassifier {
  const { base, match } = parsePathPattern(glob);
  const isFileInput = !isPulled({ glob });
  const datedFlags = new Map<string, boolean>();
  const isDated = (path: string): boolean =>
    isFileInput && getOrCreate(datedFlags, getDirectory(path), () => isInDatedDirectory(path, glob, base));
  const getScope = (path: string): string => JSON.stringify([match(path), listPartitionDirectories(path)]);
  return {
    isDated,
    getScope,
    listTenants: (path) => (isFileInput ? listTenantDirectories(path, base) : []),
    getPartSetKey(path) {
      const prefix = isDated(path) || isSingleDump ? "" : parsePartName(path)?.prefix;
      return prefix === undefined ? undefined : `${getDirectory(path)}${prefix} ${getScope(path)}`;
    },
    getSnapshotKey(path, hasOrder) {
      if (!isFileInput) return path;
      // The values that the glob captures divide one export, as `name=value` directories do.
      const captures = match(path)?.captures ?? [];
      const segments = getExportDirectory(path).split("/");
      const directory = segments.filter((segment) => !captures.includes(segment)).join("/");
      const name = captures.reduce<string>((rest, text = "") => rest.replace(text, ""), getFileName(path));
      const part = parsePartName(name);
      // A second job that appends to a dated directory adds to that delivery. Elsewhere each job is a delivery.
      if (part) return `${directory}/${isDated(path) ? getVersionTokens(part.prefix) : `${part.prefix} ${part.jobId}`}`;
      return isDated(path) && !hasOrder ? `${directory}/${getVersionTokens(name)}` : directory + name;
    },
  };
}

/** Numbers the parts of each directory from 0. Parts with equal bytes are different rows, unlike a copy of a file. */
export function createPartCounter(): (path: string) => number {
  const indexesByDirectory = new Map<string, Map<string, number>>();
  return (path) => {
    const part = parsePartName(path);
    if (!part) return 0;
    const indexes = getOrCreate(indexesByDirectory, getDirectory(path), () => new Map<string, number>());
    return getOrCreate(indexes, `${part.jobId} ${part.partId}`, () => indexes.size);
  };
}

/** Returns true if the paths are two parts in one directory, rather than one part in two compressions. */
export function areDistinctParts(path: string, otherPath: string): boolean {
  const countPart = createPartCounter();
  return countPart(path) !== countPart(otherPath);
}

/** Returns, for each of `files`, the index of the last file of its snapshot. A file without a key is a snapshot alone. */
export function listSnapshotIndexes(files: readonly { readonly snapshotKey?: string | undefined }[]): number[] {
  const indexesByKey = new Map(files.map(({ snapshotKey }, index) => [snapshotKey ?? index, index]));
  return files.map(({ snapshotKey }, index) => indexesByKey.get(snapshotKey ?? index) ?? index);
}

/** Returns true if two results of `listTenants` name different tenants. A subdirectory may hold copies, so it names none. */
export const areDistinctTenants = (names: readonly string[], otherNames: readonly string[]): boolean =>
  names.slice(0, otherNames.length).some((name, index) => name !== otherNames[index]);

/** Returns a function that gives each of `files` its tenant. A file in a parent directory has that of a file below it. */
export function createTenantResolver<File>(files: readonly File[], listTenants: (file: File) => readonly string[]) {
  const tenantsByPrefix = new Map<string, string>();
  for (const names of files.map(listTenants).sort((a, b) => a.length - b.length))
    for (let length = 0; length <= names.length; length++)
      tenantsByPrefix.set(names.slice(0, length).join("/"), names.join("/"));
  return (file: File): string | undefined => tenantsByPrefix.get(listTenants(file).join("/"));
}
