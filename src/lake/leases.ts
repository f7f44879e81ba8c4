// The keys of publish intents and sync states identify their writers, so other processes can detect a stopped writer.

import type { ObjectInfo } from "../storage/store.ts";
import { isCurrentProcessName, isOrphan } from "../storage/temp-directory.ts";
import { getKeyBasename } from "./keys.ts";

/** An active writer renews its lease well within this duration. */
export const LEASE_MS = 3_600_000;

/** The keys of the leases that this process currently holds. */
export const activeLeaseKeys = new Set<string>();

export function isLeaseExpired({ key, modified }: ObjectInfo): boolean {
  const name = getKeyBasename(key);
  return (isCurrentProcessName(name) ? !activeLeaseKeys.has(key) : isOrphan(name)) || Date.now() - modified > LEASE_MS;
}
