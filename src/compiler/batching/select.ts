// Keys one SELECT. Filters and projections work row by row; groups, windows and DISTINCT get the period as a key.

import {
  createSelectAll,
  getClauseNodes,
  isOrderByAll,
  listDescendants,
  type Node,
  replaceNode,
} from "../../engine/ast.ts";
import { quoteIdentifier } from "../../sql/quote.ts";
import { assertDefined } from "../../util/errors.ts";
import { isAggregate } from "../analysis/functions.ts";
import { getRelationName, listRelations, renameRelation } from "../analysis/ordering/rows.ts";
import { createTableRef, PERIOD_KEY, rejectBatching } from "./builder.ts";
import { createConjunction, type KeyingContext, substituteParameters } from "./context.ts";
import { type KeyedFrom, keyFrom } from "./from.ts";

/**
 * A bare name is a column if there is one, and otherwise a relation's whole row, which would include the key. Such a
 * relation is renamed, so that the name still binds only if it is a column.
 */
function hideRelationNames({ builder }: KeyingContext, query: Node): void {
  const bareNames = listDescendants(query).flatMap(({ column_names: columnPath, is_row: isRow, ...node }) => {
    const path = node.class === "FUNCTION" ? node.qualified_name?.path.slice(0, -1) : columnPath;
    return path?.length === 1 && !isRow ? path.map((name) => name.toLowerCase()) : [];
  });
  for (const relation of listRelations(query.from_table, "all")) {
    const isAmbiguous = bareNames.includes(getRelationName(relation) ?? "") && builder.dependsOnPeriod(relation);
    if (isAmbiguous && relation.type !== "TABLE_FUNCTION")
      renameRelation(query, relation, builder.createName("__alias"));
  }
}

/** Keeps the key columns out of `*` and out of the whole-row tie-breaks, so that both mean what they did. */
function hideKeyColumns({ builder }: KeyingContext, query: Node, nodes: readonly Node[], { keyColumns }: KeyedFrom) {
  const getKeyColumns = (relation: string | undefined): string[] =>
    keyColumns.flatMap(([name, column]) => (!relation || name === relation.toLowerCase() ? [column] : []));
  const orders = query.modifiers?.flatMap((modifier) => modifier.orders ?? []) ?? [];
  for (const node of nodes) {
    if (node.class === "POSITIONAL_REFERENCE") rejectBatching("a column position");
    if (node.is_row) {
      const [relation = ""] = node.column_names ?? [];
      const [column] = getKeyColumns(relation);
      // In an outer join, the key would tell a row of nulls from the padding.
      if (column && query.from_table?.type === "JOIN")
        replaceNode(node, builder.createExpression(`struct_update(${quoteIdentifier(relation)}, ${column} := 0)`));
    }
    if (node.class !== "STAR" || (isOrderByAll(orders) && orders[0]?.expression === node)) continue;
    if (node.columns || !query.select_list?.includes(node)) rejectBatching("COLUMNS, or * inside an expression");
    node.exclude_list = [...(node.exclude_list ?? []), ...new Set(getKeyColumns(node.relation_name))];
  }
}

/** Returns true if a query only joins, filters and projects. */
const isRowByRow = (query: Node): boolean =>
  query.type === "SELECT_NODE" &&
  query.aggregate_handling !== "FORCE_AGGREGATES" &&
  !(query.modifiers?.length || query.group_sets?.length || query.having) &&
  !getClauseNodes(query).some((node) => isAggregate(node) || node.class === "WINDOW");

/** Restricts the subquery of an expression to the period `outerKey`, by one equality in its outermost WHERE. */
function correlateSubquery(context: KeyingContext, subquery: { node: Node }, outerKey: string): void {
  const { builder } = context;
  // Only a row-by-row query may itself be correlated, so DuckDB never decorrelates an operator that has a key.
  const query = isRowByRow(subquery.node)
    ? subquery.node
    : createSelectAll(createTableRef(context.keyQuery(subquery.node)));
  const key = keyClauses(context, query);
  query.where_clause = createConjunction(query.where_clause, builder.createExpression(`${key} = ${outerKey}`));
  subquery.node = query;
}

/** Keys the FROM clause of `query` and the expressions over it, in place. Returns the expression for a row's period. */
function keyClauses(context: KeyingContext, query: Node): string {
  const { builder } = context;
  hideRelationNames(context, query);
  const keyed = keyFrom(context, assertDefined(query.from_table, "from_table"), builder.createName(PERIOD_KEY));
  query.from_table = keyed.from;
  const nodes = getClauseNodes(query);
  hideKeyColumns(context, query, nodes, keyed);
  substituteParameters(context, nodes, keyed.key);
  for (const node of nodes) {
    if (node.class === "WINDOW") node.partitions?.unshift(builder.createExpression(keyed.key));
    if (node.subquery && builder.dependsOnPeriod(node.subquery.node))
      correlateSubquery(context, node.subquery, keyed.key);
  }
  return keyed.key;
}

/** Keys a SELECT with no LIMIT, in place. One that has `group_sets` gives rows only for periods that have some. */
export function keySelect(context: KeyingContext, query: Node): void {
  const { builder } = context;
  const key = keyClauses(context, query);
  const [groupSet, ...otherSets] = query.group_sets ?? [];
  if (otherSets.length > 0) rejectBatching("GROUPING SETS");
  if (groupSet) groupSet.push(assertDefined(query.group_expressions, "groups").push(builder.createExpression(key)) - 1);
  // Last, so that positions in GROUP BY, ORDER BY and column aliases stay valid. A plain DISTINCT sees it here.
  query.select_list?.push(builder.createExpression(key, PERIOD_KEY));
  for (const { distinct_on_targets: targets } of query.modifiers ?? [])
    if (targets?.length) targets.push(builder.createExpression(key));
}
