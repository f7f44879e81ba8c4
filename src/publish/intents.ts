// An intent lists published files that may not match the head. It is written before they can differ, and deleted only
// after they are known to match, so the next run completes any publishing that a crash interrupted.

import type { PartitionChange } from "../lake/changes.ts";
import { parseJson } from "../lake/documents.ts";
import { KEY_PREFIXES } from "../lake/keys.ts";
import { activeLeaseKeys, isLeaseExpired, LEASE_MS } from "../lake/leases.ts";
import type { ObjectInfo, Store } from "../storage/store.ts";
import { createProcessScopedName } from "../storage/temp-directory.ts";
import { deduplicate, groupBy } from "../util/collections.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { FdeError } from "../util/errors.ts";
import type { StoredIntent, StoredIntentEntry } from "./stored-intent.ts";

function encodeIntent(changes: readonly PartitionChange[]): string {
  const groups = [...groupBy(changes, ({ table, grain }) => `${table} ${grain}`).values()];
  const stored: StoredIntent = groups.flatMap((group) =>
    group.slice(0, 1).map(
      (first): StoredIntentEntry => ({
        table: first.table,
        grain: first.grain,
        periods: deduplicate(group.map(({ period }) => period)),
      }),
    ),
  );
  return JSON.stringify(stored);
}

const decodeIntent = (stored: StoredIntent): PartitionChange[] =>
  stored.flatMap((entry) =>
    entry.periods.map((period): PartitionChange => ({ table: entry.table, grain: entry.grain, period })),
  );

export interface Lease {
  /** Must be called before each write. Writes the intent again if half of the lease has elapsed. */
  readonly renew: () => Promise<void>;
  /** Deletes the intent, and the abandoned intents at `others` whose work it included. */
  readonly complete: (abandonedKeys: readonly string[]) => Promise<void>;
  /** Ends this process's lease. An intent that was not completed stays in the lake, for the next run to complete. */
  readonly release: () => void;
}

/** Writes an intent for `changes`, and returns the lease on it. The caller must call `release`. */
export async function writeIntent(store: Store, changes: readonly PartitionChange[]): Promise<Lease> {
  const keys: string[] = [];
  let [writtenAt, lastWrite] = [-Infinity, Promise.resolve()];
  const renew = (): Promise<void> => {
    if (Date.now() - writtenAt < LEASE_MS / 2) return lastWrite;
    const key = `${KEY_PREFIXES.intents}${createProcessScopedName()}.json`;
    keys.push(key);
    activeLeaseKeys.add(key);
    [writtenAt, lastWrite] = [Date.now(), store.put(key, encodeIntent(changes))];
    return lastWrite;
  };
  const release = (): void => {
    for (const key of keys) activeLeaseKeys.delete(key);
  };
  try {
    await renew();
  } catch (error) {
    release();
    throw error;
  }
  return { renew, complete: (abandonedKeys) => store.delete([...abandonedKeys, ...keys]), release };
}

export interface PublishIntent {
  readonly key: string;
  readonly changes: readonly PartitionChange[];
  /** True if its writer has stopped, and so can no longer overwrite a newer file with an older one. */
  readonly isAbandoned: boolean;
}

/** Reads the intents in `listing`, a listing of the intents directory. */
export async function readIntents(store: Store, listing: readonly ObjectInfo[]): Promise<PublishIntent[]> {
  const intents = listing.filter(({ key }) => key.endsWith(".json"));
  return mapConcurrently(intents, 8, async (intent) => {
    const { key } = intent;
    const bytes = await store.get(key);
    const stored = bytes ? parseJson<StoredIntent>(bytes) : [];
    if (!stored)
      throw new FdeError("system", `${store.url}/${key} is corrupt. Delete it, and run "fde verify --repair".`);
    return {
      key,
      changes: decodeIntent(stored),
      isAbandoned: isLeaseExpired(intent),
    };
  });
}
