// LIMIT and OFFSET keep a range of positions in each partition's order, which `row_number` gives for each period.

import {
  createPosition,
  isOrderByAll,
  listScopeNodes,
  type Node,
  type Ordering,
  serializeNode,
} from "../../engine/ast.ts";
import { isSameName } from "../../graph/columns.ts";
import { quoteIdentifier } from "../../sql/quote.ts";
import { isAggregate } from "../analysis/functions.ts";
import { type BatchBuilder, PERIOD_KEY, rejectBatching } from "./builder.ts";

const DIRECTIONS: Readonly<Record<string, string>> = { ASCENDING: " ASC", DESCENDING: " DESC" };

const getIntegerText = (node: Node): string | undefined =>
  node.literal?.kind === "INTEGER" ? node.literal.text : undefined;

const getBareName = ({ column_names: path }: Node): string | undefined => (path?.length === 1 ? path[0] : undefined);

/** Returns what a sort key of a SELECT means as an item of its select list, where a bare name prefers an input column. */
function resolveSortKey(query: Node, sortKey: Node): Node {
  const items = query.select_list ?? [];
  const name = getBareName(sortKey);
  const isStar = (item: Node): boolean => item.class === "STAR";
  // Among output columns of one name, DuckDB sorts by the last.
  const itemIndex = items.findLastIndex(
    (item) => name && isSameName(item.alias || (item.column_names?.at(-1) ?? ""), name),
  );
  const laterStars = items.slice(itemIndex + 1).filter(isStar);
  const mayMeanStarColumn = laterStars.some(
    (star) => itemIndex >= 0 || star.replace_list?.length || star.rename_list?.length,
  );
  if (name && !sortKey.is_row && mayMeanStarColumn) rejectBatching("an ambiguous sort key");
  const resolved = items[itemIndex] ?? sortKey;
  const isSelected = items.some(
    (item) => serializeNode({ ...item, alias: "" }) === serializeNode({ ...resolved, alias: "" }),
  );
  const isDistinct = query.modifiers?.some((modifier) => modifier.distinct_on_targets?.length === 0);
  if (isDistinct && !isSelected) rejectBatching("DISTINCT with a sort key that is not selected");
  return JSON.parse(JSON.stringify(resolved));
}

/** Writes `ORDER BY ALL` as positions where they are known. */
function expandOrderByAll(query: Node, orders: readonly Ordering[]): Ordering[] {
  const items = query.select_list;
  const hasStar = items?.some((item) => listScopeNodes(item).some((node) => node.class === "STAR"));
  return orders.flatMap((order) =>
    isOrderByAll(orders) && items && !hasStar
      ? items.map((_, index) => ({ ...order, expression: createPosition(index) }))
      : [order],
  );
}

/**
 * Removes the LIMIT of `query`, and any ORDER BY that selects no rows, in place. Returns a function from the name of
 * the keyed form of what remains to the name of the keyed form of the original. The order is already total.
 */
export function extractLimit(builder: BatchBuilder, query: Node): (keyedName: string) => string {
  const modifiers = query.modifiers ?? [];
  const limitModifier = modifiers.find(({ type }) => type?.startsWith("LIMIT"));
  const orderModifier = modifiers.find(({ type }) => type === "ORDER_MODIFIER");
  const orders = expandOrderByAll(query, orderModifier?.orders ?? []);
  const isDistinctOn = modifiers.some((modifier) => modifier.distinct_on_targets?.length);
  // An aggregate in ORDER BY alone makes the query an aggregate.
  const keepsOrder = isDistinctOn || (!limitModifier && listScopeNodes(orderModifier ?? {}).some(isAggregate));
  query.modifiers = modifiers.filter(
    (modifier) => modifier !== limitModifier && (modifier !== orderModifier || keepsOrder),
  );
  if (!limitModifier) return (keyedName) => keyedName;

  const { limit, offset, limit_type: limitType } = limitModifier;
  const [limitText, offsetText] = [limit, offset].map(
    (bound) => bound && (getIntegerText(bound) ?? rejectBatching("a computed LIMIT")),
  );
  if (limitType !== "ROW_COUNT") rejectBatching("a percentage LIMIT");
  const sortItems: Node[] = [];
  const getSortSql = ({ expression, type, null_order: nullOrder }: Ordering): string => {
    const suffix = (DIRECTIONS[type] ?? "") + (nullOrder === "ORDER_DEFAULT" ? "" : ` ${nullOrder}`);
    const position = getIntegerText(expression);
    if (position) return `#${position}${suffix}`;
    // A struct compares its fields in ascending order with nulls last, as the default order does.
    if (isOrderByAll(orders))
      return /^( ASC)?( NULLS LAST)?$/.test(suffix) ? "__rows" : rejectBatching("ORDER BY ALL DESC");
    if (!query.select_list)
      return quoteIdentifier(getBareName(expression) ?? rejectBatching("a computed sort key")) + suffix;
    const alias = builder.createName("__sort");
    sortItems.push({ ...resolveSortKey(query, expression), alias });
    return alias + suffix;
  };
  const rowNumber = `row_number() OVER (PARTITION BY ${PERIOD_KEY} ORDER BY ${orders.map(getSortSql).join(", ")})`;
  query.select_list?.push(...sortItems);
  const exclusion = sortItems.length > 0 ? ` EXCLUDE (${sortItems.map(({ alias }) => alias).join(", ")})` : "";
  const bounds = [
    offsetText && `${rowNumber} > ${offsetText}`,
    limitText && `${rowNumber} <= ${limitText}::HUGEINT + ${offsetText ?? 0}`,
  ];
  return (keyedName) =>
    builder.defineKeyed(
      `SELECT *${exclusion} FROM ${keyedName} AS __rows QUALIFY ${bounds.filter(Boolean).join(" AND ")}`,
    );
}
