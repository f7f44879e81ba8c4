// Builds the state that replaces commits which cannot be recovered: that of the last valid commit, with the two things
// that must never be undone, erasures and gc's deletions.

import type { Pack } from "../../lake/documents.ts";
import { type Erasure, type LedgerEntry, listErasures } from "../../lake/ledger.ts";
import { extendLedger, readLedger } from "../../lake/ledger-pages.ts";
import { decodeRoot, type Root } from "../../lake/log.ts";
import type { CommitAttempt } from "../../lake/log-recovery.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import { listChangedTables } from "../../publish/plan-publish.ts";
import { deduplicate, deduplicateBy } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { getErrorCode } from "../../util/errors.ts";

interface AttemptState {
  readonly root: Root;
  readonly ledger: readonly LedgerEntry[];
  readonly pendingDeletes: readonly string[];
}

const readPendingDeletes = async ({ root, read }: Pick<Snapshot, "root" | "read">): Promise<readonly string[]> =>
  root.pendingDeletes ? read(root.pendingDeletes) : [];

/** Skips an attempt that is so old that gc has deleted a pack that it references. */
async function readAttemptStates({ read }: Snapshot, attempts: readonly CommitAttempt[]): Promise<AttemptState[]> {
  const states = await mapConcurrently(attempts, 4, async (attempt) => {
    try {
      const root = decodeRoot(await read(attempt.root));
      return [
        { root, ledger: await readLedger(read, root.ledger), pendingDeletes: await readPendingDeletes({ root, read }) },
      ];
    } catch (error) {
      if (getErrorCode(error) === "OBJECT_NOT_FOUND") return [];
      throw error;
    }
  });
  return states.flat();
}

const getErasureKey = ({ salt, hashes }: Erasure): string => JSON.stringify([salt, hashes]);

const getEntryKey = (entry: LedgerEntry): string =>
  JSON.stringify([entry.kind, entry.path, entry.kind === "delivery" ? entry.hash : entry.at]);

export interface FallbackState {
  readonly root: Root;
  /** The tables of main that a lost commit may have changed, and published. */
  readonly changedTables: readonly string[];
  /** The deliveries, retractions and restorations that a lost commit may have recorded. */
  readonly lostEntries: readonly LedgerEntry[];
  readonly erasures: readonly Erasure[];
}

/**
 * `attempts` includes the lost commits, and may include others that were never made. Taking too much from them is safe:
 * an erasure was requested, and gc deletes a pending key only if no retained commit references it.
 */
export async function buildFallbackState(
  base: Snapshot,
  attempts: readonly CommitAttempt[],
  pack: Pack,
): Promise<FallbackState> {
  const states = await readAttemptStates(base, attempts);
  const ledger = await base.readFullLedger();
  const attemptedEntries = states.flatMap((state) => state.ledger);
  const knownKeys = new Set([...ledger.map(getEntryKey), ...listErasures(ledger).map(getErasureKey)]);
  // The ledger of `base` has the raw copies from before the erasure, so no glob counts as searched.
  const erasures = deduplicateBy(listErasures(attemptedEntries), getErasureKey)
    .filter((erasure) => !knownKeys.has(getErasureKey(erasure)))
    .map((erasure) => ({ ...erasure, globs: [] }));
  const pendingDeletes = deduplicate([
    ...(await readPendingDeletes(base)),
    ...states.flatMap((state) => state.pendingDeletes),
  ]);
  const oldest = Math.max(base.root.oldest ?? 1, ...states.map(({ root }) => root.oldest ?? 1));
  return {
    root: {
      ...base.root,
      ledger: await extendLedger(base.read, base.root.ledger, erasures, pack),
      ...(pendingDeletes.length > 0 && { oldest, pendingDeletes: pack.add(pendingDeletes) }),
    },
    changedTables: deduplicate(states.flatMap(({ root }) => listChangedTables(base.root, root))),
    lostEntries: deduplicateBy(attemptedEntries, getEntryKey).filter(
      (entry) => entry.kind !== "erasure" && !knownKeys.has(getEntryKey(entry)),
    ),
    erasures,
  };
}
