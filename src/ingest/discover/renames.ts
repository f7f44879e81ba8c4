// Detects renamed and rotated files by tracking the previous contents of changed files.

import type { LandingFile } from "../../connectors/files/list.ts";
import { parsePathPattern } from "../../connectors/files/path-pattern.ts";
import { type DeliveryEntry, getIdentityHash } from "../../lake/ledger.ts";
import { groupBy } from "../../util/collections.ts";
import { createLazy, mapConcurrently } from "../../util/concurrency.ts";
import { hasCompressionExtension, parsePartName } from "../file-names.ts";
import { createPathClassifier } from "../part-sets.ts";
import { type ContentServices, hashContents } from "./file-contents.ts";

interface FileVersion extends Pick<DeliveryEntry, "path" | "hash" | "equivalentHash"> {
  /** For a new path: its modification time. */
  readonly modified?: number;
}

type LatestDeliveries = ReadonlyMap<string, DeliveryEntry>;

/** Returns a function that takes, from the deliveries that are `deleted`, those of which a file is the new name. */
function createDeletionMatcher(glob: string, deleted: readonly DeliveryEntry[]) {
  const [{ match }, { getScope }] = [parsePathPattern(glob), createPathClassifier(glob)];
  const getDatedKey = (file: FileVersion): string => `${getIdentityHash(file)} ${match(file.path)?.ds}`;
  const getScopedKey = (file: FileVersion): string => `${getIdentityHash(file)} ${getScope(file.path)}`;
  const getPartKey = (file: FileVersion, partId = parsePartName(file.path)?.partId ?? ""): string =>
    `${getScopedKey(file)} ${partId}`;
  const [byDate, byScope] = [groupBy(deleted, getDatedKey), groupBy(deleted, getScopedKey)];
  const byPart = groupBy(deleted, (entry) => getPartKey(entry));
  // Each path is taken only once, which keeps the ledger's size linear when many files are identical.
  const takenPaths = new Set<string>();
  const takePaths = (entries: readonly DeliveryEntry[] = []): string[] =>
    entries.flatMap(({ path }) => (!takenPaths.has(path) && takenPaths.add(path) ? [path] : []));
  return (file: FileVersion): string[] => {
    // Another part with equal bytes is other data.
    const groups = parsePartName(file.path)
      ? [byPart.get(getPartKey(file)), byPart.get(getPartKey(file, ""))]
      : [byScope.get(getScopedKey(file))];
    const paths = groups.flatMap((group) => takePaths(group?.splice(0)));
    // So is a file in another scope, unless it already existed when the deleted one was delivered: then it was moved.
    const others = byDate.get(getDatedKey(file)) ?? [];
    const wasMoved = paths.length === 0 && (file.modified ?? Infinity) <= Date.parse(others.at(-1)?.at ?? "");
    return wasMoved ? takePaths(others.splice(-1)) : paths;
  };
}

/** Returns a function that finds the deleted paths which had a file's contents. Only a listed glob shows deletions. */
export function createRenameDetector(
  listings: ReadonlyMap<string, readonly LandingFile[]>,
  latest: LatestDeliveries,
  isOverwritten: (path: string) => boolean = () => false,
) {
  const getGlobIndexes = createLazy(() =>
    [...listings].map(([glob, files]) => {
      const { match } = parsePathPattern(glob);
      const listedPaths = new Set(files.map(({ path }) => path));
      const deleted = [...latest.values()].filter(
        ({ path }) => !listedPaths.has(path) && match(path) && !isOverwritten(path),
      );
      return { listedPaths, takeMatches: deleted.length > 0 ? createDeletionMatcher(glob, deleted) : () => [] };
    }),
  );
  return (previous: FileVersion): string[] =>
    getGlobIndexes().flatMap(({ listedPaths, takeMatches }) =>
      listedPaths.has(previous.path) ? takeMatches(previous) : [],
    );
}

/** Returns the paths that were renamed away. If one reappears it is a new delivery, even with the same hash. */
export function findRenamedPaths(deliveries: readonly DeliveryEntry[]): Set<string> {
  const renamedPaths = new Set<string>();
  for (const { path, previousPaths = [] } of deliveries) {
    renamedPaths.delete(path);
    for (const previousPath of previousPaths) renamedPaths.add(previousPath);
  }
  return renamedPaths;
}

/** Returns the latest delivery of each path that a listed glob matches but no longer lists, unless it was renamed. */
export function listDeletedFiles(
  listings: ReadonlyMap<string, readonly LandingFile[]>,
  latest: LatestDeliveries,
  renamedPaths: ReadonlySet<string>,
): DeliveryEntry[] {
  const listedPaths = new Set([...listings.values()].flat().map(({ path }) => path));
  const patterns = [...listings.keys()].map(parsePathPattern);
  return [...latest.values()].filter(
    ({ path }) => !listedPaths.has(path) && !renamedPaths.has(path) && patterns.some(({ match }) => match(path)),
  );
}

/** Limits the search when many paths differ only in their extension. */
const MAX_CANDIDATES = 4;

/**
 * Sets `grewFrom` on each delivery, such as `app.log.1` or `app-0102.log`, that extends an `app.log` which has changed,
 * or which is among `deleted` because it has not been created again yet.
 */
export function markRotations(
  services: ContentServices,
  added: readonly DeliveryEntry[],
  latest: LatestDeliveries,
  deleted: readonly DeliveryEntry[],
): Promise<DeliveryEntry[]> {
  const hashes = new Set(added.map(getIdentityHash));
  const replaced = added
    .flatMap(({ path }) => latest.get(path) ?? [])
    .concat(deleted)
    .filter((entry) => entry.bytes && !hashes.has(getIdentityHash(entry)) && !hasCompressionExtension(entry.path));
  const byStem = groupBy(replaced, ({ path }) => path.replace(/\.[^./]*$/, ""));
  return mapConcurrently(added, 4, async (delivery) => {
    const { path, bytes } = delivery;
    const stems = [...path.matchAll(/[._-]/g)].map(({ index }) => path.slice(0, index));
    for (const prefix of stems.flatMap((stem) => byStem.get(stem)?.slice(0, MAX_CANDIDATES) ?? [])) {
      const isCandidate = prefix.path !== path && (prefix.bytes < bytes || hasCompressionExtension(path));
      if (isCandidate && (await hashContents(services, delivery, prefix.bytes)) === prefix.hash)
        return { ...delivery, grewFrom: getIdentityHash(prefix) };
    }
    return delivery;
  });
}
