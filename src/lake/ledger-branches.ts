// Selects the ledger entries that a branch reads. Pure.

import { isPulled, PULLS_PATH_SEGMENT } from "../graph/source-inputs.ts";
import type { DeliveryEntry, LedgerEntry } from "./ledger.ts";
import { MAIN_BRANCH } from "./log.ts";

/** Marks `entries` as belonging to `branch`. Main's entries have no mark, and neither do erasures, which are lake-wide. */
export const assignBranch = (entries: readonly LedgerEntry[], branch: string): readonly LedgerEntry[] =>
  entries.map((entry) => (branch === MAIN_BRANCH || entry.kind === "erasure" ? entry : { ...entry, branch }));

/** Identifies what a pull read: a source's sequence of cursor pulls, or one path on one day. Undefined for a file. */
function getPullKey({ path, cursor, snapshotDate = "" }: DeliveryEntry): string | undefined {
  if (cursor) return path.slice(0, path.lastIndexOf(PULLS_PATH_SEGMENT) + PULLS_PATH_SEGMENT.length);
  return isPulled({ glob: path }) ? `${path} ${snapshotDate}` : undefined;
}

/**
 * Returns main's entries and those of `branch`, in ledger order. Once the branch has made a pull, main's later pulls
 * with the same key are omitted: they would replace the branch's rows or, with a cursor, repeat them.
 * Whether an entry is selected depends only on earlier entries, so the result only grows as the ledger does.
 */
export function selectBranchEntries(ledger: readonly LedgerEntry[], branch: string): LedgerEntry[] {
  if (branch === MAIN_BRANCH) return ledger.filter((entry) => entry.branch === undefined);
  const branchPullKeys = new Set<string>();
  const selectedMainPaths = new Set<string>();
  return ledger.filter((entry) => {
    const pullKey = entry.kind === "delivery" ? getPullKey(entry) : undefined;
    if (entry.branch !== undefined) {
      if (entry.branch === branch && pullKey) branchPullKeys.add(pullKey);
      return entry.branch === branch;
    }
    if (entry.kind === "retraction" || entry.kind === "restoration") return selectedMainPaths.has(entry.path);
    if (pullKey && branchPullKeys.has(pullKey)) return false;
    selectedMainPaths.add(entry.path);
    return true;
  });
}

/** Returns true if `ledger` has a delivery that belongs to a branch other than main. */
export const hasBranchDeliveries = (ledger: readonly LedgerEntry[]): boolean =>
  ledger.some(({ kind, branch }) => kind === "delivery" && branch !== undefined);
