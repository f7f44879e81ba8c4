// Reads the ledger entries that were appended after a commit.

import { parsePathPattern } from "../connectors/files/path-pattern.ts";
import type { Services } from "../ingest/context.ts";
import { resolveInputs } from "../ingest/discover/resolve-inputs.ts";
import { isReplacement } from "../ingest/replacements.ts";
import { loadEarlierSnapshot } from "../lake/history.ts";
import type { LedgerEntry } from "../lake/ledger.ts";
import { MAIN_BRANCH, readCommit } from "../lake/log.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import type { LedgerChangeReader } from "../planner/late-data/unseen-deliveries.ts";
import { getOrCreate } from "../util/collections.ts";
import { createLazy } from "../util/concurrency.ts";

const getEntryId = ({ kind, branch, at, path }: LedgerEntry): string => `${kind} ${branch} ${at} ${path}`;

/** Returns the number of leading entries of `ledger` that existed in the earlier snapshot `past` of its branch. */
export async function countPastEntries(ledger: readonly LedgerEntry[], past: Snapshot): Promise<number> {
  if (past.branch === MAIN_BRANCH) return (await past.readLedger()).length;
  // `past` may have the entries of a deleted branch with the same name, so the lengths are not comparable.
  const pastIds = new Set((await past.readFullLedger()).map(getEntryId));
  const firstLaterIndex = ledger.findIndex((entry) => !pastIds.has(getEntryId(entry)));
  return firstLaterIndex < 0 ? ledger.length : firstLaterIndex;
}

/** Returns the number of entries that `ledger` had at commit `seq`. */
async function countEntriesAtCommit(head: Snapshot, ledger: readonly LedgerEntry[], seq: number): Promise<number> {
  if (seq >= (head.root.oldest ?? 1)) return countPastEntries(ledger, await loadEarlierSnapshot(head, seq));
  // gc has removed that commit's ledger, but log entries are never deleted.
  const commitTime = (seq > 0 && (await readCommit(head.store, seq))?.time) || "";
  const firstLaterIndex = ledger.findIndex(({ at }) => at > commitTime);
  return firstLaterIndex < 0 ? ledger.length : firstLaterIndex;
}

/** `added` are the entries that this run appends to the ledger of `head`. */
export function createLedgerChangeReader(
  services: Services<"getDeclaration">,
  head: Snapshot,
  added: readonly LedgerEntry[],
): LedgerChangeReader {
  const entryCounts = new Map<number, Promise<number>>();
  const readLedger = createLazy(async () => {
    const entries = [...(await head.readLedger()), ...added];
    return { entries, firstIndexes: new Map(entries.map(({ path }, index) => [path, index] as const).reverse()) };
  });
  return async (table, commit) => {
    const { entries, firstIndexes } = await readLedger();
    const entryCount = await getOrCreate(entryCounts, commit, async () =>
      countEntriesAtCommit(head, await head.readLedger(), commit),
    );
    const patterns = resolveInputs(services, table).map((input) => ({ input, ...parsePathPattern(input.glob) }));
    const affectsTable = (entry: LedgerEntry): boolean =>
      patterns.some(
        ({ input, match }) => match(entry.path) && (entry.kind !== "disappearance" || isReplacement(entry, input)),
      );
    const laterEntries = entries.slice(entryCount).filter(affectsTable);
    const wasDelivered = (path: string): boolean => (firstIndexes.get(path) ?? Infinity) < entryCount;
    const isRemoval = (entry: LedgerEntry): boolean =>
      entry.kind === "delivery"
        ? !entry.snapshotDate && [entry.path, ...(entry.previousPaths ?? [])].some(wasDelivered)
        : wasDelivered(entry.path);
    return { paths: new Set(laterEntries.map(({ path }) => path)), hasRemoval: laterEntries.some(isRemoval) };
  };
}
