// Builds the query that computes a source table's partitions from the rows of its deliveries.

import { buildSecondOccurrenceSql, expandOrder } from "../../compiler/sources/instants.ts";
import type { SourceTable } from "../../graph/types.ts";
import {
  FILE_INDEX,
  PARTITION_INDEX,
  RECORD_NUMBER,
  REQUESTED_PERIOD,
  ROW_ERROR,
  ROW_IDENTITY,
} from "../../sql/internal-names.ts";
import { buildIntegerLookupSql, quoteIdentifier, quoteIdentifiers } from "../../sql/quote.ts";
import { formatDs, type Period, parsePeriod } from "../../time/period.ts";
import { assertDefined } from "../../util/errors.ts";
import type { RowServices } from "../context.ts";
import type { Delivery } from "../delivery-index.ts";
import { listSnapshotIndexes } from "../part-sets.ts";
import { isNumbered } from "../profile/parsed-row-cache.ts";
import {
  buildAssignedPeriodSql,
  buildPathSql,
  buildPeriodRowsSql,
  buildQuarantineCondition,
  buildRequestedPeriodsSql,
  type ReadableDelivery,
} from "./assign-period.ts";
import { buildRejectsSql } from "./rejects.ts";
import { buildIdentifiedRowsSql, buildVersionWindowSql } from "./row-identity.ts";
import { buildTenantIndexSql } from "./tenant-index.ts";
import { buildTombstoneRowsSql } from "./tombstone-rows.ts";

/**
 * Returns SQL for rows that represent erased ones when choosing the newest delivery. Their `REQUESTED_PERIOD` is null.
 */
function buildPeriodTombstonesSql(table: SourceTable, periods: readonly Period[], files: readonly ReadableDelivery[]) {
  const rows = files.flatMap(({ tombstones = [] }, fileIndex) =>
    tombstones.flatMap((tombstone) => {
      const partitionIndex = periods.indexOf(parsePeriod(tombstone.period));
      return partitionIndex < 0 ? [] : [{ tombstone, values: [partitionIndex, fileIndex] }];
    }),
  );
  return buildTombstoneRowsSql(table, [PARTITION_INDEX, FILE_INDEX], rows);
}

/** Returns a condition for the valid rows that have an order column in the second occurrence of a repeated hour. */
const getRepeatedHourFilter = (table: SourceTable): string =>
  `${ROW_ERROR} IS NULL AND (${buildSecondOccurrenceSql(table)})`;

type CountedFile = ReadableDelivery & Pick<Delivery, "rows" | "rowIdentity" | "hasNextVersions" | "snapshotKey">;

/** Returns an expression that is equal for the rows of one delivery of a snapshot event, which may be several files. */
function buildSnapshotIndexSql(files: readonly CountedFile[]): string {
  if (!files.some(({ snapshotKey }) => snapshotKey)) return FILE_INDEX;
  return buildIntegerLookupSql(listSnapshotIndexes(files), FILE_INDEX);
}

/** The row count from which a file has several Parquet row groups to skip. */
const MIN_PRUNING_ROW_COUNT = 400_000;

/** Returns a time range condition that covers `periods`, so that DuckDB can skip the rest of a long sorted file. */
function buildPruningSql(table: SourceTable, periods: readonly Period[], files: readonly CountedFile[]): string {
  const { periodSource, mergeStrategy, start } = table;
  if (periodSource.by !== "column" || files.every(({ rows }) => rows < MIN_PRUNING_ROW_COUNT)) return "true";
  const [time, first, last] = [
    quoteIdentifier(periodSource.column),
    assertDefined(periods[0], "first period"),
    assertDefined(periods.at(-1), "last period"),
  ];
  // Add a margin of one day, because a clock change can occur at midnight.
  const upperBoundSql = `${time} < '${formatDs(last + 48)}'`;
  return mergeStrategy === "changes" && first <= start
    ? upperBoundSql
    : `${time} >= '${formatDs(first - 24)}' AND ${upperBoundSql}`;
}

