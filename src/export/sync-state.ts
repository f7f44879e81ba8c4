// Records what a destination contains. A writer stores one sync state before it exports, with the partitions it will
// change marked unknown, and another afterwards. It deletes only states that it has read and whose writers have ended.
// After any race or crash, a partition is therefore correct at the destination if all sync states agree that it is.

import { parseJson } from "../lake/documents.ts";
import { KEY_PREFIXES } from "../lake/keys.ts";
import { activeLeaseKeys, isLeaseExpired, LEASE_MS } from "../lake/leases.ts";
import type { Store } from "../storage/store.ts";
import { createProcessScopedName } from "../storage/temp-directory.ts";
import { deduplicate } from "../util/collections.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import type { StoredSyncState } from "./stored-sync-state.ts";

export interface SyncState {
  /** Identifies the export settings, such as the key or the format. */
  readonly configFingerprint: string;
  /** The hash of each partition's object, by label. Null where it is not known. */
  readonly partitions: Readonly<Record<string, string | null>>;
  /** The instance of the lake that wrote it, unless it is older than markers. */
  readonly instance: string | undefined;
  /** It describes the destination only while the `seq` of the destination's marker is one of these. */
  readonly markerSeqs: readonly number[];
}

/** Stands for the `seq` of a destination that has no marker. */
export const UNMARKED_SEQ = 0;

const encodeSyncState = (syncState: SyncState): StoredSyncState => ({
  manner: syncState.configFingerprint,
  partitions: syncState.partitions,
  instance: syncState.instance,
  markers: syncState.markerSeqs,
});

/** A corrupt sync state decodes to one that matches no configuration. */
const decodeSyncState = (stored: Partial<StoredSyncState> | undefined): SyncState => ({
  configFingerprint: stored?.manner ?? "",
  partitions: stored?.partitions ?? {},
  instance: stored?.instance,
  markerSeqs: stored?.markers ?? [UNMARKED_SEQ],
});

const PENDING_TAG = "sending";

/** Returns true if every sync state was written for `stateHash`. It reads only their keys. */
export async function isUpToDate(store: Store, keyPrefix: string, stateHash: string): Promise<boolean> {
  const objects = await store.list(keyPrefix);
  return objects.length > 0 && objects.every(({ key }) => key.endsWith(`.${stateHash}.json`));
}

/** Returns all sync states, and the keys of those that a new one supersedes. A corrupt one confirms no partition. */
export async function readSyncStates(
  store: Store,
  keyPrefix: string,
): Promise<{ syncStates: SyncState[]; expiredKeys: string[] }> {
  const objects = await store.list(keyPrefix);
  const contents = await mapConcurrently(objects, 8, ({ key }) => store.get(key));
  if (contents.includes(undefined)) return readSyncStates(store, keyPrefix);
  const expired = objects.filter((object) => !object.key.endsWith(`.${PENDING_TAG}.json`) || isLeaseExpired(object));
  return {
    syncStates: contents.map((bytes) => decodeSyncState(bytes && parseJson<StoredSyncState>(bytes))),
    expiredKeys: expired.map(({ key }) => key),
  };
}

/** Returns the sorted labels of the partitions at which the destination may differ from `desired`. */
export function findDirtyPartitions(
  syncStates: readonly SyncState[],
  desired: Omit<SyncState, "markerSeqs">,
): string[] {
  const labels = deduplicate([desired, ...syncStates].flatMap(({ partitions }) => Object.keys(partitions)));
  const matchesDesired = ({ configFingerprint, partitions }: SyncState, label: string): boolean =>
    configFingerprint === desired.configFingerprint && partitions[label] === desired.partitions[label];
  return labels
    .filter((label) => syncStates.length === 0 || !syncStates.every((syncState) => matchesDesired(syncState, label)))
    .sort();
}

export async function writeSyncState(
  store: Store,
  keyPrefix: string,
  tag: string,
  syncState: SyncState,
): Promise<void> {
  await store.put(`${keyPrefix}${createProcessScopedName()}.${tag}.json`, JSON.stringify(encodeSyncState(syncState)));
}

/** Makes every destination receive again the partitions whose objects have one of `hashes`. */
export async function invalidateSyncStates(store: Store, hashes: ReadonlySet<string>): Promise<void> {
  const keyPrefixes = deduplicate(
    (await store.list(KEY_PREFIXES.syncStates)).map(({ key }) => key.slice(0, key.lastIndexOf("/") + 1)),
  );
  for (const keyPrefix of keyPrefixes) {
    for (const syncState of (await readSyncStates(store, keyPrefix)).syncStates) {
      const labels = Object.keys(syncState.partitions).filter((label) => hashes.has(syncState.partitions[label] ?? ""));
      const partitions = { ...syncState.partitions, ...Object.fromEntries(labels.map((label) => [label, null])) };
      if (labels.length > 0) await writeSyncState(store, keyPrefix, "invalidated", { ...syncState, partitions });
    }
  }
}

/** Stores `pending` while `exportBatch` runs. If that fails, its unknown partitions stay unknown for the next run. */
export async function withPendingSyncState<T>(
  store: Store,
  keyPrefix: string,
  pending: SyncState,
  expiredKeys: readonly string[],
  exportBatch: () => Promise<T>,
): Promise<T> {
  const key = `${keyPrefix}${createProcessScopedName()}.${PENDING_TAG}.json`;
  const writePendingState = () => store.put(key, JSON.stringify(encodeSyncState(pending)));
  const renewalTimer = setInterval(() => writePendingState().catch(() => {}), LEASE_MS / 4);
  activeLeaseKeys.add(key);
  try {
    await writePendingState();
    await store.delete(expiredKeys);
    const result = await exportBatch();
    await store.delete([key]);
    return result;
  } finally {
    clearInterval(renewalTimer);
    activeLeaseKeys.delete(key);
  }
}
