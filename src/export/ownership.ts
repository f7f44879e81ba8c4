// Decides whether a lake may write a destination. A destination belongs to the lake that its marker names.

import type { DestinationState } from "../connectors/destination.ts";
import type { StoredMarker } from "../connectors/stored-marker.ts";
import { KEY_PREFIXES } from "../lake/keys.ts";
import { readCommit } from "../lake/log.ts";
import { getDirectoryIdentity } from "../storage/directory-identity.ts";
import type { Store } from "../storage/store.ts";
import { assertDefined } from "../util/errors.ts";
import { hashJson } from "../util/hash.ts";
import type { SyncState } from "./sync-state.ts";

export type LakeIdentity = Pick<StoredMarker, "lake" | "instance">;

/** Returns the identity of a lake that has at least one commit. */
export async function readLakeIdentity(store: Store): Promise<LakeIdentity> {
  const { id } = assertDefined(await readCommit(store, 1), "first commit");
  return { lake: id, instance: hashJson([id, getDirectoryIdentity(store, KEY_PREFIXES.log)]).slice(0, 16) };
}

const COPY_CONFLICT = "it belongs to another copy of this lake";

/** Returns the reason why the destination does not belong to this lake, or undefined if the lake may write it. */
export async function findOwnershipConflict(
  store: Store,
  identity: LakeIdentity,
  { markers, isCopy }: DestinationState,
  syncStates: readonly SyncState[],
): Promise<string | undefined> {
  // The marker was dropped with the destination. Only the lake that wrote the sync states may fill it again.
  if (markers.length === 0 && syncStates.some(({ instance }) => instance && instance !== identity.instance))
    return COPY_CONFLICT;
  for (const { lake, instance, seq, commit } of markers) {
    if (lake !== identity.lake) return `it belongs to another lake, whose id is ${lake} and not ${identity.lake}`;
    // A destination that was copied with its lake is not the original's destination.
    if (instance !== identity.instance && !isCopy) return COPY_CONFLICT;
    // A disk snapshot or a backup that is restored in place can have the same instance, but lacks the later commits.
    const receivedCommit = await readCommit(store, seq);
    // A lost commit has lost its id too.
    if (receivedCommit?.id !== commit && !receivedCommit?.isLost)
      return `it received commit ${seq} from another copy of this lake, and this copy does not have that commit`;
  }
  return undefined;
}
