// An aggregate without GROUP BY gives one row even for no input, which grouping by the period alone would lose.
import {
  createPosition,
  getClauseNodes,
  listDescendants,
  listScopeNodes,
  type Node,
  replaceNode,
} from "../../engine/ast.ts";
import { getFunctionName, isAggregate, SET_RETURNING_FUNCTIONS } from "../analysis/functions.ts";
import { findColumnPaths } from "../analysis/references.ts";
import { BATCH_PERIODS, createTableRef, PERIOD_KEY, rejectBatching } from "./builder.ts";
import type { KeyingContext } from "./context.ts";
import { keySelect } from "./select.ts";

const hasAggregate = (nodes: readonly Node[]): boolean => nodes.some(isAggregate);

/** Rewrites GROUP BY ALL as positions, in place. DuckDB groups by each item that reads a column outside an aggregate. */
export function expandGroupByAll(query: Node): void {
  if (query.aggregate_handling !== "FORCE_AGGREGATES") return;
  const items = query.select_list ?? [];
  const isOpaque = (node: Node): boolean =>
    node.class === "STAR" || node.class === "SUBQUERY" || SET_RETURNING_FUNCTIONS.has(getFunctionName(node));
  const groupItems = items.filter(
    (item) => !listScopeNodes(item).some((node) => isAggregate(node) || node.class === "WINDOW"),
  );
  if (groupItems.some((item) => listDescendants(item).some(isOpaque)))
    rejectBatching("GROUP BY ALL over an opaque item");
  // A name that is also the alias of an earlier item may stand for a constant.
  const readsColumn = (item: Node): boolean => {
    const aliases = items.slice(0, items.indexOf(item)).map(({ alias = "" }) => alias.toLowerCase());
    return findColumnPaths(item).some(([name = ""]) => !aliases.includes(name));
  };
  const isGrouped = groupItems.some(readsColumn);
  if (
    !isGrouped &&
    (groupItems.some((item) => findColumnPaths(item).length > 0) || !hasAggregate(items.flatMap(listScopeNodes)))
  )
    rejectBatching("GROUP BY ALL with no certain group");
  query.aggregate_handling = "STANDARD_HANDLING";
  query.group_expressions = isGrouped ? groupItems.map((item) => createPosition(items.indexOf(item))) : [];
  query.group_sets = isGrouped ? [groupItems.map((_, index) => index)] : [];
}

export const isUngroupedAggregate = (query: Node): boolean =>
  !query.group_expressions?.length &&
  Boolean(query.group_sets?.length || query.having || hasAggregate(getClauseNodes(query)));

/**
 * Moves the aggregate calls of `query` into a keyed relation with one row for each period, and makes `query` a plain
 * SELECT over it, in place. A period with input rows takes its group's values. Any other takes the values that DuckDB
 * itself gives for the same calls over no rows, so no aggregate ever sees a padding row.
 */
export function extractAggregates(context: KeyingContext, query: Node): void {
  const { builder } = context;
  const calls = getClauseNodes(query)
    .filter(isAggregate)
    .map((call) => {
      const item = { ...call, alias: builder.createName("__aggregate") };
      replaceNode(call, { class: "COLUMN_REF", type: "COLUMN_REF", column_names: [item.alias] });
      return item;
    });
  // The count makes it an aggregate even if `query` has only HAVING.
  const items = [...calls, builder.createExpression("count(*)", "__row_count")];
  const noClauses = { modifiers: [], having: null, qualify: null, group_expressions: [], group_sets: [] };
  const grouped: Node = { ...query, ...noClauses, select_list: [...items], group_expressions: [], group_sets: [[]] };
  keySelect(context, grouped);
  const groups = builder.defineKeyed(grouped, "MATERIALIZED");
  const whereFalse = builder.createExpression("false");
  const empty = builder.defineInvariant({ ...grouped, ...noClauses, select_list: items, where_clause: whereFalse });
  const totals = builder.defineKeyed(`FROM ${groups} UNION ALL
    FROM ${empty}, (FROM ${BATCH_PERIODS} ANTI JOIN ${groups} USING (${PERIOD_KEY}))`);
  const { having } = query;
  Object.assign(query, { from_table: createTableRef(totals), where_clause: having, having: null, group_sets: [] });
}
