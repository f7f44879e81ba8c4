// Ranks the changes of each key in commit order.
//
// In order of time, a key's changes form segments: a new one starts where the log restarts. The rank is the segment,
// then the position. A snapshot row is not in the log, so it takes its rank from the key's last commit before it.
// A rank depends only on rows with an earlier time, so a day has the same rows in any batch.

import type { CdcDefinition } from "../../definition/sources.ts";
import { CDC_RANK, CDC_RANKED_RELATION, CDC_TRUNCATED_ON, CDC_VALID_FROM } from "../../sql/internal-names.ts";
import { buildKeyDescriptionSql, quoteIdentifier, quoteIdentifiers } from "../../sql/quote.ts";
import { buildSnapshotRemovalsSql } from "./complete-snapshots.ts";
import type { MergeInputs } from "./merge.ts";
import {
  buildChangeStructSql,
  buildFollowsTruncateSql,
  buildOrderBasisSql,
  buildSpansRestartSql,
  buildUnknownOrderErrorSql,
  MAX_CLOCK_SKEW_MICROS,
  MAX_DELAY_MICROS,
  MICROS_PER_SECOND,
  ORDER_COLUMNS,
  referenceChange,
} from "./order-rules.ts";
import { buildIsInTenantSql, buildTruncatedTenantSql, listTenantColumns } from "./tenant-scope.ts";

const current = ORDER_COLUMNS;
/** The change before the current row in time, and the highest-ranked one before it. */
const [previous, latest] = [referenceChange("__previous"), referenceChange("__latest.change")];

const IS_IN_MONTH = `${CDC_VALID_FROM} > DATE '0001-01-01'`;
/** Old MySQL connectors give a snapshot the time 0. Only its position orders it. */
const IS_DATED_SNAPSHOT = `(${current.isSnapshot} AND ${current.time} <> 0)`;
const EARLIER_ROWS = "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING";
/** Snapshot rows with a longer pause between them belong to separate snapshots. */
const MAX_SNAPSHOT_PAUSE_MICROS = 600 * MICROS_PER_SECOND;
const MINUTE_SQL = `${current.time} // ${60 * MICROS_PER_SECOND}`;

/** A DMS full load may mark its rows as inserts. */
const IS_DMS_LOAD = String.raw`(_op = 'snapshot' OR regexp_matches(_file, '(^|/)LOAD[0-9A-F]+\.'))`;

/** Builds the select items that convert a row of `changes` to `ORDER_COLUMNS`, ranked as if its log never restarted. */
export function buildOrderSelectList({ changes }: MergeInputs, { format }: CdcDefinition): string {
  const isSnapshot = format === "dms" ? IS_DMS_LOAD : "(_op = 'snapshot')";
  // Without a time, a load precedes the changes of its own day.
  const time = changes.periodSource.by === "path" ? `epoch_us(ds) - ${isSnapshot}::BIGINT` : "epoch_us(_time)";
  const position = format === "dms" ? `CASE WHEN NOT ${isSnapshot} THEN _position END` : "_position";
  const origin = format === "dms" ? "NULL::VARCHAR" : "_origin";
  return `0::BIGINT AS ${current.segment},
    CASE WHEN NOT ${isSnapshot} OR ${time} = 0 THEN ${position} END AS ${current.rankPosition},
    ${time} AS ${current.time}, ${position} AS ${current.position},
    split_part(${origin}, ':', 1) AS ${current.log},
    TRY_CAST(nullif(split_part(${origin}, ':', 2), '') AS BIGINT) AS ${current.sequence},
    ${format === "debezium" ? "_emitted_ms" : "NULL::BIGINT"} AS ${current.emitted},
    ${isSnapshot} AS ${current.isSnapshot}, _file, _row`;
}

/**
 * Builds a query for the keys whose ranks from `buildOrderSelectList` may be wrong. Any other key has one segment, no
 * snapshot row but its first, and positions that ascend with time, so every rule gives the order of those ranks.
 */
