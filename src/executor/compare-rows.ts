// Compares a stored partition with its recomputed rows, as multisets.

import type { Engine } from "../engine/engine.ts";
import type { Column } from "../engine/types.ts";
import { type Graph, getTable, isView, type Table } from "../graph/types.ts";
import { quoteIdentifier } from "../sql/quote.ts";
import { getIdentifier, tokenize } from "../sql/tokenizer.ts";
import { assertDefined } from "../util/errors.ts";

/** Aggregates whose DOUBLE result depends on the order of additions. One that is not listed is compared exactly. */
const FLOAT_AGGREGATE =
  /^(f?sum|sumkahan|kahan_sum|[fw]?avg|mean|weighted_avg|geomean|geometric_mean|product|corr|sem|skewness|entropy|variance|(stddev|var|covar|regr|kurtosis)(_\w+)?)$/;

const RELATIVE_TOLERANCE = 1e-12;

/** Whether two correct builds of `table` may differ in the last bits of a DOUBLE. */
export function usesFloatAggregate(graph: Graph, table: Table): boolean {
  if (table.kind !== "model") return false;
  const queries = [table.singlePartitionSql, table.batchedSql, ...(table.calls ?? []).map(({ rows }) => rows)];
  const tokens = queries.flatMap((query) => tokenize(query ?? ""));
  const views = table.inputs.map((input) => getTable(graph, input.table)).filter(isView);
  return (
    tokens.some((token) => FLOAT_AGGREGATE.test(getIdentifier(token) ?? "")) ||
    views.some((view) => usesFloatAggregate(graph, view))
  );
}

export interface RowComparison {
  readonly columns: readonly Column[];
  /** Two relations with `columns` and the same row count. */
  readonly stored: string;
  readonly recomputed: string;
  /** Whether DOUBLE columns may differ by `RELATIVE_TOLERANCE`. */
  readonly toleratesRounding: boolean;
}

/** Sums of integers are exact, so two different integers are never a rounding error. */
function buildProximitySql(left: string, right: string): string {
  const areIntegers = `${left} = trunc(${left}) AND ${right} = trunc(${right}) AND abs(${left}) < ${2 ** 53}`;
  const isClose = `isfinite(${left}) AND abs(${left} - ${right}) <= ${RELATIVE_TOLERANCE} * abs(${left})`;
  return `(${left} IS NOT DISTINCT FROM ${right} OR coalesce(${isClose} AND NOT (${areIntegers}), false))`;
}

/** Counts the recomputed rows that cannot be paired one to one with an equal stored row. */
export async function countDifferentRows(engine: Engine, comparison: RowComparison): Promise<number> {
  const { columns, stored, recomputed, toleratesRounding } = comparison;
  const isApproximate = ({ type }: Column): boolean => toleratesRounding && type === "DOUBLE";
  // Casting to text distinguishes values that SQL considers equal, such as 0.0 and -0.0.
  const exactValues = columns
    .filter((column) => !isApproximate(column))
    .map(({ name, type }) => `${quoteIdentifier(name)}::${type}::VARCHAR`);
  const floatColumns = columns.filter(isApproximate).map(({ name }, index) => ({ name, alias: `float${index}` }));
  const selectList = [
    `[${exactValues.join(", ")}]::VARCHAR[] AS exact_values`,
    ...floatColumns.map(({ name, alias }) => `${quoteIdentifier(name)} AS ${alias}`),
  ];
  const order = ["exact_values", ...floatColumns.map(({ alias }) => alias)].join(", ");
  const selectRows = (relation: string): string => `SELECT ${selectList.join(", ")} FROM ${relation}`;
  const selectUnmatched = (left: string, right: string): string =>
    `SELECT *, row_number() OVER (PARTITION BY exact_values ORDER BY ${order}) AS occurrence
    FROM (${selectRows(left)} EXCEPT ALL ${selectRows(right)})`;
  const conditions = [
    "a.exact_values = b.exact_values AND a.occurrence = b.occurrence",
    ...floatColumns.map(({ alias }) => buildProximitySql(`a.${alias}`, `b.${alias}`)),
  ];
  const [result] = await engine.queryRows<{ count: bigint }>(
    `SELECT count(*) AS count FROM (${selectUnmatched(recomputed, stored)}) AS a
    ANTI JOIN (${selectUnmatched(stored, recomputed)}) AS b ON ${conditions.join(" AND ")}`,
  );
  return Number(assertDefined(result, "count row").count);
}
