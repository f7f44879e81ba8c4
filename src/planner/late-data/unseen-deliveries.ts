// Decides whether a source partition was built before one of its deliveries was added, replaced or retracted.

import type { SourceTable } from "../../graph/types.ts";
import type { DeliveryIndex } from "../../ingest/delivery-index.ts";
import type { Partition } from "../../lake/manifest.ts";
import { floorToPeriod, getPeriodEnd, getPeriodStart, type Period } from "../../time/period.ts";
import { countBelow, deduplicateBy, getOrCreate } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import { createDeliveryFingerprinter } from "../deliveries.ts";
import { computeInputsHash } from "../input-fingerprint.ts";
import type { TablePlan } from "../partition-plan.ts";

/** The ledger entries for one table's source inputs that were added after a commit. */
export interface LedgerChanges {
  readonly paths: ReadonlySet<string>;
  /** Whether an entry replaces or retracts a delivery, whose periods are no longer known. */
  readonly hasRemoval: boolean;
}

export type LedgerChangeReader = (table: SourceTable, commit: number) => Promise<LedgerChanges>;

/** Returns the table's deliveries for each period of the grain at which it is stored. */
function getSlicesAtStoredGrain({
  table,
  deliveryIndex,
  previousGrainTable,
}: TablePlan): DeliveryIndex["slicesByPeriod"] {
  const { slicesByPeriod } = assertDefined(deliveryIndex, "delivery index");
  if (!previousGrainTable) return slicesByPeriod;
  const { grain } = previousGrainTable.manifest;
  const periods = [...slicesByPeriod.keys()].sort((a, b) => a - b);
  const collectSlices = (period: Period) => {
    const isUnpartitioned = grain === "all" || table.grain === "all";
    const from = isUnpartitioned ? 0 : countBelow(periods, floorToPeriod(table.grain, getPeriodStart(grain, period)));
    const overlapping = periods.slice(
      from,
      isUnpartitioned ? undefined : countBelow(periods, getPeriodEnd(grain, period)),
    );
    const slices = overlapping.flatMap((overlappingPeriod) =>
      assertDefined(slicesByPeriod.get(overlappingPeriod), "delivery slices"),
    );
    return deduplicateBy(slices, ({ delivery }) => delivery).sort((a, b) => a.delivery.rank - b.delivery.rank);
  };
  return new Map([...previousGrainTable.partitions.keys()].map((period) => [period, collectSlices(period)]));
}

/**
 * A partition has seen its deliveries if they hash to its `inputs`. A mismatch alone proves nothing, because an edit to
 * `time` or `source` reassigns old deliveries, so the ledger must also have an entry from after the partition's commit.
 */
export function createUnseenDeliveryTest(plan: TablePlan, table: SourceTable, readLedgerChanges: LedgerChangeReader) {
  const deliveryIndex = {
    ...assertDefined(plan.deliveryIndex, "delivery index"),
    slicesByPeriod: getSlicesAtStoredGrain(plan),
  };
  // The stored version may have hashed its deliveries in path order, or sorted.
  const variants: SourceTable[] = [table, { ...table, mergeStrategy: "latest" }, { ...table, mergeStrategy: "dump" }];
  const fingerprinters = variants.map((variant) => createDeliveryFingerprinter(variant, deliveryIndex, plan.stored));
  const changesByCommit = new Map<number, Promise<LedgerChanges>>();
  const checkLedger = async (period: Period, commit: number): Promise<boolean> => {
    const { paths, hasRemoval } = await getOrCreate(changesByCommit, commit, () => readLedgerChanges(table, commit));
    return (
      hasRemoval || (deliveryIndex.slicesByPeriod.get(period) ?? []).some(({ delivery }) => paths.has(delivery.path))
    );
  };
  return (period: Period, { inputs, commit = 0 }: Partition): false | Promise<boolean> =>
    !fingerprinters.some(
      (fingerprintPeriod) => computeInputsHash(period, fingerprintPeriod(period).read.fingerprint) === inputs,
    ) && checkLedger(period, commit);
}
