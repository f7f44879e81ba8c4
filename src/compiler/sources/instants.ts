// A TIMESTAMP holds a wall-clock time, which runs backwards where the zone repeats an hour. So a TIMESTAMP order column
// is read together with its instant, in an internal column, and rows are ordered by the instant first.

import type { Column } from "../../engine/types.ts";
import { findColumn } from "../../graph/columns.ts";
import type { SourceColumn, SourceTable } from "../../graph/types.ts";
import { quoteIdentifier } from "../../sql/quote.ts";
import { getIdentifier, tokenize } from "../../sql/tokenizer.ts";
import { hasRepeatedTimeSince } from "../../time/zone.ts";
import { hashJson } from "../../util/hash.ts";

export const INSTANT_TYPE = "TIMESTAMP WITH TIME ZONE";

export const getInstantName = (column: string): string => `__instant_${column}`;

const isWallTime = ({ type }: Column): boolean => type === "TIMESTAMP" || type === "TIMESTAMP_NS";

/** Lists the internal columns that the reader adds for `columns`. */
export const listInstantColumns = (columns: readonly SourceColumn[]): Column[] =>
  columns.flatMap(({ name, hasInstant }) => (hasInstant ? [{ name: getInstantName(name), type: INSTANT_TYPE }] : []));

/** Returns the elements of `order` that are read with an instant. */
export const filterInstantOrder = (order: readonly string[], columns: readonly SourceColumn[]): string[] =>
  order.filter((name) => columns.some((column) => column.name === name && column.hasInstant));

/** Returns `order` with each instant before its column. The column breaks ties: nanoseconds, and skipped times. */
export function expandOrder(order: readonly string[], columns: readonly SourceColumn[]): string[] {
  const withInstant = filterInstantOrder(order, columns);
  return order.flatMap((name) => (withInstant.includes(name) ? [getInstantName(name), name] : [name]));
}

/** Returns the columns that the SQL of a computed column may refer to. */
export function listReferences({ sql = "" }: SourceColumn, columns: readonly SourceColumn[]): SourceColumn[] {
  const identifiers = new Set(tokenize(sql).map(getIdentifier));
  return columns.filter(({ name }) => identifiers.has(name.toLowerCase()));
}

/**
 * Sets `hasInstant` on the order columns whose values can fall in a repeated hour, and on the timestamps that those are
 * computed from, and updates `definitionHash`. Returns undefined if it has no such column. An event's time column
 * has no values before the table's start. Any other order column is assumed to have none before 1970.
 */
export function addInstantOrder(table: SourceTable, timezone: string): SourceTable | undefined {
  const { reads, order, periodSource, mergeStrategy, start } = table;
  const timeColumn = periodSource.by === "column" && mergeStrategy !== "changes" ? periodSource.column : undefined;
  const marked = new Set(
    reads.filter(
      (column) =>
        order.includes(column.name) &&
        isWallTime(column) &&
        hasRepeatedTimeSince(timezone, column.name === timeColumn ? start : Math.min(start, 0)),
    ),
  );
  // Iterating over a Set also visits the elements added during the loop.
  for (const column of marked) for (const input of listReferences(column, reads).filter(isWallTime)) marked.add(input);
  if (marked.size === 0) return undefined;
  return {
    ...table,
    reads: reads.map((column) => (marked.has(column) ? { ...column, hasInstant: true } : column)),
    definitionHash: hashJson([table.definitionHash, "instant order", [...marked].map(({ name }) => name)]),
  };
}

/** Returns SQL for a wall-clock column's value as a TIMESTAMP, truncating nanoseconds. */
export const getWallTimeSql = (sql: string, type: string): string =>
  type === "TIMESTAMP_NS" ? `try(make_timestamp(epoch_ns(${sql}) // 1000))` : sql;

/**
 * Returns SQL for the first instant at which the session's zone shows TIMESTAMP `wallTime` or a later time. It never
 * decreases as `wallTime` grows. DuckDB's own cast chooses the second occurrence of a repeated time, and moves a skipped
 * time past the valid times that follow it.
 */
export function getFirstInstantSql(wallTime: string): string {
  const duckdbInstant = `${wallTime}::TIMESTAMPTZ`;
  const byEarlierOffset = `make_timestamptz(epoch_us((${wallTime} - INTERVAL 1 DAY)::TIMESTAMPTZ) + 86400000000)`;
  const gapMinutes = `date_diff('minute', ${wallTime}, ${duckdbInstant}::TIMESTAMP)`;
  const gapEnd = `list_min(list_transform(range(${gapMinutes} + 1),
    lambda __minutes: (date_trunc('minute', ${wallTime}) + to_minutes(__minutes))::TIMESTAMPTZ))`;
  return `try(CASE WHEN NOT isfinite(${wallTime}) THEN ${duckdbInstant}
    WHEN ${byEarlierOffset}::TIMESTAMP = ${wallTime} THEN ${byEarlierOffset}
    WHEN ${duckdbInstant}::TIMESTAMP = ${wallTime} THEN ${duckdbInstant} ELSE ${gapEnd} END)`;
}

/** Returns SQL for `candidate` if that instant has the wall-clock time `wallTime`, and otherwise for the first instant. */
export const getCheckedInstantSql = (candidate: string, wallTime: string): string =>
  `CASE WHEN try(${candidate}::TIMESTAMP) = ${wallTime} THEN ${candidate} ELSE ${getFirstInstantSql(wallTime)} END`;

/** Returns SQL for the earliest instant that a stored wall-clock column can represent. */
export const getLeastInstantSql = ({ name, type }: Column): string =>
  getFirstInstantSql(getWallTimeSql(quoteIdentifier(name), type));

/** Returns a condition for the rows that have an order column in the second occurrence of a repeated hour. */
export const buildSecondOccurrenceSql = ({ order, reads }: SourceTable): string =>
  filterInstantOrder(order, reads)
    .map((name) => `${quoteIdentifier(getInstantName(name))} > ${getLeastInstantSql(findColumn(reads, name))}`)
    .join(" OR ");
