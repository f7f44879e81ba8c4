// Creates ledger entries for new and changed landing files.

import type { SourceFileServices } from "../../connectors/files/list.ts";
import { fetchFile, type LandingFile } from "../../connectors/files/list.ts";
import type { DeliveryEntry, Disappearance } from "../../lake/ledger.ts";
import { readCacheFile, writeCacheFile } from "../../storage/local-cache.ts";
import { compareAscending, deduplicate, deduplicateBy, groupBy } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { getErrorCode, hasErrorKind } from "../../util/errors.ts";
import type { Services } from "../context.ts";
import type { FileError } from "../deliveries.ts";
import type { RawFileStore } from "./raw-store.ts";
import { findEquivalentHashes } from "./recompression.ts";
import { createRenameDetector, findRenamedPaths, listDeletedFiles, markRotations } from "./renames.ts";

export type FileDiscoveryServices = SourceFileServices &
  Services<"store" | "dir" | "writes" | "externalFiles" | "signal" | "onProgress">;

export interface FileDiscoveryOptions {
  /** By glob. */
  readonly listings: ReadonlyMap<string, readonly LandingFile[]>;
  /** The listed files that must not be delivered in this run. */
  readonly skippedPaths: ReadonlySet<string>;
  /** The disappearances of each path since its last delivery. */
  readonly disappearances: ReadonlyMap<string, readonly Disappearance[]>;
  /** The globs whose files get a raw copy in the lake. */
  readonly rawCopyGlobs: ReadonlySet<string>;
  /** The globs of the undated dumps to capture for `day`. */
  readonly captureGlobs: readonly string[];
  readonly day: string | undefined;
  readonly deliveries: readonly DeliveryEntry[];
  /** Returns true if the deliveries of `path` are retracted. */
  readonly isRetracted: (path: string) => boolean;
  readonly rawFiles: RawFileStore;
}

export interface FileDiscoveryResult {
  readonly added: readonly DeliveryEntry[];
  readonly disappearances?: readonly Disappearance[];
  readonly problems: readonly FileError[];
  /** Files that were being written, and are left for the next run. */
  readonly unstablePaths: readonly string[];
}

/** A file's hash, or the reason why it could not be hashed. */
type HashResult = { readonly hash: string } | "unstable" | { readonly problem: string };
type StampCache = Record<string, readonly [stamp: string, hash: string]>;

const FILES_PER_GROUP = 64;
const LARGE_FILE_BYTES = 1 << 20;

/** Hashes `files`, and stores a raw copy of those for which `hasRawCopy` is true. */
async function hashFiles(
  services: SourceFileServices & Services<"signal" | "onProgress">,
  rawFiles: RawFileStore,
  files: readonly LandingFile[],
  hasRawCopy: (path: string) => boolean,
) {
  const resultsByPath = new Map<string, HashResult>();
  const hashFile = async (file: LandingFile): Promise<HashResult> => {
    const needsCopy = hasRawCopy(file.path);
    const fetched = await fetchFile(services, file, { needsCopy });
    if (fetched && needsCopy) await rawFiles.addFile({ ...fetched, name: file.path });
    else if (fetched) await rawFiles.addTombstones({ ...fetched, name: file.path }).finally(fetched.discard);
    // Flushing waits on the disk or network and uses no CPU, so it overlaps with hashing the next files.
    if (file.stored.size > LARGE_FILE_BYTES) await rawFiles.flush();
    return fetched ?? "unstable";
  };
  const toErrorResult = (error: unknown): Promise<HashResult> | HashResult => {
    if (hasErrorKind(error, "data")) return { problem: error.message };
    return getErrorCode(error) === "PERMISSION_DENIED"
      ? { problem: "permission to read it is denied." }
      : Promise.reject(error);
  };
  const groups = [...groupBy(files.entries(), ([index]) => Math.floor(index / FILES_PER_GROUP)).values()];
  await mapConcurrently(groups, 2, async (group) => {
    services.signal?.throwIfAborted();
    await mapConcurrently(group, 4, async ([, file]) =>
      resultsByPath.set(file.path, await hashFile(file).catch(toErrorResult)),
    );
    await rawFiles.flush();
    services.onProgress?.({ step: "landing", done: resultsByPath.size, total: files.length });
  });
  return resultsByPath;
}

