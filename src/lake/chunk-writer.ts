import { floorToPeriod, formatMonth, type Grain, getPeriodEnd, type Period } from "../time/period.ts";
import { compareAscending } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import type { Pack } from "./documents.ts";
import { findDifferingPeriods, type Manifest, type StoredTable, type TableContents } from "./manifest.ts";
import { encodeChunk } from "./manifest-codec.ts";

/** Returns the chunk references of `next`. Only the months in which it differs from `previous` are added to `pack`. */
export function buildChunks(
  grain: Grain,
  next: TableContents,
  previous: StoredTable | undefined,
  pack: Pack,
): Manifest["chunks"] {
  const base = previous?.manifest.grain === grain ? previous : undefined;
  const changedPeriods = [
    ...findDifferingPeriods(next.partitions, base?.partitions ?? new Map(), (partition) => partition),
    ...findDifferingPeriods(next.failures, base?.failures ?? new Map(), (failure) => failure),
  ];
  const chunks = new Map(Object.entries(base?.manifest.chunks ?? {}));
  for (const monthStart of new Set(changedPeriods.map((period) => floorToPeriod("month", period)))) {
    const [month, monthEnd] = [formatMonth(grain, monthStart), getPeriodEnd("month", monthStart)];
    const selectMonth = <T>(map: ReadonlyMap<Period, T>): Map<Period, T> => {
      const selected = new Map<Period, T>();
      for (let period = monthStart; period < monthEnd; period++)
        if (map.has(period)) selected.set(period, assertDefined(map.get(period), "value of a period"));
      return selected;
    };
    const contents = { partitions: selectMonth(next.partitions), failures: selectMonth(next.failures) };
    if (contents.partitions.size + contents.failures.size === 0) chunks.delete(month);
    else chunks.set(month, pack.add(encodeChunk(grain, contents)));
  }
  return Object.fromEntries([...chunks].sort(([a], [b]) => compareAscending(a, b)));
}