/** Selects the rows that no later version supersedes. Outside `pruningSql`, it reads only files with next versions. */
async function buildLastVersionsSql(
  services: RowServices,
  table: SourceTable,
  files: readonly CountedFile[],
  pruningSql: string,
): Promise<string> {
  const flags = files.map(({ hasNextVersions = false }) => Number(hasNextVersions));
  return `FROM (${await buildIdentifiedRowsSql(services, table, files)})
    WHERE ${pruningSql} OR ${buildIntegerLookupSql(flags, FILE_INDEX)} = 1
    QUALIFY ${ROW_IDENTITY} IS NULL OR lead(true) OVER ${buildVersionWindowSql(FILE_INDEX)} IS NULL`;
}

/**
 * Returns a query for `PARTITION_INDEX` and the table's columns, which fails on a bad row. `files` are sorted by path.
 */
export async function buildSourceSql(
  services: RowServices,
  table: SourceTable,
  periods: readonly Period[],
  files: readonly CountedFile[],
) {
  if (table.holdsRejects) return buildRejectsSql(services, table, periods, files);
  const { mergeStrategy, key, order } = table;
  const deduplicatesByKey = key.length > 0 && mergeStrategy !== "dump";
  const pruningSql = buildPruningSql(table, periods, files);
  const filters = [pruningSql, ...(table.holdsRepeatedHours ? [getRepeatedHourFilter(table)] : [])];
  const currentRowsSql = files.some(({ hasNextVersions }) => hasNextVersions)
    ? await buildLastVersionsSql(services, table, files, pruningSql)
    : await buildPeriodRowsSql(services, table, files, isNumbered(table));
  const rowsSql = `FROM (${currentRowsSql}) WHERE ${filters.join(" AND ")}`;
  // Referencing PARTITION_INDEX keeps the check above the join, so a bad row fails only its own period.
  let sql = `SELECT * FROM (${rowsSql}) JOIN (${buildRequestedPeriodsSql(periods)}) ON ${buildAssignedPeriodSql(table)} = ${REQUESTED_PERIOD}
    WHERE CASE WHEN ${ROW_ERROR} IS NULL THEN true WHEN ${buildQuarantineCondition(table, files)} THEN false ELSE error(${ROW_ERROR} || ${PARTITION_INDEX}) END`;
  const descendingOrder = [...expandOrder(order, table.reads).map(quoteIdentifier), FILE_INDEX]
    .map((column) => `${column} DESC NULLS LAST`)
    .join(", ");
  if (mergeStrategy === "latest") {
    const snapshotIndexSql = buildSnapshotIndexSql(files);
    sql = `FROM (${[sql, ...buildPeriodTombstonesSql(table, periods, files)].join(" UNION ALL BY NAME ")})
      QUALIFY ${snapshotIndexSql} = first_value(${snapshotIndexSql}) OVER (PARTITION BY ${PARTITION_INDEX}, ${buildTenantIndexSql(table, files)} ORDER BY ${descendingOrder}) AND ${REQUESTED_PERIOD} IS NOT NULL`;
  }
  if (deduplicatesByKey)
    sql = `FROM (${sql}) QUALIFY row_number() OVER (PARTITION BY ${PARTITION_INDEX}, ${quoteIdentifiers(key)} ORDER BY ${descendingOrder}, ${RECORD_NUMBER} DESC) = 1`;
  const buildColumnSql = (name: string): string =>
    mergeStrategy === "changes" && /^_(file|row)$/.test(name)
      ? assertDefined({ _file: buildPathSql(files), _row: RECORD_NUMBER }[name], "metadata column SQL")
      : quoteIdentifier(name);
  const selectList = table.columns.map(({ name }) => `${buildColumnSql(name)} AS ${quoteIdentifier(name)}`).join(", ");
  return `SELECT ${PARTITION_INDEX}, ${selectList} FROM (${sql})`;
}
