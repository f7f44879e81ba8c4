// Finds the rows that a snapshot lacks, although its markers show that it ran from its first row to its last. Either
// their deletes were missed, or the snapshot had a filter. The records do not say which, so `changes.snapshots` does.

import type { CdcDefinition } from "../../definition/sources.ts";
import { CDC_RANK, CDC_TRUNCATED_ON, CDC_VALID_FROM } from "../../sql/internal-names.ts";
import { quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import type { MergeInputs } from "./merge.ts";
import { MAX_CLOCK_SKEW_MICROS, ORDER_COLUMNS } from "./order-rules.ts";
import { buildIsInTenantSql, buildPathTenantSql, listTenantColumns } from "./tenant-scope.ts";

const { time, emitted } = ORDER_COLUMNS;

/** Builds a query for each snapshot that ends in this month: its tenant, its first row, and its last day and file. */
function buildSnapshotsSql(mergeInputs: MergeInputs, relation: string): string {
  const markerSql = `struct_pack(_marker, ${time}, ${emitted})`;
  return `SELECT row_number() OVER () AS __snapshot_id, __tenant, __start, ${CDC_VALID_FROM} AS __end_day, _file AS __end_file
    FROM (SELECT *, CASE WHEN _marker = 'only' THEN ${markerSql}
        ELSE lag(${markerSql}) OVER (PARTITION BY __tenant ORDER BY ${time}, _marker, ${emitted}) END AS __start
      FROM (SELECT *, ${buildPathTenantSql(mergeInputs)} AS __tenant FROM ${relation} WHERE _marker IS NOT NULL AND ${time} <> 0))
    WHERE ${CDC_VALID_FROM} > DATE '0001-01-01' AND (_marker = 'only' OR (_marker = 'last' AND __start._marker = 'first'))`;
}

function buildMissingRowErrorSql(keySql: string): string {
  const fix =
    ', and no change deletes that row. Set changes.snapshots to "complete" to remove the rows that a snapshot lacks, or to "partial" to keep them, as when a snapshot has a filter or covers one of several sources.';
  return `error(concat('the snapshot that ends in ', __end_file, ' has no row for ', ${keySql}, ${quoteLiteral(fix)}))`;
}

/** Builds a query for the ranked changes in `relation`, with a delete for each row that a complete snapshot lacks. */
export function buildSnapshotRemovalsSql(
  mergeInputs: MergeInputs,
  { format, table, snapshots }: CdcDefinition,
  relation: string,
  keySql: string,
): string {
  // A snapshot is of one table, so it lacks the rows of any other.
  if (format === "dms" || snapshots === "partial" || (table?.length ?? 0) > 1) return `FROM ${relation}`;
  // A change that was in flight has an earlier time, but the connector writes it after the snapshot's first row.
  const isSinceStart = `${time} >= __start.${time}
    OR coalesce(${emitted} >= __start.${emitted}, ${time} >= __start.${time} - ${MAX_CLOCK_SKEW_MICROS})`;
  const comparedSql = `SELECT *, bool_or(coalesce(${isSinceStart}, false)) OVER by_key AS __is_seen,
      row_number() OVER (by_key ORDER BY ${CDC_RANK} DESC) AS __newest_index
    FROM ${relation} JOIN (${buildSnapshotsSql(mergeInputs, relation)}) ON ${CDC_VALID_FROM} <= __end_day
    WINDOW by_key AS (PARTITION BY __snapshot_id, ${mergeInputs.key.map(quoteIdentifier)})`;
  const isMissing = `__newest_index = 1 AND NOT __is_seen AND NOT _deleted AND coalesce(${CDC_TRUNCATED_ON} > __end_day, true)
    AND ${buildIsInTenantSql(listTenantColumns(mergeInputs), "__tenant")}`;
  // The delete ranks directly above the row's last change.
  return `FROM ${relation} UNION ALL BY NAME
    SELECT * EXCLUDE (__snapshot_id, __tenant, __start, __end_day, __end_file, __is_seen, __newest_index)
      REPLACE (true AS _deleted, 'snapshot' AS _op, NULL AS _unavailable, NULL AS _marker, coalesce(_row, 0) + 1 AS _row,
        ${CDC_RANK} || '\\x00'::BLOB AS ${CDC_RANK}, __end_day AS ${CDC_VALID_FROM})
    FROM (${comparedSql})
    WHERE CASE WHEN ${isMissing} THEN ${snapshots === "complete" ? "true" : buildMissingRowErrorSql(keySql)} ELSE false END`;
}
