// Compares a table with what its destination contains.

import type { DestinationState, DestinationWriter, ExportBatch } from "../connectors/destination.ts";
import type { StoredMarker } from "../connectors/stored-marker.ts";
import { parseKeyHash } from "../lake/keys.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { formatPeriod } from "../time/period.ts";
import { deduplicate } from "../util/collections.ts";
import { assertDefined, throwUsageError } from "../util/errors.ts";
import { formatCount } from "../util/format.ts";
import { hashJson } from "../util/hash.ts";
import type { LakeIdentity } from "./ownership.ts";
import { findDirtyPartitions, type SyncState, UNMARKED_SEQ } from "./sync-state.ts";

export interface SyncTarget {
  readonly table: string;
  readonly writer: DestinationWriter;
  readonly identity: LakeIdentity;
  /** Whether to replace what another lake or another definition wrote. */
  readonly takeOver: boolean;
}

export interface SyncPlan {
  /** Undefined if nothing has to be written, not even the marker. */
  readonly batch: ExportBatch | undefined;
  /** The sync state while the batch is written, and afterwards. */
  readonly pending: SyncState;
  readonly desired: SyncState;
  /** The `seq` of the destination's marker afterwards. */
  readonly markerSeq: number;
}

const hashTableName = (table: string): string => hashJson([table]).slice(0, 16);

const hashDefinition = (table: string, configFingerprint: string): string =>
  `${hashTableName(table)}-${hashJson([configFingerprint]).slice(0, 16)}`;

/** Returns the marker of the latest commit. There are several only while, or after, writers race. */
export const findLatestMarker = ({ markers }: DestinationState): StoredMarker | undefined =>
  markers.toSorted((a, b) => a.seq - b.seq).at(-1);

async function readPartitions(head: Snapshot, { table, writer }: SyncTarget) {
  const stored = await head.readTable(table);
  const manifest = stored?.manifest;
  if (manifest?.view)
    throwUsageError(`"${table}" is a view in the lake, and has no partitions to send. Materialize it.`);
  const candidates = [...(stored?.partitions ?? [])].slice(writer.keepsLatestOnly ? -1 : 0);
  const partitions = new Map(
    candidates.flatMap(([period, partition]) =>
      manifest && partition.object ? [[formatPeriod(manifest.grain, period), partition]] : [],
    ),
  );
  const newestPeriod = candidates.at(-1)?.[0];
  const hasLatest = writer.hasLatestView && manifest && newestPeriod !== undefined;
  return { manifest, partitions, latest: hasLatest ? formatPeriod(manifest.grain, newestPeriod) : undefined };
}

function throwRemovalError(removedLabels: readonly string[]): never {
  const partitions = `${formatCount(removedLabels.length, "partition")}, from ${removedLabels[0]}`;
  return throwUsageError(
    `it was written with another key or format, and this definition would remove ${partitions}. ` +
      "Nothing was sent. Restore the definition, or run again with --take-over to remove them.",
  );
}

function throwTableChangeError(table: string): never {
  return throwUsageError(
    `it was written from another table than "${table}". Nothing was sent. ` +
      "Restore the definition or update the checkout, or run again with --take-over to replace its partitions.",
  );
}

/** `isOwner` is false if the destination is taken over from another lake. */
export async function planSync(
  head: Snapshot,
  target: SyncTarget,
  state: DestinationState,
  syncStates: readonly SyncState[],
  isOwner: boolean,
): Promise<SyncPlan> {
  const { table, writer, identity, takeOver } = target;
  const { configFingerprint } = writer;
  const { manifest, partitions, latest } = await readPartitions(head, target);
  const marker = findLatestMarker(state);
  const previousSeq = marker?.seq ?? UNMARKED_SEQ;
  const matchingStates = syncStates.filter(({ markerSeqs }) => markerSeqs.includes(previousSeq));
  // A release without markers lists the partitions that it wrote only in its sync states.
  const unmarkedStates = isOwner ? syncStates.filter(({ markerSeqs }) => markerSeqs.includes(UNMARKED_SEQ)) : [];
  const unmarkedLabels = unmarkedStates.flatMap((syncState) => Object.keys(syncState.partitions));
  const ownedLabels = new Set([...state.ownedLabels, ...unmarkedLabels]);
  // The sync states describe the destination only if it has not been dropped, emptied, restored or taken over since.
  const areStatesValid = isOwner && !state.isEmpty && !state.isStale && matchingStates.length === syncStates.length;

  const hashes = Object.fromEntries(
    [...partitions].map(([label, { object = "" }]) => [label, parseKeyHash(object) ?? null]),
  );
  const contents = { configFingerprint, partitions: hashes, instance: identity.instance };
  const dirtyLabels = new Set(findDirtyPartitions(areStatesValid ? syncStates : [], contents));
  const writtenLabels = [...partitions.keys()].filter((label) => dirtyLabels.has(label) || !ownedLabels.has(label));
  const removedLabels = [...ownedLabels].filter((label) => !partitions.has(label)).sort();
  const labels = [...writtenLabels, ...removedLabels].sort();

  const definition = hashDefinition(table, configFingerprint);
  const isRedefined = marker
    ? marker.definition !== definition
    : matchingStates.some((syncState) => syncState.configFingerprint !== configFingerprint);
  if (!state.isEmpty && !takeOver) {
    // A promotion changes the table that a name refers to, and not the name.
    if (marker && !marker.definition.startsWith(hashTableName(table))) throwTableChangeError(table);
    if (isRedefined && removedLabels.length > 0) throwRemovalError(removedLabels);
  }

  const isMarkerCurrent = marker ? isOwner && !isRedefined && !state.isCopy && !state.isStale : ownedLabels.size === 0;
  const needsWrite = labels.length > 0 || !isMarkerCurrent || (marker !== undefined && marker.latest !== latest);
  const { seq, id } = assertDefined(head.commit, "head commit");
  const markerSeq = needsWrite ? seq : previousSeq;
  const nextMarker = { ...identity, seq, commit: id, definition, latest };
  // A write that fails leaves either marker.
  const pendingSeqs = deduplicate([...(isOwner && matchingStates.length > 0 ? [previousSeq] : []), markerSeq]);
  // Lists only partitions that fde has written, because without a marker this list is what it may replace.
  const changedLabels = new Set(labels);
  const pendingHashes = [...ownedLabels].map((label) => [label, changedLabels.has(label) ? null : hashes[label]]);
  return {
    batch: needsWrite ? { manifest, partitions, labels, ownedLabels, marker: nextMarker } : undefined,
    pending: { ...contents, partitions: Object.fromEntries(pendingHashes), markerSeqs: pendingSeqs },
    desired: { ...contents, markerSeqs: [markerSeq] },
    markerSeq,
  };
}
