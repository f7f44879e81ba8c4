// Removes select items from a SQL model. A select item is computed after FROM, WHERE and GROUP BY have decided the rows,
// so it changes no other column, except in the cases that are rejected here.

import type { SqlModelDefinition } from "../../definition/models.ts";
import { isQuery, listDescendants, listScopeNodes, type Node, parseQuery } from "../../engine/ast.ts";
import type { Engine } from "../../engine/engine.ts";
import { groupBy } from "../../util/collections.ts";
import {
  getFunctionName,
  isAggregate,
  ORDER_DEPENDENT_AGGREGATES,
  SET_RETURNING_FUNCTIONS,
  TIE_DEPENDENT_AGGREGATES,
} from "../analysis/functions.ts";
import { findColumnPaths, readsUnnamedColumns } from "../analysis/references.ts";
import type { Reducer } from "./reduction.ts";
import { listSelectItems, removeSelectItems, type SelectItem } from "./select-lists.ts";

const isStar = (node: Node): boolean => node.class === "STAR";
const isDistinct = ({ type }: Node): boolean => type === "DISTINCT_MODIFIER";
const isLimit = ({ type = "" }: Node): boolean => type.startsWith("LIMIT");
const isGroupByAll = (node: Node): boolean => node.aggregate_handling === "FORCE_AGGREGATES";
const isOrderDependentAggregate = (node: Node): boolean =>
  ORDER_DEPENDENT_AGGREGATES.has(getFunctionName(node)) || TIE_DEPENDENT_AGGREGATES.has(getFunctionName(node));
const containsNode = (node: Node, predicate: (part: Node) => boolean): boolean => listScopeNodes(node).some(predicate);

/** Tests for a set operation that compares whole rows, or that feeds its result back. */
function comparesRows(node: Node): boolean {
  const { setop_type = "", setop_all = false } = node as { setop_type?: string; setop_all?: boolean };
  if (node.type === "RECURSIVE_CTE_NODE") return true;
  return node.type === "SET_OPERATION_NODE" && !(setop_all && setop_type.startsWith("UNION"));
}

/** Tests for a window or a join whose ties are broken by the whole input row. */
function ordersByRow(node: Node): boolean {
  if (node.class !== "WINDOW") return node.ref_type === "ASOF";
  const hasRowsFrame = [node.start, node.end].some((bound) => bound?.endsWith("_ROWS"));
  const isPositional = /^(row_number|ntile|lag|lead|(first|last|nth)_value)$/.test(getFunctionName(node));
  return hasRowsFrame || isPositional || isOrderDependentAggregate(node);
}

/** Returns the positions, from 1, by which `query` groups and sorts. */
function listPositions({ group_expressions = [], modifiers = [] }: Node): number[] {
  const sortKeys = modifiers.flatMap(({ orders = [] }) => orders.map(({ expression }) => expression));
  return [...group_expressions, ...sortKeys]
    .flatMap((key) => (key.class === "COLLATE" ? listDescendants(key) : [key]))
    .flatMap((key) =>
      key.class === "POSITIONAL_REFERENCE" ? [Infinity] : key.literal ? [Number(key.literal.text)] : [],
    );
}

/** Tests whether one more column in a relation that `tree` reads could change its rows or its other columns. */
function dependsOnReadColumns(tree: Node): boolean {
  const nodes = listDescendants(tree);
  if (nodes.some(ordersByRow)) return true;
  if (!readsUnnamedColumns(tree)) return false;
  // Only a plain `*` in a select list is understood: it passes the column on.
  const plainStars = nodes.flatMap(({ select_list = [] }) =>
    select_list.filter((item) => isStar(item) && !item.columns),
  );
  const withoutStars: Node = JSON.parse(JSON.stringify(tree, (_, value) => (plainStars.includes(value) ? {} : value)));
  const usesWholeRows = (node: Node): boolean =>
    isDistinct(node) || isLimit(node) || isGroupByAll(node) || comparesRows(node) || listPositions(node).length > 0;
  return readsUnnamedColumns(withoutStars) || nodes.some(usesWholeRows);
}

