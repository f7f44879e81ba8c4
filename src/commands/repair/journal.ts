// Records corrupt keys before they are restored. Restoring a file removes the only other evidence that its readers
// may be wrong, so an interrupted repair could not otherwise be finished.

import { parseJson } from "../../lake/documents.ts";
import { getKeyBasename, KEY_PREFIXES } from "../../lake/keys.ts";
import { MAIN_BRANCH } from "../../lake/log.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { computeHash, createNonce } from "../../util/hash.ts";

export interface JournalEntry {
  readonly key: string;
  readonly suspectKeys: readonly string[];
}

/** Each branch has its own journal, because a repair rebuilds one branch. */
type JournalOwner = Pick<Snapshot, "store" | "branch">;

/** Returns what follows the nonce in the keys of the entries of `branch`. */
const getKeySuffix = (branch: string): string => (branch === MAIN_BRANCH ? ".json" : `.${computeHash(branch)}.json`);

export async function readJournal({ store, branch }: JournalOwner): Promise<JournalEntry[]> {
  const files = (await store.list(KEY_PREFIXES.repairs)).filter(
    ({ key }) => getKeyBasename(key).replace(/^[^.]*/, "") === getKeySuffix(branch),
  );
  return mapConcurrently(files, 8, async ({ key }) => {
    const bytes = await store.get(key);
    return { key, suspectKeys: (bytes && parseJson<string[]>(bytes)) ?? [] };
  });
}

/** Replaces `entries` with one entry that also has `newKeys`. */
export async function extendJournal(
  { store, branch }: JournalOwner,
  entries: readonly JournalEntry[],
  newKeys: readonly string[],
) {
  const suspectKeys = [...new Set([...entries.flatMap((entry) => entry.suspectKeys), ...newKeys])];
  const key = `${KEY_PREFIXES.repairs}${createNonce()}${getKeySuffix(branch)}`;
  await store.put(key, JSON.stringify(suspectKeys));
  await store.delete(entries.map((entry) => entry.key));
  return { key, suspectKeys };
}
