// Computes a row count or column sum for each partition of a stored table.

import type { Engine } from "../engine/engine.ts";
import { isNumeric } from "../engine/results.ts";
import type { ChecksumVerifier } from "../lake/checksum.ts";
import type { StoredTable } from "../lake/manifest.ts";
import { quoteIdentifier } from "../sql/quote.ts";
import type { Grain, Period, Span } from "../time/period.ts";
import { assertDefined, throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import { listPeriodsInSpan, mergePartitionColumns, PERIOD_SQL } from "./periods.ts";
import { buildPartitionsSql } from "./views.ts";

export interface Metric {
  readonly grain: Grain;
  /** The numeric columns, which can be summed. */
  readonly columns: readonly string[];
  /** Each built period with its value as exact text. A sum of no values is null. */
  readonly points: readonly (readonly [Period, string | null])[];
}

/** Sums `column` per partition. If `column` is undefined, returns the row counts without reading any file. */
export async function computeMetric(
  engine: Engine,
  checksums: ChecksumVerifier,
  table: StoredTable,
  span: Span,
  column: string | undefined,
): Promise<Metric> {
  const { manifest } = table;
  const { grain } = manifest;
  const periods = listPeriodsInSpan(table, span);
  const columns = mergePartitionColumns(table, periods).flatMap(({ name, type }) => (isNumeric(type) ? [name] : []));
  const partitions = periods.map((period) => assertDefined(table.partitions.get(period), "partition"));
  if (column === undefined)
    return { grain, columns, points: periods.map((period, index) => [period, String(partitions[index]?.rows)]) };
  if (!columns.includes(column))
    throwUsageError(`There is no numeric column "${column}". ${suggestName(column, columns)}`);
  const summablePartitions = partitions.filter(({ version }) =>
    version.columns.some(({ name, type }) => name === column && isNumeric(type)),
  );
  const objects = summablePartitions.flatMap(({ object }) => object ?? []);
  const sums = await checksums.withVerifiedFiles(objects, (paths) =>
    engine.queryRows<{ period: Period; value: string | null }>(
      `SELECT ${PERIOD_SQL[grain]} AS period, sum(${quoteIdentifier(column)})::VARCHAR AS value
      FROM (${buildPartitionsSql(manifest, summablePartitions, (key) => paths.get(key))}) GROUP BY 1`,
    ),
  );
  const values = new Map(sums.map(({ period, value }) => [period, value]));
  return { grain, columns, points: periods.map((period) => [period, values.get(period) ?? null]) };
}
