// Stages that change only the columns.

import { checkNewName, checkNewNames, findColumn, isSameName } from "../../graph/columns.ts";
import { IN_NATURAL_WINDOW, PARTITION_INDEX } from "../../sql/internal-names.ts";
import { quoteIdentifier } from "../../sql/quote.ts";
import { deduplicate, sortTopologically } from "../../util/collections.ts";
import { assertDefined, throwUsageError } from "../../util/errors.ts";
import { compileNamedExpressions } from "../analysis/expression.ts";
import {
  buildFromClause,
  findColumnOrigins,
  formatSelectItems,
  formatSelectList,
  getExpressionOptions,
  type StageColumn,
  type StageQueryBuilder,
  type StageRelation,
} from "./relation.ts";

type Expressions = Readonly<Record<string, string>>;

export async function compileDerive(
  pipeline: StageQueryBuilder,
  upstream: StageRelation,
  columns: Expressions,
): Promise<StageRelation> {
  const derived = await compileNamedExpressions(Object.entries(columns), getExpressionOptions(pipeline, upstream));
  checkNewNames(derived, upstream.columns);
  // Validate against the new columns too, so that a misspelled name can get one of them as its suggestion.
  for (const expression of derived)
    findColumnOrigins(expression, [...upstream.columns, ...derived.map(({ name }) => ({ name, origins: [] }))]);
  const byName = new Map(derived.map((column) => [column.name.toLowerCase(), column]));
  const { order, cycles } = sortTopologically(
    new Map(
      [...byName].map(([name, column]) => [name, column.columns.map(([first]) => assertDefined(first, "column name"))]),
    ),
  );
  if (cycles[0]) throwUsageError(`columns are derived from each other: ${cycles[0].join(" -> ")}.`);

  // Emit one SELECT for each run of columns that do not depend on one another.
  let [current, layer] = [upstream, derived.slice(0, 0)];
  const flushLayer = (): void => {
    const added = layer.map((column) => pipeline.addComputedColumn(column, findColumnOrigins(column, current.columns)));
    const relation = pipeline.addCte(
      `SELECT ${formatSelectList(current.columns)}, ${formatSelectItems(added)} FROM ${buildFromClause(current, layer)}`,
    );
    [current, layer] = [{ ...current, relation, columns: [...current.columns, ...added] }, []];
  };
  for (const column of order.map((name) => assertDefined(byName.get(name), "derived column"))) {
    if (column.hasAggregate) throwUsageError(`"${column.name}" is an aggregate. Add OVER (), or use aggregate.`);
    if (
      column.columns.some(([first]) => layer.some(({ name }) => isSameName(name, assertDefined(first, "column name"))))
    )
      flushLayer();
    layer.push(column);
  }
  flushLayer();
  return {
    ...current,
    columns: [...upstream.columns, ...derived.map(({ name }) => findColumn(current.columns, name))],
  };
}

const projectColumns = (
  pipeline: StageQueryBuilder,
  upstream: StageRelation,
  columns: readonly StageColumn[],
): StageRelation => ({
  ...upstream,
  columns,
  relation: pipeline.addCte(`SELECT ${formatSelectList(columns)} FROM ${upstream.relation}`),
});

export const compileSelect = (
  pipeline: StageQueryBuilder,
  upstream: StageRelation,
  names: readonly string[],
): StageRelation =>
  projectColumns(pipeline, upstream, deduplicate(names.map((name) => findColumn(upstream.columns, name))));

export function compileDrop(
  pipeline: StageQueryBuilder,
  upstream: StageRelation,
  names: readonly string[],
): StageRelation {
  const dropped = names.map((name) => findColumn(upstream.columns, name));
  const remaining = upstream.columns.filter((column) => !dropped.includes(column));
  return projectColumns(pipeline, upstream, remaining);
}

export function compileRename(
  pipeline: StageQueryBuilder,
  upstream: StageRelation,
  oldByNew: Expressions,
): StageRelation {
  const renamed = new Map<StageColumn, StageColumn>();
  const oldColumns = Object.values(oldByNew).map((oldName) =>
    findColumn(upstream.columns, oldName, ' (write { new: "old" })'),
  );
  for (const [index, name] of Object.keys(oldByNew).entries()) {
    const oldColumn = assertDefined(oldColumns[index], "renamed column");
    if (renamed.has(oldColumn)) throwUsageError(`"${oldColumn.name}" is renamed twice. Copy it with derive.`);
    checkNewName(name, [...upstream.columns.filter((column) => !oldColumns.includes(column)), ...renamed.values()]);
    renamed.set(oldColumn, { ...oldColumn, name });
  }
  const items = upstream.columns.map(
    (column) => `${quoteIdentifier(column.name)} AS ${quoteIdentifier((renamed.get(column) ?? column).name)}`,
  );
  return {
    ...upstream,
    relation: pipeline.addCte(
      `SELECT ${PARTITION_INDEX}, ${IN_NATURAL_WINDOW}, ${items.join(", ")} FROM ${upstream.relation}`,
    ),
    columns: upstream.columns.map((column) => renamed.get(column) ?? column),
  };
}
