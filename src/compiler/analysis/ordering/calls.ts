// Adds tie-breaks, in place, to the aggregates and windows that depend on the order of rows.

import { containsClass, type Node, type Ordering, serializeNode } from "../../../engine/ast.ts";
import { deduplicateBy } from "../../../util/collections.ts";
import { throwUsageError } from "../../../util/errors.ts";
import { getFunctionName, ORDER_DEPENDENT_AGGREGATES, TIE_DEPENDENT_AGGREGATES } from "../functions.ts";

export const POSITIONAL_WINDOWS = /^(row_number|ntile|lag|lead)$/;
const FRAME_VALUE_WINDOWS = /^(first_value|last_value|nth_value)$/;
/** More sort keys would separate rows that these rank alike. */
export const RANKING_WINDOWS = /^(rank|dense_rank|rank_dense|percent_rank|cume_dist)$/;

const DEFAULT_FRAME = { start: "UNBOUNDED_PRECEDING", end: "CURRENT_ROW_RANGE", start_expr: null, end_expr: null };

/** Returns expressions that identify a row. It is called only when needed, because it may modify the query. */
export type RowIdentity = () => Node[];

export const createAscendingOrders = (expressions: readonly Node[]): Ordering[] =>
  deduplicateBy(expressions, serializeNode).map((node) => ({
    type: "ORDER_DEFAULT",
    null_order: "ORDER_DEFAULT",
    expression: { ...node, alias: "" },
  }));

/** Lists the arguments of `node` that vary between rows. An aggregate's result depends only on these. */
const listVaryingArguments = (node: Node): Node[] =>
  (node.arguments ?? [])
    .map(({ expression }) => expression)
    .filter((argument) => containsClass(argument, "COLUMN_REF", "STAR", "POSITIONAL_REFERENCE"));

const dependsOnRowOrder = (name: string): boolean =>
  ORDER_DEPENDENT_AGGREGATES.has(name) || TIE_DEPENDENT_AGGREGATES.has(name) || FRAME_VALUE_WINDOWS.test(name);

/**
 * Aggregates of one group share an order, so that `list(k)` lines up with `list(v)`, and `arg_max(a, t)` and
 * `arg_max(b, t)` select the same row. Returns the names of those that need an order and have no ORDER BY.
 */
export function orderAggregates(nodes: readonly Node[], getRowKeys?: RowIdentity): string[] {
  const calls = nodes.filter((node) => node.class === "FUNCTION" && dependsOnRowOrder(getFunctionName(node)));
  const unordered = calls.filter(
    (call) => ORDER_DEPENDENT_AGGREGATES.has(getFunctionName(call)) && !call.order_bys?.orders.length,
  );
  const needsSeparateOrder = (call: Node): boolean => call.distinct === true || getFunctionName(call) === "mode";
  const sharedArguments = calls.filter((call) => !needsSeparateOrder(call)).flatMap(listVaryingArguments);
  const tieBreaks =
    getRowKeys && sharedArguments.some((argument) => containsClass(argument, "STAR")) ? getRowKeys() : sharedArguments;
  for (const call of calls) {
    const orders = call.order_bys?.orders ?? [];
    // In `mode() WITHIN GROUP (ORDER BY x)`, the sort key is the argument.
    if (!call.arguments?.length) call.arguments = orders.map(({ expression }) => ({ expression }));
    orders.push(...createAscendingOrders(needsSeparateOrder(call) ? listVaryingArguments(call) : tieBreaks));
  }
  return unordered.map(getFunctionName);
}

export const hasRowsFrame = ({ start, end }: Node): boolean => [start, end].some((bound) => bound?.endsWith("_ROWS"));

/**
 * Returns the names of the windows that need an order and have no ORDER BY. A window has two orders, and keys are only
 * appended, so each new order is one that the original allows:
 * - The order in OVER defines the frame. More keys would split the peers of a RANGE or GROUPS frame, so it is extended
 *   only where the frame counts rows, or where the function ignores its frame.
 * - The order among the arguments ranks the rows of the frame. It is extended unless the function ranks peers alike.
 */
export function orderWindows(nodes: readonly Node[], getRowKeys: RowIdentity): string[] {
  const unordered: string[] = [];
  for (const node of nodes.filter((candidate) => candidate.class === "WINDOW")) {
    const name = getFunctionName(node);
    const { orders = [], arg_orders: argumentOrders = [] } = node;
    const ignoresFrame = argumentOrders.length === 0 && (POSITIONAL_WINDOWS.test(name) || RANKING_WINDOWS.test(name));
    const ordersFrame = ignoresFrame ? POSITIONAL_WINDOWS.test(name) : hasRowsFrame(node);
    const ordersArguments = dependsOnRowOrder(name) || POSITIONAL_WINDOWS.test(name);
    if (!ordersFrame && !ordersArguments) continue;
    if (ordersFrame && /^(GROUP|TIES)$/.test(node.exclude_clause ?? "")) {
      throwUsageError(
        `a ROWS frame with EXCLUDE ${node.exclude_clause} depends on the order of ties. Use a GROUPS frame.`,
      );
    }
    if (orders.length + argumentOrders.length === 0 && !TIE_DEPENDENT_AGGREGATES.has(name)) unordered.push(name);
    if (ordersFrame) node.orders = [...orders, ...createAscendingOrders(getRowKeys())];
    // A RANGE frame with an offset takes only one sort key.
    if (ignoresFrame) Object.assign(node, DEFAULT_FRAME);
    if (!ordersArguments) continue;
    if (node.distinct) node.arg_orders = [...argumentOrders, ...createAscendingOrders(listVaryingArguments(node))];
    else if (argumentOrders.length > 0) node.arg_orders = [...argumentOrders, ...createAscendingOrders(getRowKeys())];
    else if (!ordersFrame) node.arg_orders = [...orders, ...createAscendingOrders(getRowKeys())];
  }
  return unordered;
}