/** Determines each file's current hash. Reads only files that have a new stamp or still need a raw copy. */
async function resolveFileHashes(
  services: FileDiscoveryServices,
  options: FileDiscoveryOptions,
  files: readonly LandingFile[],
  latest: ReadonlyMap<string, DeliveryEntry>,
) {
  const { listings, rawCopyGlobs, rawFiles } = options;
  const rawCopyPaths = new Set([...rawCopyGlobs].flatMap((glob) => listings.get(glob) ?? []).map(({ path }) => path));
  const hasRawCopy = (path: string): boolean => services.writes && rawCopyPaths.has(path);
  // Cache the stamp of a file that was touched but not changed, because that does not justify a commit.
  const stamps = readCacheFile<StampCache>(services.dir, "stamps.json") ?? {};
  const isKnown = ({ path, stored: { stamp } }: LandingFile): boolean => {
    const last = latest.get(path);
    if (!last || (hasRawCopy(path) && !rawFiles.getKey(last.hash, path) && !options.isRetracted(path))) return false;
    return last.stamp === stamp || (stamps[path]?.[0] === stamp && stamps[path][1] === last.hash);
  };
  const unknownFiles = files.filter((file) => !options.skippedPaths.has(file.path) && !isKnown(file));
  const resultsByPath = await hashFiles(services, rawFiles, unknownFiles, hasRawCopy);
  const getHash = (path: string): string | undefined => {
    if (options.skippedPaths.has(path)) return undefined;
    const result = resultsByPath.get(path) ?? latest.get(path);
    return typeof result === "object" && "hash" in result ? result.hash : undefined;
  };
  const touchedFiles = unknownFiles.filter(({ path }) => latest.has(path) && getHash(path) === latest.get(path)?.hash);
  const newStamps = Object.fromEntries(touchedFiles.map(({ path, stored }) => [path, [stored.stamp, getHash(path)]]));
  if (touchedFiles.length > 0) writeCacheFile(services.dir, "stamps.json", JSON.stringify({ ...stamps, ...newStamps }));
  const unstablePaths = [...resultsByPath.keys()].filter((path) => resultsByPath.get(path) === "unstable");
  const problems = [...resultsByPath].flatMap(([path, result]) =>
    typeof result === "object" && "problem" in result ? [{ path, message: result.problem }] : [],
  );
  return { getHash, unstablePaths, problems };
}

/** Compares landing files with the ledger. */
export async function discoverFiles(
  services: FileDiscoveryServices,
  options: FileDiscoveryOptions,
): Promise<FileDiscoveryResult> {
  const { listings, rawFiles, day } = options;
  const latest = new Map(options.deliveries.map((entry) => [entry.path, entry]));
  const files = deduplicateBy([...listings.values()].flat(), ({ path }) => path);
  const { getHash, unstablePaths, problems } = await resolveFileHashes(services, options, files, latest);
  // A day is captured only once, so a dump of several files is captured completely or not at all.
  const dumps = options.captureGlobs.map((glob) => listings.get(glob) ?? []);
  const capturedPaths = new Set(
    dumps.filter((dump) => dump.every(({ path }) => getHash(path))).flatMap((dump) => dump.map(({ path }) => path)),
  );
  const isOverwritten = (path: string): boolean => options.disappearances.get(path)?.at(-1)?.isOverwrite === true;
  const findPreviousPaths = createRenameDetector(listings, latest, isOverwritten);
  const renamedPaths = findRenamedPaths(options.deliveries);
  // Use one timestamp for all entries, because the files of one rotation change together.
  const timestamp = new Date().toISOString();
  const newVersions = files.flatMap(({ path }) => {
    const hash = getHash(path);
    return hash === undefined || hash === latest.get(path)?.hash ? [] : [{ path, hash }];
  });
  const equivalentHashes = await findEquivalentHashes(services, options.deliveries, newVersions);
  const added = files.flatMap(({ path, stored: { stamp, size, modified } }): DeliveryEntry[] => {
    const [hash, last, snapshotDate] = [getHash(path), latest.get(path), capturedPaths.has(path) ? day : undefined];
    if (hash === undefined) return [];
    const raw = rawFiles.getKey(hash, path);
    if (!raw) services.externalFiles.setLocation(hash, { path, stamp });
    const isSame = hash === last?.hash && (!snapshotDate || snapshotDate === last.snapshotDate);
    const needsNewEntry = renamedPaths.has(path) || options.disappearances.has(path) || (raw && !last?.raw);
    if (isSame && (!needsNewEntry || options.isRetracted(path))) return [];
    const equivalentHash = equivalentHashes.get(hash);
    const formerPaths =
      !last || hash !== last.hash || renamedPaths.has(path)
        ? deduplicate(findPreviousPaths(last ?? { path, hash, equivalentHash, modified }))
        : [];
    const previousPaths = formerPaths.length > 0 ? formerPaths : undefined;
    const metadata = {
      stamp,
      at: timestamp,
      snapshotDate: isSame ? last.snapshotDate : snapshotDate,
      previousPaths,
      equivalentHash,
    } satisfies Partial<DeliveryEntry>;
    return [
      { kind: "delivery", path, hash, bytes: size, raw, tombstones: rawFiles.getTombstones(hash, path), ...metadata },
    ];
  });
  added.sort((a, b) => compareAscending(a.path, b.path));
  const deleted = added.length > 0 ? listDeletedFiles(listings, latest, renamedPaths) : [];
  return {
    added: await markRotations(services, added, latest, deleted),
    problems,
    unstablePaths,
  };
}
