// Run history: a file for each run, outside the log, since a run that changes nothing makes no commit.

import type { RunRecord } from "../definition/hooks.ts";
import type { ObjectInfo, Store } from "../storage/store.ts";
import { compareAscending } from "../util/collections.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { createNonce } from "../util/hash.ts";
import { parseJson } from "./documents.ts";
import { KEY_PREFIXES } from "./keys.ts";
import type { StoredRunRecord } from "./stored-run.ts";

/** gc retains this many runs regardless of age, so that a lake that is rarely run also has a history. */
const MIN_RETAINED_RUNS = 100;

/** Keys sort by time. */
export const createRunKey = (startedAt: string): string =>
  `${KEY_PREFIXES.runs}${startedAt.replace(/[-:]/g, "")}_${createNonce()}.json`;

export const writeRun = (store: Store, key: string, run: StoredRunRecord): Promise<void> =>
  store.put(key, JSON.stringify(run));

const listRunsNewestFirst = async (store: Store): Promise<ObjectInfo[]> =>
  (await store.list(KEY_PREFIXES.runs)).sort((a, b) => compareAscending(b.key, a.key));

/** Returns up to `limit` runs, newest first. Skips a record that is corrupt or has just been deleted. */
export async function readRuns(store: Store, limit = 20): Promise<RunRecord[]> {
  const contents = await mapConcurrently((await listRunsNewestFirst(store)).slice(0, limit), 16, ({ key }) =>
    store.get(key),
  );
  return contents.flatMap((bytes) => (bytes && parseJson<StoredRunRecord>(bytes)) ?? []).filter(({ tables }) => tables);
}

export const listExpiredRuns = async (store: Store, cutoff: number): Promise<ObjectInfo[]> =>
  (await listRunsNewestFirst(store)).slice(MIN_RETAINED_RUNS).filter(({ modified }) => modified <= cutoff);