function buildIrregularKeysSql(): string {
  const getLag = (column: string) => `lag(${column}) OVER by_time`;
  return `SELECT __order_key FROM __changes SEMI JOIN (SELECT __order_key AS __month_key FROM __changes WHERE ${IS_IN_MONTH}) ON __order_key = __month_key
    WHERE ${current.time} IS NOT NULL
    WINDOW by_time AS (PARTITION BY __order_key ORDER BY ${current.time}, ${current.position} NULLS FIRST, _file, _row)
    QUALIFY ${getLag(current.segment)} <> 0
      OR (${current.isSnapshot} AND ${getLag(current.time)} IS NOT NULL)
      OR coalesce(${current.position}, '') < ${getLag(current.rankPosition)}
      OR (${current.time} = ${getLag(current.time)}
        AND (${current.log} <> ${getLag(current.log)} OR ${current.sequence} < ${getLag(current.sequence)}))`;
}

/** Builds a query for the time of each snapshot's first row, by the position and minute of its rows. */
const buildSnapshotStartsSql = (): string => `SELECT __snapshot_position, __minute,
    max(CASE WHEN is_first THEN first_time END) OVER (PARTITION BY __snapshot_position ORDER BY __minute) AS __snapshot_start
  FROM (SELECT ${current.position} AS __snapshot_position, ${MINUTE_SQL} AS __minute, min(${current.time}) AS first_time,
      coalesce(first_time - lag(max(${current.time})) OVER (PARTITION BY __snapshot_position ORDER BY __minute) > ${MAX_SNAPSHOT_PAUSE_MICROS}, true) AS is_first
    FROM __changes WHERE ${IS_DATED_SNAPSHOT} GROUP BY __snapshot_position, __minute)`;

/** Builds a query that numbers each key's `rows` by time, and sets the segment of this month's changes. */
function buildSegmentsSql(rowsSql: string, definition: CdcDefinition): string {
  const instantWindow = `PARTITION BY __order_key, ${current.time}, ${current.log}`;
  // A redelivered change is emitted again, so only its first emission shows its order.
  const firstEmissionsSql = `SELECT * REPLACE (min(${current.emitted}) OVER (${instantWindow}, ${current.position}) AS ${current.emitted}),
    min(${current.emitted}) OVER (${instantWindow}) AS __log_emitted FROM (${rowsSql})`;
  const timeOrder = [current.time, "__log_emitted", current.log, current.sequence, current.position, "_file", "_row"];
  const getLastValue = (condition: string, value: string) =>
    `last_value(CASE WHEN ${condition} THEN ${value} END IGNORE NULLS) OVER (by_time ${EARLIER_ROWS})`;
  const neighborsSql = `SELECT *, row_number() OVER by_time AS __index,
      ${getLastValue(`NOT ${current.isSnapshot}`, buildChangeStructSql("__digest"))} AS __previous,
      ${getLastValue(IS_DATED_SNAPSHOT, `struct_pack(${current.time}, ${current.position})`)} AS __snapshot
    FROM (${firstEmissionsSql})
    WINDOW by_time AS (PARTITION BY __order_key ORDER BY ${timeOrder.map((column) => `${column} NULLS FIRST`).join(", ")})`;
  const snapshot = referenceChange("__snapshot");
  const followsNewLogSnapshot = `${snapshot.time} > ${previous.time} AND ${snapshot.position} < ${previous.position}`;
  const startsSegment = `${IS_IN_MONTH} AND NOT ${current.isSnapshot} AND __previous IS NOT NULL
    AND coalesce(__previous_basis = 'time', ${previous.log} <> ${current.log} OR (${followsNewLogSnapshot}))`;
  return `SELECT * REPLACE (CASE WHEN ${IS_IN_MONTH}
      THEN max(${current.segment}) OVER by_index + count(*) FILTER (${startsSegment}) OVER by_index
      ELSE ${current.segment} END AS ${current.segment})
    FROM (SELECT *, ${buildOrderBasisSql(previous, current, definition)} AS __previous_basis FROM (${neighborsSql}))
    WINDOW by_index AS (PARTITION BY __order_key ORDER BY __index)`;
}

