// Finds the delivered parts that are gone from landing, and tells an overwrite from expiry. Pure.

import type { LandingFile, LandingListing } from "../../connectors/files/list.ts";
import { parsePathPattern } from "../../connectors/files/path-pattern.ts";
import type { DeliveryEntry, Disappearance, LedgerEntry } from "../../lake/ledger.ts";
import { compareAscending, groupBy } from "../../util/collections.ts";
import { getDirectory, parsePartName } from "../file-names.ts";
import { createPathClassifier } from "../part-sets.ts";

export interface DisappearanceInputs {
  readonly glob: string;
  readonly listing: LandingListing;
  /** True if a static entity reads the glob, so that each of its directories is one part set. */
  readonly isSingleDump: boolean;
  /** True if an input with this glob has `onChange: "replace"`. Only then does it matter that a file expired earlier. */
  readonly tracksExpiry: boolean;
  /** The last delivery of each path before this run, except the paths that were renamed. */
  readonly latest: ReadonlyMap<string, DeliveryEntry>;
  /** The deliveries of this run, by path. */
  readonly added: ReadonlyMap<string, DeliveryEntry>;
  /** What the ledger records for each path since its last delivery. */
  readonly recorded: ReadonlyMap<string, readonly Disappearance[]>;
  /** The listed files that could not be hashed in this run. */
  readonly unreadPaths: ReadonlySet<string>;
  readonly timestamp: string;
}

/** How long after a job's `_SUCCESS` the removal of older parts is taken to be the end of its overwrite. */
const CLEANUP_WINDOW_MS = 24 * 3_600_000;

export function indexDisappearances(ledger: readonly LedgerEntry[]): Map<string, Disappearance[]> {
  const entriesByPath = new Map<string, Disappearance[]>();
  for (const entry of ledger) {
    if (entry.kind === "delivery") entriesByPath.delete(entry.path);
    if (entry.kind === "disappearance")
      entriesByPath.set(entry.path, [...(entriesByPath.get(entry.path) ?? []), entry]);
  }
  return entriesByPath;
}

const getJobId = ({ path }: { readonly path: string }): string | undefined => parsePartName(path)?.jobId;

/** Returns true if `file` was written in place of a vanished part, rather than left, renamed or compressed. */
function isNewOutput(file: LandingFile, vanished: DeliveryEntry, { latest, added }: DisappearanceInputs): boolean {
  const [last, entry] = [latest.get(file.path), added.get(file.path)];
  if (!last) {
    if (!entry || entry.equivalentHash) return false;
    return entry.previousPaths?.every((path) => getJobId({ path }) !== getJobId(file)) ?? true;
  }
  // Main may have delivered the successor of a part that only this branch has seen.
  if (vanished.branch && !last.branch && last.at > vanished.at) return true;
  if (!parsePartName(file.path)) return false;
  return (entry !== undefined && entry.hash !== last.hash) || isRewritten(file, last);
}

const isRewritten = ({ stored }: LandingFile, last: DeliveryEntry): boolean =>
  stored.stamp !== last.stamp && stored.modified > Date.parse(last.at);

/** What has happened to the vanished parts of one set. */
interface SetChange {
  readonly successor: string;
  /** Returns true if another job's output has taken the place of `part`. */
  readonly isOverwritten: (part: DeliveryEntry) => boolean;
  /** False if the successor is only evidence of an overwrite, and is not new. */
  readonly isNew: boolean;
}

