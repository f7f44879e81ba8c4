// Removes from a pull the rows that earlier pulls delivered.

import { rmSync } from "node:fs";
import { formatFileList, quoteIdentifier, quoteIdentifiers, quoteLiteral } from "../../sql/quote.ts";
import { deduplicate } from "../../util/collections.ts";
import type { PreviousPull, PullContext } from "../source.ts";
import { writeParquet } from "./copy.ts";

const buildScanSql = (paths: readonly string[], options = ""): string =>
  `read_parquet(${formatFileList(paths)}, union_by_name = true, hive_partitioning = false${options})`;

/**
 * Copies `pulledPath` without the rows of `previousPulls`, as a multiset, and deletes it. Compares only the columns
 * that all files have. Only the last version of a `primaryKey` is known, so a return to an earlier one is a change.
 */
export function removeKnownRows(
  context: PullContext,
  pulledPath: string,
  previousPulls: readonly PreviousPull[],
  primaryKey: readonly string[],
): Promise<{ local: string; rowCount: number }> {
  return context.withPullFiles(previousPulls, async (previousPaths) => {
    const paths = [pulledPath, ...previousPaths];
    const sharedFields = await context.engine.queryRows<{ name: string }>(
      `SELECT name FROM parquet_schema(${formatFileList(deduplicate(paths))}) WHERE column_id > 0
      GROUP BY name HAVING count(DISTINCT file_name) = ${new Set(paths).size}`,
    );
    const pulledColumns = await context.engine.queryRows<{ column_name: string }>(
      `DESCRIBE FROM ${buildScanSql([pulledPath])}`,
    );
    const comparedNames = sharedFields
      .map(({ name }) => name)
      .filter((name) => pulledColumns.some(({ column_name }) => column_name === name));
    const rowHashSql = `md5_number(to_json([${comparedNames.map((name) => `${quoteIdentifier(name)}::VARCHAR`)}])::VARCHAR)`;
    const hasPrimaryKey = primaryKey.length > 0 && primaryKey.every((name) => comparedNames.includes(name));
    const knownSql = hasPrimaryKey
      ? `SELECT arg_max(${rowHashSql}, __pull) AS __row FROM ${buildScanSql(deduplicate(previousPaths), ", filename = '__path'")}
        JOIN unnest([${previousPaths.map(quoteLiteral)}]) WITH ORDINALITY AS pulls (__path, __pull) USING (__path)
        GROUP BY ${quoteIdentifiers(primaryKey)}`
      : `SELECT ${rowHashSql} AS __row FROM ${buildScanSql(previousPaths)}`;
    const local = context.tempFiles.allocatePath();
    const rowCount = await writeParquet(
      context,
      `WITH pulled AS (SELECT *, ${rowHashSql} AS __row FROM ${buildScanSql([pulledPath])}),
        known AS (SELECT __row, count(*) AS __times FROM (${knownSql}) GROUP BY __row)
      SELECT * EXCLUDE (__row, __times) FROM pulled LEFT JOIN known USING (__row)
      QUALIFY row_number() OVER (PARTITION BY __row) > coalesce(__times, 0)`,
      local,
    );
    rmSync(pulledPath);
    return { local, rowCount };
  });
}
