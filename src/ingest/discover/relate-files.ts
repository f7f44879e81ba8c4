// Relates a run's new deliveries to the delivered files that are gone: as their new names, or as their replacements.

import type { LandingListing } from "../../connectors/files/list.ts";
import { parsePathPattern } from "../../connectors/files/path-pattern.ts";
import type { DeliveryEntry, Disappearance } from "../../lake/ledger.ts";
import { deduplicateBy, groupBy } from "../../util/collections.ts";
import { stripCompressionExtension } from "../file-names.ts";
import { findDisappearances } from "./disappearances.ts";
import { type EditedRename, findEditedRenames } from "./edited-renames.ts";
import type { SampleServices } from "./record-samples.ts";
import { findRenamedPaths } from "./renames.ts";
import type { ResolvedInput } from "./resolve-inputs.ts";

export interface RelationInputs {
  readonly fileInputs: readonly ResolvedInput[];
  /** By glob. */
  readonly listings: ReadonlyMap<string, LandingListing>;
  /** The ledger's deliveries before this run. */
  readonly deliveries: readonly DeliveryEntry[];
  readonly added: readonly DeliveryEntry[];
  /** What the ledger records for each path since its last delivery. */
  readonly recorded: ReadonlyMap<string, readonly Disappearance[]>;
  readonly isRetracted: (path: string) => boolean;
  /** The listed files that could not be hashed in this run. */
  readonly unreadPaths: ReadonlySet<string>;
}

const allowsOverlap = ({ table }: ResolvedInput): boolean =>
  table.mergeStrategy !== "dump" && (table.mergeStrategy !== "events" || table.key.length > 0);

/** Returns true if an ambiguous rename must be recorded as an overwrite, because the table would count both files. */
const needsChoice = ({ evidence }: EditedRename, { table }: ResolvedInput): boolean =>
  table.mergeStrategy === "events" || (table.mergeStrategy === "dump" && evidence === "name");

/** Returns the previous path of each new file that was renamed and also changed, and the ambiguous renames. */
async function findChangedRenames(
  services: SampleServices,
  { fileInputs, listings, added, recorded, isRetracted }: RelationInputs,
  latest: ReadonlyMap<string, DeliveryEntry>,
) {
  const ambiguousRenames: EditedRename[] = [];
  const previousPaths = new Map<string, string>();
  for (const [glob, inputs] of groupBy(fileInputs, (input) => input.glob)) {
    const { match } = parsePathPattern(glob);
    const appeared = added.filter(
      (entry) =>
        !latest.has(entry.path) &&
        !entry.previousPaths &&
        !entry.equivalentHash &&
        !entry.grewFrom &&
        !entry.snapshotDate &&
        match(entry.path),
    );
    if (appeared.length === 0) continue;
    const listedPaths = new Set(listings.get(glob)?.files.map(({ path }) => path));
    const vanished = [...latest.values()].filter(
      ({ path }) =>
        !listedPaths.has(path) &&
        match(path) &&
        !isRetracted(path) &&
        !recorded.get(path)?.some(({ isOverwrite }) => isOverwrite),
    );
    // A file that grew before it was compressed has other contents, but the same name.
    const vanishedByName = new Map(vanished.map(({ path }) => [stripCompressionExtension(path), path]));
    for (const { path } of appeared) {
      const previousPath = vanishedByName.get(stripCompressionExtension(path));
      if (previousPath) previousPaths.set(path, previousPath);
    }
    const claimedPaths = new Set(previousPaths.values());
    const edited = await findEditedRenames(services, {
      glob,
      vanished: vanished.filter(({ path }) => !claimedPaths.has(path)),
      appeared: appeared.filter(({ path }) => !previousPaths.has(path)),
      allowsOverlap: inputs.some(allowsOverlap),
    });
    for (const rename of edited) {
      if (rename.evidence === "records") previousPaths.set(rename.path, rename.previousPath);
      else if (inputs.every((input) => needsChoice(rename, input))) ambiguousRenames.push(rename);
    }
  }
  return { changedRenames: previousPaths, ambiguousRenames };
}

/** Returns `inputs.added` with the former names of changed files, and the disappearances to record after them. */
export async function relateFiles(services: SampleServices, inputs: RelationInputs) {
  const { fileInputs, listings, deliveries, recorded, unreadPaths } = inputs;
  const latest = new Map(deliveries.map((entry) => [entry.path, entry]));
  const addedPaths = new Set(inputs.added.map(({ path }) => path));
  for (const path of findRenamedPaths(deliveries)) latest.delete(path);
  for (const path of inputs.added.flatMap(({ previousPaths = [] }) => previousPaths))
    if (!addedPaths.has(path)) latest.delete(path);

  const { changedRenames, ambiguousRenames } = await findChangedRenames(services, inputs, latest);
  for (const previousPath of changedRenames.values()) latest.delete(previousPath);
  for (const { previousPath } of ambiguousRenames) latest.delete(previousPath);
  const added = inputs.added.map((entry) => {
    const previousPath = changedRenames.get(entry.path);
    return previousPath ? { ...entry, previousPaths: [previousPath] } : entry;
  });

  const addedByPath = new Map(added.map((entry) => [entry.path, entry]));
  // A disappearance ends only the deliveries of earlier runs, so it has the time of this run's.
  const timestamp = added[0]?.at ?? new Date().toISOString();
  const inputsByGlob = groupBy(fileInputs, ({ glob }) => glob);
  const disappearances = [...listings].flatMap(([glob, listing]) => {
    const readers = inputsByGlob.get(glob) ?? [];
    const isSingleDump = readers.every(({ table }) => table.grain === "all");
    const tracksExpiry = readers.some(({ declaredOnChange }) => declaredOnChange === "replace");
    const state = { latest, added: addedByPath, recorded, unreadPaths, timestamp };
    return findDisappearances({ glob, listing, isSingleDump, tracksExpiry, ...state });
  });
  for (const { path: successor, previousPath: path } of ambiguousRenames)
    disappearances.push({ kind: "disappearance", path, at: timestamp, successor, isOverwrite: true });
  return { added, disappearances: deduplicateBy(disappearances) };
}
