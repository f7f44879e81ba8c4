// Determines which files of a published table expire with the lake's older commits.

import { parseKeyHash } from "../../lake/keys.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { assertDefined } from "../../util/errors.ts";
import { parseVersionNumber, readDataFiles, type TableLocation } from "./table-format.ts";
import { getListingKeys, listMetadataKeys, type Version } from "./table-state.ts";
import { listVersionNumbers, readVersion, repairVersionHint } from "./versions.ts";

export interface RetentionCutoff {
  /** The oldest retained commit. With `Infinity`, even the files of a running publisher expire. */
  readonly oldest: number;
  /** The objects that are about to be deleted. */
  readonly pendingDeletes: ReadonlySet<string>;
}

export interface Expiry {
  readonly expired: readonly string[];
  /** Must be called before the `expired` keys are deleted. */
  readonly trimHistory: () => Promise<void>;
}

export async function planExpiry(
  location: TableLocation,
  keys: readonly string[],
  { oldest, pendingDeletes }: RetentionCutoff,
): Promise<Expiry> {
  const [retainedVersions, liveKeys] = [[] as Version[], new Set<string>()];
  // The retained history ends early at a missing or corrupt version.
  for (const number of listVersionNumbers(location, keys)) {
    const version = await readVersion(location, number);
    if (!version || number + 1 < (retainedVersions.at(-1)?.number ?? 0)) break;
    const unreadListingKeys = getListingKeys(version.tableState).filter((key) => !liveKeys.has(key));
    const listings = await mapConcurrently(unreadListingKeys, 8, (key) => readDataFiles(location, key));
    if (listings.includes(undefined)) break;
    const files = listings.flatMap((listing = []) => listing);
    // If a commit was never published separately, the version before it may reference objects that no retained commit
    // does.
    if (retainedVersions.length > 0 && files.some(({ object }) => pendingDeletes.has(object))) break;
    retainedVersions.push(version);
    for (const key of [...listMetadataKeys(version), ...files.map((file) => file.key)]) liveKeys.add(key);
    if (version.tableState.commit <= oldest) break;
  }
  // A corrupt table is left unchanged, for `verify` to report.
  if (retainedVersions.length === 0) return { expired: [], trimHistory: async () => {} };
  const latestVersion = assertDefined(retainedVersions[0], "latest retained version");
  const firstNumber = assertDefined(retainedVersions.at(-1), "oldest retained version").number;
  const lastNumber = oldest === Infinity ? Infinity : latestVersion.number;
  const isExpired = (key: string): boolean =>
    parseKeyHash(key)
      ? parseVersionNumber(key) <= lastNumber && !liveKeys.has(key)
      : parseVersionNumber(key) < firstNumber;
  const trimHistory = () =>
    repairVersionHint(location, latestVersion).then(() =>
      location.format.trimHistory(location, retainedVersions, keys),
    );
  return { expired: keys.filter(isExpired).sort(), trimHistory };
}
