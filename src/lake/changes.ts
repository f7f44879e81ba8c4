import type { Grain, Period } from "../time/period.ts";
import { deduplicate } from "../util/collections.ts";
import { findDifferingPeriods, type Manifest, type TableContents } from "./manifest.ts";

/** A partition whose published file differs after a commit. */
export interface PartitionChange {
  readonly table: string;
  readonly grain: Grain;
  readonly period: Period;
}

type TableSide =
  (Pick<TableContents, "partitions"> & { readonly manifest: Pick<Manifest, "grain" | "owner"> }) | undefined;

export function listPartitionChanges(table: string, before: TableSide, after: TableSide): PartitionChange[] {
  const sides = [before, after].filter((side) => side && !side.manifest.owner);
  return deduplicate(sides.flatMap((side) => side?.manifest.grain ?? [])).flatMap((grain) => {
    const getPartitions = (side: TableSide): TableContents["partitions"] =>
      side?.manifest.grain === grain ? side.partitions : new Map();
    return findDifferingPeriods(getPartitions(before), getPartitions(after), ({ object }) => object ?? "").map(
      (period) => ({
        table,
        grain,
        period,
      }),
    );
  });
}
