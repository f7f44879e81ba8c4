// Builds the query for `<name>_rejects`: the bad rows of a table's deliveries, with their original text.

import type { SourceTable } from "../../graph/types.ts";
import {
  FILE_INDEX,
  PARTITION_INDEX,
  PERIOD_NUMBER,
  RECORD_NUMBER,
  REQUESTED_PERIOD,
  ROW_ERROR,
} from "../../sql/internal-names.ts";
import { buildIntegerLookupSql } from "../../sql/quote.ts";
import type { Period } from "../../time/period.ts";
import type { RowServices } from "../context.ts";
import { getFileSpec } from "../file-spec.ts";
import {
  buildAssignedPeriodSql,
  buildPathSql,
  buildPeriodRowsSql,
  buildRequestedPeriodsSql,
  type ReadableDelivery,
} from "./assign-period.ts";

/**
 * Returns an expression for a rejected row's period. A row without a valid time goes to its file's `earliest` day, or
 * else to the table's first day. Each file's own watermark therefore covers every day that has one of its rejects.
 */
export const buildRejectPeriodSql = (table: SourceTable, earliest: string): string =>
  table.periodSource.by === "column"
    ? `greatest(coalesce(${PERIOD_NUMBER}, ${earliest}, ${table.start}), ${table.start})`
    : PERIOD_NUMBER;

export async function buildRejectsSql(
  services: RowServices,
  table: SourceTable,
  periods: readonly Period[],
  files: readonly ReadableDelivery[],
): Promise<string> {
  const rowsSql = await buildPeriodRowsSql(services, table, files, true);
  const fileSummaries = await services.engine.queryRows<{
    file: number;
    earliest: Period | null;
    rows: number[] | null;
  }>(
    `SELECT ${FILE_INDEX} AS file, min(${PERIOD_NUMBER}) AS earliest, list(${RECORD_NUMBER}::DOUBLE) FILTER (${ROW_ERROR} IS NOT NULL) AS rows
    FROM (${rowsSql}) GROUP BY ${FILE_INDEX}`,
  );
  const summariesByFile = new Map(fileSummaries.map((summary) => [summary.file, summary]));
  const rawRecordsSql = await (await services.reader()).quote(
    files.map((file, fileIndex) => ({
      ...file,
      spec: getFileSpec(services, table, file.inputIndex),
      rows: summariesByFile.get(fileIndex)?.rows ?? [],
    })),
  );
  const earliestSql = buildIntegerLookupSql(
    files.map((_, fileIndex) => summariesByFile.get(fileIndex)?.earliest ?? table.start),
    FILE_INDEX,
  );
  const badRowsSql = `SELECT ${FILE_INDEX}, ${RECORD_NUMBER}, ${ROW_ERROR}, ${buildRejectPeriodSql(table, earliestSql)} AS ${PERIOD_NUMBER} FROM (${rowsSql}) WHERE ${ROW_ERROR} IS NOT NULL`;
  return `SELECT ${PARTITION_INDEX}, ${buildPathSql(files)} AS file, line, ${ROW_ERROR} AS reason, record
    FROM (${badRowsSql}) JOIN (${buildRequestedPeriodsSql(periods)}) ON ${buildAssignedPeriodSql(table)} = ${REQUESTED_PERIOD} JOIN (${rawRecordsSql}) USING (${FILE_INDEX}, ${RECORD_NUMBER})`;
}
