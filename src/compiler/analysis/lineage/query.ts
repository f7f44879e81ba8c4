// Traces the columns of a query to those of its inputs, through its parse tree.

import { isQuery, listChildren, listScopeNodes, type Node } from "../../../engine/ast.ts";
import { getVisibleColumns, isSameName } from "../../../graph/columns.ts";
import type { Lineage } from "../../../graph/types.ts";
import { deduplicate } from "../../../util/collections.ts";
import { createLazy } from "../../../util/concurrency.ts";
import type { InputTable, ModelBody } from "../../models/body.ts";
import { getFunctionName, isAggregate, SET_RETURNING_FUNCTIONS } from "../functions.ts";
import { getTableName, listLambdaParameters } from "../references.ts";
import {
  aliasRelation,
  createInnerScope,
  expandStar,
  joinRelations,
  listSourceColumns,
  resolveColumnPath,
  type Scope,
  type TracedColumn,
  type TracedRelation,
  throwUntraceable,
  UntraceableError,
} from "./scope.ts";

/** Returns the input columns that the expression `node` depends on. */
function traceExpression(node: Node | null | undefined, scope: Scope): string[] {
  if (!node) return [];
  if (node.subquery_type === "EXISTS" && node.subquery) return [...traceQueryNode(node.subquery.node, scope).rows];
  if (isQuery(node)) {
    const { columns, rows } = traceQueryNode(node, scope);
    return [...listSourceColumns(columns), ...rows];
  }
  if (node.class === "STAR" || node.class === "POSITIONAL_REFERENCE") throwUntraceable();
  const lambdaScope = createInnerScope(scope, ...listLambdaParameters(node).map((name) => [{ name, from: [] }]));
  const path = node.column_names ?? (node.class === "FUNCTION" && node.qualified_name?.path.slice(0, -1));
  const directSources = path && path.length > 0 ? resolveColumnPath(path, scope) : [];
  return deduplicate([...directSources, ...listChildren(node).flatMap((child) => traceExpression(child, lambdaScope))]);
}

function traceFromClause(node: Node & { values?: Node[][] }, scope: Scope): TracedRelation {
  const applyAlias = (relation: TracedRelation, name = ""): TracedRelation =>
    aliasRelation(relation, node.alias || name, node.column_name_alias);
  if (node.type === "EMPTY") return { columns: [], rows: [] };
  if (node.type === "BASE_TABLE")
    return applyAlias((scope.tables.get(getTableName(node)) ?? throwUntraceable)(), getTableName(node));
  if (node.type === "SUBQUERY" && node.subquery) return applyAlias(traceQueryNode(node.subquery.node, scope));
  if (node.values) {
    const rows = node.values;
    const traceValuesColumn = (_: Node, index: number) => ({
      name: `col${index}`,
      from: rows.flatMap((row) => traceExpression(row[index], scope)),
    });
    return applyAlias({ columns: rows[0]?.map(traceValuesColumn) ?? [], rows: [] });
  }
  if (node.function) {
    const [from, name] = [traceExpression(node.function, scope), getFunctionName(node.function)];
    const names = node.column_name_alias?.length ? node.column_name_alias : [name];
    return applyAlias({ columns: names.map((columnName) => ({ name: columnName, from })), rows: from }, name);
  }
  if (node.type !== "JOIN" || !node.left || !node.right) throwUntraceable();
  const left = traceFromClause(node.left, scope);
  const right = traceFromClause(node.right, createInnerScope(scope, left.columns));
  const { columns, compared } = joinRelations(node, left, right);
  const condition = traceExpression(node.condition, createInnerScope(scope, [...left.columns, ...right.columns]));
  return { columns, rows: [...left.rows, ...right.rows, ...compared, ...condition] };
}

/** Traces a grouping or sort key, which may be the position of an output column, or ALL. */
function traceKey(key: Node, columns: readonly TracedColumn[], scope: Scope): readonly string[] {
  if (key.class === "STAR") return listSourceColumns(columns);
  return key.literal?.kind === "INTEGER"
    ? (columns[Number(key.literal.text) - 1]?.from ?? [])
    : traceExpression(key, scope);
}

/** Traces the columns that DISTINCT compares, and the sort keys where they determine which rows are kept. */
function traceModifiers({ modifiers = [] }: Node, columns: readonly TracedColumn[], scope: Scope): string[] {
  const limitsRows = modifiers.some(
    (modifier) => modifier.type?.startsWith("LIMIT") || modifier.distinct_on_targets?.length,
  );
  return modifiers.flatMap(({ orders = [], distinct_on_targets: distinctTargets }) => {
    const keys = [...(distinctTargets ?? []), ...(limitsRows ? orders.map(({ expression }) => expression) : [])];
    return distinctTargets?.length === 0
      ? listSourceColumns(columns)
      : keys.flatMap((key) => traceKey(key, columns, createInnerScope(scope, columns)));
  });
}

