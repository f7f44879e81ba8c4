// Verifies one published table against the head. Reads every file of its latest version except the lake's objects.

import { parseKeyHash } from "../../lake/keys.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import { hashStoredFile } from "../../storage/fetch.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { findPublishedManifest, planTableState } from "./plan.ts";
import { listOwnedFileKeys, type TableLocation } from "./table-format.ts";
import { listMetadataKeys } from "./table-state.ts";
import { findLatestVersion, readHint } from "./versions.ts";

export interface VerificationIssue {
  readonly message: string;
  /** True if the table must be deleted and published again, and false if it only needs an update. */
  readonly isCorrupt: boolean;
}

const createOutdatedIssue = (message: string): VerificationIssue => ({ message, isCorrupt: false });
const createCorruptionIssue = (message: string): VerificationIssue => ({ message, isCorrupt: true });

export async function findVerificationIssue(
  location: TableLocation,
  head: Snapshot,
  listedKeys: readonly string[],
  isEnabled: boolean,
): Promise<VerificationIssue | undefined> {
  const { store, format } = location;
  const manifest = isEnabled && (await findPublishedManifest(head, location.table));
  if (!manifest) return listedKeys.length > 0 ? createOutdatedIssue("the lake publishes no such table") : undefined;
  const { keys, latest, errorMessage } = await findLatestVersion(location, listedKeys);
  if (!latest) return errorMessage ? createCorruptionIssue(errorMessage) : createOutdatedIssue("it is missing");

  const findInvalidKey = async (
    candidateKeys: readonly string[],
    isValid: (key: string) => Promise<unknown> | undefined,
  ) => (await mapConcurrently(candidateKeys, 8, async (key) => ((await isValid(key)) ? [] : [key]))).flat()[0];
  const matchesChecksum = async (key: string): Promise<boolean> => {
    location.signal?.throwIfAborted();
    return (await hashStoredFile(store, key)) === parseKeyHash(key);
  };
  const invalidKey =
    (await findInvalidKey(
      [...listMetadataKeys(latest), ...(await listOwnedFileKeys(location, latest.tableState))],
      matchesChecksum,
    )) ??
    (await findInvalidKey(format.listReplayKeys?.(location, latest, keys) ?? [], (key) =>
      format.isValidReplayFile?.(location, key),
    ));
  if (invalidKey) return createCorruptionIssue(`${invalidKey} is missing or corrupt`);
  if ((await planTableState(location, head, manifest, latest)).isNeeded)
    return createOutdatedIssue("it does not describe the head");
  return (await readHint(location)) === String(latest.number)
    ? undefined
    : createOutdatedIssue(`${format.hintName} does not name its last version`);
}
