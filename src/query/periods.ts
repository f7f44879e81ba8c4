// Selects the periods of a stored table, and merges their columns.

import type { Column } from "../engine/types.ts";
import type { StoredTable } from "../lake/manifest.ts";
import { type Grain, getPeriodEnd, getPeriodStart, type Period, type Span } from "../time/period.ts";
import { deduplicate } from "../util/collections.ts";

/** For each grain, SQL that computes the period of a view's row. */
export const PERIOD_SQL: Readonly<Record<Grain, string>> = {
  all: "0",
  hour: "(epoch(ds) // 3600 + hour)::INTEGER",
  day: "(epoch(ds) // 3600)::INTEGER",
  month: "(epoch(ds) // 3600)::INTEGER",
};

export const listPeriodsInSpan = ({ manifest: { grain }, partitions }: StoredTable, { from, to }: Span): Period[] =>
  [...partitions.keys()].filter((period) => getPeriodStart(grain, period) < to && getPeriodEnd(grain, period) > from);

/** Returns the columns of the partitions for `periods`, each with its type in the newest partition that has it. */
export function mergePartitionColumns({ manifest, partitions }: StoredTable, periods: readonly Period[]): Column[] {
  const versions = deduplicate(periods.toReversed().flatMap((period) => partitions.get(period)?.version ?? []));
  const allColumns = versions.length > 0 ? versions.flatMap(({ columns }) => columns) : manifest.columns;
  return allColumns.filter((column) => allColumns.find(({ name }) => name === column.name) === column);
}
