// Derives the rows of an entity's `$repeated` table from a test's changes, so that they are ordered as in a real run.

import {
  buildSecondOccurrenceSql,
  getCheckedInstantSql,
  getInstantName,
  getWallTimeSql,
  listInstantColumns,
} from "../compiler/sources/instants.ts";
import type { TestOptions } from "../definition/models.ts";
import { getVisibleColumns, isSameName } from "../graph/columns.ts";
import type { SourceTable } from "../graph/types.ts";
import type { Services } from "../ingest/context.ts";
import { getFileSpec } from "../ingest/file-spec.ts";
import { addComputedInstant } from "../readers/select.ts";
import { quoteIdentifier } from "../sql/quote.ts";
import { deduplicateBy } from "../util/collections.ts";
import { compileTestRows, type TestRows } from "./rows.ts";

export async function compileRepeatedHourRows(
  services: Services<"engine" | "timezone">,
  table: SourceTable,
  changeRows: TestOptions["expect"],
): Promise<TestRows> {
  const timestamps = table.reads.filter(
    ({ name, hasInstant }) => hasInstant && table.columns.some((column) => column.name === name),
  );
  const rowsWithInstants = changeRows.map((row) => {
    const instantEntries = Object.entries(row).flatMap(([name, value]) =>
      timestamps.some((column) => isSameName(column.name, name)) ? [[getInstantName(name), value]] : [],
    );
    return { ...row, ...Object.fromEntries(instantEntries) };
  });
  const columns = deduplicateBy([...getVisibleColumns(table), ...listInstantColumns(timestamps)], ({ name }) => name);
  const testRows = await compileTestRows(services, table, rowsWithInstants, columns);
  let { sql } = testRows;
  for (const column of timestamps) {
    const instant = quoteIdentifier(getInstantName(column.name));
    if (column.sql && !testRows.namedColumns.some(({ name }) => name === column.name)) {
      const spec = getFileSpec(services, table, 0);
      sql = await addComputedInstant(services.engine, `SELECT * EXCLUDE (${instant}) FROM (${sql})`, column, spec);
    } else {
      const wallTime = getWallTimeSql(quoteIdentifier(column.name), column.type);
      sql = `SELECT * REPLACE (${getCheckedInstantSql(instant, wallTime)} AS ${instant}) FROM (${sql})`;
    }
  }
  return { ...testRows, sql: `FROM (${sql}) WHERE ${buildSecondOccurrenceSql(table)}` };
}