/** Tests whether `query` has the same rows, and the same values in its other columns, without the `added` items. */
function keepsRows(query: Node, added: readonly SelectItem[]): boolean {
  const { select_list: selectList = [], modifiers = [], group_expressions: groups = [] } = query;
  const remaining = selectList.filter((node) => !added.some((item) => item.node === node));
  const firstIndex = Math.min(...added.map(({ index }) => index));
  const addsAny = (predicate: (part: Node) => boolean): boolean =>
    added.some(({ node }) => containsNode(node, predicate));
  if (modifiers.some(isDistinct) || addsAny((part) => SET_RETURNING_FUNCTIONS.has(getFunctionName(part)))) return false;
  if (listPositions(query).some((position) => !(position <= firstIndex))) return false;
  // LIMIT breaks ties by the select list from left to right, and aggregates by their arguments in order.
  if (
    modifiers.some(isLimit) &&
    (firstIndex < remaining.length || selectList.some((node) => containsNode(node, isStar)))
  )
    return false;
  const laterNodes = [...remaining.slice(firstIndex), query.having ?? {}, query.qualify ?? {}, ...modifiers];
  if (addsAny(isOrderDependentAggregate) && laterNodes.some((node) => containsNode(node, isOrderDependentAggregate)))
    return false;
  if (addsAny(isStar)) return false;
  // An aggregate in a query that had none would collapse its rows.
  const wasAggregated = groups.length > 0 || remaining.some((node) => containsNode(node, isAggregate));
  if (addsAny(isAggregate) && !wasAggregated) return false;
  const addsGroupKey = ({ node }: SelectItem): boolean =>
    !isAggregate(node) &&
    (!containsNode(node, isAggregate) ||
      listDescendants(node, (child) => !isAggregate(child)).some((part) => part.column_names));
  return !(isGroupByAll(query) && added.some(addsGroupKey));
}

/** Tests whether a name in the rest of `tree` could now resolve to the added `item`. */
function shadowsName(tree: Node, item: SelectItem, added: readonly SelectItem[]): boolean {
  // Inside its own query, an item that is just a column means what its name meant before.
  const isPlainColumn = item.node.column_names?.at(-1)?.toLowerCase() === item.name;
  const skipped = [...added.map(({ node }) => node), ...(isPlainColumn ? [item.query] : [])];
  const rest: Node = JSON.parse(JSON.stringify(tree, (_, value) => (skipped.includes(value) ? {} : value)));
  return findColumnPaths(rest).some(([first]) => first === item.name);
}

/** Tests whether the queries that read an edited subquery, CTE or union branch are unaffected by its new columns. */
function isNestedEditSafe(tree: Node, reducedTree: Node, added: readonly SelectItem[]): boolean {
  const nodes = listDescendants(tree);
  const listAddedIndexes = (query: Node): string =>
    added.flatMap((item) => (listDescendants(query, isQuery).includes(item.query) ? [item.index] : [])).join();
  const isMisaligned = (node: Node): boolean => {
    const branches = [...(node.children ?? []), node.left ?? [], node.right ?? []].flat();
    const indexes = new Set(
      branches
        .flatMap((branch) => listDescendants(branch, isQuery))
        .filter((query) => query.select_list)
        .map(listAddedIndexes),
    );
    if (indexes.size === 1 && indexes.has("")) return false;
    return indexes.size > 1 || comparesRows(node) || (node.modifiers ?? []).some(isLimit);
  };
  const setOperations = nodes.filter((node) => isQuery(node) && !node.select_list);
  const hasColumnAliases = nodes.some(
    (node) => node.column_name_alias?.length || node.cte_map?.map.some(({ value }) => value.aliases?.length),
  );
  const relationAliases = nodes.flatMap((node) =>
    node.type === "SUBQUERY" && node.alias ? [node.alias.toLowerCase()] : [],
  );
  const readsWholeRow = findColumnPaths(tree).some(
    ([first = "", second]) => !second && relationAliases.includes(first),
  );
  return !(setOperations.some(isMisaligned) || hasColumnAliases || readsWholeRow || dependsOnReadColumns(reducedTree));
}

export async function createSqlReducer(engine: Engine, definition: SqlModelDefinition): Promise<Reducer> {
  const tree = await parseQuery(engine, definition.sql);
  const items = listSelectItems(definition.sql, tree);
  return {
    columnNames: items.map(({ name }) => name),
    async reduce(removed) {
      const added = items.filter((_, index) => removed.has(index));
      if (![...groupBy(added, ({ query }) => query)].every(([query, queryItems]) => keepsRows(query, queryItems)))
        return undefined;
      if (added.some((item) => shadowsName(tree, item, added))) return undefined;
      const sql = removeSelectItems(definition.sql, items, added);
      const reducedTree = await parseQuery(engine, sql);
      if (added.some(({ query }) => query !== tree) && !isNestedEditSafe(tree, reducedTree, added)) return undefined;
      return { definition: { ...definition, sql }, dependsOnReadColumns: dependsOnReadColumns(reducedTree) };
    },
  };
}