/**
 * Builds a condition that is true if the change `latest` overrides the current snapshot row, which has a later time.
 * That time is when the row was read, from a view of the table as it was when the snapshot started.
 */
function buildOverridesSnapshotSql(definition: CdcDefinition): string {
  const isAfterStart = (marginSql: string | number) => `${latest.time} >= __snapshot_start - ${marginSql}`;
  // DMS dates a load by its transfer. No change precedes the first load, which a key with no older row may be in.
  const dmsMargin = `CASE WHEN __first_time >= __snapshot_start - ${MAX_DELAY_MICROS} THEN ${MAX_DELAY_MICROS} ELSE ${MAX_CLOCK_SKEW_MICROS} END`;
  const margin = `CASE WHEN ${current.position} IS NULL AND ${current.emitted} IS NULL THEN ${MAX_CLOCK_SKEW_MICROS} ELSE 0 END`;
  const isDuringSnapshot =
    definition.format === "dms"
      ? isAfterStart(dmsMargin)
      : `(${isAfterStart(margin)} AND ${latest.time} < ${current.time})`;
  return `${latest.time} <> 0 AND NOT ${buildSpansRestartSql(latest, current, definition)} AND (${isDuringSnapshot}
    OR ${latest.emitted} > ${current.emitted} OR (__is_behind AND __latest_basis = 'position'))`;
}

/** Builds a query for `rowsSql` with their final ranks. It raises an error where the order is unknown and matters. */
function buildFinalRanksSql(rowsSql: string, definition: CdcDefinition, keySql: string): string {
  const candidateSql = `struct_pack(${current.segment}, position := coalesce(${current.rankPosition}, ''), __index, change := ${buildChangeStructSql("__digest")})`;
  const withLatestSql = `SELECT *, min(${current.time}) OVER by_index AS __first_time,
      max(CASE WHEN NOT ${IS_DATED_SNAPSHOT} THEN ${candidateSql} END) OVER (by_index ${EARLIER_ROWS}) AS __latest
    FROM (${buildSegmentsSql(rowsSql, definition)}) WINDOW by_index AS (PARTITION BY __order_key ORDER BY __index)`;
  const comparedSql = `SELECT *, ${buildOrderBasisSql(latest, current, definition)} AS __latest_basis,
      ${current.position} < ${latest.position} AS __is_behind,
      ${IS_IN_MONTH} AND ${IS_DATED_SNAPSHOT} AND __latest IS NOT NULL AS __is_repeated_snapshot,
      coalesce(${buildOverridesSnapshotSql(definition)}, false) AS __is_overridden
    FROM (${withLatestSql}) LEFT JOIN (${buildSnapshotStartsSql()})
      ON ${current.position} IS NOT DISTINCT FROM __snapshot_position AND ${MINUTE_SQL} = __minute`;
  const conflictsWithLatest = `__is_behind AND __digest <> __latest.change.__digest AND CASE WHEN ${current.isSnapshot}
    THEN __latest_basis IS NULL AND NOT __is_overridden
    ELSE ${current.segment} = ${latest.segment} AND __latest_basis IS DISTINCT FROM 'position' END`;
  const conflictsWithPrevious = `__previous_basis IS NULL AND ${previous.log} <> ${current.log} AND __digest <> __previous.__digest`;
  return `SELECT * REPLACE (
      CASE WHEN NOT ${IS_IN_MONTH} THEN ${current.segment}
        WHEN ${conflictsWithPrevious} THEN ${buildUnknownOrderErrorSql(previous, current, keySql)}
        WHEN ${conflictsWithLatest} THEN ${buildUnknownOrderErrorSql(latest, current, keySql)}
        WHEN NOT __is_repeated_snapshot THEN ${current.segment}
        WHEN __is_overridden AND __is_behind IS NOT TRUE THEN -1
        ELSE ${latest.segment} END AS ${current.segment},
      CASE WHEN NOT __is_repeated_snapshot THEN ${current.rankPosition}
        WHEN __is_overridden THEN ${current.position}
        ELSE ${latest.rankPosition} END AS ${current.rankPosition})
    FROM (${comparedSql})`;
}

