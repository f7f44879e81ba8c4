// A row is superseded by its next version, which may be in another period. The delivery that has that version becomes
// an input of the row's partition. So the partition is stale when the version arrives or is retracted, and its build
// sees a newer version of every row that it must omit. Other deliveries in a batch can only supersede the same rows.

import type { SourceTable } from "../../graph/types.ts";
import type { LedgerEntry } from "../../lake/ledger.ts";
import { groupBy } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import type { Delivery, DeliveryIndex, DeliverySlice } from "../delivery-index.ts";
import type { ResolvedInput } from "../discover/resolve-inputs.ts";
import type { KeyIndexServices } from "./key-index.ts";
import { getRowIdentity } from "./resolve-identity.ts";
import type { StoredSupersession } from "./stored-key-index.ts";

/** Only the deliveries of periods with a superseded row get a `rowIdentity`, because no other build needs it. */
function addSupersedingSlices(
  index: DeliveryIndex,
  identified: readonly Delivery[],
  supersessions: readonly StoredSupersession[],
): DeliveryIndex {
  const identifiedByRank = new Map(identified.map((delivery) => [delivery.rank, delivery]));
  const usedByRank = new Map<number, Delivery>();
  const slicesByPeriod = new Map(index.slicesByPeriod);
  for (const [period, periodSupersessions] of groupBy(supersessions, ([period]) => period)) {
    const slices = slicesByPeriod.get(period);
    // All the rows of this period are quarantined.
    if (!slices) continue;
    const slicesByRank = new Map(slices.map((slice): [number, DeliverySlice] => [slice.delivery.rank, slice]));
    for (const rank of slicesByRank.keys()) {
      const delivery = identifiedByRank.get(rank);
      if (delivery && !usedByRank.has(rank)) usedByRank.set(rank, delivery);
    }
    for (const [, deliveryIndex] of periodSupersessions) {
      const delivery = { ...assertDefined(identified[deliveryIndex], "superseding delivery"), hasNextVersions: true };
      usedByRank.set(delivery.rank, delivery);
      slicesByRank.set(delivery.rank, { delivery, rows: slicesByRank.get(delivery.rank)?.rows ?? 0, supersedes: true });
    }
    slicesByPeriod.set(
      period,
      [...slicesByRank.values()].sort((a, b) => a.delivery.rank - b.delivery.rank),
    );
  }
  // A batch finds its distinct deliveries by object identity.
  const replaceDelivery = (slice: DeliverySlice): DeliverySlice => {
    const delivery = usedByRank.get(slice.delivery.rank);
    return delivery ? { ...slice, delivery } : slice;
  };
  for (const [period, slices] of slicesByPeriod) slicesByPeriod.set(period, slices.map(replaceDelivery));
  return { ...index, slicesByPeriod };
}

/** Adds to each period of `index` the deliveries that supersede one of its rows. */
export async function applySupersessions(
  services: KeyIndexServices,
  table: SourceTable,
  inputs: readonly ResolvedInput[],
  ledger: readonly LedgerEntry[],
  index: DeliveryIndex,
): Promise<DeliveryIndex> {
  if (table.mergeStrategy !== "events") return index;
  const identities = inputs.map((input, inputIndex) => getRowIdentity(input, inputIndex, ledger));
  const identified = index.deliveries.flatMap((delivery) => {
    const rowIdentity = identities[delivery.inputIndex];
    return rowIdentity ? [{ ...delivery, rowIdentity }] : [];
  });
  if (identified.length === 0) return index;
  const { findSupersessions } = await import("./key-index.ts");
  const { supersessions, problems } = await findSupersessions(services, table, identified);
  return addSupersedingSlices({ ...index, problems: [...index.problems, ...problems] }, identified, supersessions);
}
