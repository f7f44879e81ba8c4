// Adds tie-breaks, in place, to every construct that depends on the order of rows. Rows that still tie are interchangeable.

import {
  createPosition,
  createSelectAll,
  isOrderByAll,
  isQuery,
  listDescendants,
  listScopeNodes,
  type Node,
  replaceNode,
} from "../../../engine/ast.ts";
import type { Engine } from "../../../engine/engine.ts";
import { throwUsageError } from "../../../util/errors.ts";
import { getFunctionName, SET_RETURNING_FUNCTIONS } from "../functions.ts";
import { orderAsOfJoin } from "./asof.ts";
import { createAscendingOrders, orderAggregates, orderWindows, type RowIdentity } from "./calls.ts";
import { getGroupedRowKeys, getInputRowKeys } from "./rows.ts";

const findOrderModifier = (query: Node): Node | undefined =>
  query.modifiers?.find(({ type }) => type === "ORDER_MODIFIER");

const isDistinct = ({ type }: Node): boolean => type === "DISTINCT_MODIFIER";

/** Returns the modifier by which a query keeps only some of its rows: LIMIT or DISTINCT ON. */
const findRowLimit = (query: Node): Node | undefined =>
  query.modifiers?.find((modifier) => modifier.type?.startsWith("LIMIT") || modifier.distinct_on_targets?.length);

/** Returns the number of a query's output columns, if its text shows it. */
function countOutputColumns({ select_list: items, children = [], setop_type: setOperator }: Node): number | undefined {
  if (!items) return setOperator === "UNION_BY_NAME" ? undefined : children.map(countOutputColumns).find(Boolean);
  return items.some((item) => listScopeNodes(item).some((node) => node.class === "STAR")) ? undefined : items.length;
}

/** A set operation has no name for its whole row, so one whose columns cannot be counted becomes a subquery. */
function wrapSetOperation(query: Node): void {
  const { modifiers = [] } = query;
  const operands = { type: "SUBQUERY", alias: "__operands", subquery: { node: { ...query, modifiers: [] } } };
  replaceNode(query, { ...createSelectAll(operands), modifiers });
}

/** Returns sort keys that cover the whole output row of `query`. */
function getOutputSortKeys(query: Node, getRowKeys: RowIdentity): Node[] {
  const columnCount = countOutputColumns(query);
  if (columnCount) return Array.from({ length: columnCount }, (_, index) => createPosition(index));
  const items = query.select_list ?? [];
  // If output rows do not correspond one to one to input rows, only the output columns identify a row.
  const hasPlainDistinct = query.modifiers?.some(
    (modifier) => isDistinct(modifier) && !modifier.distinct_on_targets?.length,
  );
  if (
    hasPlainDistinct ||
    items.some((item) => listScopeNodes(item).some((node) => SET_RETURNING_FUNCTIONS.has(getFunctionName(node))))
  ) {
    throwUsageError(
      "a LIMIT on * with DISTINCT or unnest has no total order. List the columns, or select * from a subquery.",
    );
  }
  return getRowKeys();
}

/** Adds tie-breaks to a query that has LIMIT or DISTINCT ON. Returns the name of that clause if it has no ORDER BY. */
function orderRowLimit(query: Node, getRowKeys: RowIdentity): string[] {
  const modifiers = query.modifiers ?? [];
  const rowLimit = findRowLimit(query);
  const orders = findOrderModifier(query)?.orders ?? [];
  if (!rowLimit || isOrderByAll(orders)) return [];
  query.modifiers = [
    ...modifiers.filter(isDistinct),
    { type: "ORDER_MODIFIER", orders: [...orders, ...createAscendingOrders(getOutputSortKeys(query, getRowKeys))] },
    ...modifiers.filter((modifier) => !isDistinct(modifier) && modifier !== findOrderModifier(query)),
  ];
  return orders.length === 0 ? [isDistinct(rowLimit) ? "DISTINCT ON" : "LIMIT"] : [];
}

/** Adds tie-breaks to every query in `tree`. `columnNames` are the columns of the tables that it reads. */
export async function orderQueries(engine: Engine, tree: Node, columnNames: readonly string[]): Promise<void> {
  for (const node of listDescendants(tree)) if (node.ref_type === "ASOF") await orderAsOfJoin(engine, node);
  for (const node of listDescendants(tree))
    if (node.setop_type && findRowLimit(node) && !countOutputColumns(node)) wrapSetOperation(node);
  const nodes = listDescendants(tree);
  const queries = nodes.filter(isQuery);
  const ctes = queries.flatMap((query) => query.cte_map?.map ?? []);
  const aliases = [
    ...nodes.flatMap((node) => (node.class ? [node.alias ?? ""] : (node.column_name_alias ?? []))),
    ...ctes.flatMap(({ value }) => value.aliases ?? []),
  ];
  const names = new Set([...columnNames, ...aliases].map((name) => name.toLowerCase()));
  const sortedQueries = new Set(queries.filter(findOrderModifier));
  const readsSortedQuery = (query: Node): boolean => {
    const readNodes = new Set(
      [query.from_table ?? {}, ...(query.children ?? [])].flatMap((from) => listDescendants(from)),
    );
    for (const { table_name } of readNodes) {
      const cte = ctes.find(({ key }) => key.toLowerCase() === table_name?.toLowerCase());
      for (const node of cte ? listDescendants(cte.value.query_node) : []) readNodes.add(node);
    }
    return [...readNodes].some((node) => node !== query && sortedQueries.has(node));
  };
  for (const query of queries) {
    const [scopeNodes, getRowKeys] = [listScopeNodes(query), () => getGroupedRowKeys(query, names)];
    const [unorderedName] = [
      ...orderAggregates(scopeNodes, () => getInputRowKeys(query, names)),
      ...orderWindows(scopeNodes, getRowKeys),
      ...orderRowLimit(query, getRowKeys),
    ];
    if (unorderedName && readsSortedQuery(query)) {
      throwUsageError(`${unorderedName} does not inherit the order of a subquery. Give it an ORDER BY of its own.`);
    }
  }
}
