// A named change format is read as flat records: the row, and a few fields that describe its change.

import type { CdcDefinition, ColumnDefinition } from "../../definition/sources.ts";
import { hasDatePlaceholder } from "../../graph/glob.ts";
import type { RowRule, SourceInput } from "../../graph/types.ts";
import { quoteIdentifier } from "../../sql/quote.ts";
import { throwUsageError } from "../../util/errors.ts";

/** The fields that the reader adds to each row. */
export const CHANGE_COLUMNS = {
  op: "$op",
  time: "$time",
  position: "$position",
  origin: "$origin",
  emitted: "$emitted",
  unavailable: "$unavailable",
  marker: "$marker",
} as const;

/** The operation codes of DMS, plus `T` and `R`. A row without a code is from a snapshot. */
export const OPERATIONS = { I: "insert", U: "update", D: "delete", T: "truncate", R: "snapshot" } as const;

/** Columns that are read but not stored. */
export const RAW_COLUMNS = { op: "_op_code", time: "_source_time" } as const;

export function getCdcColumns({ format, time, order }: CdcDefinition): Record<string, ColumnDefinition> {
  const defineColumn = (type: string, ...field: (string | undefined)[]) => {
    return { type, field: field.flatMap((name) => name ?? []), optional: true };
  };
  const operationCases = Object.entries(OPERATIONS).map(([letter, name]) => `WHEN '${letter}' THEN '${name}'`);
  const snapshotTimeSql = "CASE WHEN _op = 'snapshot' THEN TIMESTAMPTZ '1970-01-01 00:00:00+00' END";
  return {
    [RAW_COLUMNS.op]: defineColumn("varchar", CHANGE_COLUMNS.op, format === "dms" ? "Op" : undefined),
    [RAW_COLUMNS.time]: { ...defineColumn("timestamptz", CHANGE_COLUMNS.time, time), zone: "UTC" },
    _op: { type: "varchar", sql: `CASE coalesce(${RAW_COLUMNS.op}, 'R') ${operationCases.join(" ")} END` },
    _time: { type: "timestamptz", sql: `coalesce(${RAW_COLUMNS.time}, ${snapshotTimeSql})` },
    _position: defineColumn("varchar", CHANGE_COLUMNS.position, order),
    ...(format === "debezium" && { _unavailable: defineColumn("varchar[]", CHANGE_COLUMNS.unavailable) }),
    ...(format !== "dms" && { _origin: defineColumn("varchar", CHANGE_COLUMNS.origin) }),
    ...(format === "debezium" && { _emitted_ms: defineColumn("bigint", CHANGE_COLUMNS.emitted) }),
    ...(format !== "dms" && { _marker: defineColumn("varchar", CHANGE_COLUMNS.marker) }),
  };
}

/** Returns true if periods come from paths. DMS's CSV and Parquet files have no time unless the task adds a column for it. */
export function isDatedByPath({ format, time }: CdcDefinition, sourceInputs: readonly SourceInput[]): boolean {
  const isTabular = ({ glob, options }: SourceInput) => /(^|\.)(csv|parquet)\b/i.test(options.format ?? glob);
  return format === "dms" && !time && sourceInputs.every((input) => hasDatePlaceholder(input.glob) && isTabular(input));
}

export function buildCdcRules(
  { time, order }: CdcDefinition,
  key: readonly string[],
  hasTimeColumn: boolean,
): RowRule[] {
  const timeFix = time
    ? `Its field "${time}" is missing or empty.`
    : "Set changes.time to the task's TimestampColumnName, or put {ds:yyyyMMdd} in the path and give the LOAD files as bootstrap.";
  const isChange = "_op <> 'snapshot'";
  return [
    {
      violationSql: "_op IS NULL",
      message: "its Op is none of I, U and D. Check that the columns are the source table's.",
    },
    ...(hasTimeColumn ? [{ violationSql: "_time IS NULL", message: `nothing dates this change. ${timeFix}` }] : []),
    ...(order
      ? [{ violationSql: `_position IS NULL AND _op <> 'insert' AND ${isChange}`, message: `it has no "${order}".` }]
      : []),
    ...key.map((name) => ({
      violationSql: `${quoteIdentifier(name)} IS NULL AND _op <> 'truncate'`,
      message: `its key "${name}" is empty. For deletes, the source table's REPLICA IDENTITY must include the key.`,
    })),
  ];
}

export function checkCdcOptions({ format, time, order }: CdcDefinition): void {
  if (format !== "dms" && (time || order))
    throwUsageError(`changes: a ${format} record has its own time and position. Remove ${time ? "time" : "order"}.`);
}
