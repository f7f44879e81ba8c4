// Determines which partitions a query can read, so that the others are neither downloaded nor opened.

import { getFunctionName, RANDOM_FUNCTIONS } from "../compiler/analysis/functions.ts";
import { findTableRefs, getTableName } from "../compiler/analysis/references.ts";
import {
  createColumnRef,
  isQuery,
  listDescendants,
  type Node,
  parseQuery,
  splitConjuncts,
  unparseQuery,
} from "../engine/ast.ts";
import type { Engine } from "../engine/engine.ts";
import { buildIntegerTableSql, buildPartitionValuesSql, getPartitionColumns } from "../graph/batch-sql.ts";
import { PERIOD_NUMBER } from "../sql/internal-names.ts";
import { getIdentifier, tokenize } from "../sql/tokenizer.ts";
import type { Period } from "../time/period.ts";
import { hasErrorKind } from "../util/errors.ts";
import type { View } from "./views.ts";

/** Returns true if `words` names a function that takes a table as a string, which the AST does not show as a table. */
const isDynamic = (words: ReadonlySet<string>): boolean =>
  ["query", "query_table", "histogram", "histogram_values"].some((word) => words.has(word));

/** Lists every word by which `sql` may name a table, in lower case. */
export function listQueryWords(sql: string): Set<string> {
  const words = new Set(tokenize(sql).flatMap((token) => getIdentifier(token) ?? []));
  return isDynamic(words) ? new Set([...words, ...(sql.toLowerCase().match(/\w+/g) ?? [])]) : words;
}

/** Lists the tables whose rows reach WHERE unchanged: not those that an outer join pads or an inexact join selects. */
function listFilteredTables(from: Node | undefined): Node[] {
  if (from?.type !== "JOIN")
    return from?.type === "BASE_TABLE" && !from.sample && !from.column_name_alias?.length ? [from] : [];
  if (!/^(REGULAR|CROSS|NATURAL)$/.test(from.ref_type ?? "")) return [];
  if (from.join_type === "INNER") return [from.left, from.right].flatMap(listFilteredTables);
  return /^(LEFT|SEMI|ANTI)$/.test(from.join_type ?? "") ? listFilteredTables(from.left) : [];
}

const sharesColumns = (node: Node): boolean => Boolean(node.using_columns?.length) || node.ref_type === "NATURAL";

const getLeftmostTable = (from: Node): Node => (from.type === "JOIN" && from.left ? getLeftmostTable(from.left) : from);

/** Returns the WHERE conjuncts of `select` that use only the `ds` and `hour` of `table`, with qualifiers removed. */
function findPartitionConditions(select: Node, table: Node, view: View, isView: (table: Node) => boolean): Node[] {
  // Under USING, an unqualified `ds` belongs to the leftmost table, and has the same type only if that is a view.
  const { from_table: from } = select;
  const allowsUnqualified = from && (!listDescendants(from).some(sharesColumns) || isView(getLeftmostTable(from)));
  const alias = (table.alias || getTableName(table)).toLowerCase();
  const partitionColumnNames = getPartitionColumns(view.manifest.grain).map(({ name }) => name);
  const isPartitionReference = (path: readonly string[]): boolean => {
    const [name = "", qualifier = allowsUnqualified && alias, ...outerQualifiers] = path
      .map((part) => part.toLowerCase())
      .toReversed();
    return (
      (partitionColumnNames.includes(name) && qualifier === alias && outerQualifiers.length === 0) ||
      name === "current_date"
    );
  };
  const isEvaluable = (node: Node): boolean =>
    node.column_names
      ? isPartitionReference(node.column_names)
      : !/^(SUBQUERY|STAR|POSITIONAL_REFERENCE)$/.test(node.class ?? "") &&
        !RANDOM_FUNCTIONS.has(getFunctionName(node));
  if (select.sample || !listFilteredTables(select.from_table).includes(table)) return [];
  const conditions = structuredClone(
    splitConjuncts(select.where_clause).filter((condition) => listDescendants(condition).every(isEvaluable)),
  );
  for (const node of conditions.flatMap((condition) => listDescendants(condition))) {
    if (node.column_names) Object.assign(node, createColumnRef(...node.column_names.slice(-1)));
  }
  return conditions;
}

async function findRequiredPeriods(
  engine: Engine,
  tree: Node,
  view: View,
  views: readonly View[],
): Promise<Set<Period> | undefined> {
  const selects = listDescendants(tree).filter(isQuery);
  const tables = findTableRefs(tree);
  const isView = (table: Node): boolean =>
    tables.includes(table) &&
    !table.column_name_alias?.length &&
    views.some(({ name }) => name === getTableName(table));
  const references = tables.filter((table) => table.table_name?.toLowerCase() === view.name);
  const predicates: string[] = [];
  for (const table of references) {
    const conditions = selects.flatMap((select) => findPartitionConditions(select, table, view, isView));
    if (conditions.length === 0) return undefined;
    const query = { ...(await parseQuery(engine, "SELECT 1")), select_list: conditions };
    predicates.push(`list_bool_and([${(await unparseQuery(engine, query)).slice("SELECT ".length)}]::BOOLEAN[])`);
  }
  if (predicates.length === 0) return undefined;
  const { ds, hour } = buildPartitionValuesSql(PERIOD_NUMBER);
  const periods = buildIntegerTableSql({ [PERIOD_NUMBER]: view.partitions.map(([period]) => period) });
  const rows = await engine.queryRows<{ [PERIOD_NUMBER]: Period }>(
    `SELECT ${PERIOD_NUMBER} FROM (SELECT ${PERIOD_NUMBER}, ${ds} AS ds, ${hour} AS hour FROM (${periods})) WHERE ${predicates.join(" OR ")}`,
  );
  return new Set(rows.map((row) => row[PERIOD_NUMBER]));
}

/** Returns the keys of the objects that `sql` may read. If the query cannot be analyzed, that is all of them. */
export async function findRequiredObjects(engine: Engine, sql: string, views: readonly View[]): Promise<string[]> {
  const ignoreQueryError = (error: unknown) =>
    hasErrorKind(error, "usage", "data") ? undefined : Promise.reject(error);
  const words = listQueryWords(sql);
  const mayFilter = words.has("where") && (words.has("ds") || words.has("hour"));
  const tree = mayFilter && !isDynamic(words) ? await parseQuery(engine, sql).catch(ignoreQueryError) : undefined;
  const readByViews = new Set(views.flatMap(({ manifest }) => manifest.view?.reads ?? []));
  const keys = new Set<string>();
  for (const view of views) {
    const isPrunable = tree && view.partitions.length > 1 && !readByViews.has(view.name);
    const periods = isPrunable
      ? await findRequiredPeriods(engine, tree, view, views).catch(ignoreQueryError)
      : undefined;
    for (const [period, { object }] of view.partitions) if (object && (periods?.has(period) ?? true)) keys.add(object);
  }
  return [...keys];
}
