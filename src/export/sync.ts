// Synchronizes a destination with a table at the head of main.

import { setTimeout as sleep } from "node:timers/promises";
import type { DestinationConnection, DestinationWriter } from "../connectors/destination.ts";
import { KEY_PREFIXES } from "../lake/keys.ts";
import { MAIN_BRANCH, readCommit } from "../lake/log.ts";
import { loadHeadSnapshot, type Snapshot } from "../lake/snapshot.ts";
import { getOwnProperty } from "../util/collections.ts";
import { FdeError, throwUsageError } from "../util/errors.ts";
import { hashJson } from "../util/hash.ts";
import { findOwnershipConflict, type LakeIdentity } from "./ownership.ts";
import { findLatestMarker, planSync, type SyncTarget } from "./plan-sync.ts";
import { isUpToDate, readSyncStates, withPendingSyncState, writeSyncState } from "./sync-state.ts";

interface SyncCounts {
  readonly written: number;
  readonly removed: number;
}

const NO_CHANGES: SyncCounts = { written: 0, removed: 0 };
const MAX_ATTEMPTS = 5;
const MAX_BACKOFF_MS = 250;

const getKeyPrefix = ({ location }: DestinationWriter): string => `${KEY_PREFIXES.syncStates}${hashJson(location)}/`;

const computeStateHash = (head: Snapshot, { table, writer, identity }: SyncTarget, markerSeq: number): string =>
  hashJson([table, getOwnProperty(head.tables, table), writer.configFingerprint, identity.instance, markerSeq]);

/** Returns true if this lake, and not only one that it was copied from, has sent to the destination. */
export async function hasSentBefore(head: Snapshot, writer: DestinationWriter, { instance }: LakeIdentity) {
  const { syncStates } = await readSyncStates(head.store, getKeyPrefix(writer));
  return syncStates.some((syncState) => syncState.instance === instance);
}

/** Returns the counts and, if it wrote a batch, the number of the commit that it sent. */
async function syncWithConnection(
  head: Snapshot,
  target: SyncTarget,
  connection: DestinationConnection,
): Promise<(SyncCounts & { seq?: number }) | "conflict"> {
  const { store } = head;
  const { writer, identity, takeOver } = target;
  const keyPrefix = getKeyPrefix(writer);
  const state = await connection.readState(async () =>
    (await readSyncStates(store, keyPrefix)).syncStates.flatMap(({ partitions }) => Object.keys(partitions)),
  );
  const marker = findLatestMarker(state);
  const isIntact = marker && !state.isCopy && !state.isStale && (!state.isEmpty || state.ownedLabels.size === 0);
  if (
    isIntact &&
    !(await findOwnershipConflict(store, identity, state, [])) &&
    (await isUpToDate(store, keyPrefix, computeStateHash(head, target, marker.seq)))
  )
    return NO_CHANGES;

  // Load the head again: another writer may have held the lock until now, and exported a newer commit.
  const latestHead = await loadHeadSnapshot(store, MAIN_BRANCH, head.read);
  const { syncStates, expiredKeys } = await readSyncStates(store, keyPrefix);
  const conflict = await findOwnershipConflict(store, identity, state, syncStates);
  if (conflict && !takeOver)
    throwUsageError(`${conflict}. Nothing was sent. To send from this lake from now on, run "fde run --take-over".`);
  const { batch, pending, desired, markerSeq } = await planSync(latestHead, target, state, syncStates, !conflict);
  const saveSyncState = () =>
    writeSyncState(store, keyPrefix, computeStateHash(latestHead, target, markerSeq), desired);
  if (!batch) {
    // An unmarked destination has received nothing, so there is nothing to record.
    if (!marker) return NO_CHANGES;
    await saveSyncState();
    await store.delete(expiredKeys);
    return NO_CHANGES;
  }
  const outcome = await withPendingSyncState(store, keyPrefix, pending, expiredKeys, async () => {
    const writeOutcome = await connection.writeBatch(batch);
    if (writeOutcome === "conflict") await writeSyncState(store, keyPrefix, "interrupted", pending);
    else await saveSyncState();
    return writeOutcome;
  });
  const written = batch.labels.filter((label) => batch.partitions.has(label)).length;
  return outcome === "conflict" ? outcome : { written, removed: batch.labels.length - written, seq: markerSeq };
}

/** Writes and removes the partitions that differ at the destination, and returns the count of each. */
export async function syncDestination(head: Snapshot, target: SyncTarget, attempt = 1): Promise<SyncCounts> {
  // A table that is defined but not built says nothing about the destination's rows, unless a rollback removed it.
  if (!getOwnProperty(head.tables, target.table) && !head.commit?.command.startsWith("rollback ")) return NO_CHANGES;
  const outcome = await target.writer.withConnection((connection) => syncWithConnection(head, target, connection));
  if (outcome === "conflict") {
    if (attempt === MAX_ATTEMPTS) throw new FdeError("data", "another lake is sending to it. Nothing was sent.");
    // Both lakes may have withdrawn. A random delay lets one of them win.
    await sleep(Math.random() * MAX_BACKOFF_MS);
    return syncDestination(head, target, attempt + 1);
  }
  const { written, removed, seq } = outcome;
  // A file destination has no lock, so these files may have overwritten those of a later commit.
  if (seq === undefined || !(await readCommit(head.store, seq + 1))) return { written, removed };
  const laterHead = await loadHeadSnapshot(head.store, MAIN_BRANCH, head.read);
  const laterCounts = await syncDestination(laterHead, { ...target, takeOver: false });
  return { written: written + laterCounts.written, removed: removed + laterCounts.removed };
}
