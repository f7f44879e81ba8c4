// Builds the SQL of a table that is not materialized, as queries over the views of its inputs.

import {
  buildBatchSql,
  buildEmptyInputSql,
  buildIntegerTableSql,
  buildPartitionValuesSql,
  getPartitionColumns,
} from "../graph/batch-sql.ts";
import { getVisibleColumns } from "../graph/columns.ts";
import { isView, type ModelTable } from "../graph/types.ts";
import type { ViewSql } from "../lake/manifest.ts";
import { buildBatch } from "../planner/batches.ts";
import type { PlanLookup, TablePlan, Task } from "../planner/partition-plan.ts";
import { INPUT_PARTITION_INDEX, PARTITION_INDEX, PERIOD_NUMBER } from "../sql/internal-names.ts";
import { quoteIdentifier } from "../sql/quote.ts";
import type { Period } from "../time/period.ts";
import { assertDefined } from "../util/errors.ts";

/** Returns a relation that maps the `ds` and `hour` of each of `periods` to its index, named `indexColumn`. */
function buildPeriodIndexSql(periods: readonly Period[], indexColumn: string): string {
  const { ds, hour } = buildPartitionValuesSql(PERIOD_NUMBER);
  const periodTable = buildIntegerTableSql({
    [PERIOD_NUMBER]: periods,
    [indexColumn]: periods.map((_, index) => index),
  });
  return `(SELECT ${indexColumn}, ${ds} AS ds, ${hour} AS hour FROM (${periodTable}))`;
}

function buildTasksSql(table: ModelTable, plans: PlanLookup, tasks: readonly Task[]): string | undefined {
  if (tasks.length === 0) return undefined;
  const batch = buildBatch(table.name, plans, tasks);
  const inputs = batch.reads.map((read, index) => {
    const { table: name, columns } = assertDefined(table.inputs[index], "model input");
    const joinColumns = getPartitionColumns(plans(name).table.grain).map((column) => column.name);
    const selectList = columns
      .map((column) => `${quoteIdentifier(column.name)}::${column.type} AS ${quoteIdentifier(column.name)}, `)
      .join("");
    const inputPeriods = buildPeriodIndexSql(read.periods, INPUT_PARTITION_INDEX);
    const joinCondition = joinColumns.length > 0 ? `USING (${joinColumns})` : "ON true";
    const rows = `SELECT ${selectList}${INPUT_PARTITION_INDEX} FROM ${quoteIdentifier(name)} JOIN ${inputPeriods} ${joinCondition}`;
    return { ...read, rows: read.periods.length > 0 ? rows : buildEmptyInputSql(columns) };
  });
  const names = getVisibleColumns(table).map(({ name }) => quoteIdentifier(name));
  const batchSql = buildBatchSql(table, batch.periods, inputs);
  const outputPeriods = buildPeriodIndexSql(batch.periods, PARTITION_INDEX);
  return `SELECT ${names.join(", ")} FROM (${batchSql}) JOIN ${outputPeriods} USING (${PARTITION_INDEX})`;
}

export function buildInlineViewSql(
  { table, partitionPlans }: TablePlan,
  plans: PlanLookup,
  timezone: string,
): ViewSql | undefined {
  if (!isView(table)) return undefined;
  const tasks = partitionPlans.flatMap(({ task }) => task ?? []);
  const [all, latest] = [buildTasksSql(table, plans, tasks), buildTasksSql(table, plans, tasks.slice(-1))];
  return all && latest ? { all, latest, timezone, reads: table.inputs.map((input) => input.table) } : undefined;
}