function findSetChange(
  newestVanished: DeliveryEntry,
  vanished: readonly DeliveryEntry[],
  files: readonly LandingFile[],
  inputs: DisappearanceInputs,
): SetChange | undefined {
  const { latest, added, listing, timestamp } = inputs;
  const newFiles = files.filter((file) => isNewOutput(file, newestVanished, inputs));
  const successor = (newFiles[0] ?? files[0])?.path;
  if (successor === undefined) return undefined;
  const deliveryTimes = [newestVanished, ...files.flatMap(({ path }) => latest.get(path) ?? [])].map(({ at }) => at);
  const markerTime = listing.markerTimes.get(getDirectory(successor)) ?? -Infinity;
  const hasNewMarker = deliveryTimes.every((at) => markerTime > Date.parse(at));
  const newFileSet = new Set(newFiles);
  const newJobIds = new Set(newFiles.map(getJobId));
  if (newFiles.length === 0) {
    // A copy may add the new parts first, and delete the old ones together with writing the marker.
    const vanishedJobIds = new Set(vanished.map(getJobId));
    const isOtherJob = (file: LandingFile): boolean =>
      getJobId(file) !== undefined &&
      !vanishedJobIds.has(getJobId(file)) &&
      (latest.get(file.path)?.at ?? "") > newestVanished.at;
    const isCleanup = hasNewMarker && Date.parse(timestamp) - markerTime < CLEANUP_WINDOW_MS && files.every(isOtherJob);
    return isCleanup ? { successor, isOverwritten: () => true, isNew: false } : undefined;
  }
  // An overwrite leaves no earlier file. A run in the middle of it may have delivered some parts of the new job.
  const hasSurvivor = files.some((file) => !newFileSet.has(file) && !(getJobId(file) && newJobIds.has(getJobId(file))));
  const hasChangedPart = newFiles.some(({ path }) => latest.has(path) && added.has(path) && parsePartName(path));
  const isOverwritten = (part: DeliveryEntry): boolean => {
    const jobId = getJobId(part);
    if (hasSurvivor || (jobId !== undefined && newJobIds.has(jobId))) return false;
    return hasNewMarker || hasChangedPart || (jobId !== undefined && !newJobIds.has(undefined));
  };
  return { successor, isOverwritten, isNew: true };
}

/** Returns the entries to record for the delivered paths that match the glob and are not listed. */
export function findDisappearances(inputs: DisappearanceInputs): Disappearance[] {
  const { glob, listing, isSingleDump, tracksExpiry, latest, recorded, unreadPaths, timestamp } = inputs;
  const { base, match } = parsePathPattern(glob);
  const { isDated, getPartSetKey } = createPathClassifier(glob, isSingleDump);
  const listedPaths = new Set(listing.files.map(({ path }) => path));
  const filesByDirectory = groupBy(listing.files, ({ path }) => getDirectory(path));
  const listRecords = (path: string): readonly Disappearance[] =>
    (recorded.get(path) ?? []).filter(({ successor }) => successor === undefined || match(successor));
  const vanished = [...latest.values()].filter(
    ({ path, snapshotDate }) =>
      !listedPaths.has(path) &&
      !snapshotDate &&
      path.startsWith(base) &&
      (tracksExpiry || filesByDirectory.has(getDirectory(path))) &&
      match(path) &&
      !listRecords(path).some(({ isOverwrite }) => isOverwrite),
  );
  const vanishedDirectories = new Set(vanished.map(({ path }) => getDirectory(path)));
  const filesBySet = groupBy(
    [...vanishedDirectories].flatMap((directory) => filesByDirectory.get(directory) ?? []),
    ({ path }) => getPartSetKey(path),
  );
  return [...groupBy(vanished, ({ path }) => getPartSetKey(path))].flatMap(([setKey, parts]) => {
    const files = (filesBySet.get(setKey) ?? []).toSorted((a, b) => compareAscending(a.path, b.path));
    if (setKey === undefined || files.some(({ path }) => unreadPaths.has(path))) return [];
    const newestPart = parts.reduce((newest, part) => (part.at > newest.at ? part : newest));
    const change = findSetChange(newestPart, parts, files, inputs);
    return parts.flatMap((part): Disappearance[] => {
      const entry = { kind: "disappearance", path: part.path, at: timestamp } as const;
      if (change?.isOverwritten(part)) return [{ ...entry, successor: change.successor, isOverwrite: true }];
      // In a directory without a date, old files expire as new ones arrive.
      if (listRecords(part.path).length > 0 || !(isDated(part.path) || isSingleDump)) return [];
      if (change?.isNew) return [{ ...entry, successor: change.successor }];
      return tracksExpiry && !isSingleDump ? [entry] : [];
    });
  });
}
