// Converts the literal rows of a test to typed SQL, and assigns them to periods.

import { withErrorContext } from "../compiler/analysis/expression.ts";
import type { TestOptions } from "../definition/models.ts";
import type { Column } from "../engine/types.ts";
import { buildValuesSql, readValues, serializeValue } from "../executor/udf/values.ts";
import { findColumn, getVisibleColumns } from "../graph/columns.ts";
import type { Table } from "../graph/types.ts";
import type { Services } from "../ingest/context.ts";
import { FIXTURE_ROW_INDEX } from "../sql/internal-names.ts";
import { quoteIdentifier } from "../sql/quote.ts";
import { ALL_PERIOD, floorToPeriod, HOUR_MS, type Period } from "../time/period.ts";
import { throwUsageError } from "../util/errors.ts";

export interface TestRows {
  readonly table: Table;
  /** The columns that at least one row names. */
  readonly namedColumns: readonly Column[];
  /** A query for every column of the table, and `__n`, the index of each row. */
  readonly sql: string;
  /** The period of each row, or undefined for a row that specifies none. */
  readonly periods: readonly (Period | undefined)[];
}

/** Wraps `rowsSql` to evaluate a source's computed columns, except those in `namedColumns`. */
function addComputedColumns(table: Table, namedColumns: readonly Column[], rowsSql: string): string {
  const isGiven = (name: string): boolean => namedColumns.some((column) => column.name === name);
  const computed = table.kind === "source" ? table.reads.filter(({ name, sql }) => sql && !isGiven(name)) : [];
  return computed.reduce(
    (innerSql, { name, type, sql }) =>
      `SELECT * REPLACE (${sql}::${type} AS ${quoteIdentifier(name)}) FROM (${innerSql})`,
    rowsSql,
  );
}

async function readRowPeriods({ engine }: Services<"engine">, table: Table, sql: string): Promise<TestRows["periods"]> {
  if (table.grain === "all")
    return (await readValues(engine, `SELECT ${FIXTURE_ROW_INDEX} FROM (${sql})`)).map(() => ALL_PERIOD);
  const timeColumn =
    table.kind === "source" && table.periodSource.by === "column" ? table.periodSource.column : undefined;
  const partitionTimeSql = `ds::TIMESTAMP + to_hours(${table.grain === "hour" ? "coalesce(hour, 0)" : "0"})`;
  const epochItems = [
    timeColumn ? `${quoteIdentifier(timeColumn)}::TIMESTAMP` : "NULL::TIMESTAMP",
    partitionTimeSql,
  ].map((timestampSql) => `epoch_ms(${timestampSql})`);
  const rows = await readValues(engine, `SELECT ${epochItems} FROM (${sql}) ORDER BY ${FIXTURE_ROW_INDEX}`);
  return rows.map((row, rowIndex) => {
    const [periodFromTime, periodFromDs] = row.map((ms) =>
      typeof ms === "number" ? floorToPeriod(table.grain, ms / HOUR_MS) : undefined,
    );
    if (
      periodFromTime !== undefined &&
      periodFromDs !== undefined &&
      floorToPeriod("day", periodFromTime) !== floorToPeriod("day", periodFromDs)
    )
      throwUsageError(`row ${rowIndex + 1}: its ds is not the day of its "${timeColumn}". Leave ds out.`);
    return periodFromTime ?? periodFromDs;
  });
}

function checkHour({ ds, hour }: TestOptions["expect"][number]): void {
  if (hour !== undefined && (ds === undefined || Number(hour) < 0 || Number(hour) > 23))
    throwUsageError(`its hour needs a ds, and must be from 0 to 23, as in { ds: "2022-12-01", hour: 10 }.`);
}

export async function compileTestRows(
  services: Services<"engine" | "timezone">,
  table: Table,
  rows: TestOptions["expect"],
  columns: readonly Column[] = getVisibleColumns(table),
): Promise<TestRows> {
  const namedColumnSet = new Set<Column>();
  const serializedRows = [];
  for (const [rowIndex, row] of rows.entries()) {
    serializedRows.push(
      await withErrorContext(`row ${rowIndex + 1}`, async () => {
        const values = new Map(Object.entries(row).map(([name, value]) => [findColumn(columns, name), value]));
        checkHour(row);
        for (const column of values.keys()) namedColumnSet.add(column);
        return [
          String(rowIndex),
          ...columns.map((column) => serializeValue(values.get(column) ?? null, column, services.timezone)),
        ];
      }),
    );
  }
  const namedColumns = [...namedColumnSet];
  const sql = addComputedColumns(
    table,
    namedColumns,
    buildValuesSql([{ name: FIXTURE_ROW_INDEX, type: "INTEGER" }, ...columns], serializedRows),
  );
  // Evaluates the rows now, so that a value which DuckDB cannot convert is reported against the test, not the model.
  await readValues(services.engine, sql);
  return { table, namedColumns, sql, periods: await readRowPeriods(services, table, sql) };
}
