// Decides which of a table's active files repeat another, and which are parts of one snapshot. Pure.

import type { SourceTable } from "../graph/types.ts";
import { getIdentityHash } from "../lake/ledger.ts";
import { deduplicateBy, groupBy } from "../util/collections.ts";
import { createLazy } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { isArchived } from "./archived-inputs.ts";
import type { DatedDelivery } from "./deliveries.ts";
import { createPartCounter, createPathClassifier, createTenantResolver } from "./part-sets.ts";

export interface Candidate {
  readonly entry: DatedDelivery;
  readonly inputIndex: number;
}

export interface RepeatIndex {
  /** The candidates whose rows a later one has. */
  readonly repeats: ReadonlySet<Candidate>;
  /** For a snapshot event: the key of each candidate that is one of several parts of a delivery. */
  readonly snapshotKeys: ReadonlyMap<Candidate, string>;
}

/** `candidates` are in order of rank, and `globs` has each input's glob in the ledger. */
export function indexRepeats(
  table: SourceTable,
  globs: readonly string[],
  candidates: readonly Candidate[],
): RepeatIndex {
  const getClassifiers = createLazy(() => globs.map((glob) => createPathClassifier(glob)));
  const getClassifier = ({ inputIndex }: Candidate) => assertDefined(getClassifiers()[inputIndex], "path classifier");
  const getSnapshotKey = (candidate: Candidate, index: number): string => {
    const { entry, inputIndex } = candidate;
    // Under onChange: "append", an earlier version of a part is not part of the current delivery.
    const isEarlierVersion = candidates[index + 1]?.entry.path === entry.path;
    return JSON.stringify([
      getClassifier(candidate).getSnapshotKey(entry.path, table.order.length > 0),
      entry.day,
      entry.replacement?.runIndex,
      isEarlierVersion && entry.at,
      isArchived(assertDefined(table.sourceInputs[inputIndex], "source input")),
    ]);
  };
  const keyedCandidates = (table.mergeStrategy === "latest" ? candidates : []).map(
    (candidate, index) => [candidate, getSnapshotKey(candidate, index)] as const,
  );
  const snapshotKeys = new Map(
    [...groupBy(keyedCandidates, ([, key]) => key).values()].filter((parts) => parts.length > 1).flat(),
  );

  // Cursor pulls never overlap, so two with the same hash are still distinct rows.
  const equalGroups = groupBy(candidates, ({ entry }) =>
    entry.cursor ? entry.path : `${getIdentityHash(entry)} ${entry.day}`,
  );
  const repeats = new Set<Candidate>();
  for (const group of equalGroups.values()) {
    if (group.length === 1) continue;
    const countPart = createPartCounter();
    const getTenant = createTenantResolver(group, (candidate) =>
      getClassifier(candidate).listTenants(candidate.entry.path),
    );
    // A snapshot keeps each of its parts, even if another snapshot has the same bytes.
    const getIdentity = (candidate: Candidate): string =>
      `${getClassifier(candidate).getScope(candidate.entry.path)} ${getTenant(candidate)} ${snapshotKeys.get(candidate)} ${countPart(candidate.entry.path)}`;
    const distinct = new Set(deduplicateBy(group, getIdentity));
    for (const candidate of group) if (!distinct.has(candidate)) repeats.add(candidate);
  }
  return { repeats, snapshotKeys };
}
