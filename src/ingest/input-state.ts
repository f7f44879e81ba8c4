// Reads one source input's deliveries and their profiles from the ledger.

import type { DeliveryEntry, LedgerEntry } from "../lake/ledger.ts";
import { getFirstOpenHour } from "../time/zone.ts";
import { assertDefined, hasErrorKind } from "../util/errors.ts";
import { isArchived, omitMovedFiles } from "./archived-inputs.ts";
import type { Services } from "./context.ts";
import {
  type FileError,
  groupDeliveriesByPath,
  selectActiveDeliveries,
  selectVersionsToProfile,
} from "./deliveries.ts";
import type { DeliveryContent } from "./delivery-content.ts";
import type { InputDeliveries } from "./delivery-index.ts";
import { MISSING_FILE_MESSAGE } from "./discover/external-files.ts";
import type { PlannedPull } from "./discover/plan-pulls.ts";
import type { ResolvedInput } from "./discover/resolve-inputs.ts";
import { createContentResolver, type SourceReader } from "./erasure/filter.ts";
import { applyInheritedTombstones } from "./erasure/inherit-tombstones.ts";
import { getFileSpec } from "./file-spec.ts";
import { extendHistoryHashes } from "./path-identity.ts";
import type { ProfileCacheServices } from "./profile/profile-cache.ts";
import { loadProfiles } from "./profile/profile-cache.ts";
import type { FileProfile } from "./profile/types.ts";
import { applyReplacements, checkSnapshotOverwrites } from "./replacements.ts";
import { findUnidentifiedUpdates } from "./unidentified-updates.ts";

export interface InputStateOptions {
  readonly ledger: readonly LedgerEntry[];
  /** The files and pulls that could not be read. */
  readonly problems: readonly FileError[];
  /** The pulls that are due but have not been executed. */
  readonly pendingPulls: readonly PlannedPull[];
  /** The globs of the table's inputs that are not archived. */
  readonly activeGlobs: readonly string[];
  readonly getProjectReaders: () => readonly SourceReader[];
}

/** Loads profiles. A missing file without a raw copy gets an error profile, so that the others are still read. */
async function loadProfilesAllowingMissing(
  services: ProfileCacheServices & Services<"externalFiles">,
  { table }: ResolvedInput,
  inputIndex: number,
  versions: readonly (DeliveryEntry & DeliveryContent)[],
) {
  return loadProfiles(services, table, inputIndex, versions).catch(async (error) => {
    const missing = hasErrorKind(error, "data") ? await services.externalFiles.findMissing(versions) : [];
    if (missing.length === 0) throw error;
    const missingSet = new Set(missing);
    const profiles = await loadProfiles(
      services,
      table,
      inputIndex,
      versions.filter((version) => !missingSet.has(version)),
    );
    const errorProfile: FileProfile = { periods: [], undeclared: [], problem: MISSING_FILE_MESSAGE };
    return new Map([...missing.map(({ hash }) => [hash, errorProfile] as const), ...profiles]);
  });
}

/** A placeholder for a dump that has not been pulled yet, so that the plan shows its partition as missing. */
const PLACEHOLDER_DELIVERY = {
  kind: "delivery",
  hash: "awaited",
  bytes: 0,
  stamp: "",
  at: "1970-01-01T00:00:00Z",
} as const;

export async function readInputState(
  services: ProfileCacheServices & Services<"externalFiles" | "timezone">,
  input: ResolvedInput,
  inputIndex: number,
  options: InputStateOptions,
): Promise<InputDeliveries> {
  const { table, glob, pullSource } = input;
  const { histories: allHistories, problems } = groupDeliveriesByPath(table, input, options.ledger);
  const ownHistories = isArchived(input)
    ? omitMovedFiles(input, allHistories, options.activeGlobs, options.ledger)
    : allHistories;
  const { histories: ledgerHistories, problems: overwriteErrors } = applyReplacements(
    input,
    ownHistories,
    options.ledger,
  );
  const histories = extendHistoryHashes(ledgerHistories, getFileSpec(services, table, inputIndex));
  const versions = [...histories.values()].flatMap((history) => selectVersionsToProfile(table, input, history));
  const getContent = createContentResolver(services, input, inputIndex, options.ledger, options.getProjectReaders);
  const contents = versions.map((version) => Object.assign({}, version, getContent(version)));
  const profilesByContentHash = await loadProfilesAllowingMissing(services, input, inputIndex, contents);
  const profiles = new Map(
    versions.map(({ hash }, versionIndex) => [
      hash,
      assertDefined(
        profilesByContentHash.get(assertDefined(contents[versionIndex], "delivery content").hash),
        "profile",
      ),
    ]),
  );
  const accepted = checkSnapshotOverwrites(input, histories, profiles);
  const selection = selectActiveDeliveries(table, input, accepted.histories, profiles);
  const pendingDumps = options.pendingPulls.filter((pull) => pull.input === input && table.mergeStrategy === "dump");
  const placeholders = pendingDumps
    .filter(
      ({ previousPulls, snapshotDate }) =>
        !previousPulls.some((delivery) => !snapshotDate || delivery.snapshotDate === snapshotDate),
    )
    .map(({ path, period }) => ({ ...PLACEHOLDER_DELIVERY, path, day: period }));
  if (placeholders.length > 0)
    profiles.set(PLACEHOLDER_DELIVERY.hash, { layout: { format: "empty" }, periods: [], undeclared: [] });
  const isPeriodic = pullSource?.pullMode === "period" && !isArchived(input);
  return applyInheritedTombstones(input, {
    glob,
    versions,
    profiles,
    getContent,
    activeDeliveries: [...selection.activeDeliveries, ...placeholders],
    problems: [
      ...problems,
      ...options.problems,
      ...overwriteErrors,
      ...accepted.problems,
      ...selection.problems,
      ...findUnidentifiedUpdates(input, selection.activeDeliveries),
    ],
    isUnmatched: histories.size + placeholders.length === 0 && !isPeriodic && !isArchived(input),
    pulledUntil: isPeriodic ? getFirstOpenHour(services.timezone, Date.now()) : undefined,
  });
}