/**
 * Builds the CTEs that end in `CDC_RANKED_RELATION`: the rows of `rowsSql`, which have `columnList`, with `CDC_RANK` and
 * `CDC_TRUNCATED_ON`.
 */
export function buildRankingCtes(
  mergeInputs: MergeInputs,
  definition: CdcDefinition,
  rowsSql: string,
  columnList: string,
): string {
  const { columns, key } = mergeInputs;
  const tenantColumns = listTenantColumns(mergeInputs);
  const tenantSql = buildTruncatedTenantSql(tenantColumns);
  const keySql = buildKeyDescriptionSql(key.map((name) => ({ name, sql: quoteIdentifier(name) })));
  const keyItems = key.map(
    (name, index) => `k${index} := CASE WHEN _op <> 'truncate' THEN ${quoteIdentifier(name)} END`,
  );
  const digestSql = `CASE WHEN _deleted THEN 0 ELSE hash(${quoteIdentifiers(columns.map(({ name }) => name))}) END`;
  const isIrregular = `${current.time} IS NOT NULL AND __order_key IN (FROM __irregular)`;
  const irregularRowsSql = `SELECT *, ${digestSql} AS __digest FROM __changes WHERE ${isIrregular}`;
  const rankColumns = [current.segment, current.rankPosition, current.time, "_file", "_row"];
  const followsTruncate = buildFollowsTruncateSql(current, referenceChange("__truncate"), definition, keySql);
  return `__changes AS (SELECT *, struct_pack(${keyItems.join(", ")}, tenant := ${tenantSql}) AS __order_key FROM (${rowsSql})),
    __irregular AS (${buildIrregularKeysSql()}),
    __ordered AS (SELECT *, create_sort_key(${rankColumns.map((column) => `${column}, 'ASC NULLS FIRST'`).join(", ")}) AS ${CDC_RANK}
      FROM (SELECT ${columnList} FROM __changes WHERE NOT (${isIrregular})
        UNION ALL SELECT ${columnList} FROM (${buildFinalRanksSql(irregularRowsSql, definition, keySql)}))),
    __truncates AS (SELECT list(last_of_day) AS __truncate_list
      FROM (SELECT arg_max(${buildChangeStructSql(CDC_VALID_FROM, "__tenant")}, ${CDC_RANK}) AS last_of_day
        FROM (SELECT *, ${tenantSql} AS __tenant FROM __ordered WHERE _op = 'truncate') GROUP BY ${CDC_VALID_FROM}, __tenant)),
    __logged AS (SELECT __ordered.*, CASE WHEN __truncate_list IS NOT NULL AND _op IS DISTINCT FROM 'truncate' THEN list_min(list_transform(__truncate_list,
        lambda __truncate: CASE WHEN NOT (${buildIsInTenantSql(tenantColumns, "__truncate.__tenant")}) THEN NULL
          WHEN NOT ${followsTruncate} THEN __truncate.${CDC_VALID_FROM} END)) END AS ${CDC_TRUNCATED_ON}
      FROM __ordered, __truncates),
    ${CDC_RANKED_RELATION} AS (${buildSnapshotRemovalsSql(mergeInputs, definition, "__logged", keySql)})`;
}

/** Builds a condition that is true if no truncate dated up to `daySql` has removed the current row. */
export const buildSurvivesSql = (daySql: string): string => `coalesce(${CDC_TRUNCATED_ON} > ${daySql}, true)`;
