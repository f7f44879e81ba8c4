// Stages that change which rows there are.

import type { Stage } from "../../definition/models.ts";
import { PERIOD_COLUMNS } from "../../graph/batch-sql.ts";
import { checkNewNames, findColumn, isPartitionColumn, isSameName } from "../../graph/columns.ts";
import { IN_NATURAL_WINDOW, PARTITION_INDEX, PERIODS_RELATION } from "../../sql/internal-names.ts";
import { quoteIdentifier, quoteIdentifiers } from "../../sql/quote.ts";
import { splitList } from "../../sql/tokenizer.ts";
import { deduplicate } from "../../util/collections.ts";
import { throwUsageError } from "../../util/errors.ts";
import {
  compileExpression,
  compileNamedExpressions,
  compileOrdering,
  type Expression,
} from "../analysis/expression.ts";
import {
  buildFromClause,
  type ComputedColumn,
  findColumnOrigins,
  formatSelectItems,
  formatSelectList,
  getExpressionOptions,
  type StageQueryBuilder,
  type StageRelation,
} from "./relation.ts";

const extendRowOrigins = (
  upstream: StageRelation,
  expressions: readonly Pick<Expression, "columns">[],
): StageRelation["rowOrigins"] => [
  ...upstream.rowOrigins,
  ...expressions.flatMap((expression) => findColumnOrigins(expression, upstream.columns)),
];

export async function compileFilter(
  pipeline: StageQueryBuilder,
  upstream: StageRelation,
  text: string,
): Promise<StageRelation> {
  const condition = await compileExpression(text, getExpressionOptions(pipeline, upstream));
  if (condition.hasAggregate)
    throwUsageError(`"${text}" contains an aggregate. Use aggregate first, then filter its column.`);
  const rowOrigins = extendRowOrigins(upstream, [condition]);
  const from = buildFromClause(upstream, [condition]);
  if (condition.hasWindow) {
    const relation = pipeline.addCte(
      `SELECT ${formatSelectList(upstream.columns)} FROM ${from} QUALIFY ${condition.sql}`,
    );
    return { ...upstream, relation, rowOrigins };
  }
  // DuckDB merges and reorders filters, so a cast could be applied to rows that an earlier stage removed. It preserves
  // the order of a CASE, so each filter records its result in `__own`, which the next filter tests first.
  const guardedCondition = upstream.isFiltered
    ? `CASE WHEN ${IN_NATURAL_WINDOW} IS NOT NULL THEN ${condition.sql} END`
    : condition.sql;
  const items = `${PARTITION_INDEX}, CASE WHEN ${guardedCondition} THEN ${IN_NATURAL_WINDOW} END AS ${IN_NATURAL_WINDOW}, ${quoteIdentifiers(upstream.columns.map(({ name }) => name))}`;
  return {
    ...upstream,
    relation: pipeline.addCte(`SELECT ${items} FROM ${from} WHERE ${guardedCondition}`),
    rowOrigins,
    isFiltered: true,
  };
}

export async function compileDedupe(
  pipeline: StageQueryBuilder,
  upstream: StageRelation,
  { by, keep = [] }: Stage & { kind: "dedupe" },
) {
  const orderings: Expression[] = [];
  for (const text of keep.flatMap(splitList)) {
    orderings.push(await compileOrdering(text, { engine: pipeline.engine, grain: pipeline.grain }));
  }
  const rowOrigins = extendRowOrigins(upstream, [{ columns: by.map((name) => [name]) }, ...orderings]);
  const order = [...orderings.map(({ sql }) => sql), ...upstream.columns.map(({ name }) => quoteIdentifier(name))];
  // Among equal rows the earliest is kept, so that a row in the ranges of two periods is output by one of them.
  const isFirst = `row_number() OVER (PARTITION BY ${PARTITION_INDEX}, ${quoteIdentifiers(by)} ORDER BY ${order.join(", ")}, ${IN_NATURAL_WINDOW}) = 1`;
  const relation = pipeline.addCte(
    `SELECT ${formatSelectList(upstream.columns)} FROM ${buildFromClause(upstream, orderings)} QUALIFY ${isFirst}`,
  );
  return { ...upstream, relation, rowOrigins };
}