function traceSelect(node: Node, outerScope: Scope): TracedRelation {
  const from = traceFromClause(node.from_table ?? throwUntraceable(), outerScope);
  const columns: TracedColumn[] = [];
  const keys: string[] = [];
  // An item may use the alias of an earlier one, unless a column has that name.
  const scope = createInnerScope(outerScope, from.columns, columns);
  for (const item of node.select_list ?? []) {
    const itemColumns =
      item.class === "STAR"
        ? expandStar(item, from.columns, (value) => traceExpression(value, scope))
        : [{ name: item.alias || (item.column_names?.at(-1) ?? ""), from: traceExpression(item, scope) }];
    const isGroupKey = node.aggregate_handling === "FORCE_AGGREGATES" && !listScopeNodes(item).some(isAggregate);
    if (isGroupKey || listScopeNodes(item).some((part) => SET_RETURNING_FUNCTIONS.has(getFunctionName(part))))
      keys.push(...listSourceColumns(itemColumns));
    columns.push(...itemColumns);
  }
  const rows = [
    ...[node.where_clause, node.having, node.qualify].flatMap((clause) => traceExpression(clause, scope)),
    ...(node.group_expressions ?? []).flatMap((key) => traceKey(key, columns, scope)),
  ];
  return { columns, rows: deduplicate([...from.rows, ...keys, ...rows, ...traceModifiers(node, columns, scope)]) };
}

function mergeRelations(left: TracedRelation, right: TracedRelation, operation = "UNION"): TracedRelation {
  const isByName = operation === "UNION_BY_NAME";
  const isPair = (leftColumn: TracedColumn, rightColumn: TracedColumn): boolean =>
    isByName
      ? isSameName(leftColumn.name, rightColumn.name)
      : left.columns.indexOf(leftColumn) === right.columns.indexOf(rightColumn);
  const findPairedColumns = (leftColumn: TracedColumn) =>
    operation === "EXCEPT" ? [] : right.columns.filter((column) => isPair(leftColumn, column));
  const columns = left.columns.map((leftColumn) => ({
    name: leftColumn.name,
    from: listSourceColumns([leftColumn, ...findPairedColumns(leftColumn)]),
  }));
  const rightOnlyColumns = right.columns.filter(
    (rightColumn) => !left.columns.some((leftColumn) => isPair(leftColumn, rightColumn)),
  );
  return { columns: [...columns, ...rightOnlyColumns], rows: deduplicate([...left.rows, ...right.rows]) };
}

const addTableToScope = (scope: Scope, name: string, traceRelation: () => TracedRelation): Scope => ({
  ...scope,
  tables: new Map([...scope.tables, [name.toLowerCase(), createLazy(traceRelation)]]),
});

function traceQueryNode(
  node: Node & { setop_type?: string; setop_all?: boolean; aliases?: string[] },
  outerScope: Scope,
): TracedRelation {
  const scope = (node.cte_map?.map ?? []).reduce(
    (previousScope, { key, value }) =>
      addTableToScope(previousScope, key, () =>
        aliasRelation(traceQueryNode(value.query_node, previousScope), key, value.aliases),
      ),
    outerScope,
  );
  if (node.type === "SELECT_NODE") return traceSelect(node, scope);
  const { cte_name: name, left, right } = node;
  if (name && left && right) {
    // Each iteration can propagate an input column to one more output column.
    const anchor = aliasRelation(traceQueryNode(left, scope), name, node.aliases);
    const traceIteration = (previous: TracedRelation) => {
      const recursiveScope = addTableToScope(scope, name, () => previous);
      return mergeRelations(previous, traceQueryNode(right, recursiveScope));
    };
    return [...anchor.columns, name].reduce(traceIteration, anchor);
  }
  const operands = (node.children ?? throwUntraceable()).map((child) => traceQueryNode(child, scope));
  const { columns, rows } = operands.reduce((left, right) => mergeRelations(left, right, node.setop_type));
  const isUnionAll = node.setop_all && node.setop_type?.startsWith("UNION");
  const compared = isUnionAll ? [] : operands.flatMap((operand) => listSourceColumns(operand.columns));
  return { columns, rows: [...rows, ...compared, ...traceModifiers(node, columns, scope)] };
}

/** Returns the lineage of a query. If `tree` is untraceable, all `columnCount` columns depend on every column that it reads. */
export function traceQuery(
  tree: Node,
  inputs: readonly InputTable[],
  columnCount: number,
  readsColumn: ModelBody["readsColumn"],
): Lineage {
  const relations = inputs.map((input, index) => {
    const readColumns = getVisibleColumns(input).filter(({ name }) => readsColumn(index, name));
    return {
      name: input.name,
      rows: [],
      columns: readColumns.map(({ name }) => ({ name, from: [`${index}.${name}`] })),
    };
  });
  try {
    const { columns, rows } = traceQueryNode(tree, {
      levels: [],
      tables: new Map(relations.map((relation) => [relation.name, () => relation])),
    });
    if (columns.length === columnCount)
      return { columns: columns.map(({ from }) => deduplicate(from)), rows: deduplicate(rows) };
  } catch (error) {
    if (!(error instanceof UntraceableError)) throw error;
  }
  const allSources = listSourceColumns(relations.flatMap(({ columns }) => columns));
  return { columns: Array.from({ length: columnCount }, () => allSources), rows: allSources };
}