export async function compileAggregate(
  pipeline: StageQueryBuilder,
  upstream: StageRelation,
  stage: Stage & { kind: "aggregate" },
): Promise<StageRelation> {
  const keys = deduplicate(stage.by.map((name) => findColumn(upstream.columns, name)));
  const isUngrouped = keys.length === 0;
  const options = {
    ...getExpressionOptions(pipeline, upstream),
    rowColumns: keys.map(({ name }) => name),
    ...(isUngrouped && { presenceColumn: IN_NATURAL_WINDOW }),
  };
  const measures = await compileNamedExpressions(Object.entries(stage.columns), options);
  checkNewNames(measures, keys);
  const added: ComputedColumn[] = [];
  // As in SQL, a measure may use an earlier one.
  for (const measure of measures)
    added.push(pipeline.addComputedColumn(measure, findColumnOrigins(measure, [...upstream.columns, ...added])));
  const items = formatSelectItems([...keys.map(({ name }) => ({ name, sql: quoteIdentifier(name) })), ...added]);
  const periodColumns = measures.some(({ hasParameter }) => hasParameter) ? Object.values(PERIOD_COLUMNS) : [];
  const groups = [PARTITION_INDEX, ...periodColumns, ...keys.map(({ name }) => quoteIdentifier(name))];
  // An ungrouped aggregate has one row even for a period with no input rows.
  const from = isUngrouped
    ? `${PERIODS_RELATION} LEFT JOIN ${upstream.relation} USING (${PARTITION_INDEX})`
    : buildFromClause(upstream, measures);
  return {
    relation: pipeline.addCte(
      `SELECT *, true AS ${IN_NATURAL_WINDOW} FROM (SELECT ${PARTITION_INDEX}, ${items} FROM ${from} GROUP BY ${groups.join(", ")})`,
    ),
    columns: [...keys.map((key) => ({ ...key, isGrouped: true })), ...added],
    rowOrigins: [...upstream.rowOrigins, ...keys.flatMap(({ origins }) => origins)],
  };
}

export function compileUnnest(pipeline: StageQueryBuilder, upstream: StageRelation, name: string): StageRelation {
  const column = findColumn(upstream.columns, name);
  const items = upstream.columns.map((candidate) =>
    candidate === column
      ? `unnest(${quoteIdentifier(name)}) AS ${quoteIdentifier(column.name)}`
      : quoteIdentifier(candidate.name),
  );
  const relation = pipeline.addCte(
    `SELECT ${PARTITION_INDEX}, ${IN_NATURAL_WINDOW}, ${items.join(", ")} FROM ${upstream.relation}`,
  );
  return { ...upstream, relation, rowOrigins: [...upstream.rowOrigins, ...column.origins] };
}

export function compileUnion(pipeline: StageQueryBuilder, left: StageRelation, right: StageRelation): StageRelation {
  const listMissingColumns = (expected: StageRelation, actual: StageRelation): string[] =>
    expected.columns.flatMap(({ name }) =>
      isPartitionColumn(name) || actual.columns.some((other) => isSameName(other.name, name)) ? [] : [name],
    );
  const [missing, extra] = [listMissingColumns(left, right), listMissingColumns(right, left)];
  if (missing.length > 0)
    throwUsageError(
      `it is missing the columns ${quoteIdentifiers(missing)}. Add them with derive in the union's own stages.`,
    );
  if (extra.length > 0)
    throwUsageError(`it also has ${quoteIdentifiers(extra)}. Remove them with drop in the union's own stages.`);
  const unionSql = `FROM ${left.relation} UNION ALL BY NAME FROM ${right.relation}`;
  const addRightOrigins = ({ name, origins, ...rest }: StageRelation["columns"][number]) => ({
    ...rest,
    name,
    origins: [...origins, ...(right.columns.find((other) => isSameName(other.name, name))?.origins ?? [])],
  });
  return {
    relation: pipeline.addCte(`SELECT ${formatSelectList(left.columns)} FROM (${unionSql})`),
    columns: left.columns.map(addRightOrigins),
    rowOrigins: [...left.rowOrigins, ...right.rowOrigins],
    isFiltered: Boolean(left.isFiltered || right.isFiltered),
  };
}
